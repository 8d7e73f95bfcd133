// Package presence implements the ANCHOR v0 signal: a small JSON object with
// which an agent says that it is running and, optionally, that it already has
// context on a problem.
//
// A signal is unverified advice. This package cannot assign work, rank or score
// agents, keep their history or authenticate them, and it knows nothing of
// intents: a signal never affects who owns one.
package presence

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// Version is the only anchor_version that this package reads and writes.
	Version = "0"
	// MaxIDLength is the most characters that an agent or session id may have.
	MaxIDLength = 256
	// MaxSignalBytes is the size of the largest encoded signal that is read.
	MaxSignalBytes = 64 << 10
	// MaxSkew is how far ahead of the reader's clock a signal may be dated.
	MaxSkew = 30 * time.Second

	// maxDepth is the largest integer that every JSON reader holds exactly.
	maxDepth int64 = 1<<53 - 1
)

// Status says what a running agent is doing. Both values mean present: absence
// is inferred by the reader and is never a status.
type Status string

// The statuses of v0.
const (
	Active Status = "active" // working
	Idle   Status = "idle"   // running without work
)

// Signal is the v0 object. It marshals to and from the specification's JSON.
type Signal struct {
	AgentID    string
	EmittedAt  time.Time
	Status     Status
	Continuity *Continuity // nil: the signal speaks of presence only
}

// Continuity claims that history exists, not that it is correct or relevant.
// A nil or zero field is unstated, which differs from false and from depth 0.
type Continuity struct {
	HasContext   *bool     `json:"has_context,omitempty"`
	SessionID    string    `json:"session_id,omitempty"`
	ContextDepth *int64    `json:"context_depth,omitempty"`
	LastActiveAt time.Time `json:"last_active_at,omitzero"`
}

// WithContext claims context on a session that has had depth interactions.
// An empty sessionID or a zero lastActive is left unstated.
func WithContext(sessionID string, depth int, lastActive time.Time) *Continuity {
	return &Continuity{HasContext: new(true), SessionID: sessionID, ContextDepth: new(int64(depth)), LastActiveAt: lastActive}
}

// WithoutContext states that the agent has no relevant context.
func WithoutContext() *Continuity { return &Continuity{HasContext: new(false)} }

func (c *Continuity) claimsContext() bool { return c != nil && c.HasContext != nil && *c.HasContext }

// Problem is something wrong with one field of a signal.
type Problem struct {
	Field   string `json:"field"` // a dotted path; empty for the document as a whole
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// InvalidError lists every reason why a signal is invalid.
type InvalidError struct{ Problems []Problem }

func (e *InvalidError) Error() string {
	parts := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		parts[i] = p.String()
	}
	return "invalid signal: " + strings.Join(parts, "; ")
}

type problems []Problem

func (ps *problems) add(field, format string, args ...any) {
	*ps = append(*ps, Problem{field, fmt.Sprintf(format, args...)})
}

func (ps problems) err() error {
	if len(ps) == 0 {
		return nil
	}
	return &InvalidError{ps}
}

// Validate returns an *InvalidError unless s can be emitted.
func (s Signal) Validate() error { return s.problems().err() }

func (s Signal) problems() (ps problems) {
	id := func(field, value string) {
		if !utf8.ValidString(value) {
			ps.add(field, "is not valid UTF-8")
		} else if n := utf8.RuneCountInString(value); n > MaxIDLength {
			ps.add(field, "has %d characters; the limit is %d", n, MaxIDLength)
		}
	}
	year := func(field string, t time.Time) {
		if y := t.UTC().Year(); y < 0 || y > 9999 {
			ps.add(field, "year %d cannot be written in RFC 3339", y)
		}
	}
	if s.AgentID == "" {
		ps.add("agent_id", "must not be empty")
	}
	id("agent_id", s.AgentID)
	if s.EmittedAt.IsZero() {
		ps.add("emitted_at", "is not set")
	}
	year("emitted_at", s.EmittedAt)
	if s.Status != Active && s.Status != Idle {
		ps.add("presence.status", `must be "active" or "idle", not %.40q`, s.Status)
	}
	if c := s.Continuity; c != nil {
		id("continuity.session_id", c.SessionID)
		year("continuity.last_active_at", c.LastActiveAt)
		if d := c.ContextDepth; d != nil && (*d < 0 || *d > maxDepth) {
			ps.add("continuity.context_depth", "must be between 0 and %d", maxDepth)
		}
	}
	return ps
}

// MarshalJSON writes the v0 object with its times in UTC. It refuses an invalid signal.
func (s Signal) MarshalJSON() ([]byte, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	type presence struct {
		Status Status `json:"status"`
	}
	s = s.clone()
	return json.Marshal(struct {
		Version    string      `json:"anchor_version"`
		AgentID    string      `json:"agent_id"`
		EmittedAt  time.Time   `json:"emitted_at"`
		Presence   presence    `json:"presence"`
		Continuity *Continuity `json:"continuity,omitempty"`
	}{Version, s.AgentID, s.EmittedAt, presence{s.Status}, s.Continuity})
}

// UnmarshalJSON is Parse without the warnings.
func (s *Signal) UnmarshalJSON(data []byte) error {
	parsed, _, err := Parse(data)
	if err == nil {
		*s = parsed
	}
	return err
}

// clone returns a copy in UTC that shares no memory with s.
func (s Signal) clone() Signal {
	s.EmittedAt = s.EmittedAt.UTC()
	if s.Continuity == nil {
		return s
	}
	c := *s.Continuity
	c.LastActiveAt = c.LastActiveAt.UTC()
	if c.HasContext != nil {
		c.HasContext = new(*c.HasContext)
	}
	if c.ContextDepth != nil {
		c.ContextDepth = new(*c.ContextDepth)
	}
	s.Continuity = &c
	return s
}

// CheckClock returns an *InvalidError if s is dated more than MaxSkew after now.
// Believed, such a signal would keep its agent present and hide its later ones.
func (s Signal) CheckClock(now time.Time) error {
	var ps problems
	if ahead := s.EmittedAt.Sub(now); ahead > MaxSkew {
		ps.add("emitted_at", "is %s in the future; check the emitter's clock", ahead.Round(time.Second))
	}
	return ps.err()
}
