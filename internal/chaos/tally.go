package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// order is a plan's place in the search: its number of faults, then its turn.
type order [2]int

func (a order) compare(b order) int { return slices.Compare(a[:], b[:]) }

// totals sums up some runs.
type totals struct {
	runs, effects, escalations, failures int
	took                                 time.Duration
}

func (t *totals) add(o *outcome) {
	t.runs++
	t.effects = max(t.effects, o.Effects)
	t.escalations += o.Escalations
	t.failures += o.Failures
	t.took += o.took
}

// earliest is the run that came first in the search, among some.
type earliest struct {
	example *outcome
	first   order
}

func (e *earliest) offer(o *outcome, at order) {
	if e.example == nil || at.compare(e.first) < 0 {
		e.example, e.first = o, at
	}
}

// finding is the runs that went wrong in one way.
type finding struct {
	totals
	earliest
	plans       []rankedPlan
	unconfirmed bool
}

type rankedPlan struct {
	order
	plan faults.Plan
}

// row is what came of the single faults at one place.
type row struct {
	report.Boundary
	// reached counts the runs that came to it, the first clean one apart.
	reached int
	// steady says that every clean run came to it.
	steady bool
}

// tally gathers a search's runs, and keeps only those that a report shows.
type tally struct {
	*search
	places   []place
	rows     map[placeKey]*row
	findings map[string]*finding
	rest     totals
	// doubtful is the first run that was inconclusive, and doubts are the reasons of all.
	doubtful, escalated earliest
	doubts              []string
	undecided           int
	// missed holds the plans whose faults did not all strike, and struck the single faults that did, by step.
	missed []attempt
	struck map[faults.Fault]bool
	// accepted holds the entries of the configuration that were needed.
	accepted map[int]bool
	// differing holds the data that ended otherwise than in a clean run without being a violation, by name.
	differing map[string]string

	// escalating and failing count plans, and not runs, since how often a plan is run depends on timing.
	planned, tried, fired, escalating, failing, overdue int
	// keyed says that a key kept some run from a duplicate.
	keyed bool
	// cut says why the search is incomplete, and skipped what it left out on purpose.
	cut, skipped string
}

func newTally(s *search) *tally {
	t := &tally{
		search: s, rows: map[placeKey]*row{}, findings: map[string]*finding{},
		struck: map[faults.Fault]bool{}, accepted: map[int]bool{}, differing: map[string]string{},
	}
	for i, o := range s.clean {
		for _, p := range s.places(&o.trace, 0) {
			// Of steps that the first run made too, the sample is taken already.
			sampled := i > 0 && s.Reduce && s.clean[0].trace.reaches(place{call: call{step: p.step}, work: p.work})
			if t.rows[p.key()] != nil || sampled || !slices.ContainsFunc(Kinds(), func(k faults.Kind) bool { return len(s.faultsAt(p, k)) > 0 }) {
				continue
			}
			steady := !slices.ContainsFunc(s.clean, func(o *outcome) bool { return !o.trace.reaches(p) })
			t.places = append(t.places, p)
			t.rows[p.key()] = &row{Boundary: report.Boundary{Name: p.step.Name, Seam: string(p.step.Seam), Occurrence: p.nth + 1}, steady: steady}
		}
	}
	// A server's background calls may come after its jobs have finished.
	if i := slices.IndexFunc(t.places, func(p place) bool { return p.step == faults.Finish }); i >= 0 {
		finish := t.places[i]
		t.places = append(slices.Delete(t.places, i, i+1), finish)
	}
	for i, o := range s.clean {
		t.rest.add(o)
		if i > 0 {
			t.reach(o)
		}
	}
	return t
}

func (t *tally) reach(o *outcome) {
	for _, p := range t.places {
		if o.trace.reaches(p) {
			t.rows[p.key()].reached++
		}
	}
}

// add takes the run that decided an attempt, and the others, which found nothing.
func (t *tally) add(a attempt, at order, o *outcome, others []*outcome) {
	t.tried++
	for _, run := range others {
		t.rest.add(run)
	}
	t.note(at, append([]*outcome{o}, others...))
	if len(o.missed) > 0 {
		t.missed = append(t.missed, a)
	} else {
		t.fired++
	}
	// A run that was cut short proves nothing beyond what it found, even if that is accepted.
	undecided := o.Verdict == check.Inconclusive || len(o.doubts) > 0
	if undecided {
		t.doubt(at, o, o.reasons()[0])
	}
	if o.overdue {
		t.overdue++
	}
	if o.Verdict == check.Fail {
		t.addFinding(at, o)
	} else {
		t.rest.add(o)
	}
	if len(a.plan) > 1 {
		if a.plan[0].Kind == faults.Decline && len(o.missed) == 0 {
			t.remarks.add(compensation, a.at.step.Name)
		}
		return
	}

	t.reach(o)
	r := t.rows[a.at.key()]
	if undecided {
		r.Undecided++
	}
	if len(o.missed) > 0 {
		return
	}
	t.struck[faults.Fault{Kind: a.plan[0].Kind, Step: a.at.step.Name}] = true
	r.Fired++
	violations := &r.Violations
	if reason, _ := t.acceptance(o); reason != "" {
		violations = &r.Accepted
	}
	*violations = slices.Compact(slices.Sorted(slices.Values(append(*violations, o.Violations()...))))
}

