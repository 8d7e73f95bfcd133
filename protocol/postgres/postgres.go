// Package postgres is a [protocol.Store] on PostgreSQL or CockroachDB, through pgx.
//
// Its tables are found, or created, through the connection's search_path. On
// PostgreSQL only Recall needs the pgvector extension.
package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

// defaultConns is the most connections of a URL without pool_max_conns. Plain
// writes need two; reads, joins and Transact take one each while they run.
const defaultConns = 16

// Store is a [protocol.Store]. Its Transact method runs a transaction on the
// caller's own tables in the same database.
type Store struct {
	*shared
	driver *driver
}

type shared = sqlstore.Store

var _ protocol.Store = (*Store)(nil)

// Open connects to a postgres:// URL, and creates Anchor's tables if they are missing.
func Open(ctx context.Context, url string) (*Store, error) { return open(ctx, url, true) }

// OpenExisting is like [Open], but creates nothing.
func OpenExisting(ctx context.Context, url string) (*Store, error) { return open(ctx, url, false) }

// New is like [Open] on the caller's pool, which Close leaves open. It changes no
// session's settings, and none of them weakens its transactions.
func New(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	s, err := newStore(ctx, &driver{pool: pool}, true)
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", dburl.OneLine(err))
	}
	return s, nil
}

// Close waits for running statements, and closes the connections that [Open] made.
func (s *Store) Close() error {
	if s.driver.ownsPool {
		s.driver.pool.Close()
	}
	return nil
}

func open(ctx context.Context, url string, create bool) (*Store, error) {
	config, err := dburl.Parse(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = max(defaultConns, config.MinConns)
	}
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	s, err := newStore(ctx, &driver{pool: pool, ownsPool: true}, create)
	if err != nil {
		pool.Close()
		return nil, fmt.Errorf("open %s: %w", dburl.Redact(url), dburl.OneLine(err))
	}
	return s, nil
}

func newStore(ctx context.Context, d *driver, create bool) (*Store, error) {
	dialect, err := d.prepare(ctx, create)
	if err != nil {
		return nil, err
	}
	return &Store{shared: sqlstore.New(d, dialect), driver: d}, nil
}
