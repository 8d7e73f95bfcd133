//go:build linux && (amd64 || arm64)

package tracer

import (
	"bytes"
	"encoding/binary"
	"os"
	"regexp"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
)

// A SQLite transaction is known by the locks and files of https://sqlite.org/fileformat2.html and
// https://sqlite.org/walformat.html, which are the same in every binding. Its step is entered before it
// takes the write lock, and left after it has let go, so a gate that holds it is no worse than a slow reader.

// The bytes that SQLite locks, in the database and in its shared memory.
const (
	pendingByte  = 0x40000000
	reservedByte = pendingByte + 1

	walWriteByte      = 120
	walCheckpointByte = 121
	walFirstReadByte  = 123
	walLastReadByte   = 127
)

// part is one of the files of a database.
type part string

const (
	mainFile     part = ""
	journal      part = "-journal"
	writeAhead   part = "-wal"
	sharedMemory part = "-shm"
)

var partSuffix = regexp.MustCompile(`-(journal|wal|shm|mj[0-9A-F]{9})$`)

// database is a SQLite file, as one process uses it.
type database struct {
	path string
	// readLocks has a bit for each read lock of the write-ahead log that the process holds.
	readLocks     uint8
	checkpointing bool
	transaction   *transaction
	// entering says that a thread is held at the start of a transaction.
	entering bool
	lockout  lockout
}

// transaction is one whose step has been entered.
type transaction struct {
	step  faults.Step
	fault faults.Kind
	// locked says that it has the write lock, and wrote that it has written what a commit makes count.
	locked, wrote bool
	// commitFrame says that the next write to the write-ahead log completes a commit.
	commitFrame bool
	err         string
	// finisher is the thread that has committed it or rolled it back.
	finisher *thread
}

func (x *transaction) outcome() faults.Outcome {
	unchanged := !x.wrote || x.err != ""
	return faults.Outcome{Err: x.err, Unchanged: unchanged, Idle: unchanged && x.err == ""}
}

// lockout is a [faults.Locked] in force. SQLite tries again and again, with naps between, until its busy timeout.
type lockout struct {
	since, lastTry instant
	waits          int
}

// lasts reports whether a try belongs to the same statement as the one before: there was a nap between, and no more.
func (l *lockout) lasts(p *proc, now instant) bool {
	const longestNap, longestTimeout = 1500 * time.Millisecond, 61 * time.Second
	if l.since == 0 || p.waits == l.waits || now-l.lastTry > longestNap || now-l.since > longestTimeout {
		*l = lockout{}
		return false
	}
	l.lastTry, l.waits = now, p.waits
	return true
}

// databaseOf returns the database that a path is part of, if the process has one open there.
func (p *proc) databaseOf(path string) (*database, part) {
	if db := p.databases[path]; db != nil {
		return db, mainFile
	}
	suffix := partSuffix.FindString(path)
	main := path[:len(path)-len(suffix)]
	if suffix == "" || p.databases[main] == nil && !isSQLite(main) {
		return nil, mainFile
	}
	return p.database(main), part(suffix)
}

// usesDatabaseAt reports whether the process knows the path as part of a database, and so as one without symbolic links.
func (p *proc) usesDatabaseAt(path string) bool {
	return len(p.databases) > 0 && p.databases[strings.TrimSuffix(path, partSuffix.FindString(path))] != nil
}

func (p *proc) database(path string) *database {
	if p.databases[path] == nil {
		p.databases[path] = &database{path: path}
	}
	return p.databases[path]
}

func (p *proc) forgetDatabase(path string) {
	if db := p.databases[path]; db != nil && db.transaction == nil && !db.entering {
		delete(p.databases, path)
	}
}

// isSQLite knows a database that is used without locks.
func isSQLite(path string) bool {
	const magic = "SQLite format 3\x00"
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	header := make([]byte, len(magic))
	_, err = file.ReadAt(header, 0)
	return err == nil && string(header) == magic
}

// lock acts on a call to fcntl that takes or drops a lock.
func (t *Tracer) lock(th *thread, a arguments) {
	var l struct {
		Type, Whence, _, _ int16
		Start, Len         int64
	}
	if _, err := binary.Decode(th.proc.read(a[2], uint64(unsafe.Sizeof(l))), binary.NativeEndian, &l); err != nil {
		return
	}
	path := th.descriptor(a[0])
	if l.Start == pendingByte && l.Len == 1 {
		th.proc.database(path) // every use begins with this
	}
	db, part := th.proc.databaseOf(path)
	if db == nil {
		return
	}
	covers := func(b int64) bool { return l.Start <= b && (l.Len == 0 || b < l.Start+l.Len) }
	takes := func(b int64) bool { return l.Type == unix.F_WRLCK && covers(b) }
	drops := func(b int64) bool { return l.Type == unix.F_UNLCK && covers(b) }

	x := db.transaction
	switch {
	case part == mainFile && takes(reservedByte):
		t.beginTransaction(th, db, true)
	// Recovery and checkpoints take the write lock too, but not as readers.
	case part == sharedMemory && takes(walWriteByte) && db.readLocks != 0 && !db.checkpointing:
		t.beginTransaction(th, db, true)
	case x != nil && x.locked && (part == mainFile && l.Len == 0 && drops(reservedByte) || part == sharedMemory && drops(walWriteByte)):
		th.onExit = func(int64) {
			if db.transaction == x {
				t.leaveTransaction(th, db, nil)
			}
		}
	case x != nil && x.locked && part == mainFile && drops(reservedByte):
		x.finisher = th // the read lock goes next, unless a statement is still open
	case part == sharedMemory && covers(walCheckpointByte):
		db.checkpointing = false
		th.onExit = func(result int64) { db.checkpointing = result == 0 && takes(walCheckpointByte) }
	case part == sharedMemory && l.Len == 1 && l.Start >= walFirstReadByte && l.Start <= walLastReadByte:
		bit := uint8(1) << (l.Start - walFirstReadByte)
		db.readLocks &^= bit
		if l.Type == unix.F_RDLCK {
			db.readLocks |= bit
		}
	}
}

