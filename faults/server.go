package faults

// These faults strike the database server itself, while a commit is under way.
// They fit only a step whose server the runner owns, and are not among [Kinds].
const (
	KillDatabase    Kind = "kill-database"    // it gets SIGKILL, and is started again
	PauseDatabase   Kind = "pause-database"   // it is frozen for so long that the open jobs are delivered again
	RestartDatabase Kind = "restart-database" // it shuts down in good order, and is started again
)

// StrikesServer reports whether the fault needs a database server that the runner owns.
func (k Kind) StrikesServer() bool {
	return k == KillDatabase || k == PauseDatabase || k == RestartDatabase
}
