// Package agent holds what the baseline protocols and the known bugs have in
// common: retries, calls to the provider, and their tables.
package agent

import (
	"context"
	"encoding/hex"
	"errors"
	"io"

	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// tries is a common SDK default: one call and two retries.
const tries = 3

// retry repeats a call that fails, with a pause that doubles.
func retry(ctx context.Context, env *subject.Env, call func() error) error {
	for try := 1; ; try++ {
		err := call()
		if err == nil || try == tries || env.Clock.Sleep(ctx, env.Pause<<try) != nil {
			return err
		}
	}
}

// Token returns random text.
func Token(env *subject.Env) (string, error) {
	var token [8]byte
	_, err := io.ReadFull(env.Rand, token[:])
	return hex.EncodeToString(token[:]), err
}

// Request puts the token wherever the provider takes one.
func Request(job subject.Job, token string) provider.Request {
	r := job.Request()
	r.Key, r.Marker = token, token
	if job.Kind == provider.CreateUser {
		r.Name = "agent_" + token
	}
	return r
}

// Act sends the request, and retries it until the provider gives a final answer.
func Act(ctx context.Context, env *subject.Env, r provider.Request) (got Outcome, err error) {
	err = retry(ctx, env, func() (err error) {
		got, err = ActOnce(ctx, env, r)
		return err
	})
	return got, err
}

// ActFresh is [Act] under a new token, as an SDK makes one for each call.
func ActFresh(ctx context.Context, env *subject.Env, job subject.Job) (Outcome, error) {
	token, err := Token(env)
	if err != nil {
		return Outcome{}, err
	}
	return Act(ctx, env, Request(job, token))
}

// ActOnce sends the request. An error means that there is no final answer.
func ActOnce(ctx context.Context, env *subject.Env, r provider.Request) (Outcome, error) {
	entry, err := env.Provider.Act(ctx, r)
	if err == nil {
		return Outcome{history.Done, entry.ID}, nil
	}
	if answer, ok := errors.AsType[*provider.Error](err); ok {
		switch answer.Code {
		case provider.Exists, provider.NotFound: // the wanted state holds
			return Outcome{history.Done, r.Name}, nil
		case provider.Declined:
			return Outcome{history.Failed, answer.Error()}, nil
		}
	}
	return Outcome{}, err
}

// Find reads the whole log, if there is one, for the request's marker or its new
// name. It returns an entry without an ID if it sees neither.
func Find(ctx context.Context, env *subject.Env, r provider.Request) (provider.Entry, error) {
	for query, more := (provider.Query{Resource: r.Resource}), env.Declared.Log != provider.NoLog; more; {
		page, err := env.Provider.List(ctx, query)
		if err != nil {
			return provider.Entry{}, err
		}
		for _, entry := range page.Entries {
			if entry.Marker == r.Marker || r.Name != "" && entry.Name == r.Name {
				return entry, nil
			}
			query.After = entry.Seq
		}
		more = page.More
	}
	return provider.Entry{}, nil
}
