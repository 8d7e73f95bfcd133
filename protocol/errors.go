package protocol

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// What [Operation.Do] returns when it has no committed effect to show.
var (
	// ErrNotApplied means that the action did not happen and will not be sent
	// again, or that the provider reversed it.
	ErrNotApplied = errors.New("the action was not applied")
	// ErrPending means that the outcome is not known yet. Call again, or leave it to the sweep.
	ErrPending = errors.New("the outcome is not known yet")
	// ErrUncommitted means that the action happened but is not recorded in full.
	// Call again, or leave it to the sweep.
	ErrUncommitted = errors.New("the action happened, but its records are not committed yet")
	// ErrEscalated means that a person has to decide. See [Resolve].
	ErrEscalated = errors.New("the intent is escalated")
	// ErrConflict means that the id is already in use for a different request.
	ErrConflict = errors.New("the id belongs to a different request")
	// ErrUnreadable means that the stored request or result no longer fits its type.
	// Nothing is sent. The Verdict says what is known, and an [Upgrade] mends it.
	ErrUnreadable = errors.New("the stored intent does not fit the action's types")
	// ErrPruned means that the job was finished so long ago that only its Verdict is left. See [Prune].
	ErrPruned = errors.New("the intent was finished long ago, and has been pruned")
	// ErrInvalid means that an argument was refused before anything was done.
	ErrInvalid = errors.New("invalid argument")
)

// What a [Store] returns.
var (
	// ErrNotFound means that there is no such intent or memory.
	ErrNotFound = errors.New("not found")
	// ErrStale means that the intent is no longer at the version that was read.
	ErrStale = errors.New("the intent has changed since it was read")
	// ErrNewerSchema means that a later release has migrated the database.
	ErrNewerSchema = errors.New("the database schema is newer than this release")
)

// What an action's Execute may wrap, besides a [Refusal]. Any other error leaves
// the attempt in doubt, which is also right for "idempotency key in use".
var (
	// ErrExists reports that the name is taken. An earlier attempt may have taken
	// it, so the protocol verifies, and does not send again.
	ErrExists = errors.New("the name already exists")
	// ErrStoredFailure reports a server error that the provider keeps under the
	// idempotency key while the effect may still appear, at any time. The attempt
	// stays in doubt, and only an operator can have it sent again.
	ErrStoredFailure = errors.New("the provider stored a failure under the key")
)

// Refusal is the error by which Execute says that this request provably did
// nothing. Do's error wraps one for every caller, if it was the last attempt's answer.
type Refusal struct {
	Err error
	// Code is the provider's name for the cause, such as "card_declined". It is stored.
	Code string
	// Temporary says that a later attempt may succeed.
	Temporary bool
	// RetryAfter is the least pause before that attempt.
	RetryAfter time.Duration
	// Stored says that the provider will repeat this answer for this provider key.
	// While the key lasts, that proves that earlier attempts under it did nothing
	// either, so never set it for an answer that is given before the key is looked up.
	Stored bool
}

func (r *Refusal) Error() string {
	if r.Err == nil {
		return "refused"
	}
	return "refused: " + r.Err.Error()
}

func (r *Refusal) Unwrap() error { return r.Err }

// Doubt is an error that leaves the attempt in doubt, as any other does, and names
// the least pause before the next one. It is for a 503 with Retry-After.
type Doubt struct {
	Err        error
	RetryAfter time.Duration
}

func (d *Doubt) Error() string {
	if d.Err == nil {
		return "no answer"
	}
	return d.Err.Error()
}

func (d *Doubt) Unwrap() error { return d.Err }

// ParseRetryAfter reads the value of an HTTP Retry-After header, which is a number
// of seconds or a date. It returns 0 for anything else.
func ParseRetryAfter(value string, now time.Time) time.Duration {
	value = strings.TrimSpace(value)
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	for _, layout := range [...]string{time.RFC1123, time.RFC850, time.ANSIC} {
		if date, err := time.Parse(layout, value); err == nil {
			return max(0, date.Sub(now))
		}
	}
	return 0
}
