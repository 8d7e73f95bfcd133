//go:build linux && (amd64 || arm64)

package tracer

import (
	"maps"
	"time"

	"golang.org/x/sys/unix"
)

type arguments = [6]uint64

// rule says when a system call stops a thread, and what is done then. The thread goes on afterwards, unless it is held.
type rule struct {
	guards []guard
	handle func(*Tracer, *thread)
	// workersOnly leaves out the commands that only share the clock, and onDemand all that lack the read filter.
	workersOnly, onDemand bool
	waits                 bool
}

func waitRule(w waitCall, guards ...guard) rule {
	return rule{guards: guards, waits: true, handle: func(t *Tracer, th *thread) { t.beginWait(th, w) }}
}

func fileRule(handle func(*Tracer, *thread, arguments), guards ...guard) rule {
	return rule{guards: guards, workersOnly: true, handle: func(t *Tracer, th *thread) { handle(t, th, th.call.args) }}
}

// writeRule is for a call that writes to the descriptor in this argument.
func writeRule(arg int, guards ...guard) rule {
	return fileRule(func(t *Tracer, th *thread, a arguments) { t.write(th, a[arg]) }, guards...)
}

var rules map[uint64]rule

// The handlers lead back to the table, so it cannot be a plain initializer.
func init() {
	rules = map[uint64]rule{}
	for _, some := range []map[uint64]rule{clockRules(), fileRules(), socketRules(), olderRules()} {
		maps.Copy(rules, some)
	}
}

func clockRules() map[uint64]rule {
	const ns, ms = time.Nanosecond, time.Millisecond
	timedOut, again := failure(unix.ETIMEDOUT), failure(unix.EAGAIN)
	futexWaits := oneOf(1, futexCommand, futexWait, futexLockPI, futexWaitBitset, futexWaitRequeuePI, futexLockPI2)
	realTimer := oneOf(0, allBits, unix.ITIMER_REAL)
	return map[uint64]rule{
		unix.SYS_CLOCK_GETTIME: {guards: []guard{unmarked}, handle: (*Tracer).readClock},
		unix.SYS_GETTIMEOFDAY:  {guards: []guard{unmarked}, handle: (*Tracer).readTimeOfDay},

		// A process that may not dump core is closed to an unprivileged tracer too.
		unix.SYS_PRCTL: {guards: []guard{oneOf(0, allBits, unix.PR_SET_DUMPABLE), noBit(1, allBits)}, handle: func(_ *Tracer, th *thread) { th.skip(0) }},

		unix.SYS_RESTART_SYSCALL: {waits: true, handle: func(t *Tracer, th *thread) { t.resumeWait(th) }},
		unix.SYS_NANOSLEEP:       waitRule(waitCall{timeout: 0, unit: ns, remainder: 1, common: true}),
		unix.SYS_CLOCK_NANOSLEEP: waitRule(waitCall{timeout: 2, unit: ns, remainder: 3, clock: sleepClock, common: true}),
		unix.SYS_FUTEX:           waitRule(waitCall{timeout: 3, unit: ns, result: timedOut, clock: futexClock, common: true}, futexWaits, notNull(3)),
		unix.SYS_FUTEX_WAITV:     waitRule(waitCall{timeout: 3, unit: ns, result: timedOut, clock: clockIn(4)}, notNull(3)),
		unix.SYS_FUTEX_WAIT:      waitRule(waitCall{timeout: 4, unit: ns, result: timedOut, clock: clockIn(5)}, notNull(4)),
		unix.SYS_PPOLL:           waitRule(waitCall{timeout: 2, unit: ns, updates: true}, notNull(2)),
		unix.SYS_PSELECT6:        waitRule(waitCall{timeout: 4, unit: ns, updates: true, sets: true}, notNull(4)),
		unix.SYS_MQ_TIMEDSEND:    waitRule(waitCall{timeout: 4, unit: ns, result: timedOut, clock: wallClock}, notNull(4)),
		unix.SYS_MQ_TIMEDRECEIVE: waitRule(waitCall{timeout: 4, unit: ns, result: timedOut, clock: wallClock}, notNull(4)),
		// The kernel never restarts these, so they are followed even when they have no timeout.
		unix.SYS_EPOLL_PWAIT:     waitRule(waitCall{timeout: 3, unit: ms, common: true}, anyBit(3, allBits)),
		unix.SYS_EPOLL_PWAIT2:    waitRule(waitCall{timeout: 3, unit: ns}),
		unix.SYS_RT_SIGTIMEDWAIT: waitRule(waitCall{timeout: 2, unit: ns, result: again}),
		unix.SYS_SEMTIMEDOP:      waitRule(waitCall{timeout: 3, unit: ns, result: again}),
		unix.SYS_IO_GETEVENTS:    waitRule(waitCall{timeout: 4, unit: ns}),

		unix.SYS_SETITIMER:       {guards: []guard{realTimer}, handle: (*Tracer).setRealTimer},
		unix.SYS_GETITIMER:       {guards: []guard{realTimer}, handle: (*Tracer).getRealTimer},
		unix.SYS_TIMER_CREATE:    {handle: (*Tracer).createTimer},
		unix.SYS_TIMER_SETTIME:   {handle: (*Tracer).setTimer},
		unix.SYS_TIMER_GETTIME:   {handle: (*Tracer).getTimer},
		unix.SYS_TIMER_DELETE:    {handle: (*Tracer).deleteTimer},
		unix.SYS_TIMERFD_SETTIME: {guards: []guard{unmarked}, handle: (*Tracer).setTimerFile},
		unix.SYS_TIMERFD_GETTIME: {handle: (*Tracer).getTimerFile},
	}
}

