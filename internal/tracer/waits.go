//go:build linux && (amd64 || arm64)

package tracer

import (
	"time"

	"golang.org/x/sys/unix"
)

// waitCall describes a system call that waits with a timeout.
type waitCall struct {
	// timeout is the argument that holds it: a number of milliseconds, or else the address of a timespec or timeval.
	timeout int
	unit    time.Duration
	// clock, if set, says which clock the call uses, and whether the timeout is a reading of that clock.
	clock func(arguments) (id int32, absolute bool)
	// result is what the call returns when it times out.
	result int64
	// updates says that the call leaves the time that remains in its timeout, and remainder,
	// if not 0, is the argument that points to where it does so when it is interrupted.
	updates   bool
	remainder int
	// sets says that the call has select's three sets of descriptors.
	sets bool
	// common says that programs make the call so often that its end is not worth a stop.
	common bool
}

// The commands of futex that wait.
const (
	futexCommand       = 0x7f
	futexClockRealtime = 0x100

	futexWait          = 0
	futexLockPI        = 6
	futexWaitBitset    = 9
	futexWaitRequeuePI = 11
	futexLockPI2       = 13
)

func futexClock(a arguments) (int32, bool) {
	command := a[1] & futexCommand
	if a[1]&futexClockRealtime != 0 || command == futexLockPI {
		return unix.CLOCK_REALTIME, command != futexWait
	}
	return unix.CLOCK_MONOTONIC, command != futexWait
}

func sleepClock(a arguments) (int32, bool) { return int32(a[0]), a[1]&unix.TIMER_ABSTIME != 0 }

func wallClock(arguments) (int32, bool) { return unix.CLOCK_REALTIME, true }

func clockIn(arg int) func(arguments) (int32, bool) {
	return func(a arguments) (int32, bool) { return int32(a[arg]), true }
}

// wait is one call that waits. Its arguments are left alone: the tracer interrupts it when it is due.
type wait struct {
	waitCall
	call     call
	deadline instant
	absolute bool
	// late says that the kernel's own timeout would come after the deadline.
	late bool
	// brief says that it is over too soon for a jump to be worth looking into.
	brief bool
	// unwatched says that the thread does not stop at its end, and nap that it did not stop at its entry either.
	unwatched, nap bool
	began          instant
}

// Results that the kernel turns into a restart or into EINTR on its way back to the program.
const (
	restartSys    = -512
	restartNoHand = -514 // restart, unless a signal handler runs
	restartBlock  = -516
)

func isInterruption(result int64) bool {
	return result == failure(unix.EINTR) || result >= restartBlock && result <= restartSys
}

func (t *Tracer) beginWait(th *thread, c waitCall) {
	if t.resumeWait(th) {
		return
	}
	arg, timeout := th.call.args[c.timeout], never
	switch {
	case c.unit == time.Millisecond && int32(arg) >= 0:
		timeout = time.Duration(int32(arg)) * time.Millisecond
	case c.unit != time.Millisecond && arg != 0:
		var valid bool
		if timeout, valid = duration(th.proc.words(arg, 2), c.unit); !valid || timeout == 0 {
			return
		}
	}

	w := &wait{waitCall: c, call: th.call, deadline: t.after(timeout), brief: timeout < time.Millisecond}
	if c.clock != nil {
		var clock int32
		if clock, w.absolute = c.clock(th.call.args); !moves(clock) {
			return
		}
		if w.absolute {
			w.deadline, w.late = t.at(clock, timeout), t.offsetOf(clock) > 0
		}
	}
	th.proc.waits++
	t.follow(th, w)
}

// resumeWait reports whether the call is the kernel's restart of a wait, which then keeps its deadline.
func (t *Tracer) resumeWait(th *thread) bool {
	w := th.interrupted
	th.interrupted = nil
	if w == nil || th.call != w.call && th.call.nr != unix.SYS_RESTART_SYSCALL {
		return false
	}
	w.late = true
	t.follow(th, w)
	return true
}

func (t *Tracer) follow(th *thread, w *wait) {
	th.wait, w.began = w, t.now()
	w.unwatched, w.nap = signalsShowCalls && w.common && !w.late, false
	if !w.unwatched {
		th.onExit = func(result int64) { t.endWait(th, w, result) }
	}
	switch {
	case !w.late:
	case w.deadline <= t.now():
		th.interrupt() // the call still returns whatever is ready
	default:
		t.expireAt(w.deadline)
	}
}

func (t *Tracer) endWait(th *thread, w *wait, result int64) {
	th.wait = nil
	p, args := th.proc, w.call.args
	left := max(w.deadline-t.now(), 0)
	correct := w.late && w.deadline != never
	if w.updates && correct {
		p.setWords(args[w.timeout], split(left, w.unit)...)
	}
	if !isInterruption(result) {
		return
	}

	if left == 0 {
		if w.sets {
			p.clearSets(args)
		}
		th.setResult(w.result)
		return
	}
	if w.remainder != 0 && !w.absolute && correct {
		p.setWords(args[w.remainder], split(left, w.unit)...)
	}
	th.interrupted = w
	if result == failure(unix.EINTR) {
		// The tracer's own interruptions, and signals that an untraced program would have ignored, must not show.
		th.setResult(restartNoHand)
		th.interrupt() // so that the kernel is sure to look at that result
	}
}

// clearSets empties the sets of a select that has timed out.
func (p *proc) clearSets(args arguments) {
	const most = 1 << 20
	words := make([]int64, (min(uint32(args[0]), most)+63)/64)
	for _, set := range args[1:4] {
		p.setWords(set, words...)
	}
}
