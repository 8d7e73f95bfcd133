package chaos

import (
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// ending is how a run's phases ended.
type ending struct {
	view
	// cut is why the run was stopped.
	cut  error
	took time.Duration
	// expired says that the program's time to recover ran out.
	expired bool
}

func (r *run) work() ending {
	if r.Serve {
		return r.serve()
	}
	return r.runToExit()
}

// runToExit supervises the command until it has succeeded or its restarts are spent.
func (r *run) runToExit() (end ending) {
	if r.Submit != "" {
		if err := r.submit(); err != nil && r.ctx.Err() == nil {
			r.fail(err)
		}
	}
	r.startWorkers()
	finished := r.awaitWorkers(&end)
	for finished {
		fault := r.mark(faults.Finish)
		if fault.Kind != faults.Redeliver {
			break
		}
		r.submitAgain(fault)
		r.workers[0].launch(fault)
		finished = r.awaitWorkers(&end)
	}
	r.calm()
	if finished && strikes(r.plan, faults.Reverse) {
		// Only a later pass can learn of a reversal.
		r.workers[0].launch(faults.Fault{})
		finished = r.awaitWorkers(&end)
	}
	end.view = r.look()
	if finished && strikes(r.plan, faults.DiskFull) && end.records != nil && len(end.open) > 0 {
		// A full disk keeps a program from noting that it is full. Whoever frees it starts the program again.
		r.workers[0].launch(faults.Fault{})
		r.awaitWorkers(&end)
		end.view = r.look()
	}
	return end
}

// awaitWorkers reports whether every worker has exited with success.
func (r *run) awaitWorkers(end *ending) bool {
	idle := func() bool {
		return r.holds == 0 && !slices.ContainsFunc(r.workers[:], func(w *worker) bool { return w.supervised })
	}
	end.expired = !r.recover(forever, nil, func() bool { return idle() || r.givenUp() })
	return r.ctx.Err() == nil && r.is(func() bool { return idle() && r.spent() == nil })
}

// givenUp reports whether waiting is of no more use. The lock is held.
func (r *run) givenUp() bool {
	// A program that keeps sending what is declined for good gets to the end of its retries, and one more start.
	retrying := r.ledger.declines >= spellHits || r.workers[0].exitsDeclined > 1 ||
		r.ledger.declines > 1 && !r.free() && r.now()-r.disturbedAt > r.spell()
	return retrying || r.Serve && r.spent() != nil
}

// recover waits until ready is true or the limit has passed, and returns false if the program's time to recover ran out first.
func (r *run) recover(limit time.Duration, hurry, ready func() bool) bool {
	for until := r.now() + limit; r.ctx.Err() == nil && r.now() < until; {
		var deadline time.Duration
		r.locked(func() {
			deadline = r.disturbedAt + r.RecoverWithin
			if r.holds > 0 {
				deadline = r.now() + r.RecoverWithin
			}
		})
		if deadline <= r.now() {
			return false
		}
		if r.await(waiter{until: min(until, deadline), ready: ready, hurry: hurry}) {
			break
		}
	}
	return true
}

// startStep is the step at which two workers can be started together.
var startStep = faults.Step{Name: "queue.start", Faults: faults.Of(faults.SecondWorker)}

func (r *run) startWorkers() {
	if r.Workers > 1 {
		if fault := r.mark(startStep); fault.Kind == faults.SecondWorker {
			r.locked(func() { r.lockstep = true })
			defer r.workers[1].launch(fault)
		}
	}
	r.workers[0].launch(faults.Fault{})
}

// mark passes a step that is no call of the program's.
func (r *run) mark(step faults.Step) (fault faults.Fault) {
	r.locked(func() {
		fired := r.injector.Fired()
		fault = r.strike(r.workers[0], step)
		r.trace.leave(r.trace.enter(step, fired, fault.Kind, phase{}, r.now()), faults.Outcome{})
	})
	return fault
}

func (r *run) submit() error {
	_, err := r.shell(command{what: "--submit", text: r.Submit, env: r.outsiderEnv, waitsForWorker: r.Serve})
	return err
}

// submitAgain comes before jobs that are finished are delivered again.
func (r *run) submitAgain(fault faults.Fault) {
	if fault.Params.Down > 0 {
		r.skip(fault.Params.Down, nil)
	}
	if r.Submit != "" {
		_ = r.submit() // a queue may well refuse a job that it has seen
	}
}

func strikes(plan faults.Plan, kinds ...faults.Kind) bool {
	return slices.ContainsFunc(plan, func(f faults.Fault) bool { return slices.Contains(kinds, f.Kind) })
}

// spent returns a worker whose restarts ran out, if there is one. The lock is held.
func (r *run) spent() *worker {
	for _, w := range r.workers {
		if w.spent {
			return w
		}
	}
	return nil
}

// calm ends the faults, delivers what was held, and waits for calls that are under way and
// for the provider. It reports whether any of that may have given a server more to do.
func (r *run) calm() (more bool) {
	if r.ctx.Err() != nil {
		return false
	}
	r.locked(func() {
		r.injector.Calm()
		r.add(history.Event{Type: history.Calm})
	})
	more = r.deliverHeld(forever)
	if !r.Serve {
		// A request that was sent and not waited for still has its effect.
		r.await(waiter{until: forever, idle: true, ready: func() bool {
			return len(r.workers[0].open)+len(r.workers[1].open) == 0 && r.activity.Quiet(len(r.waiters)+1)
		}})
	}
	if strikes(r.plan, faults.Reverse) {
		r.sleep(r.Reversal)
		r.settle(0, forever, nil)
		return true
	}
	return more
}
