//go:build linux && (amd64 || arm64)

package tracer

import (
	"math/bits"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
)

const (
	// cwd is AT_FDCWD as a call's argument.
	cwd = 1<<32 + unix.AT_FDCWD
	// changingFlags are those with which open may change something.
	changingFlags = unix.O_CREAT | unix.O_TRUNC
)

// located returns the path in a call's argument as one that leads the tracer to the same place, or "".
func (th *thread) located(dir, address uint64) string {
	name := th.proc.text(address)
	switch {
	case name == "":
		return ""
	case strings.HasPrefix(name, "/proc/self/"):
		return th.path(strings.TrimPrefix(name, "/proc/self/"))
	case strings.HasPrefix(name, "/dev/fd/"):
		return th.path(strings.TrimPrefix(name, "/dev/"))
	case name[0] == '/':
		return name
	case int32(dir) == unix.AT_FDCWD:
		return th.link("cwd") + "/" + name
	}
	return th.descriptor(dir) + "/" + name
}

// target returns the file that a call's path leads to, through any symbolic link at its end.
func (th *thread) target(dir, address uint64) string {
	path := th.located(dir, address)
	if path == "" || strings.HasPrefix(path, "/dev/std") { // these would lead to the tracer's own
		return path
	}
	if th.proc.usesDatabaseAt(path) {
		return path
	}
	return realPath(path)
}

