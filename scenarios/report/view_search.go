package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/scenarios/check"
)

// search is the part of a view that only a chaos search has.
type search struct {
	*Coverage
	// Unchecked lists the checks that had nothing to look at.
	Unchecked []check.Violation
	runs      int
}

// newSearch takes results of which the last has the coverage.
func newSearch(results []Result) *search {
	last := &results[len(results)-1]
	s := &search{Coverage: last.Chaos.Coverage, Unchecked: last.NotApplicable}
	for i := range results {
		s.runs += results[i].Runs
		s.Unchecked = without(s.Unchecked, results[i].Violations)
	}
	return s
}

// Extent says how much was run.
func (s *search) Extent() string {
	extent := fmt.Sprintf("%s, %d of %d planned faults fired, %s", count(len(s.Boundaries), "boundary", "boundaries"), s.Fired, s.Planned, count(s.runs, "run", "runs"))
	if len(s.Jobs) == 0 {
		return extent + "." // a program that is judged on its data need name none
	}
	return fmt.Sprintf("%s, %s; a job was escalated in %d and given up in %d.", count(len(s.Jobs), "job", "jobs"), extent, s.Escalating, s.Failing)
}

// Caveats lists what the verdict does not speak for.
func (s *search) Caveats() []note {
	notes := []note{{"Not covered", s.NotCovered, list}, {"Left out", s.LeftOut, list}}
	for _, text := range s.Notes {
		notes = append(notes, note{"Note", []string{text}, prose})
	}
	return slices.DeleteFunc(notes, func(n note) bool { return len(n.Lines) == 0 })
}

func (s *search) conclude(v *view) string {
	var violations []check.Violation
	var reasons, doubts []string
	for _, e := range v.Entries {
		doubts = append(doubts, e.Doubts...)
		if !e.Documented {
			violations = union(violations, e.Violations)
		}
		if e.Unexpected != "" {
			reasons = append(reasons, e.Unexpected)
		}
	}
	if len(violations) > 0 {
		reasons = slices.Insert(reasons, 0, join(violations, ", "))
	}
	switch v.Verdict {
	case check.Fail:
		return "FAIL: " + strings.Join(reasons, "; ")
	case check.Inconclusive:
		return "INCONCLUSIVE: " + firstOf(doubts)
	}
	text := "PASS"
	if s.NetworkOnly {
		text += " (network faults only)"
	}
	if accepted := v.count(func(r *Result) bool { return r.Documented }); accepted > 0 {
		text += ", but for " + count(accepted, "accepted finding", "accepted findings")
	}
	if s.Shard != nil && s.Shard.Of > 1 {
		text += fmt.Sprintf(", in share %d of %d alone", s.Shard.Index, s.Shard.Of)
	}
	return text
}

func firstOf(doubts []string) string {
	switch len(doubts) {
	case 0:
		return "not every run could be judged"
	case 1:
		return doubts[0]
	}
	return doubts[0] + "; and " + count(len(doubts)-1, "more reason", "more reasons")
}

// outcome says what came of the faults at a boundary.
func (b Boundary) outcome() (all []figure) {
	for _, v := range without(b.Violations, b.Accepted) {
		all = append(all, figure{string(v), string(check.Fail)})
	}
	for _, v := range b.Accepted {
		all = append(all, figure{string(v) + " (accepted)", "accepted"})
	}
	switch {
	case b.Undecided > 0:
		return append(all, figure{fmt.Sprint(b.Undecided, " inconclusive"), string(check.Inconclusive)})
	case len(all) > 0:
		return all
	case b.Fired == 0:
		return []figure{{"not tried", ""}}
	}
	return []figure{{"ok", string(check.Pass)}}
}

// eventful reports whether some run at the boundary did not pass.
func (b Boundary) eventful() bool { return len(b.Violations)+len(b.Accepted)+b.Undecided > 0 }
