package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/scenarios/history"
)

const (
	// spellHits ends a lasting fault sooner, for a program that retries without pause.
	spellHits = 25
	// maxCalls and maxEffects end a run that has run away.
	maxCalls   = 500_000
	maxEffects = 10_000
)

var (
	errCalls   = fmt.Errorf("the command made more than %d calls", maxCalls)
	errEffects = fmt.Errorf("the command asked for more than %d effects", maxEffects)
)

// openCall is a call between Enter and Leave.
type openCall struct {
	step  faults.Step
	fault faults.Fault
	// index is its place in the trace, and process its sender. A call that arrives
	// after its sender's death has neither, nor has one of a start-up that is left out.
	index   int
	process *process.Process
}

// told is the fault that the boundary is to make.
func (c openCall) told() faults.Kind {
	if c.fault.Params.Lose {
		return faults.LoseRequest
	}
	return c.fault.Kind
}

// Enter implements [faults.Gate].
func (w *worker) Enter(step faults.Step) (faults.Kind, error) {
	r := w.run
	r.deliverDue()
	w.keepStep()
	call := w.decide(step)
	dead := false
	switch fault := call.fault; fault.Kind {
	case faults.KillBefore:
		w.kill(call)
		dead = true
	case faults.Terminate:
		w.terminate(call)
	case faults.Overtake:
		dead = !fault.Params.AtReply && w.overtake(call)
	case faults.FreezeBefore:
		w.freeze(call)
	case faults.SecondWorker:
		w.giveWay(call)
	}
	if dead || r.ctx.Err() != nil {
		r.locked(func() { w.closeCall(step, call.told()) })
		return call.told(), faults.ErrKilled
	}
	return call.told(), nil
}

// Spares implements [faults.Forecaster].
func (w *worker) Spares(step faults.Step) bool {
	r := w.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if step.Job != "" {
		step.Alias = forJob(step)
	}
	return !r.lockstep && !r.injector.Aims(w.name, step) && !r.injector.Aims(w.name, withWork(step))
}

// decide opens a call, and picks its fault.
func (w *worker) decide(step faults.Step) openCall {
	r := w.run
	r.mu.Lock()
	defer r.mu.Unlock()
	call := openCall{step: step}
	if w.process != nil && !w.killed && r.ctx.Err() == nil && !r.startingUp(step) {
		fired := r.injector.Fired()
		call.process, call.fault = w.process, r.strike(w, step)
		call.index = r.trace.enter(step, fired, call.fault.Kind, r.inbox.phase(), r.now())
		if !w.heard || step.Effect {
			r.progress()
		}
		w.heard = true
		if step.Seam == faults.Provider && r.search.mayLag() {
			r.backoffUntil = 0 // from here on it may be waiting for that server
		}
	}
	if call.fault.Kind.Lasting() {
		r.hits++
	}
	if r.hits == spellHits {
		w.liftFaults()
		w.other().liftFaults()
	}
	w.calls++
	if step.Effect {
		w.effects++
	}
	if w.calls > maxCalls {
		r.end(errCalls)
	} else if w.effects > maxEffects {
		r.end(errEffects)
	}
	w.open = append(w.open, call)
	r.signal()
	return call
}

// liftFaults ends the lasting faults that began at the worker's steps. The lock is held.
func (w *worker) liftFaults() {
	w.run.injector.Ended(w.name)
	w.run.hits = 0
}

// strike returns the fault that a step meets. The lock is held.
func (r *run) strike(w *worker, step faults.Step) faults.Fault {
	if step.Job != "" {
		step.Alias = forJob(step)
	}
	fired := r.injector.Fired()
	kind := r.injector.Decide(w.name, step, r.now())
	if r.injector.Fired() == fired {
		return faults.Fault{Kind: kind}
	}
	r.disturbedAt = r.now()
	r.allowBackoff(step, kind)
	return r.injector.Last()
}

// forJob names a request by its job, which unlike its turn is the same however threads are scheduled.
func forJob(step faults.Step) string { return step.Name + " (for " + step.Job + ")" }

// closeCall takes the call off the open ones. The lock is held.
func (w *worker) closeCall(step faults.Step, told faults.Kind) openCall {
	i := slices.IndexFunc(w.open, func(c openCall) bool { return c.step == step && c.told() == told })
	call := w.open[i]
	w.open = slices.Delete(w.open, i, i+1)
	return call
}

// Leave implements [faults.Gate].
func (w *worker) Leave(step faults.Step, told faults.Kind, outcome faults.Outcome) error {
	var call openCall
	w.run.locked(func() { call = w.answered(w.closeCall(step, told), outcome) })
	switch fault := call.fault; {
	case fault.Kind == faults.KillAfter:
		w.kill(call)
		return faults.ErrKilled
	case fault.Kind == faults.Overtake && fault.Params.AtReply && w.overtake(call):
		return faults.ErrKilled
	case fault.Kind == faults.FreezeAfter:
		w.freeze(call)
	case fault.Reply() == faults.Stalled:
		w.stall(call)
	case fault.Kind == faults.LoseReply && told == faults.None:
		return faults.ErrNoReply
	}
	return nil
}

