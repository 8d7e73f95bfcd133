package presence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Defaults for Heartbeat and Options.
const (
	DefaultInterval  = 30 * time.Second
	DefaultWindow    = 3 * DefaultInterval
	DefaultMaxAgents = 1024
)

// ErrFull means that a new agent was refused because every place is held by one that is present.
var ErrFull = errors.New("the registry is full of present agents")

// Emitter takes signals. Registry, Dir and Client are emitters.
type Emitter interface {
	Emit(ctx context.Context, s Signal) error
}

// Board takes signals and lists the newest of each agent. Registry, Dir and Client are boards.
type Board interface {
	Emitter
	List(ctx context.Context) (Roster, error)
}

// Options configure a Registry or Dir. The zero value gives the defaults.
type Options struct {
	Window    time.Duration    // an agent silent for longer is absent
	MaxAgents int              // when full, the agent absent for longest makes room
	Now       func() time.Time // the reader's clock
}

func (o Options) withDefaults() Options {
	if o.Window <= 0 {
		o.Window = DefaultWindow
	}
	if o.MaxAgents <= 0 {
		o.MaxAgents = DefaultMaxAgents
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

func (o Options) admit(s Signal) error {
	if err := s.Validate(); err != nil {
		return err
	}
	return s.CheckClock(o.Now())
}

// evictee picks the key to drop from a full set of signals.
func (o Options) evictee(held map[string]Signal) (string, error) {
	oldest, at := "", o.Now().Add(-o.Window)
	for key, s := range held {
		if s.EmittedAt.Before(at) {
			oldest, at = key, s.EmittedAt
		}
	}
	if oldest == "" {
		return "", fmt.Errorf("%w (limit %d)", ErrFull, o.MaxAgents)
	}
	return oldest, nil
}

func (o Options) roster(newest map[string]Signal) Roster {
	now := o.Now()
	r := Roster{Agents: make([]Sighting, 0, len(newest))}
	for _, s := range newest {
		age := max(0, now.Sub(s.EmittedAt))
		r.Agents = append(r.Agents, Sighting{Signal: s.clone(), AgeSeconds: age.Seconds(), Present: age <= o.Window})
	}
	slices.SortFunc(r.Agents, func(a, b Sighting) int { return strings.Compare(a.Signal.AgentID, b.Signal.AgentID) })
	return r
}

// Roster is what a board held at one moment.
type Roster struct {
	Agents  []Sighting `json:"agents"`            // by id, an order that says nothing of the agents
	Skipped []string   `json:"skipped,omitempty"` // why each unusable file of a Dir was left out
}

// Sighting is an agent's newest signal as its reader sees it.
type Sighting struct {
	Signal     Signal  `json:"signal"`
	AgeSeconds float64 `json:"age_seconds"`
	Present    bool    `json:"present"`
}

// Age is how old the signal was when it was listed, to the second.
func (s Sighting) Age() time.Duration { return time.Duration(s.AgeSeconds) * time.Second }

// Registry keeps the newest signal of each agent in memory, and nothing else.
// It is safe for concurrent use.
type Registry struct {
	options Options
	mu      sync.Mutex
	newest  map[string]Signal
}

// NewRegistry returns an empty registry.
func NewRegistry(o Options) *Registry {
	return &Registry{options: o.withDefaults(), newest: map[string]Signal{}}
}

// Emit keeps s unless a later signal of the same agent is already held.
func (r *Registry) Emit(_ context.Context, s Signal) error {
	if err := r.options.admit(s); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	held, known := r.newest[s.AgentID]
	if known && held.EmittedAt.After(s.EmittedAt) {
		return nil
	}
	if !known && len(r.newest) >= r.options.MaxAgents {
		id, err := r.options.evictee(r.newest)
		if err != nil {
			return err
		}
		delete(r.newest, id)
	}
	r.newest[s.AgentID] = s.clone()
	return nil
}

// List returns every agent held, present or absent. It never fails.
func (r *Registry) List(context.Context) (Roster, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.options.roster(r.newest), nil
}
