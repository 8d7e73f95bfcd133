package faults_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/faults"
)

func TestAPlanRoundTripsThroughOneShellWord(t *testing.T) {
	fault := rapid.Custom(func(t *rapid.T) faults.Fault {
		return faults.Fault{
			Kind:  rapid.SampledFrom(faults.Kinds()).Draw(t, "kind"),
			Step:  rapid.StringN(1, -1, -1).Draw(t, "step"),
			Skip:  rapid.IntRange(0, 99).Draw(t, "skip"),
			Actor: rapid.String().Draw(t, "actor"),
			Params: faults.Params{
				Status:  rapid.SampledFrom([]int{0, 402, 503}).Draw(t, "status"),
				Down:    time.Duration(rapid.IntRange(0, 90000).Draw(t, "down")) * time.Second,
				Silent:  time.Duration(rapid.IntRange(0, 200).Draw(t, "silent")) * time.Minute,
				AtReply: rapid.Bool().Draw(t, "reply"), Twice: rapid.Bool().Draw(t, "twice"), Kill: rapid.Bool().Draw(t, "kill"),
			},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		plan := append(faults.Plan(nil), rapid.SliceOf(fault).Draw(t, "plan")...)
		require.NotRegexp(t, `[\s'"]`, plan.String())
		parsed, err := faults.ParsePlan(plan.String())
		require.NoError(t, err)
		require.Equal(t, plan, parsed)
	})
}

func TestAPlanNamesItsSteps(t *testing.T) {
	plan := faults.Plan{{Kind: faults.KillAfter, Step: "provider.act"}, {Kind: faults.LoseReply, Step: "POST /effects", Skip: 1, Actor: "worker-2"}}
	assert.Equal(t, "kill-after:provider.act,lose-reply:POST+/effects#2@worker-2", plan.String())
	late := faults.Fault{Kind: faults.KillAfter, Params: faults.Params{Down: 24*time.Hour - time.Minute}, Step: "f(x)"}
	assert.Equal(t, "kill-after(down=23h59m):f(x)", late.String())
}

func TestABadPlanSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "kind is not one of",
		"explode:store.get":   "kind is not one of",
		"kill-after":          "names no step",
		"kill-after(up=1):x":  "is not one of status",
		"refuse(status=7):x":  "from 400 to 599",
		"kill-after:x#0":      "count from 1",
		"kill-after:x#":       "count from 1",
		"kill-after:%zz":      "invalid URL escape",
		"kill-after:x@%":      "invalid URL escape",
		"kill-after:x,refuse": `fault "refuse"`,
	} {
		_, err := faults.ParsePlan(text)
		assert.ErrorContains(t, err, want, text)
	}
}

var (
	act    = faults.Step{Seam: faults.Provider, Name: "provider.act", Writes: true, Faults: faults.AnyCall}
	get    = faults.Step{Seam: faults.Store, Name: "store.get", Faults: faults.AnyCall}
	commit = faults.Step{Seam: faults.Store, Name: "store.commit", Alias: "store.remember", Writes: true, Faults: faults.AnyCall | faults.Of(faults.ReadOnly)}
)

func injector(t *testing.T, text string) *faults.Injector {
	plan, err := faults.ParsePlan(text)
	require.NoError(t, err)
	return faults.NewInjector(plan, time.Minute)
}

func TestAFaultStrikesOnceAtItsStep(t *testing.T) {
	in := injector(t, "kill-after:store.*#2@a,lose-reply:store.remember#2")
	for i, tc := range []struct {
		actor string
		step  faults.Step
		want  faults.Kind
	}{
		{"a", get, faults.None},
		{"a", act, faults.None},
		{"b", commit, faults.None},
		{"a", get, faults.KillAfter},
		{"a", commit, faults.LoseReply},
		{"a", commit, faults.None},
	} {
		assert.Equal(t, tc.want, in.Decide(tc.actor, tc.step, 0), "step %d", i)
	}
	assert.Empty(t, in.Unfired())
}

func TestAStepIsAimedAtUntilItsFaultHasStruck(t *testing.T) {
	step := faults.Step{Name: "SET a", Faults: faults.AnyCall}
	in := faults.NewInjector(faults.Plan{{Kind: faults.KillAfter, Step: "SET*", Skip: 1, Actor: "w"}}, time.Second)
	assert.False(t, in.Aims("other", step))
	assert.False(t, in.Aims("w", faults.Step{Name: "GET a"}))
	for range 2 {
		assert.True(t, in.Aims("w", step))
		in.Decide("w", step, 0)
	}
	assert.False(t, in.Aims("w", step))
}

func TestAFaultThatCannotStrikeIsReported(t *testing.T) {
	in := injector(t, "kill-after:store.get,lose-reply:store.get,roll-back:provider.act,refuse:nowhere")
	assert.Equal(t, faults.KillAfter, in.Decide("a", get, 0))
	assert.Equal(t, faults.None, in.Decide("a", act, 0))
	assert.Equal(t, "lose-reply:store.get,roll-back:provider.act,refuse:nowhere", in.Unfired().String())
}

func TestLastingFaults(t *testing.T) {
	in := injector(t, "read-only:store.commit")
	assert.Equal(t, faults.ReadOnly, in.Decide("a", commit, 0))
	assert.Equal(t, faults.ReadOnly, in.Decide("b", commit, time.Minute-1))
	assert.Equal(t, faults.None, in.Decide("b", get, 0))
	assert.Equal(t, faults.None, in.Decide("b", act, 0))
	assert.Equal(t, faults.None, in.Decide("b", commit, time.Minute))

	in = injector(t, "lose-replies:provider.act")
	assert.Equal(t, faults.LoseReplies, in.Decide("a", act, 0))
	assert.Equal(t, faults.None, in.Decide("b", act, 0))
	in.Ended("b")
	assert.Equal(t, faults.LoseReplies, in.Decide("a", act, 0))
	in.Ended("a")
	assert.Equal(t, faults.None, in.Decide("a", act, 0))

	in = injector(t, "outage:store.get,kill-after:provider.act")
	assert.Equal(t, faults.Outage, in.Decide("a", get, 0))
	in.Calm()
	assert.Equal(t, faults.None, in.Decide("a", get, 0))
	assert.Equal(t, faults.None, in.Decide("a", act, 0))
}
