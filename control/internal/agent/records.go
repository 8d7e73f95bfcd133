package agent

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

const (
	jobsTable     = "jobs"
	totalsTable   = "totals"
	memoriesTable = "memories"
)

// Outcome is a row of the jobs table.
type Outcome struct {
	Status history.Status
	Answer string
}

// Get returns the job's row, which is zero if there is none.
func Get(tx subject.Tx, job subject.Job) Outcome {
	row, _ := tx.Get(jobsTable, job.ID)
	status, answer, _ := strings.Cut(row, " ")
	return Outcome{history.Status(status), answer}
}

// Put sets the job's row.
func Put(tx subject.Tx, job subject.Job, o Outcome) {
	tx.Put(jobsTable, job.ID, string(o.Status)+" "+o.Answer)
}

// Number reads a row as a number. A missing row is 0.
func Number(tx subject.Tx, table, key string) (n int64) {
	if row, ok := tx.Get(table, key); ok {
		n, _ = strconv.ParseInt(row, 10, 64)
	}
	return n
}

// PutNumber sets a row to a number.
func PutNumber(tx subject.Tx, table, key string, n int64) {
	tx.Put(table, key, strconv.FormatInt(n, 10))
}

// Add changes the total of the job's resource.
func Add(tx subject.Tx, job subject.Job, amount int64) {
	PutNumber(tx, totalsTable, job.Resource, Number(tx, totalsTable, job.Resource)+amount)
}

// Remember stores the job's memory.
func Remember(tx subject.Tx, job subject.Job) { tx.Put(memoriesTable, job.ID, job.Memory()) }

// Forget deletes the job's memory.
func Forget(tx subject.Tx, job subject.Job) { tx.Delete(memoriesTable, job.ID) }

// Settle stores the outcome with its state, unless the job has a final one, and
// reports whether that made the job done.
func Settle(tx subject.Tx, job subject.Job, got Outcome) bool {
	if status := Get(tx, job).Status; status == history.Done || status == history.Failed {
		return false
	}
	Put(tx, job, got)
	if got.Status == history.Done {
		Add(tx, job, job.Amount)
	}
	return got.Status == history.Done
}

// Finish stores outcome, state and memory together, at most once.
func Finish(tx subject.Tx, job subject.Job, got Outcome) {
	if Settle(tx, job, got) {
		Remember(tx, job)
	}
}

// Commit is [Finish] as a transaction of its own.
func Commit(ctx context.Context, env *subject.Env, job subject.Job, got Outcome) error {
	return Transact(ctx, env, "commit", func(tx subject.Tx) { Finish(tx, job, got) })
}

// Transact runs a transaction, and retries it if it fails.
func Transact(ctx context.Context, env *subject.Env, name string, fn func(subject.Tx)) error {
	return retry(ctx, env, func() error {
		return env.Tables.Transact(ctx, name, func(tx subject.Tx) error {
			fn(tx)
			return nil
		})
	})
}

// Embed calls the embedder, for the faults that it brings. No check reads the vector.
func Embed(ctx context.Context, env *subject.Env, job subject.Job) error {
	return retry(ctx, env, func() error {
		_, err := env.Embedder.Embed(ctx, job.Memory())
		return err
	})
}

// Handler is [subject.Subject.Handle].
type Handler = func(ctx context.Context, env *subject.Env, job subject.Job) (string, error)

// UnlessRecorded returns a handler that skips a job that is settled, and otherwise
// calls act and commits what that returns.
func UnlessRecorded(act func(context.Context, *subject.Env, subject.Job) (Outcome, error)) Handler {
	return func(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
		got, err := LookUp(ctx, env, job)
		if err != nil || got.Status.Settled() {
			return got.Answer, err
		}
		if got, err = act(ctx, env, job); err != nil {
			return "", err
		}
		return got.Answer, Commit(ctx, env, job, got)
	}
}

// LookUp reads the job's row.
func LookUp(ctx context.Context, env *subject.Env, job subject.Job) (known Outcome, err error) {
	err = Transact(ctx, env, "check", func(tx subject.Tx) { known = Get(tx, job) })
	return known, err
}

// Now is the time as a number for a row.
func Now(env *subject.Env, plus time.Duration) int64 { return env.Clock.Now().Add(plus).UnixNano() }

// Records is [subject.Subject.Records].
func Records(ctx context.Context, env *subject.Env, jobs []subject.Job) (subject.Records, error) {
	records := subject.Records{Jobs: make([]subject.Record, len(jobs)), Totals: map[string]int64{}, KeepsMemories: true}
	err := env.Tables.Transact(ctx, "records", func(tx subject.Tx) error {
		for i, job := range jobs {
			_, remembered := tx.Get(memoriesTable, job.ID)
			records.Jobs[i] = subject.Record{Status: Get(tx, job).Status, Remembered: remembered}
			records.Totals[job.Resource] = Number(tx, totalsTable, job.Resource)
		}
		return nil
	})
	return records, err
}
