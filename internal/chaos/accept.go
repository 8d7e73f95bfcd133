package chaos

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// Accept is a known finding, which does not fail the search.
type Accept struct {
	Violation check.Violation `toml:"violation"`
	// Fault and Boundary, if set, narrow it. A final * in Boundary stands for any ending.
	Fault    faults.Kind `toml:"fault"`
	Boundary string      `toml:"boundary"`
	Reason   string      `toml:"reason"`
}

// acceptance returns the user's reasons, if each of the run's findings has one, and the entries that give them.
func (s *search) acceptance(o *outcome) (reason string, entries []int) {
	for _, finding := range o.Findings {
		i := slices.IndexFunc(s.Accept, func(a Accept) bool { return a.covers(finding, o) })
		if i < 0 {
			return "", nil
		}
		entries = append(entries, i)
	}
	slices.Sort(entries)
	var reasons []string
	for _, i := range entries {
		reasons = append(reasons, s.Accept[i].Reason)
	}
	return strings.Join(slices.Compact(reasons), "; "), entries
}

// tolerates reports whether the run passed, or found only what is accepted.
func (s *search) tolerates(o *outcome) bool {
	reason, _ := s.acceptance(o)
	return o.Verdict == check.Pass || reason != "" && len(o.doubts) == 0
}

// covers reports whether the finding is accepted. None is in a clean run, since no search can follow that.
func (a *Accept) covers(finding check.Finding, o *outcome) bool {
	named := func(step string) bool { return faults.Step{Name: step}.Matches(cmp.Or(a.Boundary, "*")) }
	struck := slices.ContainsFunc(o.plan, func(f faults.Fault) bool {
		return cmp.Or(a.Fault, f.Kind) == f.Kind && slices.ContainsFunc(o.trace.namesOf(f), named)
	})
	if a.Violation != finding.Violation || !struck {
		return false
	}
	// A boundary that asks for an effect speaks for that effect alone: a second email excuses no second charge.
	namesAnEffect := slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(o.ledger.askedAt))...), named)
	return a.Boundary == "" || !namesAnEffect ||
		!slices.ContainsFunc(o.kindsIn(finding), func(kind string) bool { return !slices.ContainsFunc(o.ledger.askedAt[kind], named) })
}

// kindsIn returns the kinds of effect that a finding may be about.
func (o *outcome) kindsIn(finding check.Finding) []string {
	var kinds, repeated []string
	for _, e := range o.Ledger {
		switch {
		case e.Job != finding.Job || e.Foreign:
		case slices.Contains(kinds, e.Kind):
			repeated = append(repeated, e.Kind)
		default:
			kinds = append(kinds, e.Kind)
		}
	}
	if finding.Violation == check.Duplicate && len(repeated) > 0 {
		return repeated
	}
	for _, job := range o.Jobs {
		if job.ID == finding.Job {
			kinds = append(kinds, job.Kind)
		}
	}
	return kinds
}
