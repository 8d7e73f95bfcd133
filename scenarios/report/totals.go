package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/anchor-harness/anchor/scenarios/check"
)

// total sums up one subject's results.
type total struct {
	Name                     string
	Pass, Fail, Inconclusive int
	// Escalations leaves out explorations, which give a share of their schedules instead.
	Escalations int
	// Unchecked lists the checks that had nothing to look at in any result.
	Unchecked []check.Violation

	brokenBounds int
}

// totals returns the subjects in the order in which they first appear, and the place of each.
func totals(results []Result) (all []total, column map[string]int) {
	column = map[string]int{}
	for i := range results {
		r := &results[i]
		if _, seen := column[r.Subject]; !seen {
			column[r.Subject], all = len(all), append(all, total{Name: r.Subject, Unchecked: check.Violations()})
		}
		all[column[r.Subject]].add(r)
	}
	return all, column
}

func (t *total) add(r *Result) {
	t.Unchecked = slices.DeleteFunc(t.Unchecked, func(v check.Violation) bool { return !slices.Contains(r.NotApplicable, v) })
	if r.Exploration == nil {
		t.Escalations += r.Escalations
	}
	switch r.Verdict {
	case check.Pass:
		t.Pass++
	case check.Fail:
		if t.Fail++; r.BreaksBound {
			t.brokenBounds++
		}
	default:
		t.Inconclusive++
	}
}

// Totals writes one line for each subject, and whether that was to be expected.
func Totals(w io.Writer, results []Result) {
	fmt.Fprintln(w)
	subjects, _ := totals(results)
	for _, t := range subjects {
		text := fmt.Sprintf("%s: %d pass, %d fail", t.Name, t.Pass, t.Fail)
		if t.brokenBounds > 0 {
			text += fmt.Sprintf(" (%d with a bound broken on purpose)", t.brokenBounds)
		}
		if t.Inconclusive > 0 {
			text += fmt.Sprintf(", %d inconclusive", t.Inconclusive)
		}
		if results[0].Exploration == nil {
			text += "; " + count(t.Escalations, "escalation", "escalations")
		}
		if len(t.Unchecked) > 0 && t.Pass+t.Fail > 0 {
			text += "; not applicable: " + join(t.Unchecked, ", ")
		}
		say(w, "%s", text)
	}

	documented, unexpected := true, 0
	for i := range results {
		if documented = documented && results[i].Documented; results[i].Unexpected != "" {
			unexpected++
		}
	}
	switch {
	case unexpected > 0:
		say(w, "Not as documented: %s, marked UNEXPECTED above.", count(unexpected, "result", "results"))
	case documented && ExitCode(results) == ExitOK:
		say(w, "Every outcome is the documented one, the failures included.")
	}
}
