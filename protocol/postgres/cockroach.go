package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

// cockroachDialect inserts vectors one to a statement and keeps transactions
// small, since large batches stall the vector index.
func cockroachDialect() sqlstore.Dialect {
	dialect := newDialect("VECTOR")
	dialect.MaxBatch = 8
	return dialect
}

// cockroachSchema is one statement for each table, and may run any number of times
// at once: CockroachDB commits each schema change alone, and has no advisory locks.
func cockroachSchema() []string {
	var statements []string
	for _, table := range sqlstore.Tables {
		parts, options := []string{table.Columns}, ""
		for _, index := range table.Indexes {
			definition := "INDEX " + index.Name + " " + index.Definition()
			if strings.HasPrefix(index.Columns, "created_at") {
				definition += " USING HASH" // or every insert would go to one range
			}
			parts = append(parts, definition)
		}
		if table.Name == "anchor_memories" {
			parts = append(parts, "VECTOR INDEX "+vectorIndex+" (scope, model, embedding vector_cosine_ops)")
			options = " WITH (ttl_expiration_expression = 'decays_at', ttl_job_cron = '@daily')"
		}
		statement := "CREATE TABLE IF NOT EXISTS " + table.Name + " (" + strings.Join(parts, ", ") + ")" + options
		statements = append(statements, columnTypes("VECTOR(1024)").Replace(statement))
	}
	return append(statements, sqlstore.InsertVersion)
}

func createCockroachSchema(ctx context.Context, conn *pgx.Conn) error {
	for _, statement := range cockroachSchema() {
		if _, err := conn.Exec(ctx, statement); err != nil && sqlState(err) != duplicateTable {
			return err
		}
	}
	return nil
}
