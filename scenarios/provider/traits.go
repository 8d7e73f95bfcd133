package provider

import (
	"math"
	"time"
)

// Forever is the KeyLifetime of keys that never expire.
const Forever = time.Duration(math.MaxInt64)

// Log says what a provider's audit log shows.
type Log string

// The kinds of log.
const (
	NoLog         Log = ""
	AnonymousLog  Log = "anonymous"  // kind, resource, amount and name
	AttributedLog Log = "attributed" // and the marker
)

// Traits describe a provider. The zero value ignores keys and has no log.
type Traits struct {
	// KeyLifetime is how long after a key's first use repeats are dropped.
	KeyLifetime time.Duration
	// StoredErrors makes it keep errors under the key, as well as successes.
	StoredErrors bool
	// EarlyRefusals makes it answer Busy ahead of its key store, which then keeps nothing.
	EarlyRefusals bool
	// UniqueNames makes it refuse to create a name that exists.
	UniqueNames bool

	Log Log
	// Lag is how long an effect takes to show in the log.
	Lag time.Duration
	// PageSize is the most entries on a page of the log; 0 means 100.
	PageSize int

	// Landing is how long a request that is held back takes to arrive.
	Landing time.Duration
	// Reversal is how long after an effect the provider may undo it.
	Reversal time.Duration
	// Capacity, if set, caps the standing amounts on each resource.
	Capacity int64

	// Dialect names the real API that the provider stands in for, if any, so that
	// a subject which has a client for that API can use it.
	Dialect string
}

// Profile is a provider as it is, and as its documentation says it is.
type Profile struct {
	Name    string
	Summary string
	Actual  Traits
	// Declared is all that a subject is told. Without a Landing it gives no bound
	// on landing or on lag.
	Declared Traits
}

// Honest returns the profile of a provider that documents all its traits.
func Honest(name, summary string, traits Traits) Profile {
	return Profile{Name: name, Summary: summary, Actual: traits, Declared: traits}
}