// note takes in what the runs of one plan showed beside their verdicts.
func (t *tally) note(at order, runs []*outcome) {
	if i := slices.IndexFunc(runs, func(o *outcome) bool { return o.Escalations > 0 && len(o.missed) == 0 }); i >= 0 {
		t.escalating++
		t.escalated.offer(runs[i], at)
	}
	if slices.ContainsFunc(runs, func(o *outcome) bool { return o.Failures > 0 && len(o.missed) == 0 }) {
		t.failing++
	}
	for _, o := range runs {
		t.keyed = t.keyed || o.ledger.resent
		for _, f := range o.differing {
			if t.isBookkeeping(f) {
				t.remarks.add(bookkeeping, f.Name)
			} else if text := fmt.Sprintf("%s, after %s", f.Detail, describe(o.plan)); t.differing[f.Name] == "" || text < t.differing[f.Name] {
				t.differing[f.Name] = text
			}
		}
	}
}

func (t *tally) doubt(at order, o *outcome, reason string) {
	t.undecided++
	t.doubtful.offer(o, at)
	if len(t.doubts) < maxListed {
		t.doubts = append(t.doubts, describe(o.plan)+": "+reason)
	}
}

func (t *tally) addFinding(at order, o *outcome) {
	reason, entries := t.acceptance(o)
	for _, i := range entries {
		t.accepted[i] = true
	}
	key := fmt.Sprintln(o.Violations(), cause(o), reason)
	f := t.findings[key]
	if f == nil {
		f = &finding{}
		t.findings[key] = f
	}
	f.offer(o, at)
	f.plans = append(f.plans, rankedPlan{at, o.plan})
	f.add(o)
}

// failed reports whether there is a finding that is not accepted.
func (t *tally) failed() bool {
	for _, f := range t.findings {
		if reason, _ := t.acceptance(f.example); reason == "" {
			return true
		}
	}
	return false
}

// confirm repeats each finding with no other run beside it. Every violation is
// a fact but one: to run out of restarts may be the fault of a crowded machine.
func (t *tally) confirm(ctx context.Context) error {
	if t.cut != "" {
		return nil
	}
	for key, f := range t.findings {
		plans := f.sortedPlans()
		var again *outcome
		for _, plan := range plans[:min(len(plans), tries)] {
			o, _, err := t.playUntilStruck(ctx, plan, start{})
			if err != nil {
				return err
			}
			if slices.Equal(o.Violations(), f.example.Violations()) {
				again = o
				break
			}
		}
		f.unconfirmed = again == nil
		switch {
		case again != nil:
			f.example = again
		case slices.Equal(f.example.Violations(), []check.Violation{check.Stuck}):
			delete(t.findings, key)
			t.rest.runs += f.runs
			t.doubt(f.first, f.example, "the command ran out of restarts, but not when the run was repeated alone; try --parallel 1")
		}
	}
	return nil
}

func (f *finding) sortedPlans() (plans []faults.Plan) {
	slices.SortFunc(f.plans, func(a, b rankedPlan) int { return a.compare(b.order) })
	for _, p := range f.plans {
		plans = append(plans, p.plan)
	}
	return plans
}

// excused reports whether a fault missed because its place comes and goes
// with timing. Any other miss makes the search inconclusive.
func (t *tally) excused(a attempt) bool {
	if len(a.plan) > 1 || 2*len(t.missed) > t.tried {
		// One run showed the place after the earlier faults, and several more did
		// not. But a search whose faults mostly miss has shown too little.
		return 2*len(t.missed) <= t.tried
	}
	r := t.rows[a.at.key()]
	switch {
	case a.at.step.Effect:
		return false
	case !r.steady:
		return r.reached > 0 || t.Serve && a.at.step.Seam == faults.Store
	}
	return t.struck[faults.Fault{Kind: a.plan[0].Kind, Step: a.at.step.Name}] || !a.at.wrote && (r.Fired > 0 || t.Serve)
}
