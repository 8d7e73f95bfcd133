package knownbugs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/control/knownbugs"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// shows is what each bug must be found to cost. The search is told none of it.
var shows = map[string]check.Violation{
	"checkpoint-race": check.Duplicate, "taken-then-killed": check.Lost, "pending-for-ever": check.Forgotten,
	"key-per-call": check.Duplicate, "key-from-call-id": check.Duplicate, "hidden-resend": check.Duplicate,
	"late-landing": check.Duplicate, "slow-step": check.Duplicate, "stale-owner": check.Torn,
	"rescuer-overwrites": check.Regressed, "eager-recovery": check.Duplicate, "early-webhook": check.Torn,
	"lagging-read": check.Duplicate, "first-page-only": check.Duplicate, "colliding-keys": check.Phantom,
	"stored-error": check.Stuck, "expired-key": check.Duplicate, "later-reversal": check.Phantom,
	"partial-batch": check.Phantom, "declined-as-done": check.Phantom, "declined-for-ever": check.Stuck,
	"mixed-up-amount": check.Duplicate, "mixed-up-resource": check.Duplicate, "mixed-up-receipt": check.Duplicate,
	"skipped-step": check.Lost, "dropped-compensation": check.Denied, "leaked-hold": check.Duplicate,
	"two-relays": check.Duplicate, "fourth-delivery": check.Duplicate,
}

func TestEachBugIsFoundAndItsTwinPasses(t *testing.T) {
	require.Len(t, knownbugs.All(), len(shows))
	for _, bug := range knownbugs.All() {
		t.Run(bug.Name, func(t *testing.T) {
			scenario := explore.Scenario{Profile: provider.Honest("provider", "", bug.Provider), Backlog: 2}
			search := func(s subject.Subject, depth int) report.Result {
				results, err := explore.Run(t.Context(), []subject.Subject{s}, []explore.Scenario{scenario}, explore.Options{Bounds: explore.Bounds{Depth: depth}})
				require.NoError(t, err)
				return results[0]
			}
			broken, fixed := search(bug.Broken, 0), search(bug.Fixed, twinDepth)
			if bug.Name == "fourth-delivery" {
				assert.Equal(t, check.Pass, search(bug.Broken, 2).Verdict, "it needs three things to go wrong")
			}
			require.Contains(t, broken.Violations, shows[bug.Name])
			assert.Equal(t, check.Pass, fixed.Verdict, "%v\n%s", fixed.Story, fixed.Replay)
			assert.False(t, fixed.Exploration.Useless)

			again, err := explore.Replay(t.Context(), bug.Broken, scenario, broken.Replay, "")
			require.NoError(t, err)
			assert.Equal(t, check.Fail, again.Verdict)
			assert.Equal(t, broken.Story, again.Story)
		})
	}
}
