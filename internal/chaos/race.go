package chaos

import (
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/history"
)

const (
	// shortPause is how long the rest of a program must be idle before a call that waits for it goes on.
	shortPause = 100 * time.Millisecond
	// pollPause gives a server's pollers a turn too, and stays under the usual wait for a lock.
	pollPause = 2500 * time.Millisecond
	// slowestPoll is how long a call that has been overtaken waits for one of them.
	slowestPoll = 65 * time.Second
	// startPause is the same for a second worker, which may well sleep a little as it starts.
	startPause = time.Second
)

// keepStep holds a call until the other worker has come as far.
func (w *worker) keepStep() {
	r, other := w.run, w.other()
	arrivals, quiet := 0, 2*shortPause
	r.locked(func() {
		if r.lockstep {
			w.arrivals++
			arrivals = w.arrivals
		}
		if other.arrivals == 0 {
			quiet = startPause
		}
	})
	if arrivals == 0 {
		return
	}
	r.settle(quiet, forever, func() bool { return other.arrivals >= arrivals || other.exits > 0 || !r.lockstep })
	r.locked(func() { r.lockstep = r.lockstep && other.arrivals >= arrivals })
}

// overtake keeps a call waiting while the rest of the program goes on, and reports whether it then killed the program.
func (w *worker) overtake(call openCall) (killed bool) {
	r, params := w.run, call.fault.Params
	release := r.hold()
	var before int
	r.locked(func() {
		r.add(w.event(history.Waiting, call))
		before = r.trace.progress
		if params.Twice {
			r.inbox.repeatTo(w)
		} else {
			r.inbox.overlap(w)
		}
	})
	limit := forever
	if !params.AtReply {
		limit = r.longestHold(call.step, limit)
	}
	quiet := shortPause
	if r.Serve && call.step.Seam == faults.Store && r.tracer != nil {
		quiet = pollPause
	}
	r.settle(quiet, limit, func() bool { return gone(call.process) })
	r.locked(func() { r.overtaken = r.overtaken || r.trace.progress > before })
	// If no lock keeps a like write from going first, only a poll that comes now sees that one alone.
	swapped := func() bool { return r.trace.wroteAgain(call.index) }
	if quiet == pollPause && len(r.search.pollers) > 0 && r.is(swapped) {
		longest := min(slowestPoll, r.search.lasting())
		r.await(waiter{until: r.now() + longest, hurry: r.mayHurry(), ready: func() bool { return r.polledSinceWrite() || gone(call.process) }})
		r.settle(0, longest, nil)
	}
	release()
	if params.Kill {
		w.kill(call)
	}
	return params.Kill
}

// polledSinceWrite reports whether one of the server's pollers has looked since the last write. The lock is held.
func (r *run) polledSinceWrite() bool {
	for _, c := range slices.Backward(r.trace.calls) {
		if r.search.pollers[c.step.Name] || c.wrote {
			return r.search.pollers[c.step.Name]
		}
	}
	return false
}

// takeOver has the other worker have a go at this one's jobs. It returns
// whether that has since exited, and whether it has asked for an effect.
func (w *worker) takeOver(cause faults.Fault) (exited, acted func() bool) {
	r, other := w.run, w.other()
	var exits, effects int
	r.locked(func() {
		r.lockstep = false
		exits, effects = other.exits, other.effects
	})
	other.launch(cause)
	r.locked(func() {
		r.inbox.repeatTo(other)
		r.inbox.overlap(other)
	})
	return func() bool { return other.exits > exits }, func() bool { return other.effects > effects }
}

// giveWay holds a call back while the other worker has a go at the same jobs.
func (w *worker) giveWay(call openCall) {
	r := w.run
	defer r.hold()()
	exited, _ := w.takeOver(call.fault)
	r.settle(startPause, r.longestHold(call.step, forever), exited)
}

// freeze stops the process for long enough that the other worker can take over.
func (w *worker) freeze(call openCall) {
	r, other := w.run, w.other()
	defer r.hold()()
	if err := call.process.Freeze(); err != nil {
		r.fail(err)
	}
	r.record(w.event(history.Frozen, call))

	expiry := r.now() + r.search.freeze()
	_, acted := w.takeOver(faults.Fault{})
	finished := func() bool { return !other.supervised }
	r.wait(expiry-r.now(), func() bool { return finished() || acted() })
	if !r.is(acted) {
		// It may have left the job to the holder of a lease, so it comes back when that has run out.
		r.sleep(expiry - r.now())
		other.launch(faults.Fault{})
	}
	r.settle(startPause, forever, finished)

	r.record(history.Event{Type: history.Thawed, Actor: w.name})
	if err := call.process.Thaw(); err != nil {
		r.fail(err)
	}
}
