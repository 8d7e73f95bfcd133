package explain_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/explain"
)

// BenchmarkSQLite shows what a read of a table adds to a small plan and to a large one.
func BenchmarkSQLite(b *testing.B) {
	db, err := sql.Open("sqlite", filepath.Join(b.TempDir(), "test.db"))
	require.NoError(b, err)
	defer db.Close()
	_, err = db.ExecContext(b.Context(), strings.Join(createOrders, ";"))
	require.NoError(b, err)
	for _, n := range []int{100, 1000} {
		statement := "SELECT 1" + strings.Repeat(", (SELECT note FROM orders WHERE shop > 'shop 98')", n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				plan, err := explain.SQLite(b.Context(), db, statement)
				require.NoError(b, err)
				require.Len(b, plan.Accesses, n)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/read")
		})
	}
}
