package faults

import "strings"

// Seam is the side of the world that a step talks to.
type Seam string

// The seams.
const (
	// Store is where the program keeps its own data: a database, a file, a cache.
	Store Seam = "store"
	// Provider is an outside service, on which the program has effects.
	Provider Seam = "provider"
	Embedder Seam = "embedder"
	// Queue is where the program's work comes from.
	Queue Seam = "queue"
)

// Step is a call at which a fault can strike.
type Step struct {
	Seam Seam
	// Boundary tells apart the services on one seam, as "API_URL" and "SMTP".
	Boundary string
	// Name says what the call is, such as "POST /effects" or "store.commit". It is the same
	// in every run, and holds no value, id or secret. Equal names are told apart by their order.
	Name string
	// Alias is a second name, for a call that does two things at once.
	Alias string
	// Job is the one that a request for an effect names, if it names one. It tells apart calls that come in any order.
	Job string
	// Action is the rest of a sentence that begins with the caller, as "commits to app.db".
	// Without it, a story says "calls" and the name.
	Action string
	// Writes says that the call may change something, and Effect that it asks
	// for something that is counted, or undoes such a thing.
	Writes, Effect bool
	// Prepares says that the call makes or changes a schema, as programs do at start-up.
	Prepares bool
	// Sampled says that more writes like it may follow which are no steps.
	Sampled bool
	// Faults are those that can strike here.
	Faults Set
}

// Finish is the step at which a worker has finished its job.
var Finish = Step{Seam: Queue, Name: "queue.finish", Faults: Of(Redeliver)}

// Matches reports whether the pattern names the step. A final * stands for any ending.
func (s Step) Matches(pattern string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(s.Name, prefix)
	}
	return pattern == s.Name || pattern == s.Alias && s.Alias != ""
}

// Outcome is what the other side made of a call, whether or not the caller hears of it.
type Outcome struct {
	// Detail and Err are the answer in a few words, for a person. Count is its rows or entries.
	Detail string
	Count  int
	Err    string
	// Unchanged says that a step that might have written is known not to have.
	Unchanged bool
	// Idle says that the call is known to have found nothing and changed nothing, as most polls do.
	Idle bool
	// Effects are those that the call made, repeated or undid, or asked for in vain.
	Effects []Effect
	// Deliveries are the requests that the other side now owes the program, such as a webhook.
	Deliveries []Delivery
}

// Change is what a call did to an effect.
type Change int

// The changes.
const (
	Made       Change = iota // it is new
	Repeated                 // the other side knew the request, and only repeated its answer
	Refused                  // the other side turned the request down
	Mismatched               // it was turned down because its key had come before with other fields
	Undone                   // the program withdrew it
	Reversed                 // the other side withdrew it
)

// Effect is something that a program asks of an outside service, and that is counted: a refund, a mail, a message.
type Effect struct {
	Change Change
	// ID tells the effect from all others of its boundary. One that is Undone or Reversed has the ID under which
	// it was Made, or none if the request found nothing left to undo and took effect all the same.
	ID string
	// Kind says what sort of effect it is, and Job on whose account it goes.
	Kind, Job string
	// Guessed says that the request named no job, so that different jobs may go by this name.
	Guessed bool
	// Amount and Resource, if set, must be the same in every run.
	Amount, Resource string
	// Key is the request's idempotency key, and KeyHonoured says that the service is known to drop repeats of one.
	Key         string
	KeyHonoured bool
	// Request is equal for equal requests, and shows nothing of them.
	Request string
	// Foreign says that someone other than the caller made it.
	Foreign bool
}
