package explore

import (
	"hash/maphash"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// shared describes what lies outside the actors. It is kept up only in a run that is being mapped.
type shared struct {
	// tables and intents stand for their rows, however they came about. attached stands
	// for the rest of the store, and provider for its requests and their times.
	tables, intents, attached, provider digest
	// statuses stands for the changes of status that the checker has seen.
	statuses digest
}

func (s shared) digest() digest { return digest(maphash.Comparable(digestSeed, s)) }

// private describes an actor. Its variables cannot be read, but it is deterministic,
// so they follow from its task and from all that it has been told since its life began.
type private struct {
	task, told digest
	// lasting stands for the lasting faults that go on until this life ends.
	lasting digest
	// request stands for the provider call under way, and store for what the call under way found in the store.
	request, store digest
}

// learn notes something that the actor's variables may now depend on.
func (a *actor) learn(n uint64) {
	if a.mapping {
		a.private.told = a.private.told.with(n)
	}
}

// Read is the actor's randomness.
func (a *actor) Read(p []byte) (int, error) {
	a.learn(uint64(a.rand))
	return a.rand.Read(p)
}

// tablesGate is the actor's gate for its own tables.
type tablesGate struct{ *actor }

func (g tablesGate) Leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	if g.mapping {
		// A transaction's code runs in the actor, which so sees the rows even if the reply is lost.
		g.hear(fault, g.shared.tables)
		if !outcome.Unchanged {
			g.readTables()
		}
	}
	return g.leave(step, fault, outcome)
}

func (w *world) readTables() {
	w.shared.tables = 0
	w.tables.Each(func(table, key, value string) { w.shared.tables += digest(0).text(table).text(key).text(value) })
}

// hear notes the reply to a call, which follows from the fault and from the state of the other side.
func (a *actor) hear(fault faults.Kind, otherSide digest) {
	a.learn(uint64(otherSide))
	// It is learned apart, or it could pass for a fault that another call has left in the other side's state.
	if fault.Reply() != faults.Passed {
		a.learn(maphash.String(digestSeed, string(fault)))
	}
}

// absorb notes what a call to the store, the provider or the embedder told the actor, and what it changed.
func (a *actor) absorb(step *faults.Step, fault faults.Kind, outcome *faults.Outcome) {
	var otherSide digest
	switch step.Seam {
	case faults.Store:
		otherSide = a.private.store
	case faults.Provider:
		otherSide = a.shared.provider
		repeated := step.Effect && outcome.Err == "" && outcome.Count == 0 && fault.Request() != faults.Late
		// A provider of the user's own may change at any request.
		if !outcome.Unchanged && (step.Writes && !repeated || a.scenario.Service != nil) {
			a.shared.provider = otherSide.and(a.private.request).with(uint64(a.now))
			if provider.Faults.Has(fault) {
				a.shared.provider = a.shared.provider.text(string(fault))
			}
		}
	}
	if fault.Reply() == faults.Dropped {
		a.hear(faults.LoseRequest, 0) // all lost calls look alike
	} else {
		a.hear(fault, otherSide)
	}
}

// fingerprint stands for all on which the rest of the run, and the verdict on it, depend. It does
// not say in which order independent steps came, nor which worker of a job is which.
func (w *world) fingerprint(turn bool) digest {
	var actors digest
	for _, a := range w.actors {
		if a.state != ended {
			actors += a.digest()
		}
	}
	return w.shared.digest().and(actors).
		with(uint64(w.now)).with(uint64(w.calmSince)).flag(turn).flag(w.injector.Fired() > 0)
}

func (a *actor) digest() digest {
	d := a.private.task.with(uint64(a.state)).with(uint64(a.failures))
	if a.state != idle {
		d = d.and(a.private.told).and(a.private.lasting)
	}
	if a.pass != nil && (a.state != idle || a.began >= a.calmSince+a.outlast) {
		// This pass can be the one that ends the run.
		d = d.with(uint64(a.began)).flag(a.changesBefore == a.changes)
	}
	if a.state == running {
		return d
	}
	// Its place in the queue matters only among those that can wake at the same time.
	var ahead uint64
	for _, b := range a.actors {
		if b.state != ended && b.state != running && b.place < a.place && (b.wake == a.wake || a.resting() || b.resting()) {
			ahead++
		}
	}
	return d.with(uint64(a.wake)).with(ahead)
}
