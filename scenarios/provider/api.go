// Package provider simulates the outside service on which a subject acts. Its
// ledger is the ground truth of a run: it is out of the subject's reach, and
// outlives the subject's process.
package provider

import (
	"context"
	"errors"
	"time"
)

// API is what a subject sees of the provider.
type API interface {
	// Act asks for an effect. An [*Error] is the provider's answer; any other
	// error means that no answer came.
	Act(ctx context.Context, request Request) (Entry, error)
	// List reads one page of the audit log, oldest first.
	List(ctx context.Context, query Query) (Page, error)
	// Cancel withdraws an effect, such as a reservation.
	Cancel(ctx context.Context, id string) error
}

// Unreachable is the provider of a subject's set-up and of the reading of its
// records, which must come from what it has stored.
type Unreachable struct{}

var errUnreachable = errors.New("the provider is out of reach in Setup and Records")

// Act fails.
func (Unreachable) Act(context.Context, Request) (Entry, error) { return Entry{}, errUnreachable }

// List fails.
func (Unreachable) List(context.Context, Query) (Page, error) { return Page{}, errUnreachable }

// Cancel fails.
func (Unreachable) Cancel(context.Context, string) error { return errUnreachable }

// The API's calls as steps of a history.
const (
	ActStep    = "provider.act"
	ListStep   = "provider.list"
	CancelStep = "provider.cancel"
)

// Kinds of effect that have a meaning of their own. Any other kind just happens.
const (
	CreateUser = "create-user" // takes the request's Name
	DeleteUser = "delete-user" // frees the request's Name, which must exist
	Refund     = "refund"
)

// Request asks for one effect.
type Request struct {
	// Job tells the ledger on whose account the effect goes. The log never shows it.
	Job      string `json:"job"`
	Kind     string `json:"kind"`
	Resource string `json:"resource,omitempty"`
	Amount   int64  `json:"amount,omitempty"`
	Name     string `json:"name,omitempty"`
	// Marker is free text, which an attributed log shows.
	Marker string `json:"marker,omitempty"`
	// Key is the idempotency key, if any.
	Key string `json:"key,omitempty"`
	// Detail is whatever else a dialect keeps with the effect. It shows where Marker does.
	Detail string `json:"detail,omitempty"`
	// Capacity, if set, caps the standing amounts on the resource, in place of the
	// trait. A request that has one and no Amount takes all that is left.
	Capacity int64 `json:"capacity,omitempty"`
}

// Entry is an effect as the provider shows it.
type Entry struct {
	ID string
	// Seq is the effect's place in the provider's order, from 1.
	Seq      int
	Kind     string
	Resource string
	Amount   int64
	Name     string
	Marker   string
	Detail   string
	State    State
	// At is the time since the run began.
	At time.Duration
	// Replayed marks a reply that was repeated for a known key.
	Replayed bool
}

// Query selects a page of the log.
type Query struct {
	// Resource, if set, selects the entries about it.
	Resource string
	// After continues past the entry with this Seq.
	After int
}

// Page is a part of the log.
type Page struct {
	Entries []Entry
	More    bool
}

// State says whether an effect still stands.
type State string

// The states.
const (
	Standing  State = "standing"
	Cancelled State = "cancelled" // withdrawn by the subject
	Reversed  State = "reversed"  // undone by the provider
)

// Effect is a line of the ledger.
type Effect struct {
	Request
	ID    string `json:"id"`
	Seq   int    `json:"seq"`
	State State  `json:"state"`
	// Foreign marks the work of another actor than the subject.
	Foreign bool `json:"foreign,omitempty"`
	// Late marks an effect that came after its caller had an error or gave up.
	Late bool `json:"late,omitempty"`
	// At and EndedAt are times since the run began.
	At      time.Duration `json:"at_ns"`
	EndedAt time.Duration `json:"ended_at_ns,omitempty"`
	// EndedAfter is the Seq of the newest effect when this one stopped standing.
	EndedAfter int `json:"ended_after,omitempty"`
}

// Code names a provider's error.
type Code string

// The codes. Only Internal leaves open whether the request took effect.
const (
	Busy        Code = "busy"         // try again later
	Declined    Code = "declined"     // never, such as past the resource's capacity
	Exists      Code = "exists"       // the name is taken
	NotFound    Code = "not-found"    // there is no such name, effect or log
	KeyMismatch Code = "key-mismatch" // the key was first used for another request
	Internal    Code = "internal"     // a server error
)

// Error is an answer from the provider other than success.
type Error struct {
	Code Code
	// Stored says that the answer is kept under the request's key.
	Stored bool
	// Replayed marks an answer that was repeated for a known key.
	Replayed bool
	// Left is what remains of the capacity for which a request was Declined.
	Left int64
}

func (e *Error) Error() string { return "provider: " + string(e.Code) }
