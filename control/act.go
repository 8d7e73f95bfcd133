package control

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

func randomToken(env *subject.Env) (string, error) {
	var token [8]byte
	_, err := io.ReadFull(env.Rand, token[:])
	return hex.EncodeToString(token[:]), err
}

// request puts the token wherever the provider takes one.
func request(job subject.Job, token string) provider.Request {
	r := job.Request()
	r.Key, r.Marker = token, token
	if job.Kind == provider.CreateUser {
		r.Name = "agent_" + token
	}
	return r
}

// act sends the request until the provider gives a final answer.
func act(ctx context.Context, env *subject.Env, r provider.Request) (got outcome, err error) {
	err = retry(ctx, env, func() (err error) {
		got, err = actOnce(ctx, env, r)
		return err
	})
	return got, err
}

func actOnce(ctx context.Context, env *subject.Env, r provider.Request) (outcome, error) {
	entry, err := env.Provider.Act(ctx, r)
	if err == nil {
		return outcome{history.Done, entry.ID}, nil
	}
	if answer, ok := errors.AsType[*provider.Error](err); ok {
		switch answer.Code {
		case provider.Exists, provider.NotFound: // the wanted state holds
			return outcome{history.Done, r.Name}, nil
		case provider.Declined:
			return outcome{history.Failed, answer.Error()}, nil
		}
	}
	return outcome{}, err
}
