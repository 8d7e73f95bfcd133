package report

// Chaos says what a chaos search covered, and what to do about a finding.
type Chaos struct {
	// Fix is a likely cure, in one line.
	Fix string `json:"fix,omitempty"`
}
