//go:build linux && (amd64 || arm64)

package tracer

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Asleep reports whether no traced thread can run: each is blocked in the kernel, frozen, or held in a gate call.
//
// Threads cannot all be looked at in one instant, and one may wake another and then sleep. So each is looked
// at twice. If none has been on a CPU between its two looks, all were asleep between the two rounds.
// For a thread that has not stopped since it was last seen asleep, that look serves as the first.
func (t *Tracer) Asleep() (Sleep, bool) {
	const tries = 4
	for range tries {
		s, asleep, soon := t.look()
		if asleep || !soon {
			return s, asleep
		}
		pause()
	}
	return Sleep{}, false
}

// pause gives up the CPU for less time than Go's timers can.
func pause() { _ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil) }

// look is one try. If it fails, soon says that another may well succeed.
func (t *Tracer) look() (s Sleep, asleep, soon bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if th := t.lastAwake; th != nil && !th.gone && !t.firstLook(th) {
		return s, false, t.aboutToBlock(th)
	}
	for _, th := range t.threads {
		if !th.rested && !t.firstLook(th) {
			t.lastAwake = th
			return s, false, t.aboutToBlock(th)
		}
	}
	t.lastAwake = nil
	if asleep, stirred := t.stillAsleep(); !asleep {
		return s, false, stirred
	}

	now := t.now()
	next := t.nextDeadline(now)
	if next <= now {
		return s, false, false
	}
	s.epoch = t.epoch
	if next != never {
		s.Next, s.Timed = next-now, true
	}
	return s, true, false
}

// aboutToBlock reports whether a thread has only just been let into a wait.
func (t *Tracer) aboutToBlock(th *thread) bool {
	const justNow = 200 * time.Microsecond
	return th.wait != nil && !th.wait.brief && t.now()-th.wait.began < justNow
}

func (t *Tracer) firstLook(th *thread) bool {
	status := th.status()
	if status != th.seen {
		if th.listening {
			return false // it has been sent SIGCONT
		}
		t.epoch++
		th.seen = status
		if th.wait != nil && th.wait.nap {
			th.wait = nil // it may be in the next by now
		}
	}
	return th.rests(status.state)
}

// rests reports whether a thread in this state waits for something other than a CPU, a disk or the tracer.
func (th *thread) rests(state byte) bool {
	switch state {
	case 'S':
		return true
	case 't':
		return th.stopped()
	case 'D':
		return th.vforked
	case 'Z': // a main thread may end before the others
		return th.tid == th.proc.pid && th.proc.threads > 1
	}
	return false
}

// stillAsleep is the second round. If it fails, stirred says that a thread which had no first look needs one.
func (t *Tracer) stillAsleep() (asleep, stirred bool) {
	for f := range t.families {
		if !f.settled() {
			return false, false
		}
	}
	if t.network.awaitsReply() {
		return false, false
	}
	for _, th := range t.threads {
		if !t.secondLook(th) {
			stirred = th.rested
			for _, other := range t.threads {
				other.rested = other.rested && other.proc != th.proc // its siblings have probably run too
			}
			return false, stirred
		}
		th.rested = true
	}
	return true, false
}

func (t *Tracer) secondLook(th *thread) bool {
	// A thread shows as sleeping or stopped a little before it is, and may be preempted there. This tells for sure.
	at, blocked := th.blockedIn()
	status := th.status()
	switch {
	case !th.rests(status.state), status != th.seen:
		return false
	case status.state == 'Z':
	case !blocked:
		return false
	case status.state == 't':
	case status.state == 'D' && !isFork(at.nr), th.writesToHarness(at.call):
		return false
	}
	th.forgetWaitUnlessIn(at.call)
	t.noteNap(th, at)
	return true
}

func (th *thread) writesToHarness(c call) bool {
	writes := c.nr == unix.SYS_WRITE || c.nr == unix.SYS_WRITEV
	return writes && slices.Contains(th.proc.family.output.links, th.descriptor(c.args[0]))
}

func (t *Tracer) nextDeadline(now instant) instant {
	next := never
	canRun := map[*proc]bool{}
	for _, th := range t.threads {
		if th.proc.family.frozen || th.listening {
			continue
		}
		canRun[th.proc] = canRun[th.proc] || !th.held
		if th.wait != nil {
			next = min(next, th.wait.deadline)
		}
	}
	for p, can := range canRun {
		for _, tm := range p.timers {
			if deadline := tm.next(now); can && deadline < next && !p.dropIfClosed(tm) {
				next = deadline
			}
		}
	}
	return next
}

// Jump moves all clocks on by d and ends the waits that are then due, unless a thread has run since s.
func (t *Tracer) Jump(s Sleep, d time.Duration) (jumped bool) {
	confirm := func() {
		if s.epoch == t.epoch {
			jumped, _ = t.stillAsleep()
		}
	}
	if d <= 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		confirm()
		return jumped
	}
	t.do(func() {
		confirm()
		if jumped {
			t.advance(d)
			t.notify() // the jump may wake nobody
		}
	})
	return jumped
}
