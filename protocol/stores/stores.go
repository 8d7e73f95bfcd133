// Package stores opens the store that a user names: a SQLite file, or a
// PostgreSQL or CockroachDB server.
package stores

import (
	"context"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
	"github.com/anchor-harness/anchor/protocol/postgres"
	"github.com/anchor-harness/anchor/protocol/sqlite"
)

// DB is a store in a database that can also hold the caller's own tables.
type DB interface {
	protocol.Store
	// Transact runs fn in a serializable, durable transaction, and again whenever
	// the database reports a conflict. An error or a panic in fn undoes it, as does
	// a statement that fails. If the commit itself fails, it may still have happened.
	Transact(ctx context.Context, fn func(ctx context.Context, tx protocol.Tx) error) error
	Close() error
}

// ErrNoStore is how [OpenExisting] says that it found no store.
var ErrNoStore = sqlstore.ErrNoStore

// Open opens the store at target, which is the path of a SQLite file or a
// postgres:// or postgresql:// URL, and creates it if it is missing. Its errors
// are one line long, and never hold the password.
func Open(ctx context.Context, target string) (DB, error) {
	return open(ctx, target, sqlite.Open, postgres.Open)
}

// OpenExisting is like [Open], but creates no file, schema or table.
func OpenExisting(ctx context.Context, target string) (DB, error) {
	return open(ctx, target, sqlite.OpenExisting, postgres.OpenExisting)
}

type opener[S DB] func(ctx context.Context, target string) (S, error)

func open(ctx context.Context, target string, file opener[*sqlite.Store], server opener[*postgres.Store]) (DB, error) {
	isURL, err := dburl.IsURL(target)
	switch {
	case err != nil:
		return nil, err
	case isURL:
		return asDB(server(ctx, target))
	default:
		return asDB(file(ctx, target))
	}
}

// asDB keeps a nil pointer from becoming a DB that is not nil.
func asDB[S DB](store S, err error) (DB, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
