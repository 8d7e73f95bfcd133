// Package postgres is the boundary to PostgreSQL. Each run gets a database that holds
// what the set-up made and nothing else, and each party a proxy in front of it.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/faults/pgproxy"
	"github.com/anchor-harness/anchor/internal/dburl"
)

// Local is the Server that stands for one which the harness starts for each run.
const Local = "local"

// Config says where the databases come from.
type Config struct {
	// Server is a postgres:// URL, or [Local].
	Server string
	// SetupSQL makes what each run's database begins with.
	SetupSQL string
	// Dir is the search's private temporary directory.
	Dir string
}

type boundary struct {
	source source
	// ownClock names the server, if it is not the harness's.
	ownClock string
}

// New runs the set-up, and returns the boundary.
func New(ctx context.Context, c Config) (faults.Boundary, error) {
	if c.Server == Local {
		source, err := newLocal(ctx, c)
		if err != nil {
			return nil, err
		}
		return &boundary{source: source}, nil
	}
	if _, err := dburl.Parse(c.Server); err != nil {
		return nil, fmt.Errorf("--db takes %q or a URL: %w", Local, err)
	}
	source, err := newRemote(ctx, c)
	if err != nil {
		return nil, err
	}
	return &boundary{source: source, ownClock: "PostgreSQL"}, nil
}

func (b *boundary) Describe() faults.Description {
	return faults.Description{
		Name:     "PostgreSQL",
		OwnClock: b.ownClock,
		Hide:     []string{"DATABASE_URL", "PGHOST", "PGHOSTADDR", "PGSERVICE"},
		Expects:  pgproxy.Boundary,
		Advice:   "have it connect to DATABASE_URL, or by PGHOST and the other PG variables",
	}
}

func (b *boundary) Open(ctx context.Context, run faults.Run) (faults.Instance, error) {
	db, err := b.source.take(ctx, run)
	if err != nil {
		return nil, err
	}
	in := &instance{boundary: b, run: run, db: db}
	if in.before, err = holdBefore(ctx, db); err != nil {
		return nil, errors.Join(err, b.source.release(db, nil))
	}
	in.backends = watchBackends(ctx, run, db.url, b.ownClock != "", in.before)
	return in, nil
}

func (b *boundary) Close() error { return b.source.close() }

// instance is the database within one run.
type instance struct {
	*boundary
	run      faults.Run
	db       *database
	before   *before
	backends *backends
	// reading guards the database's own connection.
	reading sync.Mutex

	mu      sync.Mutex
	proxies []*pgproxy.Proxy
	closed  bool
}

func (in *instance) Attach(host faults.Host) ([]string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return nil, errors.New("the run has ended")
	}
	proxy, err := pgproxy.Listen(pgproxy.Config{Upstream: in.db.url, Gate: host, Run: in.run, OnBackend: in.backends.set})
	if err != nil {
		return nil, err
	}
	in.proxies = append(in.proxies, proxy)
	address, err := url.Parse(proxy.URL())
	if err != nil {
		return nil, err
	}
	password, _ := address.User.Password()
	return []string{
		"DATABASE_URL=" + proxy.URL(), "PGHOST=" + address.Hostname(), "PGPORT=" + address.Port(),
		"PGUSER=" + address.User.Username(), "PGPASSWORD=" + password,
		"PGDATABASE=" + strings.TrimPrefix(address.Path, "/"), "PGSSLMODE=disable",
	}, nil
}

// errNotKept says that a copy of the database would not be as good as the database.
var errNotKept = errors.New("the database is too large to keep, or its set-up stores the time")

// Keep implements [faults.Keeper].
func (in *instance) Keep(ctx context.Context) (faults.Boundary, error) {
	if in.db.origin == nil || len(in.db.origin.large) > 0 {
		return nil, errNotKept
	}
	defer in.run.Busy()()
	kept := &boundary{ownClock: in.ownClock}
	err := in.end(func() (err error) {
		kept.source, err = in.source.keep(ctx, in.db)
		return err
	})
	if kept.source == nil {
		return nil, err
	}
	return kept, nil
}

func (in *instance) Close() error {
	return in.end(func() error { return in.source.release(in.db, in.before) })
}

// end cuts off the clients and gives the database back, unless that is done already.
func (in *instance) end(giveBack func() error) (err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return nil
	}
	in.closed = true
	for _, proxy := range in.proxies {
		err = errors.Join(err, proxy.Close())
	}
	in.backends.close()
	in.reading.Lock()
	defer in.reading.Unlock()
	return errors.Join(err, giveBack())
}
