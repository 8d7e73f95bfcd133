package knownbugs

import (
	"context"
	"errors"
	"strconv"

	"github.com/anchor-harness/anchor/control/internal/agent"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// These bugs are in where an idempotency key comes from, and how long it is trusted.

// keyPerCall leaves the key to the SDK, which makes a new one for each call.
func keyPerCall(fixed bool) subject.Subject {
	if fixed {
		return subject.Subject{Handle: agent.UnlessRecorded(actKeyed)}
	}
	return subject.Subject{Handle: agent.UnlessRecorded(agent.ActFresh)}
}

// keep returns the job's row in the table, after storing fresh if there was none.
func keep(ctx context.Context, env *subject.Env, table string, job subject.Job, fresh string) (kept string, err error) {
	err = agent.Transact(ctx, env, table, func(tx subject.Tx) {
		var ok bool
		if kept, ok = tx.Get(table, job.ID); !ok {
			kept = fresh
			tx.Put(table, job.ID, fresh)
		}
	})
	return kept, err
}

// keyFromCallID takes the key from a model's tool call. That survives a restart,
// but not the new plan that follows an error.
func keyFromCallID(fixed bool) subject.Subject {
	return subject.Subject{Handle: agent.UnlessRecorded(func(ctx context.Context, env *subject.Env, job subject.Job) (got agent.Outcome, err error) {
		key, err := agent.Token(env)
		if err == nil {
			key, err = keep(ctx, env, "plan", job, key)
		}
		if err != nil {
			return got, err
		}
		if fixed {
			key = job.ID
		}
		if got, err = agent.ActOnce(ctx, env, agent.Request(job, key)); err != nil {
			err = errors.Join(err, agent.Transact(ctx, env, "replan", func(tx subject.Tx) { tx.Delete("plan", job.ID) }))
		}
		return got, err
	})}
}

// collidingKeys stores a key for each job, and makes it from the clock.
func collidingKeys(fixed bool) subject.Subject {
	return subject.Subject{Handle: agent.UnlessRecorded(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		key := strconv.FormatInt(env.Clock.Now().UnixMilli(), 10)
		if fixed {
			key += "-" + job.ID
		}
		key, err := keep(ctx, env, "key", job, key)
		if err != nil {
			return agent.Outcome{}, err
		}
		return agent.ActOnce(ctx, env, agent.Request(job, key))
	})}
}

// storedError retries under a key for which the provider has stored a passing refusal.
func storedError(fixed bool) subject.Subject {
	return subject.Subject{Handle: agent.UnlessRecorded(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		key, err := keep(ctx, env, "key", job, job.ID)
		if err != nil {
			return agent.Outcome{}, err
		}
		got, err := agent.ActOnce(ctx, env, agent.Request(job, key))
		answer, answered := errors.AsType[*provider.Error](err)
		switch {
		case answered && answer.Code == provider.Internal:
			return escalated, nil
		case answered && fixed:
			return got, errors.Join(err, agent.Transact(ctx, env, "rotate", func(tx subject.Tx) {
				if current, _ := tx.Get("key", job.ID); current == key {
					tx.Put("key", job.ID, key+"+")
				}
			}))
		}
		return got, err
	})}
}

// expiredKey sends again under the same key, however long ago that was first used.
func expiredKey(fixed bool) subject.Subject {
	return subject.Subject{Handle: agent.UnlessRecorded(func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		kept, err := keep(ctx, env, "first-use", job, strconv.FormatInt(agent.Now(env, 0), 10))
		if err != nil {
			return agent.Outcome{}, err
		}
		ctx, cancel := env.Clock.WithTimeout(ctx, env.Timeout)
		defer cancel()
		firstUse, _ := strconv.ParseInt(kept, 10, 64)
		if fixed && agent.Now(env, env.Timeout+env.Declared.Landing-env.Declared.KeyLifetime) >= firstUse {
			return escalated, nil
		}
		return actKeyed(ctx, env, job)
	})}
}
