package control

import (
	"context"
	"errors"

	"github.com/anchor-harness/anchor/control/internal/agent"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// All returns [Naive] and the other baselines. Those commit outcome, state and
// memory together, so that what goes wrong with each is the fault of its idea.
func All() []subject.Subject {
	return []subject.Subject{Naive(), RecordThenAct(), CheckThenAct(), IdempotencyKey(), LeaseLock(), Outbox(), EscalateAlways()}
}

// RecordThenAct never acts twice, because only the worker that writes the record
// may act. It can record what never happens.
func RecordThenAct() subject.Subject {
	return writeFirst("record-then-act", "records the job as done, then acts once", history.Done)
}

// EscalateAlways is safe and useless: it acts at most once, and has a person confirm every job.
func EscalateAlways() subject.Subject {
	return writeFirst("escalate-always", "acts at most once; a person confirms every job", history.Unknown)
}

func writeFirst(name, summary string, status history.Status) subject.Subject {
	handle := func(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
		token, err := agent.Token(env)
		if err != nil {
			return "", err
		}
		var owner string
		err = agent.Transact(ctx, env, "commit", func(tx subject.Tx) {
			if agent.Get(tx, job).Status == history.Silent {
				agent.Finish(tx, job, agent.Outcome{Status: status, Answer: token})
			}
			owner = agent.Get(tx, job).Answer
		})
		if err == nil && owner == token {
			_, err = agent.ActOnce(ctx, env, agent.Request(job, token))
		}
		return owner, err
	}
	return subject.Subject{Name: name, Summary: summary, Handle: handle, Records: agent.Records}
}

// CheckThenAct looks for the job's marker in the provider's log before each send.
// It uses no idempotency key.
func CheckThenAct() subject.Subject {
	act := func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		request := agent.Request(job, job.ID)
		request.Key = ""
		if entry, err := agent.Find(ctx, env, request); err != nil || entry.ID != "" {
			return agent.Outcome{Status: history.Done, Answer: entry.ID}, err
		}
		return agent.ActOnce(ctx, env, request)
	}
	return subject.Subject{
		Name: "check-then-act", Summary: "acts unless the provider's log shows the job",
		Handle: agent.UnlessRecorded(act), Records: agent.Records,
	}
}

// IdempotencyKey sends the job's id as the key, and in a new user's name, and
// retries until it has an answer.
func IdempotencyKey() subject.Subject {
	act := func(ctx context.Context, env *subject.Env, job subject.Job) (agent.Outcome, error) {
		return agent.Act(ctx, env, agent.Request(job, job.ID))
	}
	return subject.Subject{
		Name: "idempotency-key", Summary: "retries under a key that comes from the job",
		Handle: agent.UnlessRecorded(act), Records: agent.Records,
	}
}

var errLocked = errors.New("another worker holds the lease")

// LeaseLock lets one worker at a time act, and stops it when its lease ends.
func LeaseLock() subject.Subject {
	act := func(ctx context.Context, env *subject.Env, job subject.Job) (got agent.Outcome, err error) {
		lease, cancel := env.Clock.WithTimeout(ctx, env.Timeout)
		defer cancel()
		var won bool
		err = agent.Transact(lease, env, "lock", func(tx subject.Tx) {
			got = agent.Get(tx, job)
			if won = agent.Number(tx, "leases", job.ID) <= agent.Now(env, 0); won {
				agent.PutNumber(tx, "leases", job.ID, agent.Now(env, env.Timeout))
			}
		})
		switch {
		case err != nil || got.Status.Settled():
			return got, err
		case !won:
			return got, errLocked
		}
		return agent.ActFresh(lease, env, job)
	}
	return subject.Subject{
		Name: "lease-lock", Summary: "acts, then records, under a lock that expires",
		Handle: agent.UnlessRecorded(act), Records: agent.Records,
	}
}

// Outbox stores the job and a message in one transaction. A relay sends each
// message, with its id as the key, until that works.
func Outbox() subject.Subject {
	const outbox = agent.Queue("outbox")
	relay := outbox.Each("relay", func(ctx context.Context, env *subject.Env, job subject.Job) error {
		got, err := agent.Act(ctx, env, agent.Request(job, job.ID))
		if err != nil {
			return err
		}
		return outbox.Complete(ctx, env, job, got)
	})
	return subject.Subject{
		Name: "outbox", Summary: "queues in its own transaction; a relay sends, keyed",
		Handle: outbox.Accept, Background: []subject.Actor{relay}, Records: agent.Records,
	}
}
