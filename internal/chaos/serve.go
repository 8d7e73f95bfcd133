package chaos

import (
	"errors"
	"fmt"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// watch follows a server until its work is done.
type watch struct {
	*run
	ending
	// submitting is under the lock.
	submitting bool
	// again says that the jobs were handed in twice, after which a record may rightly be pending again.
	again bool
}

// watchLength says through how many of its polls a server is watched, once its work is done.
type watchLength int

const (
	// usualWatch lets a queue notice that a lease has run out.
	usualWatch watchLength = iota
	// quickWatch only lets the server's own timers run.
	quickWatch
	// dayWatch begins with as long as a late restart takes, in a few leaps.
	dayWatch
	// patientWatch is for a reaper that counts its polls.
	patientWatch
)

// serve runs a command that never exits, until its work is done or its time to recover has run out.
func (r *run) serve() ending {
	w := &watch{run: r, submitting: r.Submit != ""}
	r.startWorkers()
	r.locked(func() { r.inbox.add(r, r.Deliveries...) })
	if w.submitting {
		r.launch(w.submitUntilAccepted)
	}
	for w.awaitDone() {
		fault := r.mark(faults.Finish)
		if fault.Kind != faults.Redeliver {
			w.linger()
			break
		}
		w.redeliver(fault)
	}
	if r.calm() && !w.expired {
		w.awaitDone()
	}
	return w.ending
}

func (w *watch) redeliver(fault faults.Fault) {
	w.again = true
	if w.Submit != "" {
		w.record(history.Event{Type: history.Started, Actor: w.workers[0].name, Fault: string(fault.Kind), Detail: later(fault.Params.Down)})
	}
	w.submitAgain(fault)
	var accepted []faults.Delivery
	w.locked(func() { accepted, w.inbox.watching = w.inbox.accepted, false })
	// The oldest comes last, when it is the most out of date.
	for i := range accepted {
		w.workers[0].send(accepted[len(accepted)-1-i], fault.Kind, faults.Fault{})
	}
}

// submitUntilAccepted tries until it succeeds, as the client of a server that is starting or has crashed would.
func (w *watch) submitUntilAccepted() {
	const cleanPatience = 10 * time.Second
	defer w.locked(func() {
		w.submitting = false
		w.progress()
	})
	for began, attempts := w.now(), 1; ; attempts++ {
		err := w.submit()
		if err == nil || w.ctx.Err() != nil {
			return
		}
		if hopeless(err) || len(w.plan) == 0 && w.now()-began > min(cleanPatience, w.Settle/2) {
			w.fail(err)
		}
		fmt.Fprintf(&w.output.log, "[anchor: %v]\n", err)
		w.sleep(w.retryPause(attempts))
	}
}

func hopeless(err error) bool {
	exit, exited := errors.AsType[exitError](err)
	return exited && exit.hopeless() || errors.Is(err, errFormat) || errors.Is(err, errRepeated)
}

// handedOver reports whether the server is up, has all its work, and is kept waiting by no fault. The lock is held.
func (w *watch) handedOver() bool {
	for _, worker := range w.workers {
		if worker.supervised && (worker.process == nil || worker.killed) {
			return false
		}
	}
	return !w.submitting && w.holds == 0 && w.inbox.empty()
}

// awaitDone reports whether the server has finished its work, and fallen idle.
func (w *watch) awaitDone() bool {
	const firstGap, longestRealGap, growth = 100 * time.Millisecond, time.Second, 16
	for gap := firstGap; w.ctx.Err() == nil; {
		w.expired = w.expired || !w.recover(forever, nil, func() bool { return w.handedOver() || w.givenUp() })
		w.settle(w.Linger, forever, w.givenUp)
		over := w.expired || w.is(w.givenUp)
		if !over && !w.is(w.handedOver) {
			continue
		}

		var seen, calls int
		w.locked(func() { seen = w.progressCount })
		w.observe(w.look())
		moved := func() bool { return w.progressCount != seen || w.givenUp() }
		switch {
		case over:
			return false
		case w.is(moved): // what was read may be out of date
			continue
		case w.done(), w.is(func() bool { return w.ledger.declines > 0 && (w.Records == "" || !w.free()) }):
			return w.done()
		}

		// Records can change in ways that no boundary sees, so they are read again now and then.
		w.locked(func() { calls = len(w.trace.calls) })
		hurry := w.whileSilent(calls)
		w.expired = !w.recover(gap, hurry, moved)
		gap = min(gap*growth, w.RecoverWithin)
		if !w.is(func() bool { return w.free() || w.tracer != nil && len(w.trace.calls) == calls }) {
			gap = min(gap, longestRealGap)
		}
	}
	return false
}

// whileSilent lets the clock jump, although a server keeps its own, for as long as the program makes no call:
// until then, nothing that it does can depend on that server.
func (w *watch) whileSilent(calls int) func() bool {
	may := w.mayHurry()
	return func() bool { return len(w.trace.calls) == calls && may() }
}

// linger watches a server whose work is done, since its queue may yet deliver a job again, or its timers run.
func (w *watch) linger() {
	var fired, calls, writes int
	for w.tracer != nil && !w.search.plainClock && w.ctx.Err() == nil {
		w.locked(func() {
			fired, calls, writes = w.injector.Fired(), len(w.trace.calls), w.trace.progress
			w.inbox.watching = true
		})
		strikes := func() bool { return w.injector.Fired() > fired }
		w.outlastLeases(w.whileSilent(calls), strikes) // after a fault the watch begins anew
		struck := w.is(strikes)
		changed := w.is(func() bool { return w.trace.progress > writes || !w.free() && len(w.trace.calls) > calls })
		if !struck && !changed || !w.awaitDone() || !struck {
			return
		}
	}
}

// outlastLeases lets the usual leases run out in a few leaps, and gives the server's polls time to notice.
// Long leaps cost a leader its own lease, so it then gets a last minute of short ones for its chores.
func (w *watch) outlastLeases(hurry, stop func() bool) {
	began, half := time.Now(), min(longLease, w.RecoverWithin)/2
	tooSlow := func() bool { return time.Since(began) > w.Settle/2 }
	pass := func(d time.Duration, pace stride) bool {
		w.locked(func() { w.stride = pace })
		defer w.locked(func() { w.stride = stride{} })
		return !w.await(waiter{until: w.now() + d, hurry: hurry, ready: func() bool { return w.givenUp() || stop() || !w.free() && !hurry() || tooSlow() }})
	}
	if w.watchFor == patientWatch {
		pass(min(half, 20*time.Minute), stride{2, 5 * time.Second})
	}
	if w.watchFor == dayWatch {
		pass(w.search.slowRestart(), stride{16, longLease})
	}
	if w.watchFor == quickWatch && w.is(func() bool { return len(w.injector.Unfired()) == 0 }) {
		pass(2*half, stride{16, half})
	} else if pass(half, stride{2, half}) && pass(half, stride{2, duringLease}) {
		w.locked(func() { w.progressAt = w.now() })
		pass(min(half, time.Minute), stride{})
	}
	if tooSlow() {
		w.search.remarks.add(untested, "what the server does hours after its work, in some runs: it hardly sleeps, so its clock could not jump far")
	}
}

// observe takes in a look at the server, and enters in the history each record that has changed.
func (w *watch) observe(v view) {
	if w.ctx.Err() != nil {
		return
	}
	before := w.records
	w.view = v
	// A table may not exist yet, so most errors count only if they are the last word.
	if hopeless(v.unread) {
		w.trouble(v.unread)
	}
	if v.records == nil || w.again {
		return
	}
	for _, job := range v.records.jobs {
		if status := v.records.status[job]; before == nil || before.status[job] != status {
			w.record(history.Event{Type: history.Observed, Job: job, Status: status})
		}
	}
}
