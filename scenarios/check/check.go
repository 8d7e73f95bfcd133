// Package check judges a run. It is a pure function of the history, the ledger
// and one snapshot of the subject's records, and takes time linear in them. It
// never asks the subject whether it did well, and does not know its name.
package check

import (
	"fmt"
	"slices"

	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Violation names a way in which a subject went wrong.
type Violation string

// The violations.
const (
	Duplicate  Violation = "duplicate"
	Lost       Violation = "lost"
	Forgotten  Violation = "forgotten"
	Phantom    Violation = "phantom"
	Denied     Violation = "denied"
	Torn       Violation = "torn"
	LostUpdate Violation = "lost-update"
	Regressed  Violation = "regressed"
	Stuck      Violation = "stuck"
	Diverged   Violation = "diverged"
	Invariant  Violation = "invariant"
)

// Violations lists them all, in the order in which they are reported.
func Violations() []Violation {
	return []Violation{Duplicate, Lost, Forgotten, Phantom, Denied, Torn, LostUpdate, Regressed, Stuck, Diverged, Invariant}
}

// Meaning explains the violation in a few words.
func (v Violation) Meaning() string {
	return map[Violation]string{
		Duplicate:  "the action happened more often than was asked",
		Lost:       "the action never happened, and nobody was told",
		Forgotten:  "the action happened, and the records do not say so",
		Phantom:    "the records say done, but this job caused no standing effect",
		Denied:     "the records say failed, but the effect stands",
		Torn:       "outcome, world state and memory disagree",
		LostUpdate: "the recorded state misses an applied action",
		Regressed:  "a final record changed without evidence",
		Stuck:      "the subject never finished",
		Diverged:   "the program's own data ended otherwise than in a clean run",
		Invariant:  "a rule of the user's own does not hold",
	}[v]
}

// Verdict is the judgement on a run.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// Run is all that the checker sees.
type Run struct {
	Jobs []subject.Job `json:"jobs"`
	// Want gives the number of effects for each job that should not have exactly one.
	Want    map[string]int    `json:"want,omitempty"`
	History history.History   `json:"history"`
	Ledger  []provider.Effect `json:"ledger"`
	// Records was read after the calm phase.
	Records subject.Records `json:"records"`
	// Doubts are the runner's reasons why the run cannot pass, such as a planned
	// fault that never fired.
	Doubts []string `json:"doubts,omitempty"`
	// JudgedOnData says that the runner holds the program's own data to a clean run's, so that it needs no effect.
	JudgedOnData bool `json:"judged_on_data,omitempty"`
	// Unjudged holds the jobs whose records the runner does not hold against the subject. Their effects still count.
	Unjudged map[string]bool `json:"unjudged,omitempty"`
	// Found are the runner's own findings, on what only it can see, such as the program's data.
	Found []Finding `json:"found,omitempty"`
	// SideEffects are those that a job has in a clean run: a job that is done owes them, and
	// one that has failed leaves none standing. Nil means that no clean run is known.
	SideEffects []SideEffect `json:"side_effects,omitzero"`
	// Invariants are the user's own rules.
	Invariants []subject.Invariant `json:"-"`
}

// Finding is one instance of a violation.
type Finding struct {
	Violation Violation `json:"violation"`
	Job       string    `json:"job,omitempty"`
	Detail    string    `json:"detail"`
	// Name is that of the invariant, or of the table that diverged. Differences say how it did.
	Name        string       `json:"name,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// Difference is one way in which a table ended otherwise than in a clean run.
// Without a Column it is about a whole row, which is missing if Got is empty, and extra if Want is.
type Difference struct {
	Row    string `json:"row,omitempty"`
	Column string `json:"column,omitempty"`
	Got    string `json:"got"`
	Want   string `json:"want"`
}

// Judgement is the checker's answer.
type Judgement struct {
	Verdict  Verdict
	Findings []Finding
	// Doubts say why the verdict cannot be Pass.
	Doubts []string
	// NotApplicable lists the checks for which the run held nothing to look at.
	NotApplicable []Violation
	// Effects counts what the subject caused and did not withdraw.
	Effects int
	// Escalations and Failures count the jobs that the subject left to a person,
	// and those it gave up. Both are safe, and neither gets the job done.
	Escalations int
	Failures    int
}

// Violations returns the distinct violations among the findings.
func (j Judgement) Violations() []Violation {
	return slices.DeleteFunc(Violations(), func(v Violation) bool {
		return !slices.ContainsFunc(j.Findings, func(f Finding) bool { return f.Violation == v })
	})
}

// Judge checks a run.
func Judge(run Run) Judgement {
	c := checker{Run: run, Judgement: Judgement{Doubts: slices.Clip(run.Doubts)}}
	c.readLedger()
	c.readHistory()
	c.checkDuplicates()
	if len(run.Records.Jobs) == len(run.Jobs) {
		c.checkOutcomes()
		c.checkState()
		for _, invariant := range run.Invariants {
			c.checkInvariant(invariant)
		}
	} else if len(run.Doubts) == 0 {
		c.doubt("there are %d records for %d jobs", len(run.Records.Jobs), len(run.Jobs))
	}
	c.Findings = append(c.Findings, run.Found...)
	if !c.calm {
		c.doubt("the run ended before its calm phase")
	}
	if c.Effects == 0 && !c.troubled && !run.JudgedOnData && len(c.Findings)+len(run.Doubts) == 0 {
		c.doubt("nothing went wrong, and yet no job had an effect")
	}
	c.listNotApplicable()

	switch {
	case len(c.Findings) > 0:
		c.Verdict = Fail
	case len(c.Judgement.Doubts) > 0:
		c.Verdict = Inconclusive
	default:
		c.Verdict = Pass
	}
	return c.Judgement
}

type checker struct {
	Run
	Judgement
	tallies []tally
	index   map[string]int
	// calm: the calm phase began. troubled: a fault struck or the provider refused.
	calm, troubled, observed bool
	// stuck: a background actor never finished, so no job counts as finished with.
	stuck bool
	// kind is that of the subject's first effect, and mixed says that it had another kind too.
	kind  string
	mixed bool
}

func (c *checker) find(v Violation, job, format string, args ...any) {
	c.Findings = append(c.Findings, Finding{Violation: v, Job: job, Detail: fmt.Sprintf(format, args...)})
}

func (c *checker) doubt(format string, args ...any) {
	c.Judgement.Doubts = append(c.Judgement.Doubts, fmt.Sprintf(format, args...))
}

func (c *checker) listNotApplicable() {
	if c.Records.Totals == nil {
		if !c.Records.KeepsMemories {
			c.NotApplicable = append(c.NotApplicable, Torn)
		}
		c.NotApplicable = append(c.NotApplicable, LostUpdate)
	}
	if !c.observed {
		c.NotApplicable = append(c.NotApplicable, Regressed)
	}
}
