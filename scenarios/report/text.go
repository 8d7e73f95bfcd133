package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/anchor-harness/anchor/scenarios/check"
)

// maxFindings is how many of one result's findings the text shows.
const maxFindings = 5

// Table writes scenarios down and subjects across, then what the words mean.
func Table(w io.Writer, results []Result) {
	subjects, _ := totals(results)
	var scenarios []string
	cells := map[[2]string]*Result{}
	about := map[string]*Result{}
	for i := range results {
		r := &results[i]
		if about[r.Scenario] == nil {
			scenarios, about[r.Scenario] = append(scenarios, r.Scenario), r
		}
		cells[[2]string{r.Scenario, r.Subject}] = r
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(columns ...string) {
		for i, column := range columns {
			columns[i] = Printable(column)
		}
		fmt.Fprintln(table, strings.Join(columns, "\t"))
	}
	head := []string{"SCENARIO", "WHAT GOES WRONG"}
	for _, subject := range subjects {
		head = append(head, subject.Name)
	}
	row(head...)
	for _, scenario := range scenarios {
		columns := []string{scenario, about[scenario].Summary}
		if about[scenario].BreaksBound {
			columns[0] += " *"
		}
		for _, subject := range subjects {
			columns = append(columns, cell(cells[[2]string{scenario, subject.Name}]))
		}
		row(columns...)
	}
	_ = table.Flush()
	writeLegend(w, results)
}

func cell(r *Result) string {
	if r == nil {
		return "-"
	}
	if r.Verdict == check.Inconclusive {
		return "inconclusive"
	}
	text := "pass " + count(r.Effects, "effect", "effects")
	if r.Verdict == check.Fail {
		text = "FAIL " + count(r.Effects, "effect", "effects") + ", " + join(r.Violations, ", ")
	}
	if r.Escalations > 0 {
		text += ", escalated"
	}
	if r.Failures > 0 {
		text += ", gave up"
	}
	return text
}

func writeLegend(w io.Writer, results []Result) {
	fmt.Fprintln(w)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, t := range legend(results) {
		fmt.Fprintf(table, "  %s\t%s\n", t.Word, t.Meaning)
	}
	_ = table.Flush()
}

type term struct{ Word, Meaning string }

// legend explains the words that these results use.
func legend(results []Result) (terms []term) {
	explain := func(word, meaning string, used func(Result) bool) {
		if slices.ContainsFunc(results, used) {
			terms = append(terms, term{word, meaning})
		}
	}
	explain("effect", "a change that really happened, counted in the provider's ledger; a job asks for one", func(r Result) bool { return r.Exploration == nil })
	for _, v := range check.Violations() {
		explain(string(v), v.Meaning(), func(r Result) bool { return slices.Contains(r.Violations, v) })
	}
	explain("escalated", "the subject asked a person to decide; it never excuses a duplicate", func(r Result) bool { return r.Escalations > 0 })
	explain("gave up", "the subject recorded the job as failed", func(r Result) bool { return r.Failures > 0 })
	explain("inconclusive", "the run proves nothing; the reason is below", func(r Result) bool { return r.Verdict == check.Inconclusive })
	explain("*", "breaks a time bound that the protocol assumes, on purpose, to show what that costs", func(r Result) bool { return r.BreaksBound })
	return terms
}

// Stories writes what happened in each result that did not pass, or in all of
// them. program is how the reader runs this command.
func Stories(w io.Writer, results []Result, program string, all bool) {
	for i := range results {
		r := &results[i]
		if r.Verdict == check.Pass && r.Unexpected == "" && !all {
			continue
		}
		fmt.Fprintln(w)
		if e := r.Exploration; e != nil && e.Failing > 0 {
			say(w, "%s, %s: FAIL in %d of %d schedules; the shortest:", r.Scenario, r.Subject, e.Failing, r.Runs)
		} else {
			say(w, "%s, %s: %s", r.Scenario, r.Subject, cell(r))
		}
		for n, sentence := range r.Story {
			say(w, "  %2d. %s", n+1, sentence)
		}
		for _, f := range r.Findings[:min(len(r.Findings), maxFindings)] {
			say(w, "  %s: %s", f.Violation, f.Detail)
		}
		if more := len(r.Findings) - maxFindings; more > 0 {
			say(w, "  and %s", count(more, "more finding", "more findings"))
		}
		for _, doubt := range r.Doubts {
			say(w, "  inconclusive: %s", doubt)
		}
		if r.Unexpected != "" {
			say(w, "  UNEXPECTED: %s", r.Unexpected)
		}
		if r.Verdict == check.Fail && r.Replay != "" {
			say(w, "  %s replay '%s'", program, r.Replay)
		}
		if r.Exploration != nil {
			for _, other := range r.Exploration.Examples {
				if other.Replay != r.Replay {
					say(w, "  also %s: %s replay '%s'", other.Violation, program, other.Replay)
				}
			}
		}
	}
}

func join(violations []check.Violation, separator string) string {
	names := make([]string, len(violations))
	for i, v := range violations {
		names[i] = string(v)
	}
	return strings.Join(names, separator)
}

// say writes one line, whatever its arguments hold.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Printable(fmt.Sprintf(format, args...)))
}

// Printable keeps other people's text from moving the cursor or starting a line of its own.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}
