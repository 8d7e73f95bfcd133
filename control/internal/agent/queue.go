package agent

import (
	"context"
	"strconv"
	"strings"

	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Queue is a table of jobs, by id.
type Queue string

// Push adds the job.
func (q Queue) Push(tx subject.Tx, job subject.Job) {
	tx.Put(string(q), job.ID, strings.Join([]string{strconv.FormatInt(job.Amount, 10), job.Kind, job.Name, job.Resource}, "\n"))
}

// Remove takes the job out.
func (q Queue) Remove(tx subject.Tx, job subject.Job) { tx.Delete(string(q), job.ID) }

// Jobs lists what is in the queue.
func (q Queue) Jobs(tx subject.Tx) (jobs []subject.Job) {
	for _, id := range tx.Keys(string(q)) {
		row, _ := tx.Get(string(q), id)
		fields := strings.SplitN(row, "\n", 4)
		amount, _ := strconv.ParseInt(fields[0], 10, 64)
		jobs = append(jobs, subject.Job{ID: id, Amount: amount, Kind: fields[1], Name: fields[2], Resource: fields[3]})
	}
	return jobs
}

// Accept is a [Handler] that records a new job as pending and queues it, in one transaction.
func (q Queue) Accept(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
	return "accepted", Transact(ctx, env, "enqueue", func(tx subject.Tx) {
		if Get(tx, job).Status == history.Silent {
			Put(tx, job, Outcome{Status: history.Pending})
			q.Push(tx, job)
		}
	})
}

// Each returns a background actor that does something for each job in the queue.
func (q Queue) Each(name string, do func(context.Context, *subject.Env, subject.Job) error) subject.Actor {
	return subject.Actor{Name: name, Run: func(ctx context.Context, env *subject.Env) error {
		var jobs []subject.Job
		err := Transact(ctx, env, "scan", func(tx subject.Tx) { jobs = q.Jobs(tx) })
		for i := 0; err == nil && i < len(jobs); i++ {
			err = do(ctx, env, jobs[i])
		}
		return err
	}}
}

// Complete finishes the job and takes it out of the queue, in one transaction.
func (q Queue) Complete(ctx context.Context, env *subject.Env, job subject.Job, got Outcome) error {
	return Transact(ctx, env, "commit", func(tx subject.Tx) {
		Finish(tx, job, got)
		q.Remove(tx, job)
	})
}
