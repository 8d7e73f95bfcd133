package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	dbosDefault = dbosEngine(dbosName, false)
	// dbosTuned differs only in how soon it starts, and how often a waiting caller polls.
	dbosTuned = dbosEngine(dbosTunedName, true)
)

// dbosEngine is a workflow of one step and one transaction, at READ COMMITTED.
func dbosEngine(name string, tuned bool) engine {
	return engine{
		name: name,
		create: func(ctx context.Context, conn *pgx.Conn, p place) error {
			migrating, err := openDBOS(ctx, p, nil, false)
			if err != nil {
				return err
			}
			migrating.close()
			return createPeerTables(ctx, conn, p)
		},
		open:  func(ctx context.Context, p place, w world) (client, error) { return openDBOS(ctx, p, w, tuned) },
		count: `SELECT (SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'), ` + countRecords,
	}
}

type dbosClient struct {
	place
	world   world
	pool    *pgxpool.Pool
	root    dbos.Context
	source  *dbos.DataSource
	waiting []dbos.GetResultOption
}

func openDBOS(ctx context.Context, p place, w world, tuned bool) (client, error) {
	pool, err := openPeerPool(ctx, p.URL)
	if err != nil {
		return nil, err
	}
	c := &dbosClient{place: p, world: w, pool: pool}
	// A version that is not given is computed by hashing the program, which would time this benchmark's size.
	config := dbos.Config{AppName: scope, ApplicationVersion: "1", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler)}
	if tuned {
		config.SkipMigrations = true
		c.waiting = []dbos.GetResultOption{dbos.WithHandlePollingInterval(time.Millisecond)}
	}
	if c.root, err = dbos.NewContext(ctx, config); err != nil {
		pool.Close()
		return nil, err
	}
	dbos.RegisterWorkflow(c.root, c.workflow)
	// On the system database's own pool, DBOS commits the records and its checkpoint as one.
	if c.source, err = dbos.NewDataSource(c.root, pool); err == nil {
		err = dbos.Launch(c.root)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *dbosClient) workflow(ctx dbos.Context, id string) (string, error) {
	result, err := dbos.RunAsStep(ctx, func(context.Context) (string, error) { return receipt(id), c.world.act(id) })
	if err != nil {
		return "", err
	}
	return dbos.RunAsTransaction(ctx, c.source, func(ctx context.Context, tx dbos.Tx) (string, error) {
		_, err := tx.Exec(ctx, insertRecords, c.records(id)...)
		return result, err
	})
}

func (c *dbosClient) do(_ context.Context, id string) (string, error) {
	handle, err := dbos.RunWorkflow(c.root, c.workflow, id, dbos.WithWorkflowID(id))
	if err != nil {
		return "", err
	}
	return handle.GetResult(c.waiting...)
}

func (c *dbosClient) close() {
	_ = dbos.Shutdown(c.root, 10*time.Second)
	c.pool.Close()
}
