package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/anchor-harness/anchor/internal/dburl"
)

// limitEngine is the least that the work can cost: two serializable statements on
// bare pgx, each shared by whoever is waiting. It has no history, deadlines or recovery.
var limitEngine = engine{
	name: limitName,
	create: func(ctx context.Context, conn *pgx.Conn, p place) error {
		if _, err := conn.Exec(ctx, `CREATE TABLE intents (id TEXT PRIMARY KEY, request TEXT NOT NULL, result TEXT)`); err != nil {
			return err
		}
		return createPeerTables(ctx, conn, p)
	},
	open:  openLimit,
	count: `SELECT (SELECT count(result) FROM intents), ` + countRecords,
}

const (
	insertIntents = `INSERT INTO intents (id, request) SELECT id, id FROM unnest($1::TEXT[]) AS id ON CONFLICT DO NOTHING`
	commitIntents = `WITH
		i AS (UPDATE intents SET result = b.result FROM unnest($1::TEXT[], $2::TEXT[]) AS b (id, result)
			WHERE intents.id = b.id AND intents.result IS NULL),
		s AS (INSERT INTO state SELECT '` + scope + `', unnest($1), 1 ` + addToState + `) ` +
		intoMemories + ` SELECT unnest($1), '` + scope + `', '` + model + `', unnest($3::TEXT[]), unnest($4::VECTOR[]), unnest($5::BIT(1024)[])`
)

type limitClient struct {
	place
	world            world
	pool             *pgxpool.Pool
	intents, commits chan ticket
	lanes            sync.WaitGroup
}

// ticket is a caller's place in the next statement.
type ticket struct {
	id   string
	done chan error
}

func openLimit(ctx context.Context, p place, w world) (client, error) {
	url := dburl.WithParam(p.URL, "default_transaction_isolation", "serializable")
	url = dburl.WithParam(url, "plan_cache_mode", "force_generic_plan")
	// Otherwise the update may scan the whole table.
	for _, setting := range []string{"enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"} {
		url = dburl.WithParam(url, setting, "off")
	}
	pool, err := openPeerPool(ctx, url)
	if err != nil {
		return nil, err
	}
	c := &limitClient{place: p, world: w, pool: pool, intents: make(chan ticket, maxCallers), commits: make(chan ticket, maxCallers)}
	c.lanes.Go(func() {
		coalesce(c.intents, func(ids []string) error { return c.exec(ctx, len(ids), insertIntents, ids) })
	})
	c.lanes.Go(func() {
		coalesce(c.commits, func(ids []string) error { return c.commit(ctx, ids) })
	})
	return c, nil
}

// coalesce writes whatever is waiting, without a timer.
func coalesce(tickets <-chan ticket, write func(ids []string) error) {
	for first := range tickets {
		batch, ids := []ticket{first}, []string{first.id}
		for range len(tickets) {
			t := <-tickets
			batch, ids = append(batch, t), append(ids, t.id)
		}
		err := write(ids)
		for _, t := range batch {
			t.done <- err
		}
	}
}

func (c *limitClient) commit(ctx context.Context, ids []string) error {
	n := len(ids)
	results, texts, vectors, sketches := make([]string, n), make([]string, n), make([][]byte, n), make([]pgtype.Bits, n)
	for i, id := range ids {
		results[i], texts[i] = receipt(id), memoryText(id)
		e := embed(texts[i])
		vectors[i], sketches[i] = e.wire, c.sketchOf(e)
	}
	return c.exec(ctx, n, commitIntents, ids, results, texts, vectors, sketches)
}

func (c *limitClient) exec(ctx context.Context, rows int, sql string, args ...any) error {
	const serializationFailure = "40001"
	for {
		tag, err := c.pool.Exec(ctx, sql, args...)
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == serializationFailure {
			continue
		}
		if err == nil && tag.RowsAffected() != int64(rows) {
			return fmt.Errorf("%d of %d rows were written", tag.RowsAffected(), rows)
		}
		return err
	}
}

func (c *limitClient) do(_ context.Context, id string) (string, error) {
	t := ticket{id, make(chan error, 1)}
	c.intents <- t
	if err := <-t.done; err != nil {
		return "", err
	}
	if err := c.world.act(id); err != nil {
		return "", err
	}
	c.commits <- t
	return receipt(id), <-t.done
}

func (c *limitClient) close() {
	close(c.intents)
	close(c.commits)
	c.lanes.Wait()
	c.pool.Close()
}
