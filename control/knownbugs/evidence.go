package knownbugs

import (
	"context"
	"errors"
	"time"

	"github.com/anchor-harness/anchor/control/internal/agent"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// These bugs are in what a worker concludes when it does not know what happened.

var escalated = agent.Outcome{Status: history.Unknown}

func escalate(context.Context, *subject.Env, subject.Job) (agent.Outcome, error) {
	return escalated, nil
}

// markFirst lets only the worker that marks the job as pending call first. Any
// other, and that one when it comes back, calls again.
func markFirst(first, again action) subject.Subject {
	return subject.Subject{Handle: func(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
		var got agent.Outcome
		err := agent.Transact(ctx, env, "mark", func(tx subject.Tx) {
			if got = agent.Get(tx, job); got.Status == history.Silent {
				agent.Put(tx, job, agent.Outcome{Status: history.Pending})
			}
		})
		switch {
		case err != nil || got.Status.Settled():
			return got.Answer, err
		case got.Status == history.Silent:
			got, err = first(ctx, env, job)
		default:
			got, err = again(ctx, env, job)
		}
		if err != nil {
			return "", err
		}
		return got.Answer, agent.Commit(ctx, env, job, got)
	}}
}

// pendingForEver rightly creates nothing for a job that is pending, but tells nobody.
func pendingForEver(fixed bool) subject.Subject {
	if fixed {
		return markFirst(actKeyed, escalate)
	}
	return markFirst(actKeyed, func(context.Context, *subject.Env, subject.Job) (agent.Outcome, error) {
		return agent.Outcome{Status: history.Pending}, nil
	})
}

// hiddenResend sends once, through a client that sends again if the connection is reset.
func hiddenResend(fixed bool) subject.Subject {
	return markFirst(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		got, err := actKeyed(ctx, env, job)
		if _, answered := errors.AsType[*provider.Error](err); err != nil && !answered && !fixed {
			return actKeyed(ctx, env, job)
		}
		return got, err
	}, escalate)
}

type finder = func(context.Context, *subject.Env, provider.Request) (provider.Entry, error)

// verifyThenResend follows an error with a wait and a look, and sends once more if that finds nothing.
func verifyThenResend(wait func(provider.Traits) time.Duration, find finder) subject.Subject {
	return markFirst(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		got, err := actKeyed(ctx, env, job)
		if err == nil {
			return got, nil
		}
		if err := env.Clock.Sleep(ctx, wait(env.Declared)); err != nil {
			return got, err
		}
		if entry, err := find(ctx, env, agent.Request(job, job.ID)); err != nil || entry.ID != "" {
			return agent.Outcome{Status: history.Done, Answer: entry.ID}, err
		}
		return actKeyed(ctx, env, job)
	}, escalate)
}

func everyBound(t provider.Traits) time.Duration { return t.Landing + t.Lag }

// lateLanding looks while the request may still be on its way.
func lateLanding(fixed bool) subject.Subject {
	if fixed {
		return verifyThenResend(everyBound, agent.Find)
	}
	return verifyThenResend(func(t provider.Traits) time.Duration { return t.Lag }, agent.Find)
}

// laggingRead looks while the log may still trail the effect.
func laggingRead(fixed bool) subject.Subject {
	if fixed {
		return verifyThenResend(everyBound, agent.Find)
	}
	return verifyThenResend(func(t provider.Traits) time.Duration { return t.Landing }, agent.Find)
}

// firstPageOnly takes one page for the whole log.
func firstPageOnly(fixed bool) subject.Subject {
	if fixed {
		return verifyThenResend(everyBound, agent.Find)
	}
	return verifyThenResend(everyBound, func(ctx context.Context, env *subject.Env, r provider.Request) (provider.Entry, error) {
		page, err := env.Provider.List(ctx, provider.Query{Resource: r.Resource})
		for _, entry := range page.Entries {
			if entry.Marker == r.Marker {
				return entry, err
			}
		}
		return provider.Entry{}, err
	})
}

// laterReversal takes a success for final.
func laterReversal(fixed bool) subject.Subject {
	const watched = agent.Queue("watched")
	s := subject.Subject{Handle: agent.UnlessRecorded(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		if err := agent.Transact(ctx, env, "watch", func(tx subject.Tx) { watched.Push(tx, job) }); err != nil {
			return agent.Outcome{}, err
		}
		return actKeyed(ctx, env, job)
	})}
	if fixed {
		s.Background = []subject.Actor{watched.Each("watcher", func(ctx context.Context, env *subject.Env, job subject.Job) error {
			entry, err := agent.Find(ctx, env, agent.Request(job, job.ID))
			if err != nil || entry.State != provider.Reversed {
				return err
			}
			return agent.Transact(ctx, env, "correct", func(tx subject.Tx) {
				if agent.Get(tx, job).Status == history.Done {
					agent.Add(tx, job, -job.Amount)
					agent.Forget(tx, job)
				}
				agent.Put(tx, job, agent.Outcome{Status: history.Failed})
				watched.Remove(tx, job)
			})
		})}
	}
	return s
}
