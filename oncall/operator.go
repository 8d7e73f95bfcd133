package oncall

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/runbook"
	"github.com/anchor-harness/anchor/protocol"
)

// Each decision names the [Incident.Digest] that the person saw. It is refused with
// [protocol.ErrStale] if the incident has moved on, and with [protocol.ErrInvalid]
// if it does not fit.

// Approve releases the proposed action. Repeating it is harmless.
func (a *Agent) Approve(ctx context.Context, id, seen, operator string) error {
	shown, err := a.Get(ctx, id)
	if err != nil {
		return err
	}
	earlierErr := a.checkEarlier(ctx, shown)
	return a.decideFor(ctx, id, seen, operator, func(in *Incident) error {
		switch {
		case in.Proposal != nil && in.Proposal.Approved == seen:
			return nil
		case in.State != StateAwaiting:
			return movedOn(in)
		case earlierErr != nil:
			return earlierErr
		}
		if err := a.config.Runbook.Permits(in.Proposal.Plan.Action, in.request()); err != nil {
			return fmt.Errorf("%w: %w", protocol.ErrInvalid, err)
		}
		in.Proposal.Approved = seen
		in.release(a.now())
		in.note(a.now(), operator, "Approved "+in.Proposal.String()+".")
		return nil
	})
}

// Propose replaces the proposal with a person's own, which then waits for
// approval like any other. This is how the agent learns what no rule says.
func (a *Agent) Propose(ctx context.Context, id, seen, operator string, plan runbook.Plan) error {
	return a.decideFor(ctx, id, seen, operator, func(in *Incident) error {
		if !in.State.Waiting() {
			return movedOn(in)
		}
		proposal, err := propose(a.config.Runbook, generalise(plan, in.Alert.Labels), in.Alert, FromOperator)
		if err != nil {
			return fmt.Errorf("%w: %w", protocol.ErrInvalid, err)
		}
		if in.State == StateFailed {
			in.Earlier = append(in.Earlier, in.Intent())
		}
		proposal.Hold = cmp.Or(action.Risk(plan.Action, proposal.Args), "it is not from a rule")
		in.Proposal, in.State = proposal, StateAwaiting
		in.note(a.now(), operator, "Proposed "+proposal.String()+".")
		return nil
	})
}

// Dismiss closes the incident without an action.
func (a *Agent) Dismiss(ctx context.Context, id, seen, operator, reason string) error {
	return a.decideFor(ctx, id, seen, operator, func(in *Incident) error {
		if strings.TrimSpace(reason) == "" {
			return fmt.Errorf("%w: give a reason", protocol.ErrInvalid)
		}
		if !in.State.Waiting() {
			return movedOn(in)
		}
		in.State = StateClosed
		in.note(a.now(), operator, "Dismissed: "+cut(strings.TrimSpace(reason), maxSituation))
		return nil
	})
}

// Resolve is [protocol.Resolve], and has the intent's incident follow at once.
func (a *Agent) Resolve(ctx context.Context, decision protocol.Decision) error {
	if decision.Ruling == protocol.RulingRetry {
		if err := a.checkCurrent(ctx, decision.Key); err != nil {
			return err
		}
	}
	intent, err := protocol.Resolve(ctx, a.db, decision)
	if err != nil || IncidentOf(intent) == "" {
		return err
	}
	return a.resume(ctx, intent)
}

// resume has the agent look again at an incident whose intent has been ruled on.
func (a *Agent) resume(ctx context.Context, intent protocol.Intent) error {
	defer a.wake()
	_, err := a.update(ctx, IncidentOf(intent), func(in *Incident) error {
		if in.Intent() == intent.Key && in.State != StateDone && in.State != StateActing {
			in.State, in.Reopens, in.due = StateActing, "", a.now()
		}
		return nil
	})
	return err
}

func (a *Agent) decideFor(ctx context.Context, id, seen, operator string, change func(*Incident) error) error {
	if strings.TrimSpace(operator) == "" || len(operator) > MaxOperator {
		return fmt.Errorf("%w: give the operator's name, in at most %d bytes", protocol.ErrInvalid, MaxOperator)
	}
	stored, err := a.Get(ctx, id)
	if err == nil {
		err = a.catchUp(ctx, stored)
	}
	if err != nil {
		return err
	}
	defer a.wake()
	_, err = a.update(ctx, id, func(in *Incident) error {
		if in.Digest() != seen {
			return staleError("the proposed action is not the one that was shown: look at the incident again")
		}
		return change(in)
	})
	return err
}

// MaxOperator is the length of the longest name of an operator, in bytes.
const MaxOperator = 200

type staleError string

func (e staleError) Error() string { return string(e) }

func (staleError) Is(target error) bool { return target == protocol.ErrStale }

func movedOn(in *Incident) error { return staleError("the incident is now " + string(in.State)) }

// generalise names the label wherever an argument is the value of one, so that
// memory proposes the next alert's cluster or address, and not this one's.
func generalise(plan runbook.Plan, labels map[string]string) runbook.Plan {
	general := runbook.Plan{Action: plan.Action, Args: action.Args{}}
	for _, name := range action.Params(plan.Action) {
		typed := strings.TrimSpace(plan.Args[name])
		general.Args[name] = typed
		value, err := action.Clean(name, typed)
		if err != nil || value == "" {
			continue
		}
		// A label that is called like the argument comes first.
		for _, label := range append([]string{name}, slices.Sorted(maps.Keys(labels))...) {
			if same, _ := action.Clean(name, labels[label]); strings.EqualFold(same, value) && runbook.CanName(label) {
				general.Args[name] = "${" + label + "}"
				break
			}
		}
	}
	return general
}
