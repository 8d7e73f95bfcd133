// Package enginetest runs a test on each SQL engine.
package enginetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// Each runs a subtest or sub-benchmark named after each engine, and gives it the
// server for dbtest.Scratch, which is empty for SQLite.
func Each[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(t T, server string)) {
	t.Run("sqlite", func(t T) { test(t, "") })
	t.Run("postgres", func(t T) { test(t, dbtest.Pgvector(t)) })
	t.Run("cockroach", func(t T) { test(t, dbtest.Cockroach(t)) })
}

// Open opens a store that is closed when the test ends.
func Open(t testing.TB, target string) stores.DB {
	t.Helper()
	db, err := stores.Open(t.Context(), target)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}