// entry returns the directory entry that a call's path names.
func (th *thread) entry(dir, address uint64) string {
	path := th.located(dir, address)
	if th.proc.usesDatabaseAt(path) {
		return path
	}
	parent, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == "" {
		return ""
	}
	return filepath.Join(realPath(parent), name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// change is what a call is about to do to a file.
type change struct {
	// verb is as in "write", and the path is that of the file afterwards. Only a rename has a source.
	verb, path, source string
	needsSpace         bool
	// modifies says that the file's time of modification becomes the present, and void that nothing else changes.
	modifies, void bool
}

// counts reports whether changes to a path are steps. If they are not, it sees to it that the path is named.
func (t *Tracer) counts(path string) bool {
	if !strings.HasPrefix(path, "/") || ignored.MatchString(path) {
		return false
	}
	base, inside := t.state.base(path)
	if inside && !t.state.logs[path] && !cache.MatchString(path[len(base):]) {
		return true
	}
	t.saw(OtherFile, t.state.name(path))
	return false
}

// change makes a step of a call, if it is one.
func (t *Tracer) change(th *thread, c change) {
	counts := t.counts(c.path)
	if c.source != "" {
		counts = t.state.holds(c.source) && t.counts(c.source) || counts
	}
	f := th.proc.family
	if c.verb == "write" && t.now() < f.fullUntil[c.path] {
		th.skip(failure(unix.ENOSPC))
		return
	}
	if !counts || !f.worthAStep(c) {
		if c.modifies {
			t.stampAfter(th, c.path)
		}
		return
	}

	object := t.state.name(c.path)
	if c.source != "" {
		object = t.state.name(c.source) + " to " + object
	}
	step := faults.Step{Seam: faults.Store, Boundary: Files, Name: c.verb + " " + object, Writes: true, Faults: faults.AnyStep}
	step.Action, step.Sampled = c.verb+"s "+object, f.thinning
	if c.verb == "write" {
		step.Action = "writes to " + object
	}
	if c.needsSpace {
		step.Faults |= faults.Of(faults.DiskFull)
	}
	t.enter(th, step, func(fault faults.Kind) {
		if fault == faults.DiskFull && t.writePart(th, c.path, step) {
			return
		}
		if fault.Request() != faults.Now {
			t.fail(th, step, fault)
			return
		}
		t.complete(th, step, fault, func() faults.Outcome {
			if c.modifies {
				t.stamp(c.path)
			}
			return faults.Outcome{Unchanged: c.void}
		})
	})
}

// writePart has a write fill the last block of its file and no more, as on a full disk. It reports false if there is no such part.
func (t *Tracer) writePart(th *thread, path string, step faults.Step) bool {
	const block = 4096
	info, err := os.Stat(path)
	if err != nil || th.call.nr != unix.SYS_WRITE {
		return false
	}
	part, f := th.call, th.proc.family
	part.args[2] = uint64(-info.Size() & (block - 1))
	fields := th.proc.descriptorInfo(int32(part.args[0]))
	atEnd := number(field(fields, "flags"), 8)&unix.O_APPEND != 0 || int64(number(field(fields, "pos"), 10)) == info.Size()
	if !atEnd || part.args[2] == 0 || part.args[2] >= th.call.args[2] {
		return false
	}
	f.fullUntil[path] = t.now() + time.Second // the rest fails, also when closing the file tries again
	outcome := faults.Outcome{Err: unix.ENOSPC.Error()}
	th.substitute(part, func(r *registers, result int64) {
		r.setResult(result)
		t.leave(th, step, faults.DiskFull, outcome, nil)
	})
	th.onDeath = func() { t.abandon(f, step, faults.DiskFull, outcome) }
	return true
}

// everyWrite is how many writes of an unbroken run are all steps.
const everyWrite = 4

// endRun begins the count of writes anew.
func (f *family) endRun() {
	clear(f.writes)
	f.thinning = false
}

// worthAStep thins out an unbroken run of writes to a file, to the first four and then the 8th, the 16th and so on.
func (f *family) worthAStep(c change) bool {
	if c.verb != "write" {
		f.endRun()
		return true
	}
	f.writes[c.path]++
	count := f.writes[c.path]
	f.thinning = f.thinning || count >= everyWrite
	return count <= everyWrite || bits.OnesCount(uint(count)) == 1
}

func (t *Tracer) open(th *thread, dir, address, flags, mode uint64) {
	path := th.target(dir, address)
	if flags&unix.O_TRUNC != 0 {
		th.proc.forgetDatabase(path) // SQLite never does this, but a program that restores a copy does
	}
	if db, _ := th.proc.databaseOf(path); db != nil {
		return
	}
	info, err := os.Stat(path)
	switch exclusive := flags&unix.O_EXCL != 0; {
	case err != nil && flags&unix.O_CREAT != 0 && exists(filepath.Dir(path)):
		t.state.created(path, exclusive && mode&0o777 == 0o600, th.proc.pid, th.tid)
		t.change(th, change{verb: "create", path: path, needsSpace: true, modifies: true})
	case err == nil && info.Mode().IsRegular() && flags&unix.O_TRUNC != 0 && !exclusive:
		t.change(th, change{verb: "truncate", path: path, modifies: true, void: info.Size() == 0})
	}
}

func (t *Tracer) openHow(th *thread, a arguments) {
	if how := th.proc.words(a[2], 2); how != nil && how[0]&changingFlags != 0 {
		t.open(th, a[0], a[1], uint64(how[0]), uint64(how[1]))
	}
}

func (t *Tracer) mkdir(th *thread, path string, mode uint64) {
	if !exists(path) && exists(filepath.Dir(path)) {
		// Programs make private directories with plain names too.
		t.state.created(path, mode&0o777 == 0o700 && !plainWords.MatchString(filepath.Base(path)), th.proc.pid, th.tid)
		t.change(th, change{verb: "create", path: path, needsSpace: true, modifies: true})
	}
}

func (t *Tracer) link(th *thread, path string) {
	if !exists(path) {
		t.state.created(path, false, th.proc.pid, th.tid)
		t.change(th, change{verb: "link", path: path, needsSpace: true})
	}
}

func (t *Tracer) rename(th *thread, source, path string) {
	if exists(source) && path != "" {
		t.change(th, change{verb: "rename", path: path, source: source})
	}
}

func (t *Tracer) remove(th *thread, path string) {
	db, part := th.proc.databaseOf(path)
	switch {
	case db != nil && part != mainFile:
		db.journalEnds(th, part)
	case exists(path):
		th.proc.forgetDatabase(path)
		t.change(th, change{verb: "remove", path: path})
	}
}

func (t *Tracer) truncate(th *thread, path string, size int64) {
	if db, part := th.proc.databaseOf(path); db != nil {
		db.journalEnds(th, part)
	} else if info, err := os.Stat(path); err == nil {
		t.change(th, change{verb: "truncate", path: path, modifies: true, void: info.Size() == size})
	}
}

// write acts on each call that writes to a descriptor, whatever that refers to.
func (t *Tracer) write(th *thread, fd uint64) {
	path := th.descriptor(fd)
	switch {
	case strings.HasPrefix(path, "socket:"):
		t.send(th, fd, path)
	case strings.HasPrefix(path, "pipe:") && fd > 2:
		th.proc.family.endRun() // it may be a request to another process
	case !strings.HasPrefix(path, "/"), isUnlinked(path):
	default:
		if db, part := th.proc.databaseOf(path); db != nil {
			t.writeDatabase(th, db, part)
		} else if t.state.holds(path) && t.isLog(th, fd, path) {
			t.saw(OtherFile, t.state.name(path))
		} else {
			t.change(th, change{verb: "write", path: path, needsSpace: true, modifies: true})
		}
	}
}

func isUnlinked(path string) bool { return strings.HasSuffix(path, " (deleted)") }

// isLog reports whether a write is to a log. A name alone does not tell, as a ledger may be called sent.log.
func (t *Tracer) isLog(th *thread, fd uint64, path string) bool {
	if th.descriptor(2) == path {
		return true
	}
	if !logName.MatchString(t.state.name(path)) {
		return false
	}
	if _, decided := t.state.logs[path]; !decided {
		t.state.logs[path] = fd == 1 && th.proc.stdout == path || logLevel.Match(th.payload())
	}
	return t.state.logs[path]
}

// payload returns the start of what the thread's call writes or sends.
func (th *thread) payload() []byte {
	const most = 512
	p, a := th.proc, th.call.args
	buffer := []int64{int64(a[1]), int64(a[2])}
	switch th.call.nr {
	case unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_SENDTO:
	case unix.SYS_WRITEV, unix.SYS_PWRITEV, unix.SYS_PWRITEV2:
		buffer = p.words(a[1], 2)
	case unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		if header := p.words(a[1], 3); header != nil {
			buffer = p.words(uint64(header[2]), 2)
		}
	default:
		return nil
	}
	if buffer == nil {
		return nil
	}
	return p.read(uint64(buffer[0]), min(uint64(buffer[1]), most))
}

func (t *Tracer) mapFile(th *thread, a arguments) {
	path := th.descriptor(a[4])
	if _, part := th.proc.databaseOf(path); part != sharedMemory && !isUnlinked(path) && t.counts(path) {
		t.saw(MappedFile, t.state.name(path))
	}
}

// The kernel dates files by the real clock. So that a program finds the true age of a
// lock file, the tracer dates it again, where that touches nothing of the user's own.

func (t *Tracer) stamps(path string) bool {
	return t.Offset() > 0 && (t.state.holds(path) || within(path, os.TempDir())) && !ignored.MatchString(path)
}

func (t *Tracer) stamp(path string) {
	if t.stamps(path) {
		now := unix.NsecToTimespec(int64(t.read(unix.CLOCK_REALTIME)))
		_ = unix.UtimesNano(path, []unix.Timespec{now, now}) // it may be gone, or someone else's
	}
}

func (t *Tracer) stampAfter(th *thread, path string) {
	if t.stamps(path) {
		th.onExit = func(result int64) {
			if result >= 0 {
				t.stamp(path)
			}
		}
	}
}

func (t *Tracer) setTimes(th *thread, a arguments) {
	times := th.proc.words(a[2], 4)
	t.touch(th, a[0], a[1], a[2] == 0 || times != nil && times[3] == unix.UTIME_NOW)
}

// touch acts on a call that sets a file's times. Without a path, it is that of the descriptor.
func (t *Tracer) touch(th *thread, dir, address uint64, toNow bool) {
	switch {
	case !toNow:
	case address == 0:
		t.stampAfter(th, th.descriptor(dir))
	default:
		t.stampAfter(th, th.target(dir, address))
	}
}
