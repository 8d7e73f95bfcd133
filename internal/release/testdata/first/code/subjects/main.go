package main

import (
	"context"

	"github.com/anchor-harness/anchor/scenarios"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

var keyed = subject.Subject{
	Name: "keyed",
	Handle: func(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
		request := job.Request()
		request.Key = job.ID
		entry, err := env.Provider.Act(ctx, request)
		if err != nil {
			return "", err // the job is delivered again
		}
		return entry.ID, env.Tables.Transact(ctx, "commit", func(tx subject.Tx) error {
			tx.Put("jobs", job.ID, string(history.Done))
			return nil
		})
	},
	Records: func(ctx context.Context, env *subject.Env, jobs []subject.Job) (subject.Records, error) {
		records := subject.Records{Jobs: make([]subject.Record, len(jobs))}
		return records, env.Tables.Transact(ctx, "read", func(tx subject.Tx) error {
			for i, job := range jobs {
				status, _ := tx.Get("jobs", job.ID)
				records.Jobs[i].Status = history.Status(status)
			}
			return nil
		})
	},
}

func main() { scenarios.Main(keyed) }
