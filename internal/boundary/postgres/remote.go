package postgres

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/testdb"
)

// remote makes databases on a server that was given by its URL.
type remote struct {
	Config
	// template is what each database is copied from. Without one, each runs the set-up for itself.
	template *testdb.Scratch
	origin   *origin
	// contents, if known, let a database serve another run.
	contents *contents

	mu    sync.Mutex
	spare []*database
}

func newRemote(ctx context.Context, c Config) (*remote, error) {
	r := &remote{Config: c}
	first, err := testdb.NewDatabase(ctx, c.Server)
	if err != nil {
		return nil, err
	}
	return r, r.adopt(ctx, first)
}

// adopt runs the set-up in the database, and makes it the template or drops it.
func (r *remote) adopt(ctx context.Context, first *testdb.Scratch) error {
	copyable, err := r.study(ctx, first.Target)
	if err != nil || !copyable {
		r.origin, r.contents = nil, nil
		return errors.Join(err, first.Drop())
	}
	r.template = first
	return nil
}

func (r *remote) keep(ctx context.Context, db *database) (source, error) {
	hangUp(db.conn)
	kept := &remote{Config: Config{Server: r.Server}}
	if err := kept.adopt(ctx, db.scratch); err != nil {
		return nil, err
	}
	if kept.template == nil || len(kept.origin.large) > 0 {
		return nil, errors.Join(errNotKept, kept.close())
	}
	return kept, nil
}

// study runs the set-up, and reports whether a copy of its result is as good as running it again.
func (r *remote) study(ctx context.Context, url string) (copyable bool, err error) {
	if err := runSetup(ctx, url, r.SetupSQL); err != nil {
		return false, err
	}
	conn, err := connect(ctx, url)
	if err != nil {
		return false, err
	}
	defer hangUp(conn)
	if testdb.IsCockroach(conn) {
		return false, nil
	}
	// A copy has neither its template's settings nor its privileges.
	err = conn.QueryRow(ctx, `SELECT datacl IS NULL AND NOT EXISTS (SELECT FROM pg_db_role_setting WHERE setdatabase = d.oid)
		FROM pg_database d WHERE datname = current_database()`).Scan(&copyable)
	if err != nil || !copyable {
		return false, err
	}
	if r.origin, err = readOrigin(ctx, conn); err != nil {
		return false, err
	}
	if stale, err := r.origin.goesStale(ctx, conn, r.SetupSQL, false); stale || err != nil {
		return false, err
	}
	r.contents, err = readContents(ctx, conn, r.origin)
	return true, err
}

func (r *remote) take(ctx context.Context, run faults.Run) (*database, error) {
	defer run.Busy()()
	r.mu.Lock()
	if last := len(r.spare) - 1; last >= 0 {
		defer r.mu.Unlock()
		db := r.spare[last]
		r.spare = r.spare[:last]
		return db, nil
	}
	r.mu.Unlock()

	scratch, err := r.create(ctx)
	if err != nil {
		return nil, err
	}
	db := &database{url: scratch.Target, origin: r.origin, remove: scratch.Drop, scratch: scratch}
	switch {
	case r.template == nil:
		err = runSetup(ctx, db.url, r.SetupSQL)
	case r.contents != nil:
		err = db.noteState(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.discard())
	}
	return db, nil
}

func (r *remote) create(ctx context.Context) (*testdb.Scratch, error) {
	if r.template == nil {
		return testdb.NewDatabase(ctx, r.Server)
	}
	return testdb.CopyDatabase(ctx, r.Server, r.template)
}

func (r *remote) release(db *database, held *before) error {
	// Whatever keeps a database from being restored, a new copy will do.
	restored := r.contents != nil && r.contents.restore(db, held) == nil
	held.letGo()
	if !restored {
		return db.discard()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare = append(r.spare, db)
	return nil
}

// close drops the databases together, so that they share the checkpoint for which each drop waits.
func (r *remote) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var drops errgroup.Group
	for _, db := range r.spare {
		drops.Go(db.discard)
	}
	r.spare = nil
	if r.template != nil {
		drops.Go(r.template.Drop)
	}
	return drops.Wait()
}
