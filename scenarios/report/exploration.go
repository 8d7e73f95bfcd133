package report

// Exploration says how much of the schedule space a result covers.
type Exploration struct {
	// Finished says that every schedule within the bounds was run.
	Finished bool `json:"finished"`
	// Failing counts the schedules with a violation, and Escalating those with an escalation.
	Failing    int `json:"failing"`
	Escalating int `json:"escalating"`
	// CallsPerJob is the mean number of calls to the store and the provider.
	CallsPerJob float64 `json:"calls_per_job"`
}
