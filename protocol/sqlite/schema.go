package sqlite

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

// Times are microseconds since 1970.
var types = strings.NewReplacer("{bytes}", "BLOB", "{integer}", "INT", "{time}", "INT", "{vector}", "BLOB", "{sketch}", "BLOB")

func (d *driver) prepareSchema(ctx context.Context, create bool) error {
	err := checkVersion(ctx, session{d.writer.db})
	if !create || !errors.Is(err, sqlstore.ErrNoStore) {
		return err
	}
	var mode string
	if err := d.writer.db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("its file system allows no write-ahead log (journal mode %s)", mode)
	}
	return d.Commit(ctx, sqlstore.Transaction{Join: createSchema})
}

func createSchema(ctx context.Context, tx protocol.Tx) error {
	if err := checkVersion(ctx, tx); !errors.Is(err, sqlstore.ErrNoStore) {
		return err // another process came first
	}
	var statements []string
	for _, table := range sqlstore.Tables {
		// STRICT makes a total that overflows an error, and not a float.
		statements = append(statements, table.Create("STRICT", ", ")...)
	}
	_, err := tx.Exec(ctx, types.Replace(strings.Join(append(statements, sqlstore.InsertVersion), ";\n")))
	return err
}

func checkVersion(ctx context.Context, tx protocol.Tx) error {
	var number int64
	scan := func(row protocol.Row) error { return row.Scan(&number) }
	err := tx.Query(ctx, scan, `SELECT count(*) FROM sqlite_schema WHERE name = 'anchor_schema'`)
	if err == nil && number > 0 {
		err = tx.Query(ctx, scan, sqlstore.SelectVersion)
	}
	if err != nil {
		return err
	}
	return sqlstore.CheckVersion(number)
}
