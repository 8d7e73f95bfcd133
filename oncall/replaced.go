package oncall

import (
	"context"
	"fmt"
	"time"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/protocol"
)

// An action that failed may be replaced, but its intent lives on: late evidence can
// show that it happened, and `anchor intents resolve` can reopen it without a look
// at its incident. What follows keeps an incident from getting both actions.

const (
	errReplaced  = staleError("the incident has been given another action in place of this one")
	errOvertaken = staleError("an action that this one replaces happened after all")
	errUnsettled = staleError("an action that this one replaces is open again")
)

// checkTurn refuses to send any but the incident's current action, and that only
// while those before it stand as failed. It runs after the attempt is claimed, so
// of two actions that race, at least one sees the other.
func (a *Agent) checkTurn(ctx context.Context, id string, key protocol.Key) error {
	in, err := a.Get(ctx, id)
	switch {
	case err != nil:
		return err
	case in.Intent() != key:
		return errReplaced
	}
	return a.checkEarlier(ctx, in)
}

// checkCurrent is checkTurn for a stored intent, which need not be the agent's.
func (a *Agent) checkCurrent(ctx context.Context, key protocol.Key) error {
	intent, err := a.db.Get(ctx, key)
	if err != nil || IncidentOf(intent) == "" {
		return err
	}
	return a.checkTurn(ctx, IncidentOf(intent), key)
}

func (a *Agent) checkEarlier(ctx context.Context, in Incident) error {
	for _, key := range in.Earlier {
		switch intent, err := a.db.Get(ctx, key); {
		case err != nil:
			return err
		case len(intent.Effects)+len(intent.Receipts) > 0:
			return errOvertaken
		case intent.Status != protocol.StatusNotApplied:
			return errUnsettled
		}
	}
	return nil
}

// catchUp takes an incident out of failed if its intent was reopened without the agent.
func (a *Agent) catchUp(ctx context.Context, in Incident) error {
	if in.State != StateFailed {
		return nil
	}
	intent, err := a.db.Get(ctx, in.Intent())
	if err != nil || intent.Status == protocol.StatusNotApplied {
		return err
	}
	return a.resume(ctx, intent)
}

// noteLateEffect joins the transaction that commits the effect of a replaced action.
func noteLateEffect(ctx context.Context, tx protocol.Tx, op cloud.Op, request action.Request, now time.Time) error {
	in, err := getIncident(ctx, tx, incidentOfJob(request.Incident))
	if err != nil {
		return err
	}
	in.note(now, "", fmt.Sprintf("An action that had been replaced happened after all: %s %s.", op, request.Args))
	return putIncident(ctx, tx, in)
}
