package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// describe writes a plan for a person.
func describe(plan faults.Plan) string {
	if len(plan) == 0 {
		return "no fault"
	}
	parts := make([]string, len(plan))
	for i, f := range plan {
		parts[i] = string(f.Kind) + f.Params.String() + " at " + placeOf(f)
	}
	return strings.Join(parts, ", then ")
}

// result reports one run.
func (s *search) result(o *outcome) report.Result {
	r := report.NewResult(s.Subject, describe(o.plan), o.Run)
	r.Seconds, r.Log, r.Doubts = o.took.Seconds(), o.log, o.reasons()
	r.Replay = replay.Line{Runner: Runner, Fields: s.Replay, Faults: o.plan}.String()
	r.Chaos = &report.Chaos{}
	if r.Verdict != check.Pass && o.printed {
		r.Chaos.Log = report.LogTail(o.log)
	}
	if r.Verdict == check.Fail {
		r.Chaos.Fix, r.Chaos.Cause = s.fix(o), cause(o)
		r.BreaksBound = s.Landing > 0 && strikes(o.plan, faults.FreezeBefore)
		r.Chaos.Accepted, _ = s.acceptance(o)
		r.Documented = r.Chaos.Accepted != ""
	}
	return r
}

func (t totals) fill(r *report.Result) {
	r.Runs, r.Effects, r.Escalations, r.Failures, r.Seconds = t.runs, t.effects, t.escalations, t.failures, t.took.Seconds()
}

func (t *tally) results() []report.Result {
	var results []report.Result
	for _, f := range slices.SortedFunc(maps.Values(t.findings), func(a, b *finding) int { return a.first.compare(b.first) }) {
		r := t.result(f.example)
		f.fill(&r)
		r.Chaos.Unconfirmed = f.unconfirmed
		r.Chaos.Plans = []string{r.Scenario}
		for _, plan := range f.sortedPlans() {
			if text := describe(plan); text != r.Scenario {
				r.Chaos.Plans = append(r.Chaos.Plans, text)
			}
		}
		results = append(results, r)
	}
	return append(results, t.summary())
}

// summary is the result for the runs without a finding. Its story is that of the run which says the most.
func (t *tally) summary() report.Result {
	tooMany := t.MaxEscalations != nil && t.escalating > *t.MaxEscalations
	shown := cmp.Or(t.doubtful.example, t.clean[0])
	if tooMany || t.MaxEscalations != nil && t.Shard.Of > 0 && t.doubtful.example == nil {
		shown = cmp.Or(t.escalated.example, shown)
	}
	r := t.result(shown)
	r.Scenario, r.Verdict, r.Documented, r.BreaksBound = Runner, check.Pass, false, false
	r.Violations, r.Findings, r.Chaos.Fix, r.Chaos.Cause, r.Chaos.Accepted = []check.Violation{}, nil, "", "", ""
	if len(t.findings) > 0 {
		r.Scenario = "other runs"
	}
	t.rest.fill(&r)

	var intermittent []string
	r.Doubts, intermittent = t.allDoubts()
	if len(r.Doubts) > 0 {
		r.Verdict = check.Inconclusive
	}
	if tooMany {
		r.Unexpected = fmt.Sprintf("%d runs ended in an escalation, and max_escalations is %d", t.escalating, *t.MaxEscalations)
		r.Verdict = check.Fail
	}
	if t.Records == "" {
		r.NotApplicable = append([]check.Violation{check.Forgotten, check.Denied}, r.NotApplicable...)
	}
	r.Chaos.Coverage = t.coverage(intermittent)
	return r
}

// allDoubts returns why the search cannot pass, and the steps whose faults missed for a good reason.
func (t *tally) allDoubts() (doubts, intermittent []string) {
	doubts = slices.Clone(t.doubts)
	if more := t.undecided - len(t.doubts); more > 0 {
		doubts = append(doubts, fmt.Sprintf("and %d more runs", more))
	}
	unexcused := 0
	for _, a := range t.missed {
		if t.excused(a) {
			intermittent = append(intermittent, a.at.step.Name)
			continue
		}
		unexcused++
		if unexcused <= maxListed {
			doubts = append(doubts, fmt.Sprintf("%s in %d runs", neverFired(a.plan), tries))
		}
	}
	switch {
	case t.cut != "":
		doubts = append(doubts, t.cut)
	case t.fired == 0 && (t.Shard.Of == 0 || t.planned > 0 || len(t.places) == 0):
		doubts = append(doubts, "no fault fired")
	}
	if t.untraceable != nil {
		doubts = append(doubts, fmt.Sprintf("the program's files and clock were not tested, because it cannot be traced here (%v); "+
			"--trace=false settles for network faults only", t.untraceable))
	}
	return append(doubts, t.remarks.list(untraceable)...), intermittent
}

func (t *tally) coverage(intermittent []string) *report.Coverage {
	coverage := &report.Coverage{
		Planned: t.planned, Fired: t.fired, Escalating: t.escalating, Failing: t.failing, MaxEscalations: t.MaxEscalations,
		NotCovered: t.gaps(intermittent), Notes: t.notes(), LeftOut: t.remarks.list(leftOut), NetworkOnly: !t.traced,
		Jobs: []string{}, Boundaries: []report.Boundary{},
	}
	if t.Shard.Of > 0 {
		t.Shard.CleanRuns = len(t.clean)
		coverage.Shard = &t.Shard
	}
	for _, j := range t.expected {
		coverage.Jobs = append(coverage.Jobs, j.name)
	}
	if len(t.expected) == 0 {
		for _, d := range t.Deliveries {
			coverage.Jobs = append(coverage.Jobs, d.Job)
		}
	}
	for _, p := range t.places {
		coverage.Boundaries = append(coverage.Boundaries, t.rows[p.key()].Boundary)
	}
	return coverage
}
