// Package control holds the protocols that people use in place of Anchor's, as
// subjects for the harness. Each is written as well as its idea allows.
package control

import (
	"context"

	"github.com/anchor-harness/anchor/control/internal/agent"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Naive returns the agent that people really write: act, then record, and retry
// on error.
//
// It is no straw man. It skips a job that is already recorded. Its retries share
// an idempotency key and a name, as an SDK's do. It takes "already exists" and
// "already gone" for success, and a final refusal for failure. It records the
// outcome and the state in one serializable transaction, at most once, and when
// that fails it repeats the write and not the action. Its memory comes after
// that, as it does when it is a library of its own.
func Naive() subject.Subject {
	return subject.Subject{
		Name:    "control",
		Summary: "acts, then records; retries on error",
		Handle:  actThenRecord,
		Records: agent.Records,
	}
}

func actThenRecord(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
	known, err := agent.LookUp(ctx, env, job)
	if err != nil || known.Status.Settled() {
		return known.Answer, err
	}
	got, err := agent.ActFresh(ctx, env, job)
	if err != nil {
		return "", err
	}

	err = agent.Transact(ctx, env, "commit", func(tx subject.Tx) { agent.Settle(tx, job, got) })
	if err != nil || got.Status != history.Done {
		return got.Answer, err
	}
	if err := agent.Embed(ctx, env, job); err != nil {
		return "", err
	}
	return got.Answer, agent.Transact(ctx, env, "remember", func(tx subject.Tx) { agent.Remember(tx, job) })
}
