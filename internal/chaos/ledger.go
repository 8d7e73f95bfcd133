package chaos

import (
	"slices"
	"strconv"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// effect is a line of the ledger.
type effect struct {
	faults.Effect
	// step asked for it.
	step        string
	state       provider.State
	late        bool
	at, endedAt time.Duration
	// endedAfter is how many effects there were when this one stopped standing.
	endedAfter int
}

func (e *effect) standing() bool { return !e.Foreign && e.state == provider.Standing }

// ledger is a run's ground truth: what its boundaries have said of effects.
type ledger struct {
	effects []effect
	// byID finds an effect by its boundary and its id there, and taken holds the ids in the ledger.
	byID  map[[2]string]int
	taken map[string]bool
	// asked holds the jobs that the program sent a request for, in order. A job whose
	// request had no effect, as when its key collides, is a job all the same.
	asked    []string
	askedFor map[string]bool
	// askedAt holds, for each kind of effect, the steps that asked for it.
	askedAt map[string][]string
	// undoneTwice holds the jobs for which a compensation took effect with nothing left to undo.
	undoneTwice []string
	// declines counts the final refusals that a fault has caused.
	declines int
	// resent says that a key kept a repeat from taking effect, and mismatch that a repeat was refused for having other fields.
	resent, mismatch bool
}

// apply enters a change, and returns the effect's id in the ledger, if it has one.
func (l *ledger) apply(step faults.Step, e faults.Effect, now time.Duration, late bool) (id string) {
	if l.byID == nil {
		l.byID, l.taken, l.askedFor, l.askedAt = map[[2]string]int{}, map[string]bool{}, map[string]bool{}, map[string][]string{}
	}
	key := [2]string{step.Boundary, e.ID}
	if e.Change == faults.Undone || e.Change == faults.Reversed {
		return l.end(key, e, now)
	}
	if !e.Foreign {
		l.ask(step, e)
	}
	if e.Change != faults.Made {
		return ""
	}
	for n := len(l.effects) + 1; e.ID == "" || l.taken[e.ID]; n++ {
		e.ID = "ef_" + strconv.Itoa(n) // two boundaries may count alike
	}
	l.byID[key], l.taken[e.ID] = len(l.effects), true
	l.effects = append(l.effects, effect{Effect: e, step: step.Name, state: provider.Standing, late: late, at: now})
	return e.ID
}

func (l *ledger) ask(step faults.Step, e faults.Effect) {
	if e.Job != "" && !l.askedFor[e.Job] {
		l.asked, l.askedFor[e.Job] = append(l.asked, e.Job), true
	}
	if !slices.Contains(l.askedAt[e.Kind], step.Name) {
		l.askedAt[e.Kind] = append(l.askedAt[e.Kind], step.Name)
	}
	l.resent = l.resent || e.Change == faults.Repeated && e.Key != ""
	l.mismatch = l.mismatch || e.Change == faults.Mismatched
}

func (l *ledger) end(key [2]string, change faults.Effect, now time.Duration) (id string) {
	i, known := l.byID[key]
	if !known || change.ID == "" {
		// To undo what may never have happened is only careful. To undo it again pays twice.
		if !change.Foreign && slices.ContainsFunc(l.effects, func(e effect) bool { return e.Job == change.Job && e.state == provider.Cancelled }) {
			l.undoneTwice = append(l.undoneTwice, change.Job)
		}
		return ""
	}
	e := &l.effects[i]
	if e.state == provider.Standing {
		e.state, e.endedAt, e.endedAfter = provider.Cancelled, now, len(l.effects)
		if change.Change == faults.Reversed {
			e.state = provider.Reversed
		}
	}
	return e.ID
}

// entry returns the i-th effect as the checker and the reports take it.
func (l *ledger) entry(i int) provider.Effect {
	e := &l.effects[i]
	amount, _ := strconv.ParseInt(e.Amount, 10, 64) // only a whole amount is shown
	return provider.Effect{
		Request: provider.Request{Job: e.Job, Kind: e.Kind, Resource: e.Resource, Amount: amount, Key: e.Key},
		ID:      e.ID, Seq: i + 1, State: e.state, Foreign: e.Foreign, Late: e.late, At: e.at, EndedAt: e.endedAt, EndedAfter: e.endedAfter,
	}
}
