// Package control holds the protocols that people use in place of Anchor's, as
// subjects for the harness. Each is written as well as its idea allows.
package control

import (
	"context"

	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Naive returns the agent that people really write: act, then record, and retry
// on error.
//
// It is no straw man. It skips a job that is already recorded. Its retries share
// an idempotency key and a name, as an SDK's do. It takes "already exists" and
// "already gone" for success, and a final refusal for failure. It records the
// outcome and the state in one serializable transaction, at most once, and when
// that fails it repeats the write and not the action.
func Naive() subject.Subject {
	return subject.Subject{
		Name:    "control",
		Summary: "acts, then records; retries on error",
		Handle:  actThenRecord,
		Records: readRecords,
	}
}

func actThenRecord(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
	known, err := lookUp(ctx, env, job)
	if err != nil || known.Status.Settled() {
		return known.Answer, err
	}

	token, err := randomToken(env)
	if err != nil {
		return "", err
	}
	got, err := act(ctx, env, request(job, token))
	if err != nil {
		return "", err
	}
	return got.Answer, record(ctx, env, job, got)
}
