package faults

import (
	"slices"
	"time"
)

// Injector decides whether a step meets a fault. It is the only place that does,
// for every runner. It is not safe for concurrent use.
type Injector struct {
	aims  []aim
	fired int
	last  Fault
	// spell is the longest that a lasting fault goes on.
	spell   time.Duration
	lasting []lasting
	calm    bool
}

// aim is a planned fault, and how near it is to firing.
type aim struct {
	Fault
	seen  int
	fired bool
}

func (a *aim) awaits(actor string, step Step) bool {
	return !a.fired && (a.Actor == "" || a.Actor == actor) && step.Matches(a.Step)
}

// lasting is a fault that goes on until the actor that met it ends, or its time is up.
type lasting struct {
	kind  Kind
	actor string
	step  Step
	until time.Duration
}

// NewInjector returns an injector for one run, whose lasting faults go on for at most spell.
func NewInjector(plan Plan, spell time.Duration) *Injector {
	in := &Injector{spell: spell}
	in.Reset(plan)
	return in
}

// Reset begins another run, with another plan.
func (in *Injector) Reset(plan Plan) {
	*in = Injector{aims: in.aims[:0], spell: in.spell, lasting: in.lasting[:0]}
	for _, f := range plan {
		in.aims = append(in.aims, aim{Fault: f})
	}
}

// Decide returns the fault that the actor's step meets at this time, or None.
func (in *Injector) Decide(actor string, step Step, now time.Duration) Kind {
	if in.calm {
		return None
	}
	kind := None
	for i := range in.aims {
		a := &in.aims[i]
		if !a.awaits(actor, step) {
			continue
		}
		a.seen++
		if a.seen == a.Skip+1 && kind == None && a.Kind.Fits(step) {
			a.fired, kind, in.last = true, a.Kind, a.Fault
			in.fired++
		}
	}
	if kind.Lasting() {
		in.lasting = append(in.lasting, lasting{kind, actor, step, now + in.spell})
	}
	if kind != None {
		return kind
	}
	for i := range in.lasting {
		if l := &in.lasting[i]; now < l.until && l.covers(actor, step) {
			return l.kind
		}
	}
	return None
}

// Aims reports whether a planned fault is still to strike at the actor's step, at this turn or a later one.
func (in *Injector) Aims(actor string, step Step) bool {
	return !in.calm && slices.ContainsFunc(in.aims, func(a aim) bool { return a.awaits(actor, step) })
}

func (l *lasting) covers(actor string, step Step) bool {
	if l.kind == Outage || l.kind == ReadOnly {
		return step.Seam == l.step.Seam && step.Boundary == l.step.Boundary && l.kind.Fits(step)
	}
	return actor == l.actor && step.Name == l.step.Name
}

// Ended lifts the lasting faults that began at one of the actor's steps.
func (in *Injector) Ended(actor string) {
	in.lasting = slices.DeleteFunc(in.lasting, func(l lasting) bool { return l.actor == actor })
}

// Calm ends all faults for good.
func (in *Injector) Calm() { in.calm = true }

// Fired returns how many of the planned faults have struck.
func (in *Injector) Fired() int { return in.fired }

// Last returns the planned fault that struck last.
func (in *Injector) Last() Fault { return in.last }

// Unfired returns the planned faults that have not struck. A run with any proves nothing.
func (in *Injector) Unfired() (plan Plan) {
	for _, a := range in.aims {
		if !a.fired {
			plan = append(plan, a.Fault)
		}
	}
	return plan
}
