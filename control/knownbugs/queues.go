package knownbugs

import (
	"context"
	"errors"

	"github.com/anchor-harness/anchor/control/internal/agent"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// These bugs are in when a job leaves its queue.

const queue = agent.Queue("queue")

// takenThenKilled takes a job out of the queue before running it, and puts it back after an error.
func takenThenKilled(fixed bool) subject.Subject {
	runner := queue.Each("runner", func(ctx context.Context, env *subject.Env, job subject.Job) (err error) {
		if !fixed {
			err = agent.Transact(ctx, env, "take", func(tx subject.Tx) { queue.Remove(tx, job) })
		}
		var got agent.Outcome
		if err == nil {
			got, err = actKeyed(ctx, env, job)
		}
		if err == nil {
			return queue.Complete(ctx, env, job, got)
		}
		return errors.Join(err, agent.Transact(ctx, env, "put-back", func(tx subject.Tx) { queue.Push(tx, job) }))
	})
	return subject.Subject{Handle: queue.Accept, Background: []subject.Actor{runner}}
}

// partialBatch marks a whole batch as sent if an answer came for each item, whatever it said.
func partialBatch(fixed bool) subject.Subject {
	send := func(ctx context.Context, env *subject.Env) error {
		var batch, sent []subject.Job
		if err := agent.Transact(ctx, env, "scan", func(tx subject.Tx) { batch = queue.Jobs(tx) }); err != nil || len(batch) == 0 {
			return err
		}
		for _, job := range batch {
			_, err := actKeyed(ctx, env, job)
			if _, answered := errors.AsType[*provider.Error](err); err != nil && !answered {
				return err
			}
			if err == nil || !fixed {
				sent = append(sent, job)
			}
		}
		return agent.Transact(ctx, env, "commit", func(tx subject.Tx) {
			for _, job := range sent {
				agent.Finish(tx, job, agent.Outcome{Status: history.Done})
				queue.Remove(tx, job)
			}
		})
	}
	return subject.Subject{Handle: queue.Accept, Background: []subject.Actor{{Name: "sender", Run: send}}}
}
