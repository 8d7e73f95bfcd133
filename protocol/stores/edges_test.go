package stores_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
)

func TestTheLongestDurationDoesNotWrapAround(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		db := enginetest.Open(t, dbtest.Scratch(t, server))
		vector, err := protocol.Lexical{}.Embed(t.Context(), "kept")
		require.NoError(t, err)
		in, err := db.Write(t.Context(), protocol.Write{
			Intent: protocol.Intent{Key: protocol.Key{1}, Status: protocol.StatusApplied}, Renew: true, Lease: math.MaxInt64,
			Memory: &protocol.NewMemory{Vector: vector, TTL: math.MaxInt64},
		})
		require.NoError(t, err)
		require.Greater(t, in.Deadline, in.CreatedAt)
		decayed, err := db.Decay(t.Context(), 1)
		require.NoError(t, err)
		require.Zero(t, decayed)
	})
}

// SQLite alone could run it, so code that was tested there would never commit on a server.
func TestAStatementInsideAQueryIsRefusedOnEveryEngine(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		db := enginetest.Open(t, dbtest.Scratch(t, server))
		for _, inner := range []func(context.Context, protocol.Tx){
			func(ctx context.Context, tx protocol.Tx) { _, _ = tx.Exec(ctx, `SELECT 2`) },
			func(ctx context.Context, tx protocol.Tx) { _ = tx.Query(ctx, nil, `SELECT 2`) },
		} {
			err := db.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
				return tx.Query(ctx, func(protocol.Row) error { inner(ctx, tx); return nil }, `SELECT 1`)
			})
			require.ErrorContains(t, err, "collect the rows first")
		}
	})
}

func TestAStatementThatEndsTheTransactionIsRefused(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		db := enginetest.Open(t, dbtest.Scratch(t, server))
		carelessly := func(statements ...string) error {
			return db.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
				for _, sql := range statements {
					_, _ = tx.Exec(ctx, sql)
				}
				return nil
			})
		}
		const insert = `INSERT INTO once VALUES (1)`
		require.NoError(t, carelessly(`CREATE TABLE once (n INT8 PRIMARY KEY)`))
		for _, end := range []string{"ROLLBACK", "\n commit;", "/* app */ SELECT 1; ROLLBACK; BEGIN"} {
			require.ErrorContains(t, carelessly(end, insert), "may not end the transaction")
		}
		require.NoError(t, carelessly("SAVEPOINT s", insert, "ROLLBACK TO s", insert), "no earlier insert may stand")
	})
}
