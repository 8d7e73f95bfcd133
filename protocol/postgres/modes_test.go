//go:build slow

package postgres_test

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// A pooler in transaction mode may need any of these.
func TestEveryQueryModeOfPgx(t *testing.T) {
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			contract(t, dburl.WithParam(dbtest.Pgvector(t), "default_query_exec_mode", mode), false)
		})
	}
}
