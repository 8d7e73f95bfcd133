// Package report turns the results of any runner into text, HTML, JSON, CSV, JUnit
// and an exit code. All of them read one view of the results, and so cannot disagree.
package report

import (
	"github.com/anchor-harness/anchor/internal/story"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// Result is the judgement on one subject in one scenario.
type Result struct {
	Subject    string            `json:"subject"`
	Scenario   string            `json:"scenario"`
	Verdict    check.Verdict     `json:"verdict"`
	Violations []check.Violation `json:"violations"`
	// Effects is the largest total of any run.
	Effects     int `json:"effects"`
	Escalations int `json:"escalations"`
	// Runs counts schedules.
	Runs int `json:"runs"`
	// Seconds leaves out set-up.
	Seconds float64 `json:"seconds"`
	Replay  string  `json:"replay"`

	// Failures counts the jobs that the subject gave up.
	Failures int    `json:"failures"`
	Summary  string `json:"summary,omitempty"`
	// BreaksBound marks a scenario that breaks a declared bound on purpose.
	BreaksBound   bool              `json:"breaks_bound,omitempty"`
	Findings      []check.Finding   `json:"findings,omitempty"`
	Doubts        []string          `json:"doubts,omitempty"`
	NotApplicable []check.Violation `json:"not_applicable,omitempty"`
	Story         []string          `json:"story,omitempty"`
	// Documented says that this subject's outcome here is written down, and
	// Unexpected how the result differs from that, if it does.
	Documented bool   `json:"documented,omitempty"`
	Unexpected string `json:"unexpected,omitempty"`

	// Exploration is set by the explorer, and Chaos by the chaos search.
	Exploration *Exploration `json:"exploration,omitempty"`
	Chaos       *Chaos       `json:"chaos,omitempty"`

	// Run is the run that the findings and the story are about.
	Run check.Run `json:"-"`
	// Log is the output of the subject's processes.
	Log string `json:"-"`
}

// NewResult judges one run.
func NewResult(subject, scenario string, run check.Run) Result {
	j := check.Judge(run)
	told := story.Tell(&run, j.Findings)
	return Result{
		Subject:       subject,
		Scenario:      scenario,
		Verdict:       j.Verdict,
		Violations:    j.Violations(),
		Effects:       j.Effects,
		Escalations:   j.Escalations,
		Failures:      j.Failures,
		Runs:          1,
		Findings:      j.Findings,
		Doubts:        j.Doubts,
		NotApplicable: j.NotApplicable,
		Story:         told.Lines(),
		Run:           run,
	}
}

// Bad reports whether the result should fail a build: a violation, or for a
// documented subject, any other outcome than the documented one.
func (r *Result) Bad() bool {
	return r.Unexpected != "" || r.Verdict == check.Fail && !r.Documented
}

// The exit codes.
const (
	ExitOK           = 0
	ExitViolation    = 1
	ExitUsage        = 2
	ExitInconclusive = 3
)

// ExitCode sums up the results. No result at all proves nothing.
func ExitCode(results []Result) int {
	code := ExitOK
	if len(results) == 0 {
		code = ExitInconclusive
	}
	for i := range results {
		switch r := &results[i]; {
		case r.Bad():
			return ExitViolation
		case r.Verdict == check.Inconclusive, len(r.Doubts) > 0:
			code = ExitInconclusive
		}
	}
	return code
}
