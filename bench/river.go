package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// riverEngine is a unique job that completes in the transaction of its records,
// fetched as often as River allows.
var riverEngine = engine{
	name: riverName,
	create: func(ctx context.Context, conn *pgx.Conn, p place) error {
		pool, err := openPeerPool(ctx, p.URL)
		if err != nil {
			return err
		}
		defer pool.Close()
		migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return err
		}
		return createPeerTables(ctx, conn, p)
	},
	open:  openRiver,
	count: `SELECT (SELECT count(*) FROM river_job WHERE state = 'completed'), ` + countRecords,
}

type payArgs struct {
	ID string `json:"id"`
}

func (payArgs) Kind() string { return "pay" }

type riverClient struct {
	river.WorkerDefaults[payArgs]
	place
	world  world
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	// callers holds a chan error by id. The worker tells its caller directly, which
	// is sooner than River's subscriptions would.
	callers sync.Map
}

func openRiver(ctx context.Context, p place, w world) (client, error) {
	pool, err := openPeerPool(ctx, p.URL)
	if err != nil {
		return nil, err
	}
	c := &riverClient{place: p, world: w, pool: pool}
	workers := river.NewWorkers()
	river.AddWorker(workers, c)
	c.client, err = river.NewClient(riverpgxv5.New(pool), &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: river.FetchPollIntervalMin,
		Logger:            slog.New(slog.DiscardHandler),
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: maxCallers}},
		Workers:           workers,
	})
	if err == nil {
		err = c.client.Start(ctx)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return c, nil
}

func (c *riverClient) Work(ctx context.Context, job *river.Job[payArgs]) error {
	id := job.Args.ID
	err := c.world.act(id)
	if err == nil {
		err = river.RecordOutput(ctx, receipt(id))
	}
	if err == nil {
		err = pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, insertRecords, c.records(id)...); err != nil {
				return err
			}
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	}
	if caller, ok := c.callers.LoadAndDelete(id); ok {
		caller.(chan error) <- err
	}
	return err
}

func (c *riverClient) do(ctx context.Context, id string) (string, error) {
	done := make(chan error, 1)
	c.callers.Store(id, done)
	if _, err := c.client.Insert(ctx, payArgs{id}, &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}); err != nil {
		return "", err
	}
	select {
	case err := <-done:
		return receipt(id), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (c *riverClient) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = c.client.Stop(ctx)
	c.pool.Close()
}
