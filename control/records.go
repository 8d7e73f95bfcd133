package control

import (
	"context"
	"strconv"
	"strings"

	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// The tables that every control keeps.
const (
	jobsTable     = "jobs"
	totalsTable   = "totals"
	memoriesTable = "memories"
)

// outcome is a row of the jobs table.
type outcome struct {
	Status history.Status
	Answer string
}

func getOutcome(tx subject.Tx, job string) outcome {
	row, _ := tx.Get(jobsTable, job)
	status, answer, _ := strings.Cut(row, " ")
	return outcome{history.Status(status), answer}
}

func putOutcome(tx subject.Tx, job string, o outcome) {
	tx.Put(jobsTable, job, string(o.Status)+" "+o.Answer)
}

func getTotal(tx subject.Tx, resource string) int64 {
	row, _ := tx.Get(totalsTable, resource)
	total, _ := strconv.ParseInt(row, 10, 64) // a missing row is 0
	return total
}

// transact runs a transaction, and retries it if it fails.
func transact(ctx context.Context, env *subject.Env, name string, fn func(subject.Tx)) error {
	return retry(ctx, env, func() error {
		return env.Tables.Transact(ctx, name, func(tx subject.Tx) error {
			fn(tx)
			return nil
		})
	})
}

func lookUp(ctx context.Context, env *subject.Env, job subject.Job) (known outcome, err error) {
	err = transact(ctx, env, "check", func(tx subject.Tx) { known = getOutcome(tx, job.ID) })
	return known, err
}

// record stores the outcome with the state, and then the memory, as an agent
// does whose memory is a library of its own.
func record(ctx context.Context, env *subject.Env, job subject.Job, got outcome) error {
	err := transact(ctx, env, "commit", func(tx subject.Tx) {
		if getOutcome(tx, job.ID).Status.Settled() {
			return
		}
		putOutcome(tx, job.ID, got)
		if got.Status == history.Done {
			tx.Put(totalsTable, job.Resource, strconv.FormatInt(getTotal(tx, job.Resource)+job.Amount, 10))
		}
	})
	if err != nil || got.Status != history.Done {
		return err
	}

	// The embedder is called for the faults that it brings. No check reads the vector.
	err = retry(ctx, env, func() error {
		_, err := env.Embedder.Embed(ctx, job.Memory())
		return err
	})
	if err != nil {
		return err
	}
	return transact(ctx, env, "remember", func(tx subject.Tx) { tx.Put(memoriesTable, job.ID, job.Memory()) })
}

func readRecords(ctx context.Context, env *subject.Env, jobs []subject.Job) (subject.Records, error) {
	records := subject.Records{Jobs: make([]subject.Record, len(jobs)), Totals: map[string]int64{}, KeepsMemories: true}
	err := env.Tables.Transact(ctx, "records", func(tx subject.Tx) error {
		for i, job := range jobs {
			_, remembered := tx.Get(memoriesTable, job.ID)
			records.Jobs[i] = subject.Record{Status: getOutcome(tx, job.ID).Status, Remembered: remembered}
			records.Totals[job.Resource] = getTotal(tx, job.Resource)
		}
		return nil
	})
	return records, err
}
