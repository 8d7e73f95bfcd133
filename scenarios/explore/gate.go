package explore

import (
	"context"
	"errors"
	"hash/maphash"
	"strconv"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

const (
	// maxStreak is how many steps an actor makes before time moves, so that one
	// which polls without sleeping still sees the others and the clock go on.
	maxStreak = 64
	// maxCallsWhenDead is how many calls a killed actor makes before a panic unwinds it.
	maxCallsWhenDead = 1000
	// checkedSteps is how many steps of a life are checked for their goroutine, which takes a stack trace.
	checkedSteps = 500
)

var (
	errGoroutine = errors.New("it uses its Env from a goroutine of its own, which the explorer cannot schedule; make that a Background actor")
	errNested    = errors.New("it uses its Env inside a transaction, whose code must touch nothing but the Tx")
)

// admit lets a call from the subject in, if its process is alive. A killed actor
// cannot be stopped, but it is cut off: whatever it still does touches nothing.
func (a *actor) admit() error {
	checked := a.checkGoroutines && a.steps < checkedSteps
	if a.stepping.Load() != a || checked && goroutineID() != a.goroutine || !a.inStep.CompareAndSwap(false, true) {
		err := errGoroutine
		if goroutineID() == a.goroutine {
			err = errNested
		}
		a.fail(err)
		return err
	}
	if a.dead {
		a.callsWhenDead++
	} else {
		a.steps++
		a.dead = a.steps > maxSteps
	}
	if a.callsWhenDead > maxCallsWhenDead && goroutineID() == a.goroutine {
		a.inStep.Store(false)
		panic(faults.ErrKilled)
	}
	if a.dead {
		return a.dismiss(nil)
	}
	return nil
}

// dismiss ends a call that was admitted.
func (a *actor) dismiss(err error) error {
	if a.dead {
		err = faults.ErrKilled
	}
	a.inStep.Store(false)
	return err
}

// Enter implements [faults.Gate].
func (a *actor) Enter(step faults.Step) (faults.Kind, error) {
	if err := a.admit(); err != nil {
		return faults.None, err
	}
	a.streak++
	if a.streak > maxStreak {
		a.block(sleeping, a.now+Pause)
	}
	fault := a.decide(step)
	switch fault {
	case faults.KillBefore:
		a.kill(step, fault)
	case faults.FreezeBefore:
		a.freeze(step, fault)
	case faults.Rival:
		for _, job := range a.jobs {
			if a.pass != nil || job.ID == a.job.ID {
				a.provider.Outsider(job.Request())
				a.shared.provider = a.shared.provider.text(job.ID).with(uint64(a.now))
			}
		}
	}
	var err error
	if step.Seam == faults.Provider && (fault != faults.FreezeBefore || !a.sendsLate()) {
		err = a.sending.Err()
	}
	if err != nil || a.dead {
		return faults.None, a.dismiss(err)
	}
	if a.mapping {
		// What a write leaves does not say whether it won, or an equal one had.
		a.private.store = a.shared.intents.and(a.shared.attached)
	}
	return fault, nil
}

func (a *actor) sendsLate() bool { return a.scenario.SendsLate || a.scenario.Declared.Landing == 0 }

// decide is the two choices before a step: who goes next, and what goes wrong.
func (a *actor) decide(step faults.Step) faults.Kind {
	hash := maphash.String(digestSeed, step.Name)
	a.learn(hash)
	for !a.chosen {
		a.mark(&step, hash, true)
		target := a.preemptor(step.Name)
		if target == nil {
			break
		}
		a.departed()
		a.favoured = target
		target.chosen = true
		a.written = sides{}
		a.block(preempted, a.now)
		a.overtaken = a.written
	}
	a.chosen = false

	a.mark(&step, hash, false)
	fired := a.injector.Fired()
	fault := a.injector.Decide(a.name, step, a.now)
	if a.injector.Fired() > fired {
		a.departed()
		if a.ahead == 0 {
			a.struck = a.progress()
		}
		if a.mapping && fault.Lasting() {
			a.private.lasting = a.private.lasting.text(string(fault)).with(hash).with(uint64(a.now))
		}
	} else if a.mapping {
		a.points[len(a.points)-1].lasting = fault
	}
	if fault != faults.None {
		a.troubled()
	}
	return fault
}

// preemptor returns the actor that the schedule lets go before this step, or nil.
func (a *actor) preemptor(step string) (target *actor) {
	for i := range a.aims {
		p := &a.aims[i]
		if p.done || p.actor != a.name || p.step != step {
			continue
		}
		p.seen++
		if p.seen != p.skip+1 || target != nil {
			continue
		}
		if a.canDouble() && a.second.name == p.to {
			a.double()
		}
		for _, other := range a.actors {
			if other.name == p.to && other.available() {
				p.done, target = true, other
			}
		}
	}
	return target
}

// mark adds a choice to the trace, given the hash of its step's name.
func (a *actor) mark(step *faults.Step, hash uint64, turn bool) {
	a.trace = (a.trace+uint64(a.index)+uint64(a.now))*0x9e3779b97f4a7c15 ^ hash
	if a.mapping {
		a.addPoint(step, turn)
	}
}

func (a *actor) addPoint(step *faults.Step, turn bool) {
	p := point{step: *step, turn: turn, actor: a.index, life: a.starts, at: a.now, trace: a.trace, changes: a.changes, readings: len(a.readings)}
	p.second, p.events = turn && a.canDouble(), len(a.history)
	if a.ahead == 0 {
		p.state, p.known = a.fingerprint(turn), a.private.told
		if step.Writes {
			p.known = p.known.and(a.shared.digest())
		}
	}
	for i, other := range a.actors {
		if p.turn && other.available() {
			p.others |= 1 << i
		}
	}
	a.points = append(a.points, p)
}

func (w *world) departed() {
	w.open, w.departedAt = len(w.points), w.trace
	w.ahead--
}

// Leave implements [faults.Gate].
func (a *actor) Leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	chore := step.Writes && outcome.Unchanged && outcome.Err == ""
	if chore || step.Seam == faults.Provider && a.mayWrite(&step) {
		a.written.add(step.Seam)
	}
	if a.mapping {
		a.absorb(&step, fault, &outcome)
		a.points[len(a.points)-1].chore = chore
	}
	return a.leave(step, fault, outcome)
}

