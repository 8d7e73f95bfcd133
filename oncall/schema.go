package oncall

import (
	"context"
	"fmt"
	"time"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
)

const schemaVersion = 1

// schema is the same on SQLite, PostgreSQL and CockroachDB. Times are microseconds
// since 1970. Each statement can be repeated and runs alone, since CockroachDB
// commits at every one; the version comes last.
var schema = []string{
	`CREATE TABLE IF NOT EXISTS oncall_incidents (
		id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, starts_at INT8 NOT NULL, received_at INT8 NOT NULL,
		state TEXT NOT NULL, due INT8, intent TEXT, body TEXT NOT NULL)`,
	`CREATE INDEX IF NOT EXISTS oncall_incidents_firing ON oncall_incidents (fingerprint, starts_at)`,
	`CREATE INDEX IF NOT EXISTS oncall_incidents_received ON oncall_incidents (received_at, id)`,
	`CREATE INDEX IF NOT EXISTS oncall_incidents_state ON oncall_incidents (state, received_at, id)`,
	`CREATE INDEX IF NOT EXISTS oncall_incidents_due ON oncall_incidents (due, id) WHERE due IS NOT NULL`,
	`CREATE INDEX IF NOT EXISTS oncall_incidents_intent ON oncall_incidents (intent) WHERE intent IS NOT NULL`,
	`CREATE TABLE IF NOT EXISTS oncall_presence (agent TEXT PRIMARY KEY, emitted_at INT8 NOT NULL, body TEXT NOT NULL)`,
	`CREATE TABLE IF NOT EXISTS oncall_schema (version INT8 PRIMARY KEY)`,
	fmt.Sprintf(`INSERT INTO oncall_schema (version) VALUES (%d) ON CONFLICT (version) DO NOTHING`, schemaVersion),
}

func prepareSchema(ctx context.Context, db stores.DB) error {
	var version int64
	// This fails if there is no table yet. Any other cause fails what follows too.
	if storedVersion(ctx, db, &version) != nil || version == 0 {
		for _, statement := range schema {
			if err := define(ctx, db, statement); err != nil {
				return fmt.Errorf("create the agent's tables: %w", err)
			}
		}
		if err := storedVersion(ctx, db, &version); err != nil {
			return err
		}
	}
	if version != schemaVersion {
		return fmt.Errorf("the agent's tables have version %d: %w", version, protocol.ErrNewerSchema)
	}
	return nil
}

func storedVersion(ctx context.Context, db stores.DB, version *int64) error {
	return db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) error {
		return tx.Query(ctx, func(row protocol.Row) error { return row.Scan(version) }, `SELECT COALESCE(max(version), 0) FROM oncall_schema`)
	})
}

// define tries twice: on PostgreSQL, IF NOT EXISTS fails for the loser of a race.
func define(ctx context.Context, db stores.DB, statement string) error {
	run := func(ctx context.Context, tx protocol.Tx) error {
		_, err := tx.Exec(ctx, statement)
		return err
	}
	if db.Transact(ctx, run) == nil {
		return nil
	}
	return db.Transact(ctx, run)
}

func microsOrNull(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.UnixMicro())
}
