package presence

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Heartbeat keeps an agent present by emitting its signal again and again.
type Heartbeat struct {
	AgentID  string
	To       Emitter
	Interval time.Duration // zero: DefaultInterval

	// State is asked before each beat. If nil, the agent is Active and says nothing of continuity.
	State func() (Status, *Continuity)
	// OnError hears of each beat that failed. If nil, it is logged with slog.
	OnError func(error)
}

// Beat emits one signal now. Call it beside Run to announce a change at once.
func (h Heartbeat) Beat(ctx context.Context) error {
	s := Signal{AgentID: h.AgentID, EmittedAt: time.Now().UTC(), Status: Active}
	if h.State != nil {
		s.Status, s.Continuity = h.State()
	}
	if err := s.Validate(); err != nil {
		return err
	}
	return h.To.Emit(ctx, s)
}

// Run beats at once and then every Interval, and returns nil when ctx ends. A
// failed beat never stops it, since advice must not take an agent down. It
// returns an error only for a heartbeat that could never work.
func (h Heartbeat) Run(ctx context.Context) error {
	if h.To == nil {
		return errors.New("heartbeat has no emitter: set To")
	}
	if err := (Signal{AgentID: h.AgentID, EmittedAt: time.Now(), Status: Active}).Validate(); err != nil {
		return err
	}
	if h.Interval <= 0 {
		h.Interval = DefaultInterval
	}
	if h.OnError == nil {
		h.OnError = func(err error) { slog.Warn("presence heartbeat failed", "error", err) }
	}
	ticker := time.NewTicker(h.Interval)
	defer ticker.Stop()
	for {
		beat, cancel := context.WithTimeout(ctx, h.Interval)
		err := h.Beat(beat)
		cancel()
		if err != nil && ctx.Err() == nil {
			h.OnError(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}
