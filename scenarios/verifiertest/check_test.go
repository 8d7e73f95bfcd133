package verifiertest_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/protocol"
	vt "github.com/anchor-harness/anchor/scenarios/verifiertest"
)

func plain(b bug, edits ...func(*vt.Target, *directory)) vt.Report {
	return vt.Check(func() (vt.Target, error) {
		d := &directory{}
		target := b.verifier(d)
		for _, edit := range edits {
			edit(&target, d)
		}
		return target, nil
	})
}

func asAction(b bug, edits ...func(*protocol.Action[string, struct{}])) vt.Report {
	return vt.Check(func() (vt.Target, error) {
		d := &directory{}
		action := b.action(d)
		for _, edit := range edits {
			edit(&action)
		}
		return d.equip(vt.FromAction(action, "ada")), nil
	})
}

func having(report vt.Report, status vt.Status) (names []vt.Name) {
	for _, result := range report {
		if result.Status == status {
			names = append(names, result.Check)
		}
	}
	return names
}

func TestSoundVerifiersPass(t *testing.T) {
	for _, b := range []bug{"", "adds a margin", "returns a verdict beside its error"} {
		assert.NoError(t, plain(b).Err(), b)
		assert.NoError(t, plain(b, func(_ *vt.Target, d *directory) { d.newestFirst = true }).Err(), b)
	}
	for _, b := range []bug{"", "replies without an id", "reads only what came after Since"} {
		report := asAction(b)
		assert.Len(t, having(report, vt.Passed), len(report), "%s\n%s", b, report)
	}
}

// Each bug must fail these checks and no other, so that a report points at the mistake.
var (
	bugsOfBoth = map[bug][]vt.Name{
		"looks at the state":                      {vt.Observation},
		"matches the username":                    {vt.NameMatch},
		"matches any marker":                      {vt.MarkerMatch},
		"matches a longer marker":                 {vt.MarkerMatch},
		"matches a marker's end":                  {vt.MarkerMatch},
		"matches a shorter marker":                {vt.MarkerMatch},
		"compares 32 characters":                  {vt.MarkerMatch},
		"declares too short a landing":            {vt.LateLanding},
		"declares too short a lag":                {vt.LaggingLog},
		"declares too long a retention":           {vt.ExpiredEvidence},
		"declares a retention that ends too soon": {vt.FindsAbsence},
		"reads one page":                          {vt.LaterPage, vt.ReadError},
		"counts failed entries":                   {vt.FailedEntry},
		"stops at a failed entry":                 {vt.FailedEntry},
		"ignores errors":                          {vt.ReadError},
		"ignores errors after the first page":     {vt.ReadError},
		"stops at a stranger's entry":             {vt.NameMatch},
		"stops at another job's entry":            {vt.MarkerMatch, vt.LaterPage},
		"takes a failed look-up for a match":      {vt.ReadError},
		"ignores cancellation":                    {vt.ReadError},
	}
	bugsOfVerifiers = map[bug][]vt.Name{
		"does not wait":              {vt.InFlight, vt.LateLanding, vt.LaggingLog},
		"does not wait for the log":  {vt.InFlight, vt.LateLanding, vt.LaggingLog},
		"waits from the sending":     {vt.InFlight, vt.LateLanding, vt.LaggingLog},
		"trusts the log for ever":    {vt.ExpiredEvidence},
		"never says NotApplied":      {vt.FindsAbsence},
		"takes an error for success": {vt.ReadError},
		"always says Unknown":        {vt.FindsEffect, vt.FindsAbsence, vt.NameMatch, vt.MarkerMatch, vt.LaterPage, vt.FailedEntry},
		"always says Applied":        {vt.FindsAbsence, vt.Observation, vt.NameMatch, vt.MarkerMatch, vt.InFlight, vt.FailedEntry},
	}
	bugsOfActions = map[bug][]vt.Name{
		"replies with another id":   {vt.EffectIDs},
		"stops at the first effect": {vt.EffectIDs},
		"always says Unknown":       {vt.FindsEffect, vt.FindsAbsence, vt.NameMatch, vt.MarkerMatch, vt.LaterPage, vt.FailedEntry, vt.EffectIDs},
	}
)

func TestEachBrokenVerifierIsCaught(t *testing.T) {
	run := func(kind string, check func(bug) vt.Report, tables ...map[bug][]vt.Name) {
		for _, table := range tables {
			for b, want := range table {
				t.Run(kind+" "+string(b), func(t *testing.T) {
					report := check(b)
					assert.Equal(t, want, having(report, vt.Failed), report.String())
					assert.Error(t, report.Err(want...), "naming a check must not excuse its failure")
				})
			}
		}
	}
	run("verifier", func(b bug) vt.Report { return plain(b) }, bugsOfBoth, bugsOfVerifiers)
	run("action", func(b bug) vt.Report { return asAction(b) }, bugsOfBoth, bugsOfActions)
}