// answered takes in a call's outcome, and returns the call with any fault that strikes only now. The lock is held.
func (w *worker) answered(call openCall, outcome faults.Outcome) openCall {
	r := w.run
	event := w.event(history.Called, call)
	r.takeIn(&event, call.step, outcome, false)
	alive := call.process != nil && call.process == w.process && !w.killed
	worthTelling := event.Crossing.Wrote // what a dead process's call only read, nobody heard
	if call.process != nil {
		changed, novel := r.trace.leave(call.index, outcome)
		worthTelling = worthTelling || alive && changed
		if novel {
			r.progress()
		}
	}
	// Only now is it known whether a poll found work, which is where a fault tells.
	if alive && foundWork(outcome) && call.fault.Kind == faults.None {
		r.trace.worked(call.index, r.injector.Fired())
		call.fault = r.strike(w, withWork(call.step))
	}
	if call.fault.Kind == faults.Decline || r.ledger.declines > 0 && refused(outcome) {
		r.ledger.declines++
	}

	event.Fault = string(call.told())
	if faults.AnyStep.Has(call.told()) && call.told() != faults.SecondWorker {
		event.Fault = "" // it has an event of its own
	}
	if event.Fault == "" || call.fault.Params.Lose {
		event.Crossing.Params = ""
	}
	if worthTelling || call.fault.Kind != faults.None {
		r.add(event)
	}
	return call
}

func refused(outcome faults.Outcome) bool {
	return slices.ContainsFunc(outcome.Effects, func(e faults.Effect) bool { return e.Change == faults.Refused })
}

// takeIn enters an outcome in the ledger and the inbox, and describes it in the event. The lock is held.
func (r *run) takeIn(event *history.Event, step faults.Step, outcome faults.Outcome, late bool) {
	event.Detail, event.Count, event.Err = outcome.Detail, outcome.Count, outcome.Err
	crossing := event.Crossing
	crossing.Wrote, crossing.Idle = wrote(step, outcome), outcome.Idle
	if crossing.Wrote {
		r.wroteAt = r.now()
	}
	for _, e := range outcome.Effects {
		id := r.ledger.apply(step, e, r.now(), late)
		if e.Foreign {
			continue
		}
		event.Job = e.Job
		switch e.Change {
		case faults.Made:
			crossing.Made = append(crossing.Made, id)
			r.disturbedAt = r.now()
		case faults.Undone:
			crossing.Undid = append(crossing.Undid, id)
		case faults.Repeated:
			crossing.Repeated = true
		}
	}
	r.inbox.add(r, outcome.Deliveries...)
}

// Params implements [faults.Host].
func (w *worker) Params() (params faults.Params) {
	w.run.locked(func() { params = w.run.injector.Last().Params })
	return params
}

// Foreign implements [faults.Host].
func (*worker) Foreign() bool { return false }

// Landed implements [faults.Host].
func (w *worker) Landed(step faults.Step, outcome faults.Outcome) {
	r := w.run
	r.locked(func() {
		event := w.event(history.Delivered, openCall{step: step})
		r.takeIn(&event, step, outcome, true)
		r.progress()
	})
}

// event begins an entry of the history.
func (w *worker) event(kind history.Type, call openCall) history.Event {
	step := call.step
	return history.Event{Type: kind, Actor: w.name, Step: step.Name, Fault: string(call.fault.Kind), Crossing: &history.Crossing{
		Seam: string(step.Seam), Boundary: step.Boundary, Action: step.Action, Prepares: step.Prepares, Params: call.fault.Params.String(),
	}}
}

// kill returns once the call's process and all that it started are dead.
func (w *worker) kill(call openCall) {
	r := w.run
	r.locked(func() {
		if w.process == call.process {
			w.killed, w.down = true, call.fault.Params.Down
			r.add(w.event(history.Killed, call))
		}
	})
	if err := call.process.Kill(); err != nil {
		r.fail(err)
	}
}

// terminate sends SIGTERM, and returns once the program has done what it does about that. SIGKILL follows if it lives on.
func (w *worker) terminate(call openCall) {
	r, p := w.run, call.process
	grace := time.Second
	r.locked(func() {
		if r.free() {
			grace = 30 * time.Second // as Kubernetes has it
		}
		w.terminated = w.terminated || w.process == p
		r.add(w.event(history.Signalled, call))
	})
	release := r.hold()
	if err := p.Terminate(); err != nil {
		r.fail(err)
	}
	exited := func() bool { return gone(p) }
	r.launch(func() {
		defer release()
		// The grace begins once the program has had the processor for long enough to exit.
		r.settle(0, forever, exited)
		if !r.wait(grace, exited) && r.ctx.Err() == nil {
			w.kill(call)
		}
	})
	r.settle(0, grace, exited)
}

// stall keeps a caller waiting for a reply that will not come.
func (w *worker) stall(call openCall) {
	r := w.run
	var before int
	r.locked(func() { before = r.progressCount })
	exited := r.skip(call.fault.Params.Silent, func() bool { return gone(call.process) })
	// A server that has given up on the call need make no other.
	if !exited && !r.Serve && r.ctx.Err() == nil && r.is(func() bool { return r.progressCount <= before+1 }) {
		r.search.remarks.add(stillWaiting, placeOf(call.fault))
	}
}
