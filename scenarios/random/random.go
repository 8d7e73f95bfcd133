// Package random runs a subject through long random schedules, beyond the bounds
// that a search can finish. It is a package of its own because rapid, which draws
// and shrinks the schedules, adds flags to each program that imports it.
package random

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/internal/kit"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

const (
	maxActors = 24
	maxPicks  = 12
)

var picks = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) explore.Pick {
	return explore.Pick{
		Preempt: rapid.Bool().Draw(t, "preempt"),
		Wait:    rapid.UintRange(0, 200).Draw(t, "wait"),
		Choice:  rapid.UintRange(0, 63).Draw(t, "choice"),
	}
}), 0, maxPicks)

// Check draws schedules of up to 24 actors, as many jobs, and 12 faults and
// preemptions, against the named standard providers, or all that keep their word.
// The flags -rapid.checks and -rapid.seed say how many schedules, and which.
func Check(t testing.TB, s subject.Subject, providers ...string) {
	t.Helper()
	against, err := kit.Providers(providers, nil)
	kit.Must(t, err)
	if kit.Replayed(t, s, against, "") {
		return
	}
	if t.Failed() { // rapid would panic, and end every other test
		t.Log("no random schedules were drawn, since the test has already failed")
		return
	}
	rapid.Check(t, func(rt *rapid.T) {
		scenario := against[rapid.IntRange(0, len(against)-1).Draw(rt, "provider")]
		walk := explore.Walk{Workers: rapid.IntRange(1, max(1, maxActors-len(s.Background))).Draw(rt, "workers")}
		walk.Jobs = rapid.IntRange(1, walk.Workers).Draw(rt, "jobs")
		walk.Variety = rapid.SampledFrom(explore.Varieties()).Draw(rt, "variety")
		walk.Picks = picks.Draw(rt, "picks")
		result, err := walk.Run(t.Context(), s, scenario)
		kit.Must(rt, err)
		if result.Verdict != check.Pass {
			rt.Fatal(kit.Story(t, result))
		}
	})
}
