package boundarytest

import (
	"fmt"
	"slices"
	"sync"

	"github.com/anchor-harness/anchor/faults"
)

// Host is a [faults.Host] that follows a script and records what it sees. The zero value lets every step through.
// As a runner does, it fails Enter at [faults.KillBefore] and Leave at [faults.KillAfter].
type Host struct {
	mu       sync.Mutex
	script   []*Strike
	params   faults.Params
	calls    []Call
	landings []Call
	held     []func()
	closed   bool
	breaches []string
}

// Strike is what happens at one step.
type Strike struct {
	// Step is a pattern for [faults.Step.Matches], and Skip the number of its matches that pass first.
	Step string
	Skip int

	Kind   faults.Kind
	Params faults.Params
	// InEnter and InLeave, if set, are called there and may block. An error is the gate's.
	InEnter, InLeave func() error
}

// Call is a step as the host saw it.
type Call struct {
	Step    faults.Step
	Fault   faults.Kind
	Outcome faults.Outcome
	// Open says that the step was entered and has not been left.
	Open bool

	strike Strike
}

// Strike adds to the script. Each entry strikes once.
func (h *Host) Strike(s Strike) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.script = append(h.script, &s)
}

// Enter implements [faults.Gate].
func (h *Host) Enter(step faults.Step) (faults.Kind, error) {
	h.mu.Lock()
	h.checkOpen("Enter", step)
	strike, at := h.pick(step), len(h.calls)
	h.calls = append(h.calls, Call{Step: step, Fault: strike.Kind, strike: strike})
	h.mu.Unlock()

	if err := pass(strike.InEnter, strike.Kind == faults.KillBefore); err != nil {
		return strike.Kind, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[at].Open = true
	return strike.Kind, nil
}

// Spares implements [faults.Forecaster].
func (h *Host) Spares(step faults.Step) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !slices.ContainsFunc(h.script, func(s *Strike) bool { return step.Matches(s.Step) })
}

func (h *Host) pick(step faults.Step) Strike {
	for i, s := range h.script {
		if !step.Matches(s.Step) {
			continue
		}
		if s.Skip > 0 {
			s.Skip--
			continue
		}
		if s.Kind != faults.None && !s.Kind.Fits(step) {
			h.breach("the script has %s at %q, where it does not fit", s.Kind, step.Name)
		}
		h.script, h.params = slices.Delete(h.script, i, i+1), s.Params
		return *s
	}
	return Strike{}
}

func pass(hook func() error, killed bool) error {
	if killed {
		return faults.ErrKilled
	}
	if hook != nil {
		return hook()
	}
	return nil
}

// Leave implements [faults.Gate].
func (h *Host) Leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	h.mu.Lock()
	h.checkOpen("Leave", step)
	var strike Strike
	if call := h.open(func(c Call) bool { return c.Step.Name == step.Name && c.Fault == fault }); call != nil {
		call.Open, call.Outcome, strike = false, outcome, call.strike
	} else {
		h.breach("Leave of %q with the fault %q matches no open Enter", step.Name, fault)
	}
	h.mu.Unlock()
	return pass(strike.InLeave, fault == faults.KillAfter)
}

func (h *Host) open(match func(Call) bool) *Call {
	for i, c := range slices.Backward(h.calls) {
		if c.Open && match(c) {
			return &h.calls[i]
		}
	}
	return nil
}

// Hold implements [faults.Gate].
func (h *Host) Hold(step faults.Step, deliver func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkOpen("Hold", step)
	if h.open(func(c Call) bool { return c.Step.Name == step.Name }) == nil {
		h.breach("Hold of %q did not come between Enter and Leave", step.Name)
	}
	h.held = append(h.held, deliver)
}

// Deliver lets the requests that are held arrive, and returns their number.
func (h *Host) Deliver() int {
	h.mu.Lock()
	held := h.held
	h.held = nil
	h.mu.Unlock()
	for _, deliver := range held {
		deliver()
	}
	return len(held)
}

// Foreign implements [faults.Host].
func (*Host) Foreign() bool { return false }

// Params implements [faults.Host].
func (h *Host) Params() faults.Params {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.params
}

// Landed implements [faults.Host].
func (h *Host) Landed(step faults.Step, outcome faults.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkOpen("Landed", step)
	h.landings = append(h.landings, Call{Step: step, Outcome: outcome})
}

// Calls returns the steps so far, in the order in which they came to Enter.
func (h *Host) Calls() []Call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls)
}

// Names returns the names of Calls.
func (h *Host) Names() (names []string) {
	for _, c := range h.Calls() {
		names = append(names, c.Step.Name)
	}
	return names
}

// Landings returns what was reported by Landed.
func (h *Host) Landings() []Call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.landings)
}

// Made returns the new effects of Calls, and then those of Landings.
func (h *Host) Made() []faults.Effect { return made(slices.Concat(h.Calls(), h.Landings())) }

func made(calls []Call) (effects []faults.Effect) {
	for _, c := range calls {
		for _, e := range c.Outcome.Effects {
			if e.Change == faults.Made {
				effects = append(effects, e)
			}
		}
	}
	return effects
}

func (h *Host) checkOpen(method string, step faults.Step) {
	if h.closed {
		h.breach("%s of %q came after Close had returned", method, step.Name)
	}
}

func (h *Host) breach(format string, args ...any) {
	h.breaches = append(h.breaches, fmt.Sprintf(format, args...))
}

// close notes that the instance has been closed.
func (h *Host) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, c := range h.calls {
		if c.Open {
			h.breach("%q was entered and not left", c.Step.Name)
		}
	}
}

// broken returns the ways in which the contract has been broken.
func (h *Host) broken() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.breaches)
}
