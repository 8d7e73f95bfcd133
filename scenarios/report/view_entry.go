package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/internal/story"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// entry is one result in a view.
type entry struct {
	*Result
	// Outcome is what the result does to the exit code.
	Outcome check.Verdict

	// ID is set if the page has a section for the result.
	ID string
}

// Accepted is the user's reason for living with the finding, and Cause what its runs have in common.
func (e *entry) Accepted() string { return e.chaos().Accepted }
func (e *entry) Cause() string    { return e.chaos().Cause }

func (e *entry) chaos() *Chaos {
	if e.Chaos == nil {
		return &Chaos{}
	}
	return e.Chaos
}

// Status is the word for the result: its verdict, or "accepted".
func (e *entry) Status() string {
	if e.Verdict == check.Fail && e.Accepted() != "" {
		return "accepted"
	}
	return string(e.Verdict)
}

// needsStory reports whether there is something to explain.
func (e *entry) needsStory() bool { return e.Verdict != check.Pass || e.Outcome != check.Pass }

// runIsIrrelevant reports whether a search is inconclusive, as when it is cut short, though the result's own run passed.
func (e *entry) runIsIrrelevant() bool {
	return e.Verdict == check.Inconclusive && e.chaos().Coverage != nil && check.Judge(e.Run).Verdict == check.Pass
}

// figure is a short fact about a result. Tone colours it.
type figure struct{ Text, Tone string }

// Figures are the facts about the run that the story tells, which for a group of runs need not be its worst.
func (e *entry) Figures() (all []figure) {
	if e.Exploration != nil {
		return e.Exploration.figures(e.Runs)
	}
	told := check.Judgement{Effects: e.Effects, Escalations: e.Escalations, Failures: e.Failures}
	if e.Chaos != nil && len(e.Run.History) > 0 {
		told = check.Judge(e.Run)
	}
	if e.Verdict != check.Inconclusive && (told.Effects > 0 || !e.Run.JudgedOnData) {
		all = append(all, figure{count(told.Effects, "effect", "effects"), ""})
	}
	if told.Escalations > 0 {
		all = append(all, figure{"escalated", "escalated"})
	}
	if told.Failures > 0 {
		all = append(all, figure{"gave up", "escalated"})
	}
	return all
}

// RunCount is the size of the group.
func (e *entry) RunCount() string { return humanize.Comma(int64(e.Runs)) }

// label is the result in a few words.
func (e *entry) label() string {
	word := e.Status()
	switch e.Verdict {
	case check.Inconclusive:
		return word
	case check.Fail:
		word = strings.ToUpper(word)
	}
	if x := e.Exploration; x != nil && x.Failing > 0 {
		return fmt.Sprintf("%s in %d of %d schedules", word, x.Failing, e.Runs)
	}
	var plain, toned []string
	for _, f := range e.Figures() {
		if f.Tone == "" {
			plain = append(plain, f.Text)
		} else {
			toned = append(toned, f.Text)
		}
	}
	if len(e.Violations) > 0 {
		plain = append(plain, join(e.Violations, ", "))
	}
	return strings.TrimSpace(word + " " + strings.Join(append(plain, toned...), ", "))
}

// problem is a finding, a doubt, or another reason why the result is not a plain pass.
type problem struct {
	Tag, Text string
	Doubt     bool
	// Differences say how a table ended.
	Differences []string
}

// Problems returns them all, with at most so many findings.
func (e *entry) Problems(most int) (all []problem) {
	for _, f := range e.Findings[:min(len(e.Findings), most)] {
		p := problem{Tag: string(f.Violation), Text: f.Detail, Differences: story.Differences(f)}
		if len(f.Differences) == 1 {
			p.Differences = nil // the detail says as much, but for the row
			if d := f.Differences[0]; d.Row != "" && d.Column != "" {
				p.Text += " (row " + d.Row + ")"
			}
		}
		if f.Violation == check.Invariant && f.Name != "" && !strings.Contains(f.Detail, f.Name) {
			p.Text = f.Name + ": " + p.Text
		}
		all = append(all, p)
	}
	if more := len(e.Findings) - most; more > 0 {
		all = append(all, problem{Text: "and " + count(more, "more finding", "more findings")})
	}
	for _, doubt := range e.Doubts {
		all = append(all, problem{Tag: string(check.Inconclusive), Text: doubt, Doubt: true})
	}
	switch {
	case e.Unexpected != "" && e.Chaos != nil:
		all = append(all, problem{Tag: "over the limit", Text: e.Unexpected})
	case e.Unexpected != "":
		all = append(all, problem{Tag: "UNEXPECTED", Text: e.Unexpected})
	}
	return all
}

// note is a remark under a story.
type note struct {
	Label string
	Lines []string
	Form  form
}

// form says what a note's lines are.
type form string

const (
	prose   form = "prose"
	command form = "command"
	list    form = "list"
	output  form = "output"
)

// replayLabel heads the command that repeats the story's own run.
const replayLabel = "replay"

// Notes returns the remarks on the result. program is how the reader runs this command.
func (e *entry) Notes(program string) (all []note) {
	add := func(label string, form form, lines ...string) {
		if len(lines) > 0 && lines[0] != "" {
			all = append(all, note{label, lines, form})
		}
	}
	replay := func(label, line string) {
		if line != "" {
			add(label, command, fmt.Sprintf("%s replay '%s'", program, line))
		}
	}
	if e.Verdict == check.Fail || e.Verdict == check.Inconclusive && e.Chaos != nil && e.Story != nil {
		replay(replayLabel, e.Replay)
		if secret.Masked(e.Replay) {
			add("note", prose, "before you replay, put each secret back in the place of "+secret.Placeholder)
		}
	}
	if e.Exploration != nil {
		for _, other := range e.Exploration.Examples {
			if other.Replay != e.Replay {
				replay(strings.TrimSpace("also "+string(other.Violation)+" "+other.Name), other.Replay)
			}
		}
	}
	c := e.chaos()
	add("cause", prose, c.Cause)
	add("likely fix", prose, c.Fix)
	add("accepted", prose, c.Accepted)
	if c.Unconfirmed {
		add("timing", prose, "it did not show again when repeated alone")
	}
	if e.Chaos != nil {
		add("escalated", prose, e.jobs(history.Unknown))
		add("given up", prose, e.jobs(history.Failed))
	}
	if len(c.Plans) > 1 {
		add("the same in "+count(len(c.Plans)-1, "more run", "more runs"), list, c.Plans[1:]...)
	}
	add("its log ends", output, c.Log...)
	return all
}

// jobs names those that ended with this status in the story's run.
func (e *entry) jobs(status history.Status) string {
	const most = 8
	var names []string
	for i, record := range e.Run.Records.Jobs {
		if record.Status == status && i < len(e.Run.Jobs) {
			names = append(names, e.Run.Jobs[i].ID)
		}
	}
	if len(names) > most {
		names = append(slices.Clip(names[:most]), fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