// lockedElsewhere reports whether another traced process has a database's write lock.
func (t *Tracer) lockedElsewhere(p *proc, path string) bool {
	for _, other := range t.procs {
		db := other.databases[path]
		if other != p && db != nil && db.transaction != nil && db.transaction.locked && db.transaction.finisher == nil {
			return true
		}
	}
	return false
}

// beginTransaction acts on a call that takes the write lock, or else on a first write that was made without.
func (t *Tracer) beginTransaction(th *thread, db *database, locks bool) {
	if !t.counts(db.path) {
		return
	}
	p, x := th.proc, db.transaction
	switch {
	case x != nil && x.finisher != nil:
		t.leaveTransaction(th, db, func() { t.dispatch(th) })
		return
	case locks && (db.entering || db.lockout.lasts(p, t.now()) || t.lockedElsewhere(p, db.path)):
		th.skip(failure(unix.EAGAIN)) // a try that is bound to fail is no step
		return
	case x != nil: // someone else got the lock while the gate held the first try
		x.takeLock(th)
		return
	}

	name := t.state.name(db.path)
	step := faults.Step{
		Seam: faults.Store, Boundary: Files, Name: "commit " + name, Action: "commits to " + name,
		Writes: true, Faults: faults.AnyStep | faults.Of(faults.DiskFull),
	}
	if locks {
		step.Faults |= faults.Of(faults.Locked)
	}
	p.family.endRun()
	db.entering = true
	t.enter(th, step, func(fault faults.Kind) {
		db.entering = false
		if fault == faults.Locked {
			db.lockout = lockout{since: t.now(), lastTry: t.now(), waits: p.waits}
			th.skip(failure(unix.EAGAIN))
			t.leave(th, step, fault, faults.Outcome{Err: "database is locked", Unchanged: true}, func() { db.lockout.lastTry = t.now() })
			return
		}
		if fault != faults.DiskFull && fault.Request() != faults.Now {
			t.fail(th, step, fault)
			return
		}
		db.transaction = &transaction{step: step, fault: fault}
		if locks {
			db.transaction.takeLock(th)
		} else {
			t.dispatch(th)
		}
	})
}

func (x *transaction) takeLock(th *thread) {
	th.onExit = func(result int64) { x.locked = x.locked || result == 0 }
}

func (t *Tracer) writeDatabase(th *thread, db *database, part part) {
	const frameHeaderSize = 24
	x := db.transaction
	if x == nil {
		// Writes to the database itself are now those of a checkpoint, or of recovery from a journal.
		if part == writeAhead || part == journal && !th.clearsJournal() {
			t.beginTransaction(th, db, false)
		}
		return
	}
	switch {
	case part == journal && th.clearsJournal():
		db.journalEnds(th, part)
	case part != mainFile && part != writeAhead:
	case x.fault == faults.DiskFull && x.err == "":
		x.err = "database or disk is full"
		th.skip(failure(unix.ENOSPC))
		if part == writeAhead && !x.locked {
			x.finisher = th
		}
	case part == mainFile:
		x.wrote = true
	case x.commitFrame:
		x.wrote, x.commitFrame = true, false
		if !x.locked {
			x.finishAfter(th)
		}
	default:
		// A frame's header holds the size of the database if the frame is a commit's last.
		header := th.payload()
		x.commitFrame = len(header) == frameHeaderSize && binary.BigEndian.Uint32(header[4:]) != 0
	}
}

// clearsJournal reports whether a write is the one that commits in the journal mode PERSIST.
func (th *thread) clearsJournal() bool {
	const headerSize = 28
	return th.call.args[2] == headerSize && bytes.Equal(th.payload(), make([]byte, headerSize))
}

// journalEnds acts on a call that removes, truncates or clears a part. If that is the journal, it commits.
func (db *database) journalEnds(th *thread, part part) {
	if part == journal && db.transaction != nil {
		db.transaction.finishAfter(th)
	}
}

func (x *transaction) finishAfter(th *thread) { th.onExit = func(int64) { x.finisher = th } }

// leaveFinished ends the step of a transaction that is over but keeps a lock, before its process
// does anything else that can be seen. It reports true if so, and the call is dispatched again afterwards.
func (t *Tracer) leaveFinished(th *thread, r rule) bool {
	for _, db := range th.proc.databases {
		x := db.transaction
		if x == nil || x.finisher == nil || th.call.nr == unix.SYS_FCNTL || r.waits && x.finisher != th {
			continue
		}
		t.leaveTransaction(th, db, func() { t.dispatch(th) })
		return true
	}
	return false
}

func (t *Tracer) leaveTransaction(th *thread, db *database, then func()) {
	x := db.transaction
	db.transaction = nil
	t.leave(th, x.step, x.fault, x.outcome(), then)
}

// closeDatabases ends the steps of a process that is gone.
func (t *Tracer) closeDatabases(p *proc) {
	for _, db := range p.databases {
		if x := db.transaction; x != nil {
			outcome := x.outcome()
			if x.finisher == nil {
				outcome = faults.Outcome{Err: "the process ended first", Unchanged: !x.wrote}
			}
			db.transaction = nil
			t.abandon(p.family, x.step, x.fault, outcome)
		}
	}
	clear(p.databases)
}
