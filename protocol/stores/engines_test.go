package stores_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// engines gives each engine's server, which is empty for SQLite.
var engines = []struct {
	name   string
	server func(testing.TB) string
}{
	{"sqlite", func(testing.TB) string { return "" }},
	{"postgres", dbtest.Pgvector},
	{"cockroach", dbtest.Cockroach},
}

func onEachEngine[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(t T, server string)) {
	for _, engine := range engines {
		t.Run(engine.name, func(t T) { test(t, engine.server(t)) })
	}
}

func open(t testing.TB, target string) stores.DB {
	t.Helper()
	db, err := stores.Open(t.Context(), target)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}
