package explore_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/internal/catalog"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

func replayLine(t *testing.T, s subject.Subject, text, db string) (report.Result, error) {
	t.Helper()
	line, err := replay.Parse(text)
	require.NoError(t, err)
	return explore.Replay(t.Context(), s, standard(t, line.Get("scenario")), text, db)
}

func TestAFailureReplaysStepForStepOnEveryStore(t *testing.T) {
	stores := map[string]func(testing.TB) string{
		"memory":   func(testing.TB) string { return "" },
		"sqlite":   func(t testing.TB) string { return filepath.Join(t.TempDir(), "replay.db") },
		"postgres": dbtest.Postgres,
	}
	for name, target := range stores {
		t.Run(name, func(t *testing.T) {
			db := target(t)
			for scenario, s := range map[string]subject.Subject{
				"keyed": control.Naive(), "plain": control.Outbox(), "false-bound": catalog.Anchor(), "frozen-send": catalog.Anchor(),
			} {
				found := search(t, s, standard(t, scenario), explore.Options{Bounds: explore.Bounds{Workers: 2, Faults: 1, Preemptions: 1, Depth: 1}})
				require.Equal(t, check.Fail, found.Verdict)
				again, err := replayLine(t, s, found.Replay, db)
				require.NoError(t, err)
				assert.Equal(t, found.Findings, again.Findings)
				assert.Equal(t, found.Story, again.Story)
				assert.Equal(t, found.Replay, again.Replay)
			}
		})
	}
}

func TestALineThatNoLongerFitsCannotPass(t *testing.T) {
	const start = "v1 explore subject=anchor scenario=keyed seed=1 jobs=1 workers=2 "
	for _, rest := range []string{
		"faults=kill-after:store.check@worker-1",
		"faults=kill-after:provider.act#3@worker-1",
		"preempt=worker-2:store.check#1@worker-1 faults=none",
		"preempt=relay:provider.act#1@worker-1 faults=none",
	} {
		r, err := replayLine(t, catalog.Anchor(), start+rest, "")
		require.NoError(t, err)
		assert.Equal(t, check.Inconclusive, r.Verdict, rest)
		require.Len(t, r.Doubts, 1)
		assert.Contains(t, r.Doubts[0], "no longer fits the code")
	}
}

func TestABrokenLineIsRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"seed=1 jobs=1 workers=1 prempt=x":         `field "prempt"`,
		"seed=1 jobs=2 workers=2 vary=names":       "vary=names",
		"seed=x jobs=1 workers=1":                  "seed",
		"seed=1 jobs=2 workers=1":                  "jobs <= workers",
		"seed=1 jobs=1 workers=99":                 "workers <= 32",
		"seed=1 jobs=1 workers=2 preempt=worker-2": "TO:STEP#N@ACTOR",
	} {
		_, err := replayLine(t, catalog.Anchor(), "v1 explore subject=anchor scenario=keyed "+fields+" faults=none", "")
		assert.ErrorContains(t, err, want)
	}
}

func TestAWalkIsCutDownToWhatItsFailureNeeds(t *testing.T) {
	failures := 0
	for choice := range uint(12) {
		walk := explore.Walk{Workers: 6, Jobs: 6, Picks: []explore.Pick{{Wait: 1, Choice: choice}, {Preempt: true, Wait: 3}, {Wait: 9, Choice: 1}}}
		r, err := walk.Run(t.Context(), control.IdempotencyKey(), standard(t, "plain"))
		require.NoError(t, err)
		if r.Verdict == check.Fail {
			failures++
			line, err := replay.Parse(r.Replay)
			require.NoError(t, err)
			assert.Len(t, line.Faults, 1, r.Replay)
			assert.Empty(t, line.Get("preempt"), r.Replay)
		}
	}
	assert.Positive(t, failures)
}
