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
	// restart holds up the writer, since the log starts over only when all of it is folded in and no
	// reader is left in it. Readers that overlap would otherwise let it grow for ever.
	restart = "PRAGMA busy_timeout = 500; PRAGMA wal_checkpoint(RESTART); PRAGMA busy_timeout = " + lockWait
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
		// Commits depend on none of these. The second takes most of what came during the first.
		for range 2 {
			_, _ = d.readers.db.ExecContext(context.Background(), "PRAGMA wal_checkpoint(PASSIVE)")
		}
		_, _ = d.writer.db.ExecContext(context.Background(), restart)
	}()
}
