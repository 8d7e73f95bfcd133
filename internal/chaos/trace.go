package chaos

import (
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/faults"
)

// workSuffix names the calls of a poll that found something. They are counted
// apart, since the number of idle ones before them differs from run to run.
const workSuffix = " [with work]"

// withWork returns that step. Only some faults can still strike once a call is known to have found work.
func withWork(step faults.Step) faults.Step {
	step.Name, step.Job = step.Name+workSuffix, ""
	if step.Alias != "" {
		step.Alias += workSuffix
	}
	step.Faults &= faults.Of(faults.KillAfter, faults.LoseReply, faults.FreezeAfter)
	return step
}

func foundWork(outcome faults.Outcome) bool { return !outcome.Idle && outcome.Err == "" }

// wrote reports whether the call may have changed something.
func wrote(step faults.Step, outcome faults.Outcome) bool {
	return step.Writes && !outcome.Unchanged && foundWork(outcome)
}

// call is one step of a run.
type call struct {
	step faults.Step
	phase
	// at is its time on the run's clock.
	at time.Duration
	// nth counts the earlier calls of this name, nthWork those of them that found work, and nthOfJob those for the same job.
	nth, nthWork, nthOfJob int
	// fired is how many planned faults had struck before it, and firedAtWork before its outcome.
	fired, firedAtWork int
	fault              faults.Kind
	// start counts the starts of workers before it.
	start                 int
	worked, wrote, failed bool
	// kind is that of its effect, keyed says that it had an idempotency key, and owesDelivery that a delivery follows from it.
	kind                string
	keyed, owesDelivery bool
}

// stepCount is what a run has seen of one name.
type stepCount struct {
	calls, worked, idle int
	// streak counts the latest calls that had one answer, with no write between them.
	streak, longestStreak int
	last                  answer
	progress              int
	// repeats counts those that were not idle since the start with this number.
	repeats, start int
}

type answer struct {
	detail, err string
	count       int
}

// trace is the steps that one run made.
type trace struct {
	calls  []call
	counts map[string]*stepCount
	// progress counts the calls that changed something.
	progress, starts int
}

func (t *trace) count(name string) stepCount {
	if c := t.counts[name]; c != nil {
		return *c
	}
	return stepCount{}
}

// next counts one more call of this name, and returns how many came before.
func (t *trace) next(name string) int {
	if t.counts == nil {
		t.counts = map[string]*stepCount{}
	}
	if t.counts[name] == nil {
		t.counts[name] = &stepCount{}
	}
	t.counts[name].calls++
	return t.counts[name].calls - 1
}

// withoutFaults returns a copy with which another run can begin.
func (t *trace) withoutFaults() trace {
	other := trace{calls: slices.Clone(t.calls), counts: map[string]*stepCount{}, progress: t.progress}
	for i := range other.calls {
		c := &other.calls[i]
		c.fault, c.fired, c.firedAtWork, c.at = faults.None, 0, 0, 0
	}
	for name, count := range t.counts {
		other.counts[name] = new(*count)
	}
	return other
}

func (t *trace) restart() { t.starts++ }

func (t *trace) enter(step faults.Step, fired int, fault faults.Kind, during phase, at time.Duration) int {
	c := call{step: step, phase: during, at: at, nth: t.next(step.Name), fired: fired, fault: fault, start: t.starts}
	if step.Job != "" {
		c.nthOfJob = t.next(forJob(step))
	}
	t.calls = append(t.calls, c)
	return len(t.calls) - 1
}

// leave reports whether the call changed something or had another answer than the last of its name,
// and whether it did so for one of the first times, as polls and heartbeats soon do not.
func (t *trace) leave(i int, outcome faults.Outcome) (changed, novel bool) {
	const mostRepeats = 3
	call := &t.calls[i]
	call.wrote, call.failed, call.owesDelivery = wrote(call.step, outcome), outcome.Err != "", len(outcome.Deliveries) > 0
	if len(outcome.Effects) > 0 {
		call.kind, call.keyed = outcome.Effects[0].Kind, outcome.Effects[0].Key != ""
	}
	c := t.counts[call.step.Name]
	if c.start != t.starts {
		c.repeats, c.start = 0, t.starts
	}
	if foundWork(outcome) {
		c.repeats++
	}
	novel = foundWork(outcome) && c.repeats <= mostRepeats && (!call.watching || call.wrote && c.repeats == 1)
	if call.wrote {
		t.progress++
	}
	if call.wrote || call.fault != faults.None {
		return true, novel
	}

	if !foundWork(outcome) {
		c.idle++
	}
	if now := (answer{outcome.Detail, outcome.Err, outcome.Count}); c.last != now || c.progress != t.progress {
		c.streak, c.last, c.progress = 0, now, t.progress
	}
	c.streak++
	c.longestStreak = max(c.longestStreak, c.streak)
	return c.streak == 1 || call.step.Effect, novel
}

func (t *trace) worked(i, fired int) {
	call := &t.calls[i]
	c := t.counts[call.step.Name]
	call.worked, call.nthWork, call.firedAtWork = true, c.worked, fired
	c.worked++
}

// reaches reports whether the run came to the place.
func (t *trace) reaches(p place) bool {
	if p.work {
		return t.count(strings.TrimSuffix(p.step.Name, workSuffix)).worked > p.nth
	}
	return t.count(p.step.Name).calls > p.nth
}

// wroteAgain reports whether a later call of the same step has written.
func (t *trace) wroteAgain(i int) bool {
	return slices.ContainsFunc(t.calls[i+1:], func(c call) bool { return c.wrote && c.step == t.calls[i].step })
}

func (t *trace) has(is func(faults.Step) bool) bool {
	return slices.ContainsFunc(t.calls, func(c call) bool { return is(c.step) })
}

// namesOf returns the names of the step at which a fault was aimed, as a configuration may give them.
func (t *trace) namesOf(f faults.Fault) []string {
	for _, c := range t.calls {
		switch step := c.step; {
		case c.fault != f.Kind || !slices.Contains([]string{step.Name, step.Alias, forJob(step)}, f.Step):
		case step.Seam == faults.Store && step.Alias != "":
			return []string{step.Name, step.Alias}
		default:
			return []string{step.Name} // a request's alias may stand for several kinds of effect
		}
	}
	return []string{f.Step}
}

// struck returns the call that the last planned fault struck.
func (t *trace) struck() (i int, found bool) {
	for i, c := range slices.Backward(t.calls) {
		if c.fault != faults.None && (i+1 == len(t.calls) || t.calls[i+1].fired > c.fired) {
			return i, true
		}
	}
	return 0, false
}
