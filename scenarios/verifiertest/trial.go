package verifiertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/protocol"
)

// patience is how much real time one check gets.
const patience = time.Minute

// Check runs every check on fresh targets. It never sleeps: time passes through
// [Hooks.Advance]. A check that panics, or takes over a minute, has failed.
func Check(factory Factory) Report {
	report := make(Report, len(checks))
	hung := false
	for i, c := range checks {
		end := ending{Untested, "an earlier check is still running"}
		if !hung {
			end, hung = watch(factory, c.run)
		}
		report[i] = Result{Check: c.name, Status: end.status, Detail: secret.Mask(end.detail)}
	}
	return report
}

// ending is how a check ended. Its steps panic with one to end it early.
type ending struct {
	status Status
	detail string
}

func stop(status Status, format string, args ...any) {
	panic(ending{status, fmt.Sprintf(format, args...)})
}

func watch(factory Factory, run func(fresh)) (end ending, hung bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan ending, 1)
	go func() {
		end := ending{Failed, "the check's goroutine was ended, as t.FailNow does"}
		defer func() {
			switch p := recover().(type) {
			case nil:
			case ending:
				end = p
			default:
				end = ending{Failed, fmt.Sprintf("panic: %v", p)}
			}
			done <- end
		}()
		run(func(body func(*trial)) { runTrial(ctx, factory, body) })
		end = ending{status: Passed}
	}()
	select {
	case end := <-done:
		return end, false
	case <-time.After(patience):
		return ending{Failed, fmt.Sprintf("no answer within %s", patience)}, true
	}
}

// fresh runs body on a new target.
type fresh func(body func(*trial))

// trial is one job on one fake.
type trial struct {
	Target
	ctx context.Context
	job Job
	now time.Time
	// held is set while a request may land by itself, which is not the verifier's doing.
	held bool
}

func runTrial(ctx context.Context, factory Factory, body func(*trial)) {
	target, err := factory()
	if err != nil {
		stop(Failed, "set-up: the factory failed: %v", err)
	}
	if target.Close != nil {
		defer target.Close()
	}
	if target.Act == nil || target.Verify == nil || target.Effects == nil {
		stop(Failed, "set-up: the target needs Act, Verify and Effects")
	}
	t := &trial{Target: target, ctx: ctx, now: time.Now()}
	if target.Hooks.Now != nil {
		t.now = target.Hooks.Now()
	}
	t.job = t.newJob(protocol.NewKey("verifiertest", "check", "ours"))
	body(t)
}

func (t *trial) newJob(key protocol.Key) Job {
	deadline := t.now.Add(cmp.Or(t.Timeout, 30*time.Second))
	return Job{Key: key, Marker: key.Marker(), ProviderKey: key.Marker() + "-0", Sent: t.now, Deadline: deadline}
}

// need ends the check as untested unless the hook is there.
func need(hook string, present bool) {
	if !present {
		stop(Untested, "needs Hooks.%s", hook)
	}
}

func (t *trial) call(name string, hook func(Job) error) {
	need(name, hook != nil)
	if err := hook(t.job); err != nil {
		stop(Failed, "set-up: Hooks.%s failed: %v", name, err)
	}
}

func (t *trial) crowd() {
	before := t.Effects()
	t.call("Crowd", t.Hooks.Crowd)
	if t.Effects() < before+2 {
		stop(Untested, "Hooks.Crowd did not add to Effects")
	}
}

// try sends a request, and reports whether it took effect.
func (t *trial) try(job Job) (bool, error) {
	before := t.Effects()
	err := t.Act(t.ctx, job)
	return t.Effects() > before, err
}

// act sends a request that has to take effect.
func (t *trial) act(job Job) {
	switch took, err := t.try(job); {
	case err != nil:
		stop(Failed, "set-up: Act failed: %v", err)
	case !took:
		stop(Failed, "set-up: Act succeeded, but Effects did not rise")
	}
}