func TestAVerifierThatWritesIsCaught(t *testing.T) {
	for _, report := range []vt.Report{plain("deletes to find out"), asAction("deletes to find out")} {
		assert.Contains(t, report, vt.Result{Check: vt.ReadOnly, Status: vt.Failed, Detail: "verifying changed the count of effects from 0 to 1"})
	}
}

func TestFirstPageIsCaughtInEitherOrder(t *testing.T) {
	report := plain("reads one page", func(_ *vt.Target, d *directory) { d.newestFirst = true })
	assert.Contains(t, having(report, vt.Failed), vt.LaterPage)
}

func TestAFalseAbsentFailsEvenWhereItProvesNothing(t *testing.T) {
	promiseNothing := func(a *protocol.Action[string, struct{}]) { a.Provider = protocol.Guarantees{} }
	sound := asAction("", promiseNothing)
	require.NoError(t, sound.Err())
	assert.Equal(t, []vt.Name{vt.FindsAbsence, vt.ExpiredEvidence}, having(sound, vt.NotApplicable))
	assert.Equal(t, []vt.Name{vt.ReadError}, having(asAction("ignores errors", promiseNothing), vt.Failed))
}

func TestNotAppliedNeedsDeclaredGuarantees(t *testing.T) {
	report := plain("", func(target *vt.Target, _ *directory) { target.Guarantees = protocol.Guarantees{} })
	assert.Equal(t, []vt.Name{vt.InFlight}, having(report, vt.Failed))
}

func TestAReversedEffectIsNotApplied(t *testing.T) {
	report := asAction("counts failed entries", func(a *protocol.Action[string, struct{}]) {
		verify := a.Verify
		a.Verify = func(ctx context.Context, call protocol.Call[string]) (protocol.Evidence[struct{}], error) {
			evidence, err := verify(ctx, call)
			for i := range evidence.Effects {
				evidence.Effects[i].Reversed = true
			}
			return evidence, err
		}
	})
	assert.ErrorContains(t, report.Err(), "finds-effect: FAIL: said NotApplied 6m0s after the deadline, but the request took effect")
}

func TestAnAPIWithoutMarkers(t *testing.T) {
	unmarked := func(target *vt.Target, d *directory) { target.Unmarked, d.dropsMarkers = true, true }
	cautious := func(target *vt.Target, _ *directory) {
		verify := target.Verify
		target.Verify = func(ctx context.Context, q vt.Query) (protocol.Verdict, error) {
			verdict, err := verify(ctx, q)
			if verdict == protocol.Applied {
				verdict = protocol.Unknown
			}
			return verdict, err
		}
	}
	assert.NoError(t, plain("matches the username", unmarked, cautious).Err())
	assert.Subset(t, having(plain("matches the username", unmarked), vt.Failed), []vt.Name{vt.FindsEffect, vt.NameMatch})
	assert.Contains(t, having(plain("", unmarked), vt.Failed), vt.FindsEffect, "no marker found is not absence")

	useless := plain("always says Unknown", unmarked, func(target *vt.Target, _ *directory) { target.Guarantees.Retention = 0 })
	assert.Equal(t, []vt.Name{vt.FindsAbsence}, having(useless, vt.Failed))
}

func TestMissingHooksAreUntested(t *testing.T) {
	report := plain("", func(target *vt.Target, _ *directory) { target.Hooks = vt.Hooks{} })
	want := []vt.Name{vt.Observation, vt.NameMatch, vt.LateLanding, vt.LaggingLog, vt.ExpiredEvidence, vt.LaterPage, vt.FailedEntry, vt.ReadError}
	assert.Equal(t, want, having(report, vt.Untested))
	assert.EqualError(t, report.Err(want[1:]...), "observation: untested: needs Hooks.Preexist")
	assert.NoError(t, report.Err(want...))
}

func TestHooksThatDoNothingDoNotPass(t *testing.T) {
	report := plain("", func(target *vt.Target, _ *directory) {
		target.Hooks.Stranger = func(vt.Job) error { return nil }
		target.Hooks.Hold, target.Hooks.Reject, target.Hooks.FailReads = func() {}, func() {}, func(int) {}
	})
	assert.Equal(t, []vt.Name{vt.NameMatch, vt.LateLanding}, having(report, vt.Untested))
	assert.Equal(t, []vt.Name{vt.FailedEntry, vt.ReadError}, having(report, vt.Failed))

	idle := plain("reads one page", func(target *vt.Target, _ *directory) { target.Hooks.Crowd = func(vt.Job) error { return nil } })
	assert.Equal(t, []vt.Name{vt.LaterPage}, having(idle, vt.Untested))

	lost := plain("always says Unknown", func(target *vt.Target, d *directory) { target.Hooks.Hold = func() { d.reject = true } })
	assert.Contains(t, lost, vt.Result{Check: vt.LateLanding, Status: vt.Untested, Detail: "the held request never landed"})
}

