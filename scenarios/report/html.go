package report

import (
	"cmp"
	_ "embed" // the page's template and style
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/anchor-harness/anchor/scenarios/check"
)

var (
	//go:embed html.tmpl
	pageSource string
	//go:embed html.css
	pageStyle string

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"text":  Printable,
			"join":  join,
			"style": func() template.CSS { return template.CSS(pageStyle) },
		}).Parse(pageSource))
	})
)

// Page is what an HTML report says besides the results.
type Page struct {
	// Program is how the reader runs this command, for replay lines.
	Program string
	// Summaries describes subjects, by name.
	Summaries map[string]string
	// All adds a timeline for runs that pass, too.
	All bool
}

// HTML writes one page that needs no other file and runs no script: the table,
// and a timeline for each result that did not pass.
func (p Page) HTML(w io.Writer, results []Result) error {
	page := pageView{Program: cmp.Or(p.Program, "anchor"), Version: formatVersion, Words: usedWords(results)}
	page.Tone, page.Headline = headline(results)

	columns, rows := map[string]int{}, map[string]int{}
	for i := range results {
		if r := &results[i]; columns[r.Subject] == 0 {
			page.Subjects = append(page.Subjects, subjectView{Name: r.Subject, Summary: p.Summaries[r.Subject], Unchecked: check.Violations()})
			columns[r.Subject] = len(page.Subjects)
		}
	}
	for i := range results {
		r := &results[i]
		if rows[r.Scenario] == 0 {
			page.Rows = append(page.Rows, scenarioView{Result: r, Cells: make([][]*resultView, len(page.Subjects))})
			rows[r.Scenario] = len(page.Rows)
		}
		view := &resultView{Result: r, Figures: figures(r)}
		if r.Verdict != check.Pass || r.Unexpected != "" || p.All {
			view.ID, view.Timeline = "run-"+strconv.Itoa(i+1), newTimeline(r)
			page.Runs = append(page.Runs, view)
		}
		page.cover(r)
		cell := &page.Rows[rows[r.Scenario]-1].Cells[columns[r.Subject]-1]
		*cell = append(*cell, view)
		page.Subjects[columns[r.Subject]-1].add(r)
	}
	return pageTemplate().Execute(w, page)
}

type pageView struct {
	Program, Headline string
	Tone              check.Verdict
	Version           int
	Subjects          []subjectView
	Rows              []scenarioView
	Runs              []*resultView
	Words             []wordView
	// Extents says what the explorations covered, and Coverage what a chaos search did.
	Extents  []string
	Coverage *Coverage
}

func (p *pageView) cover(r *Result) {
	if r.Chaos != nil && r.Chaos.Coverage != nil {
		p.Coverage = r.Chaos.Coverage
	}
	if x := r.Exploration; x != nil {
		extent := x.Bounds.String()
		if len(x.Kinds) > 0 {
			extent += fmt.Sprintf("; faults of the kinds %v only", x.Kinds)
		}
		if !slices.Contains(p.Extents, extent) {
			p.Extents = append(p.Extents, extent)
		}
	}
}

type subjectView struct {
	Name, Summary            string
	Pass, Fail, Inconclusive int
	Escalations              int
	// Unchecked lists the checks that had nothing to look at in any of its results.
	Unchecked []check.Violation
}

func (s *subjectView) add(r *Result) {
	s.Unchecked = slices.DeleteFunc(s.Unchecked, func(v check.Violation) bool { return !slices.Contains(r.NotApplicable, v) })
	if r.Exploration == nil {
		s.Escalations += r.Escalations
	}
	switch r.Verdict {
	case check.Pass:
		s.Pass++
	case check.Fail:
		s.Fail++
	default:
		s.Inconclusive++
	}
}

// scenarioView is a row of the table. Result is the first that names the scenario.
type scenarioView struct {
	*Result
	Cells [][]*resultView
}

type resultView struct {
	*Result
	Figures []figure
	// ID and Timeline are set if the result has a section of its own.
	ID       string
	Timeline timeline
}

// maxPageFindings is how many of one result's findings the page lists.
const maxPageFindings = 25

// Listed returns the findings that the page shows, and Unlisted how many it does not.
func (v *resultView) Listed() []check.Finding { return v.Findings[:len(v.Findings)-v.Unlisted()] }

func (v *resultView) Unlisted() int { return max(0, len(v.Findings)-maxPageFindings) }

// figure is a short fact in a cell. Tone colours it.
type figure struct{ Text, Tone string }

func figures(r *Result) (all []figure) {
	add := func(when bool, tone, text string) {
		if when {
			all = append(all, figure{text, tone})
		}
	}
	if x := r.Exploration; x != nil {
		add(x.Failing > 0, "", share(x.Failing, r.Runs)+" fail")
		add(x.Escalating > 0, "escalated", share(x.Escalating, r.Runs)+" escalate")
		add(r.Runs == 1, "", "1 schedule")
		add(r.Runs != 1, "", grouped(r.Runs)+" schedules")
		add(x.CallsPerJob > 0, "", fmt.Sprintf("%.1f calls a job", x.CallsPerJob))
		add(x.Useless, "escalated", "gets nothing done alone")
		add(!x.Finished, "doubt", "search cut short")
		return all
	}
	add(r.Verdict != check.Inconclusive, "", count(r.Effects, "effect", "effects"))
	add(r.Runs > 1, "", grouped(r.Runs)+" runs")
	add(r.Escalations > 0, "escalated", "escalated")
	add(r.Failures > 0, "escalated", "gave up")
	add(r.Chaos != nil && r.Chaos.Accepted != "", "", "accepted")
	return all
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// headline says what the exit code says.
func headline(results []Result) (check.Verdict, string) {
	bad, failed := 0, 0
	for i := range results {
		if results[i].Bad() {
			bad++
		}
		if results[i].Verdict == check.Fail {
			failed++
		}
	}
	of := " of " + count(len(results), "result", "results")
	switch code := ExitCode(results); {
	case code == ExitViolation && slices.ContainsFunc(results, func(r Result) bool { return r.Unexpected != "" }):
		return check.Fail, fmt.Sprint("Not as expected: ", bad, of, ".")
	case code == ExitViolation:
		return check.Fail, fmt.Sprint("Violations in ", failed, of, ".")
	case code == ExitInconclusive:
		return check.Inconclusive, "Inconclusive: not every run that was planned could be judged."
	case failed > 0:
		return check.Pass, fmt.Sprint("Violations in ", failed, of, ". Each is documented or accepted.")
	}
	return check.Pass, "No violation in " + count(len(results), "result", "results") + "."
}

type wordView struct{ Word, Meaning string }

// usedWords takes its entries from the text report's legend, so that both say the same.
func usedWords(results []Result) (words []wordView) {
	var legend strings.Builder
	Legend(&legend, results)
	for entry := range strings.Lines(legend.String()) {
		if word, meaning, ok := strings.Cut(strings.TrimSpace(entry), "  "); ok {
			words = append(words, wordView{word, strings.TrimSpace(meaning)})
		}
	}
	return words
}
