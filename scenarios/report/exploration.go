package report

import (
	"fmt"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// Exploration says how much of the schedule space a result covers.
type Exploration struct {
	Bounds Bounds `json:"bounds"`
	// Kinds lists the faults that were tried, if not all were.
	Kinds []faults.Kind `json:"kinds,omitempty"`
	// Pruned says that schedules which only repeat another were left out.
	Pruned bool `json:"pruned"`
	// Finished says that every schedule within the bounds was run.
	Finished bool `json:"finished"`
	// Failing counts the schedules with a violation, and Escalating those with an escalation.
	Failing    int `json:"failing"`
	Escalating int `json:"escalating"`
	// CallsPerJob is the mean number of calls to the store and the provider.
	CallsPerJob float64 `json:"calls_per_job"`
	// Useless says that the job was escalated or given up even when nothing went wrong.
	Useless bool `json:"useless,omitempty"`
	// Examples has the simplest schedule for each violation.
	Examples []Example `json:"examples,omitempty"`
}

// Example is a schedule that shows a violation.
type Example struct {
	Violation check.Violation `json:"violation"`
	Replay    string          `json:"replay"`
}

// Bounds say which schedules an exploration covers. Each is an upper limit.
type Bounds struct {
	// Workers share the Jobs, which are dealt to them in turn. The subject's
	// background actors come on top.
	Workers int `json:"workers"`
	Jobs    int `json:"jobs"`
	Faults  int `json:"faults"`
	// Preemptions counts the times that another actor goes while one could go on.
	Preemptions int `json:"preemptions"`
	// Depth bounds faults, preemptions and jobs past the first, all added up.
	Depth int `json:"depth"`
}

func (b Bounds) String() string {
	parts := []string{count(b.Faults, "fault", "faults"), count(b.Preemptions, "preemption", "preemptions"), count(b.Jobs-1, "extra job", "extra jobs")}
	text := fmt.Sprintf("up to %s, with up to %s", count(b.Workers, "worker", "workers"), strings.Join(parts, ", "))
	if b.Depth < b.Faults+b.Preemptions+b.Jobs-1 {
		text += fmt.Sprintf(", and %d of these in all", b.Depth)
	}
	return text
}