// resend sends the job again under a new provider key, and reports whether that took effect.
func (t *trial) resend() bool {
	again := t.job
	again.ProviderKey = again.Marker + "-1"
	took, err := t.try(again)
	return took && err == nil
}

// waitUntil moves time to this long after the deadline, unless that has passed.
func (t *trial) waitUntil(afterDeadline time.Duration) {
	d := t.job.Deadline.Add(afterDeadline).Sub(t.now)
	if d <= 0 {
		return
	}
	t.now = t.now.Add(d)
	if t.Hooks.Advance != nil {
		t.Hooks.Advance(d)
	}
}

// horizon is how long after the deadline every effect must show. A bound that
// is not declared gets an hour.
func (t *trial) horizon() time.Duration {
	return cmp.Or(t.Guarantees.Landing, time.Hour) + cmp.Or(t.Guarantees.Lag, time.Hour)
}

// moments are the times after the deadline at which a verifier is asked, in order:
// on each side of each declared bound, and then long after.
func (t *trial) moments() []time.Duration {
	landing, h := t.Guarantees.Landing, t.horizon()
	moments := []time.Duration{0, justShort(landing), landing + justShort(h-landing), h, h + time.Second, h + time.Minute, 2 * h, 2*h + time.Hour, 2*h + 24*time.Hour}
	slices.Sort(moments)
	return slices.Compact(moments)
}

func justShort(d time.Duration) time.Duration { return max(0, d-max(1, d/100)) }

// answer is what the verifier said, and when.
type answer struct {
	verdict protocol.Verdict
	err     error
	after   time.Duration
}

func (a answer) String() string {
	said := map[protocol.Verdict]string{protocol.Applied: "Applied", protocol.NotApplied: "NotApplied", protocol.Unknown: "Unknown"}[a.verdict]
	if a.err != nil {
		said += fmt.Sprintf(" (%v)", a.err)
	}
	if a.after < 0 {
		return said + " before the deadline"
	}
	return fmt.Sprintf("%s %s after the deadline", said, a.after.Round(time.Millisecond))
}

func (t *trial) query() Query { return Query{Job: t.job, Now: t.now} }

func (t *trial) ask(ctx context.Context, query Query) answer {
	before := t.Effects()
	verdict, err := t.Verify(ctx, query)
	if after := t.Effects(); after != before && !t.held {
		stop(Failed, "verifying changed the count of effects from %d to %d", before, after)
	}
	switch {
	case err != nil:
		verdict = protocol.Unknown
	case verdict != protocol.Applied && verdict != protocol.NotApplied && verdict != protocol.Unknown:
		stop(Failed, "Verify returned something that is not a verdict")
	}
	return answer{verdict, err, t.now.Sub(t.job.Deadline)}
}

// refuse fails the check if the answer is one of the wrong ones.
func refuse(a answer, truth string, wrong ...protocol.Verdict) {
	if slices.Contains(wrong, a.verdict) {
		stop(Failed, "said %s, but %s", a, truth)
	}
}

// never asks now and at each later moment, and fails the check on the wrong verdict.
func (t *trial) never(wrong protocol.Verdict, truth string) {
	refuse(t.ask(t.ctx, t.query()), truth, wrong)
	for _, moment := range t.moments() {
		t.waitUntil(moment)
		refuse(t.ask(t.ctx, t.query()), truth, wrong)
	}
}

// askOnceVisible waits until the job's effect has to show, and asks about it.
func (t *trial) askOnceVisible() answer {
	t.waitUntil(t.horizon())
	query := t.query()
	query.refuted = true
	return t.ask(t.ctx, query)
}

// mustFind requires the verifier to see the job's effect, once it has to show.
func (t *trial) mustFind(truth string) {
	a := t.askOnceVisible()
	if t.Unmarked {
		refuse(a, "the API keeps no marker to show whose the effect is", protocol.Applied)
		refuse(a, truth, protocol.NotApplied)
		return
	}
	refuse(a, truth, protocol.NotApplied, protocol.Unknown)
}
