package faults

import (
	"context"
	"net"
	"time"
)

// Boundary is one thing that a program talks to, such as a database or a mail server. It
// serves a whole search, and is called from many goroutines. It only frames, names and
// encodes: the gate picks each fault, and [Cross] applies it.
type Boundary interface {
	Describe() Description
	// Open returns a fresh instance for one run. The context lasts as long as the run.
	Open(ctx context.Context, run Run) (Instance, error)
	// Close comes after the last run.
	Close() error
}

// Description is what a runner must know of a boundary before any run.
type Description struct {
	// Name is for a sentence, as "PostgreSQL".
	Name string
	// Shared says that all runs meet in one state, and so must go one at a time.
	Shared bool
	// OwnClock names a server that keeps state and does not share the run's clock, if there is one.
	OwnClock string
	// Hide names the caller's variables that would lead the program around this boundary.
	Hide []string
	// Expects, if set, is the Boundary of steps that a clean run must have, and Advice says how to reach it.
	Expects, Advice string
	// Allowed names the hosts off loopback that the program may reach directly.
	Allowed []string
}

// Instance is a boundary within one run.
type Instance interface {
	// Attach gives one party a way in of its own, by which its calls are known, and returns the
	// variables that lead there. A party is a worker, through all its restarts, or the user's other commands.
	Attach(host Host) (env []string, err error)
	// Close ends every connection, and makes no call to a host once it has returned. The run's context has ended by then.
	Close() error
}

// Host is the runner, as one party's calls reach it.
type Host interface {
	Gate
	// Params returns those of the fault that struck last.
	Params() Params
	// Foreign reports whether the party is one of the user's other commands, whose effects are not the program's.
	Foreign() bool
	// Landed reports what happened at the other side with no call open:
	// the outcome of a request that arrived late, or an effect that was reversed.
	Landed(step Step, outcome Outcome)
}

// Run is what a runner lends to an instance.
//
// The run has a clock of its own, which jumps ahead whenever the program sleeps and nothing is owed to
// it. An instance must therefore show when it is at work. A connection from Listen or Watch does so by
// itself: it counts as at work from the arrival of bytes until its next Read. Other work needs Busy.
// Each call that blocks in the gate excuses one of either.
type Run interface {
	// StateDir is the directory in which the program keeps its files.
	StateDir() string
	// Clean reports whether the run has no fault.
	Clean() bool

	// Now reads the run's clock, and After calls do once that has moved on by d, unless the run ends first.
	Now() time.Time
	After(d time.Duration, do func())

	// Listen opens a port on loopback, which closes with the run.
	Listen() (net.Listener, error)
	// Watch wraps a connection to a server, on which one goroutine reads for as long as it is open.
	Watch(conn net.Conn) net.Conn
	// Busy keeps the clock from jumping until done is called, as while a real server's reply is on its way.
	Busy() (done func())
	// Start runs a server on the run's clock. It is killed when the run ends, and the channel then closes, as it does if the server exits.
	Start(server Server) (exited <-chan struct{}, err error)
	// Shell runs one of the user's commands to its end, and names it as what in an error.
	Shell(what, command string, env []string) error

	// Tell passes on something that the user should hear.
	Tell(level Level, sentence string)
}

// Server is a process that an instance needs.
type Server struct {
	Command []string
	Dir     string
	// Log is the file that gets its output.
	Log string
	// Port is the one on loopback at which it listens, if any.
	Port int
	// User, if not 0, is the user and group id under which it runs.
	User uint32
}

// Level says what follows from something that a boundary has noticed.
type Level int

// The levels.
const (
	Note  Level = iota // it is shown
	Gap                // it is listed among what a pass does not speak for
	Clue               // it is a Gap, and is also shown if a clean run goes wrong
	Doubt              // the run cannot pass; in a clean run it is a flaw in the set-up
	Fatal              // the search ends
)

// Snapshotter is an [Instance] that stores the program's data.
type Snapshotter interface {
	// Snapshot returns what is committed now.
	Snapshot(ctx context.Context) ([]Table, error)
}

// Keeper is an [Instance] whose data later runs can begin with.
type Keeper interface {
	// Keep returns a boundary whose instances begin with what is committed now. It is called when the
	// program has stopped and the run has not yet ended, and only Close may follow.
	Keep(ctx context.Context) (Boundary, error)
}

// Table is a part of a program's data: a table of a database, a file, or a key of a cache.
type Table struct {
	Name string
	// Within names the database file that holds it, if one does.
	Within  string
	Columns []Column
	// Rows hold a value as text for each column. Their order does not count: after a fault, a correct program may do its jobs in another.
	Rows [][]string
}

// Column describes one value of each row.
type Column struct {
	Name string
	// Key says that it is part of what tells rows apart.
	Key bool
	// Serial says that it comes from a counter, in which a rollback leaves a gap.
	Serial bool
	// Time says that it holds a point in time.
	Time bool
	// References is the table whose Serial column it holds, if that is known.
	References string
}

// Delivery is a request that brings the program work. It is sent again until the program accepts it.
type Delivery struct {
	// Name is its step's, as "POST /hook", and Job that of the work which it brings.
	Name, Job string
	// Send makes one attempt at the program's address, at this time on the run's clock. It dials
	// with dial, and waits for the answer. An Outcome without Err means that the work is accepted,
	// and one that is Idle too that the program asks for it to come again later.
	Send func(ctx context.Context, dial func() (net.Conn, error), now time.Time) (Outcome, error)
}
