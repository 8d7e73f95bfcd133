package continuity

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says how much a finding matters.
type Severity string

// The severities, gravest first.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Info     Severity = "info"
	OK       Severity = "ok"
)

func (s Severity) rank() int { return slices.Index([]Severity{OK, Info, Warning, Critical}, s) }

// ExitCode is 2 for Critical, 1 for Warning and otherwise 0.
func (s Severity) ExitCode() int { return max(0, s.rank()-1) }

// Disease is one of the protocol's failure modes.
type Disease string

// The seven diseases, and the failure modes of single files.
const (
	RecordWorldGap        Disease = "D-1"
	PrestigeGradient      Disease = "D-2"
	Sediment              Disease = "D-3"
	Confabulation         Disease = "D-4"
	UnidirectionalChannel Disease = "D-5"
	ContextLeakage        Disease = "D-6"
	SilentInstrument      Disease = "D-7"

	ProductivityCollapse Disease = "productivity_collapse"
	SkillRot             Disease = "skill_rot"
	IncubatorLoop        Disease = "incubator_loop"
	SharedSpaceCollapse  Disease = "shared_space_collapse"
)

// Finding is one observation about a file.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Disease  Disease  `json:"disease,omitempty"`
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"` // 0 for the file as a whole
	Message  string   `json:"message"`
	Evidence string   `json:"evidence,omitempty"`
	// Heuristic marks English word spotting, which can hint but never prove.
	Heuristic bool `json:"heuristic"`
}

// rule is the fixed part of a finding.
type rule struct {
	code      string
	disease   Disease
	heuristic bool
}

type findings []Finding

// add returns the new finding, which is valid until the next one is added.
func (fs *findings) add(severity Severity, r rule, file string, line int, format string, args ...any) *Finding {
	*fs = append(*fs, Finding{Severity: severity, Code: r.code, Disease: r.disease, Heuristic: r.heuristic, File: file, Line: line, Message: fmt.Sprintf(format, args...)})
	return &(*fs)[len(*fs)-1]
}

func (fs findings) sort() {
	slices.SortStableFunc(fs, func(a, b Finding) int {
		return cmp.Or(b.Severity.rank()-a.Severity.rank(), cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
}

func (fs findings) worst() Severity {
	worst := OK
	for _, f := range fs {
		if f.Severity.rank() > worst.rank() {
			worst = f.Severity
		}
	}
	return worst
}
