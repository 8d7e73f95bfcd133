// Package faults says what can go wrong, as data, and makes it happen at the
// seams between a subject and its store, provider and embedder.
package faults

import (
	"slices"
	"strings"
)

// Kind is one thing that can go wrong at a step.
type Kind string

// The kinds of fault.
const (
	None Kind = ""

	KillBefore  Kind = "kill-before"  // the process dies before the call
	KillAfter   Kind = "kill-after"   // it dies after the call took effect, without the reply
	LoseRequest Kind = "lose-request" // the call never arrives
	LoseReply   Kind = "lose-reply"   // it takes effect, and the reply never arrives
	ErrorAfter  Kind = "error-after"  // it takes effect, and the reply is a server error
	ErrorBefore Kind = "error-before" // the reply is a server error, and the provider acts later all the same
	Delay       Kind = "delay"        // the caller gives up, and the call arrives later
	Refuse      Kind = "refuse"       // the provider turns it down for now
	Reverse     Kind = "reverse"      // it takes effect, and the provider undoes it later
	Rival       Kind = "rival"        // another actor does the job's action first
	Conflict    Kind = "conflict"     // the database undoes the transaction, and runs its code again

	FreezeBefore Kind = "freeze-before" // the process stops before the call, while another takes over
	FreezeAfter  Kind = "freeze-after"  // it stops after the call, while another takes over
	SecondWorker Kind = "second-worker" // another worker is given the same job now
	Redeliver    Kind = "redeliver"     // the job is delivered again after it finished

	// These last for a while, and count as one fault each.
	LoseReplies Kind = "lose-replies" // the reply is lost at every retry of the call
	RollBack    Kind = "roll-back"    // every try of the transaction fails after its writes
	Outage      Kind = "outage"       // the store, provider or embedder is down for everyone
	ReadOnly    Kind = "read-only"    // the store refuses everyone's writes
)

// Kinds lists every kind of fault.
func Kinds() []Kind {
	return []Kind{
		KillBefore, KillAfter, LoseRequest, LoseReply, ErrorAfter, ErrorBefore, Delay, Refuse, Reverse, Rival, Conflict,
		FreezeBefore, FreezeAfter, SecondWorker, Redeliver, LoseReplies, RollBack, Outage, ReadOnly,
	}
}

func (k Kind) valid() bool { return slices.Contains(Kinds(), k) || k.StrikesServer() }

// Lasting reports whether the fault goes on after the step at which it began.
func (k Kind) Lasting() bool {
	return k == LoseReplies || k == RollBack || k == Outage || k == ReadOnly
}

// Seam is the side of the world that a step talks to.
type Seam string

// The seams.
const (
	Store    Seam = "store"
	Provider Seam = "provider"
	Embedder Seam = "embedder"
	// Queue has one step, Finish.
	Queue Seam = "queue"
)

// Step is a call at which a fault can strike.
type Step struct {
	Seam Seam
	// Name says what the call is, such as "provider.act" or "store.commit".
	Name string
	// Alias is a second name, for a call that does two things at once.
	Alias string
	// Writes says that the call may change something.
	Writes bool
	// Holdable says that the call can be delivered after its caller has moved on.
	Holdable bool
	// Reruns says that the call is a transaction whose code may run more than once.
	Reruns bool
	// OwnServer says that the runner can kill, pause and restart the server behind the call.
	OwnServer bool
}

// Finish is the step at which a worker has finished its job.
var Finish = Step{Seam: Queue, Name: "queue.finish"}

// Fits reports whether the fault means anything at this step.
func (k Kind) Fits(step Step) bool {
	if step.Seam == Queue || k == Redeliver {
		return step.Seam == Queue && k == Redeliver
	}
	switch k {
	case ErrorAfter:
		return step.Writes
	case Conflict:
		return step.Reruns
	case Delay:
		return step.Holdable
	case Refuse, Reverse, ErrorBefore:
		return step.Seam == Provider && step.Holdable
	case KillDatabase, PauseDatabase, RestartDatabase:
		return step.Seam == Store && step.Writes && step.OwnServer
	case Rival:
		return step.Seam == Provider
	case RollBack, ReadOnly:
		return step.Seam == Store && step.Writes
	}
	return true
}

// Matches reports whether the pattern names the step. A final * stands for any ending.
func (s Step) Matches(pattern string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(s.Name, prefix)
	}
	return pattern == s.Name || pattern == s.Alias && s.Alias != ""
}
