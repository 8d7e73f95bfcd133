//go:build linux && (amd64 || arm64)

package tracer

import "golang.org/x/sys/unix"

// Most waits end by themselves, and a stop at the end of each would double their cost. So the common ones are
// unwatched: the tracer notes them at their entry, and learns later whether the thread is still there.

// isIn reports whether a thread that is in this call is in the wait. To make the same call anew, it would have stopped.
func (w *wait) isIn(c call) bool {
	return c.args == w.call.args && (c.nr == w.call.nr || c.nr == unix.SYS_RESTART_SYSCALL)
}

// catchUp ends a stopped thread's unwatched wait. An interruption stops the thread before the program sees its result.
func (t *Tracer) catchUp(th *thread) {
	w := th.wait
	if w == nil || !w.unwatched {
		return
	}
	th.wait = nil
	r := th.registers()
	if c, result := r.latestCall(); w.isIn(c) {
		t.endWait(th, w, result)
	}
}

// moveOn ends the unwatched wait of a thread that has come to the entry of a call.
func (th *thread) moveOn() {
	// The kernel restarts a wait without a stop if another thread has taken the signal that woke it.
	if w := th.wait; w != nil && th.call.nr == unix.SYS_RESTART_SYSCALL && w.isIn(th.call) {
		th.interrupted = w
	}
	th.wait = nil
}

// forgetWaitUnlessIn drops an unwatched wait if the thread is blocked in another call.
func (th *thread) forgetWaitUnlessIn(c call) {
	if w := th.wait; w != nil && w.unwatched && !w.isIn(c) {
		th.wait = nil
	}
}

// mayBeWaiting reports whether a thread is in a wait, or may be. An interruption could harm a call that is none.
func (th *thread) mayBeWaiting() bool {
	if th.wait != nil && th.wait.unwatched {
		if at, blocked := th.blockedIn(); blocked {
			th.forgetWaitUnlessIn(at.call)
		}
	}
	return th.wait != nil
}