func fileRules() map[uint64]rule {
	rename := fileRule(func(t *Tracer, th *thread, a arguments) { t.rename(th, th.entry(a[0], a[1]), th.entry(a[2], a[3])) })
	return map[uint64]rule{
		unix.SYS_WRITE:           writeRule(0),
		unix.SYS_WRITEV:          writeRule(0),
		unix.SYS_PWRITE64:        writeRule(0),
		unix.SYS_PWRITEV:         writeRule(0),
		unix.SYS_PWRITEV2:        writeRule(0),
		unix.SYS_SENDFILE:        writeRule(0),
		unix.SYS_FALLOCATE:       writeRule(0),
		unix.SYS_SPLICE:          writeRule(2),
		unix.SYS_COPY_FILE_RANGE: writeRule(2),
		unix.SYS_IOCTL:           writeRule(0, oneOf(1, allBits, unix.FICLONE, unix.FICLONERANGE)),

		unix.SYS_OPENAT:    fileRule(func(t *Tracer, th *thread, a arguments) { t.open(th, a[0], a[1], a[2], a[3]) }, anyBit(2, changingFlags)),
		unix.SYS_OPENAT2:   fileRule((*Tracer).openHow),
		unix.SYS_TRUNCATE:  fileRule(func(t *Tracer, th *thread, a arguments) { t.truncate(th, th.target(cwd, a[0]), int64(a[1])) }),
		unix.SYS_FTRUNCATE: fileRule(func(t *Tracer, th *thread, a arguments) { t.truncate(th, th.descriptor(a[0]), int64(a[1])) }),
		unix.SYS_MKDIRAT:   fileRule(func(t *Tracer, th *thread, a arguments) { t.mkdir(th, th.entry(a[0], a[1]), a[2]) }),
		unix.SYS_RENAMEAT:  rename,
		unix.SYS_RENAMEAT2: rename,
		unix.SYS_LINKAT:    fileRule(func(t *Tracer, th *thread, a arguments) { t.link(th, th.entry(a[2], a[3])) }),
		unix.SYS_SYMLINKAT: fileRule(func(t *Tracer, th *thread, a arguments) { t.link(th, th.entry(a[1], a[2])) }),
		unix.SYS_UNLINKAT:  fileRule(func(t *Tracer, th *thread, a arguments) { t.remove(th, th.entry(a[0], a[1])) }),
		unix.SYS_UTIMENSAT: fileRule((*Tracer).setTimes),
		unix.SYS_FCNTL:     fileRule((*Tracer).lock, oneOf(1, allBits, unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_SETLK, unix.F_OFD_SETLKW)),
		unix.SYS_MMAP:      fileRule((*Tracer).mapFile, anyBit(2, unix.PROT_WRITE), anyBit(3, unix.MAP_SHARED), noBit(3, unix.MAP_ANONYMOUS)),
		unix.SYS_IO_SUBMIT: fileRule(func(t *Tracer, th *thread, _ arguments) { t.untraceable(th, "uses asynchronous I/O (io_submit)") }),
	}
}

func socketRules() map[uint64]rule {
	receive := rule{onDemand: true, waits: true, handle: (*Tracer).receive}
	timeouts := []guard{oneOf(1, allBits, unix.SOL_SOCKET), oneOf(2, allBits, unix.SO_RCVTIMEO, unix.SO_SNDTIMEO, unix.SO_RCVTIMEO_NEW, unix.SO_SNDTIMEO_NEW)}
	return map[uint64]rule{
		unix.SYS_CONNECT:    {handle: (*Tracer).connect},
		unix.SYS_BIND:       {handle: (*Tracer).bind},
		unix.SYS_LISTEN:     {handle: (*Tracer).listen},
		unix.SYS_SETSOCKOPT: {guards: timeouts, handle: (*Tracer).setSocketTimeout},
		unix.SYS_SENDTO:     writeRule(0),
		unix.SYS_SENDMSG:    writeRule(0),
		unix.SYS_SENDMMSG:   writeRule(0),
		unix.SYS_READ:       receive,
		unix.SYS_READV:      receive,
		unix.SYS_RECVFROM:   receive,
		unix.SYS_RECVMSG:    receive,
		unix.SYS_RECVMMSG:   receive,
		unix.SYS_ACCEPT:     receive,
		unix.SYS_ACCEPT4:    receive,
	}
}