func (a *actor) leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	event := a.note(history.Called, step, fault)
	event.Detail, event.Count, event.Err = outcome.Detail, outcome.Count, outcome.Err
	if step.Writes && !outcome.Unchanged {
		a.changed()
		a.written.add(step.Seam)
		if a.mapping {
			a.points[len(a.points)-1].wrote = true
		}
		if step.Seam == faults.Store {
			a.observe()
		}
	}
	switch fault {
	case faults.KillAfter:
		a.kill(step, fault)
	case faults.FreezeAfter:
		a.freeze(step, fault)
	}
	return a.dismiss(nil)
}

// Hold implements [faults.Gate]. The write arrives after every bound, unless a
// preemption lets it in sooner.
func (a *actor) Hold(step faults.Step, deliver func()) {
	w := a.world
	held := &actor{world: w, name: "held-" + strconv.Itoa(len(w.actors)+1), role: role{index: len(w.actors)}}
	held.private.task = a.private.told.and(a.shared.tables)
	held.deliver = func() {
		deliver()
		w.written.add(faults.Store)
		if w.mapping {
			w.readTables()
		}
		a.note(history.Delivered, step, faults.None)
		w.troubled()
		w.observe()
	}
	held.wait(idle, w.now+w.outlast)
	w.actors = append(w.actors, held)
}

// Sleep implements [protocol.Clock].
func (a *actor) Sleep(ctx context.Context, d time.Duration) error {
	if err := a.admit(); err != nil {
		return err
	}
	// A sleep of no length still lets time move, or a loop of them would stop the clock.
	d = min(max(d, time.Millisecond), 1000*time.Hour)
	if t, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		d = min(d, t.at-a.now)
	}
	if ctx.Err() == nil {
		a.learn(uint64(d)) // to have slept until some time is not the same as to have been frozen until then
		a.block(sleeping, a.now+d)
	}
	return a.dismiss(ctx.Err())
}

// note adds an event of this actor to the history, and returns it to be filled in.
func (a *actor) note(t history.Type, step faults.Step, fault faults.Kind) *history.Event {
	event := a.record(t)
	event.Actor, event.Job, event.Step, event.Fault = a.name, a.job.ID, step.Name, string(fault)
	return event
}

func (a *actor) kill(step faults.Step, fault faults.Kind) {
	a.note(history.Killed, step, fault)
	a.dead = true
}

// freeze stops the actor past every bound, unless a preemption thaws it sooner.
func (a *actor) freeze(step faults.Step, fault faults.Kind) {
	a.note(history.Frozen, step, fault)
	a.block(frozen, a.now+a.outlast)
	a.note(history.Thawed, step, faults.None)
	a.troubled()
}

// timelyProvider is a client that sends nothing once its context has ended.
type timelyProvider struct{ *actor }

func (p timelyProvider) Act(ctx context.Context, request provider.Request) (provider.Entry, error) {
	send(ctx, p.actor, request)
	return p.providerSeam.Act(ctx, request)
}

func (p timelyProvider) List(ctx context.Context, query provider.Query) (provider.Page, error) {
	send(ctx, p.actor, query)
	return p.providerSeam.List(ctx, query)
}

func (p timelyProvider) Cancel(ctx context.Context, id string) error {
	send(ctx, p.actor, id)
	return p.providerSeam.Cancel(ctx, id)
}

// send notes the provider call that the actor is about to make.
func send[T comparable](ctx context.Context, a *actor, request T) {
	a.sending = ctx
	if a.mapping {
		a.private.request = digest(maphash.Comparable(digestSeed, request))
	}
}
