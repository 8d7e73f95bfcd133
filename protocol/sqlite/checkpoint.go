package sqlite

import (
	"context"
	"sync"
	"sync/atomic"
)

const (
	// foldEvery is how many statements are written between checkpoints: about 70 MB of log.
	foldEvery = 12_000
	// backstop is the length of the log, in pages, at which SQLite makes a writer stop for a checkpoint.
	backstop = "50000"
)

// checkpoints fold the write-ahead log into the file beside the writer. In a large
// file each action dirties pages far apart, and waiting for those would halve the rate.
type checkpoints struct {
	written atomic.Int64
	// running is held by the one under way.
	running sync.Mutex
}

// wrote counts the statements of a transaction, and starts a checkpoint if one is due.
func (d *driver) wrote(statements int) {
	if d.written.Add(int64(statements)) < foldEvery || !d.running.TryLock() {
		return
	}
	d.written.Store(0)
	go func() {
		defer d.running.Unlock()
		// The log starts over only if a checkpoint leaves nothing, so the last holds up the
		// writer, for the little that came meanwhile. Commits depend on none of them.
		for _, on := range [...]*pool{d.readers, d.readers, d.writer} {
			_, _ = on.db.ExecContext(context.Background(), "PRAGMA wal_checkpoint(PASSIVE)")
		}
	}()
}