func TestABrokenTargetFails(t *testing.T) {
	verifyBy := func(f func()) func(*vt.Target, *directory) {
		return func(target *vt.Target, _ *directory) {
			target.Verify = func(context.Context, vt.Query) (protocol.Verdict, error) { f(); return protocol.Unknown, nil }
		}
	}
	for want, edit := range map[string]func(*vt.Target, *directory){
		"needs Act, Verify and Effects": func(target *vt.Target, _ *directory) { target.Verify = nil },
		"Effects did not rise":          func(target *vt.Target, _ *directory) { target.Effects = func() int { return 0 } },
		"Act failed: forbidden":         func(_ *vt.Target, d *directory) { d.reject = true },
		"Hooks.Crowd failed: full": func(target *vt.Target, _ *directory) {
			target.Hooks.Crowd = func(vt.Job) error { return errors.New("full") }
		},
		"panic: oops":       verifyBy(func() { panic("oops") }),
		"as t.FailNow does": verifyBy(runtime.Goexit),
	} {
		assert.ErrorContains(t, plain("", edit).Err(), want)
	}
	report := vt.Check(func() (vt.Target, error) { return vt.Target{}, errors.New("no port") })
	assert.Len(t, having(report, vt.Failed), len(report))
}

func TestAVerifiersSecretsAreMasked(t *testing.T) {
	leak := errors.New("Bearer hush1234567890abcdef sk_live_hush1234567890abcdef postgres://app:hush-word@db/app")
	for _, fail := range []func() error{func() error { return leak }, func() error { panic(leak) }} {
		report := plain("", func(target *vt.Target, _ *directory) {
			target.Verify = func(context.Context, vt.Query) (protocol.Verdict, error) { return protocol.Unknown, fail() }
		})
		assert.ErrorContains(t, report.Err(), secret.Placeholder)
		assert.NotContains(t, report.String(), "hush")
	}
}

func TestAHangIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report := plain("", func(target *vt.Target, _ *directory) {
			target.Verify = func(ctx context.Context, _ vt.Query) (protocol.Verdict, error) {
				<-ctx.Done()
				return protocol.Unknown, ctx.Err()
			}
		})
		assert.Equal(t, vt.Result{Check: vt.FindsEffect, Status: vt.Failed, Detail: "no answer within 1m0s"}, report[0])
		assert.Len(t, having(report, vt.Untested), len(report)-1)
	})
}

func TestEveryTargetIsClosedBeforeTheNext(t *testing.T) {
	var open []int
	live := 0
	plain("always says Unknown", func(target *vt.Target, _ *directory) {
		live++
		open = append(open, live)
		target.Close = func() { live-- }
	})
	assert.Equal(t, 1, slices.Max(open))
	assert.Zero(t, live)
}

func TestEveryPagingMistakeIsCaught(t *testing.T) {
	for _, crowd := range []int{pageSize + 1, 2 * pageSize, 23} {
		for _, newestFirst := range []bool{false, true} {
			shape := func(_ *vt.Target, d *directory) { d.crowd, d.newestFirst = crowd, newestFirst }
			for _, b := range []bug{
				"reads 3 pages", "reads 10 pages", "reads 100 pages", "skips page 2", "skips page 7",
				"drops a page's last entry", "drops a later page's first entry",
			} {
				assert.Contains(t, having(plain(b, shape), vt.Failed), vt.LaterPage, "%s, crowd %d, newest first %v", b, crowd, newestFirst)
			}
		}
	}
	assert.NoError(t, plain("gives up after 50 pages").Err(), "Unknown is a safe answer from so far away")
}

func TestARequestThatCannotBeRepeatedNeedsAFiller(t *testing.T) {
	onlyOnce := func(target *vt.Target, d *directory) {
		act := target.Act
		target.Act = func(ctx context.Context, job vt.Job) error {
			d.reject = d.reject || d.gone
			return act(ctx, job)
		}
	}
	filler := func(target *vt.Target, d *directory) {
		target.Hooks.Filler = func(vt.Job) error { d.land(entry{user: "bob", at: d.now}); return nil }
	}
	assert.Contains(t, plain("", onlyOnce).String(), "set Hooks.Filler to try each position")
	assert.NoError(t, plain("", onlyOnce, filler).Err())
	large := func(_ *vt.Target, d *directory) { d.crowd = 23 }
	assert.Contains(t, having(plain("skips page 2", onlyOnce, filler, large), vt.Failed), vt.LaterPage)
}
