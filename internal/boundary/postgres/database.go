package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/testdb"
)

// source is where databases come from.
type source interface {
	// take returns a database that nobody else uses, in the state that the set-up leaves.
	take(ctx context.Context, run faults.Run) (*database, error)
	// release takes it back once the run has ended, and its clients have been cut off.
	release(db *database, held *before) error
	// keep takes it back as release does, and returns a source of databases that are as this one is now.
	keep(ctx context.Context, db *database) (source, error)
	close() error
}

// database serves one run at a time.
type database struct {
	url string
	// origin is what the set-up left there, if that is known.
	origin *origin
	remove func() error
	// scratch is set on a server that was given by its URL. On our own, data is its directory and exited closes with it.
	scratch *testdb.Scratch
	data    string
	exited  <-chan struct{}

	conn *pgx.Conn
	// reconnected says that conn is not the first.
	reconnected bool
	// counted and surroundings are as the run found them. A new copy has no counts.
	counted      ledger
	surroundings string
}

// own returns the harness's own connection.
func (db *database) own(ctx context.Context) (*pgx.Conn, error) {
	if db.conn == nil || db.conn.IsClosed() {
		conn, err := connect(ctx, db.url)
		if err != nil {
			return nil, err
		}
		db.conn, db.reconnected = conn, db.conn != nil
	}
	return db.conn, nil
}

// fileOf returns the file in which the run found one of the set-up's tables.
func (db *database) fileOf(r *relation) uint32 {
	if e, known := db.counted[r.OID]; known {
		return e.file
	}
	return r.File
}

func (db *database) discard() error {
	hangUp(db.conn)
	return db.remove()
}
