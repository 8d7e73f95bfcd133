package oncall

import (
	"context"
	"encoding/json"
	"time"

	"github.com/anchor-harness/anchor/presence"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// forgetAfter is how long an absent agent stays on the board.
const forgetAfter = 24 * time.Hour

// Beat emits the agent's presence signal once. [Agent.Run] does so by itself.
// Nothing in the agent reads signals but [Agent.Roster].
func (a *Agent) Beat(ctx context.Context) error { return a.heartbeat().Beat(ctx) }

// Roster lists the agents that have signalled.
func (a *Agent) Roster(ctx context.Context) (presence.Roster, error) { return a.config.Board.List(ctx) }

func (a *Agent) heartbeat() presence.Heartbeat {
	return presence.Heartbeat{
		AgentID: a.config.Name,
		To:      a.config.Board,
		State: func() (presence.Status, *presence.Continuity) {
			// It claims no continuity: all context is in the database, and is every agent's alike.
			if a.working.Load() > 0 {
				return presence.Active, nil
			}
			return presence.Idle, nil
		},
		OnError: func(err error) { a.config.Logger.Warn("the presence signal was not emitted", "error", err) },
	}
}

// tableBoard keeps the newest signal of each agent in the database.
type tableBoard struct{ db stores.DB }

func (b tableBoard) Emit(ctx context.Context, signal presence.Signal) error {
	body, err := json.Marshal(signal)
	if err != nil {
		return err
	}
	return b.db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM oncall_presence WHERE emitted_at < $1`, signal.EmittedAt.Add(-forgetAfter).UnixMicro()); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO oncall_presence (agent, emitted_at, body) VALUES ($1, $2, $3)
			ON CONFLICT (agent) DO UPDATE SET emitted_at = excluded.emitted_at, body = excluded.body
			WHERE excluded.emitted_at >= oncall_presence.emitted_at`, signal.AgentID, signal.EmittedAt.UnixMicro(), string(body))
		return err
	})
}

// List leaves it to a registry to say who is present.
func (b tableBoard) List(ctx context.Context) (roster presence.Roster, err error) {
	err = b.db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) error {
		registry := presence.NewRegistry(presence.Options{})
		var skipped []string
		err := tx.Query(ctx, func(row protocol.Row) error {
			var agent, body string
			if err := row.Scan(&agent, &body); err != nil {
				return err
			}
			signal, _, err := presence.Parse([]byte(body))
			if err == nil {
				err = registry.Emit(ctx, signal)
			}
			if err != nil {
				skipped = append(skipped, agent+": "+err.Error())
			}
			return nil
		}, `SELECT agent, body FROM oncall_presence ORDER BY emitted_at DESC LIMIT $1`, int64(presence.DefaultMaxAgents))
		if err == nil {
			roster, err = registry.List(ctx)
			roster.Skipped = skipped
		}
		return err
	})
	return roster, err
}
