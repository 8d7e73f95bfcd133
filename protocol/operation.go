package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Operation is an [Action] that is registered with an [Engine].
type Operation[Req, Res any] struct {
	engine *Engine
	action Action[Req, Res]
	policy policy

	requests *decoder[Req]
	results  *decoder[Res]
}

// Result is what is known about an intent when a call returns.
type Result[Res any] struct {
	Verdict Verdict
	// Value is the stored result of the effect, and is the same for every caller.
	Value Res
	// Intent is the record as it was last read. Its Key is set even if it never was.
	Intent Intent
}

// Register makes the action callable, and lets the engine's sweeps finish it.
func Register[Req, Res any](engine *Engine, action Action[Req, Res]) (*Operation[Req, Res], error) {
	policy, err := action.policy(engine.config.ClockMargin)
	if err != nil {
		return nil, fmt.Errorf("register %q: %w", action.Kind, err)
	}
	op := &Operation[Req, Res]{engine: engine, action: action, policy: policy, requests: newDecoder[Req](), results: newDecoder[Res]()}
	if err := engine.register(action.Kind, kind{policy: &op.policy, bind: op.bind}); err != nil {
		return nil, err
	}
	return op, nil
}

// Do makes the action happen once for this scope and business id, however many
// callers ask, in however many processes. The memories that it cites are kept
// until the intent is final.
//
// A nil error means that the effect stands and is committed. Otherwise the error
// wraps ErrInvalid, ErrConflict, ErrNotApplied, ErrEscalated, ErrUncommitted or
// ErrPending. Cancelling ctx does not withdraw a stored intent: a sweep finishes it.
func (op *Operation[Req, Res]) Do(ctx context.Context, scope, id string, request Req, cites ...Key) (Result[Res], error) {
	in := Intent{Key: NewKey(scope, op.action.Kind, id), Scope: scope, Kind: op.action.Kind, ID: id, Cites: slices.Clone(cites)}
	unknown := Result[Res]{Intent: Intent{Key: in.Key}}
	var err error
	if in.Request, err = json.Marshal(request); err != nil {
		return unknown, fmt.Errorf("%w: request: %w", ErrInvalid, err)
	}
	if err := checkNew(&in); err != nil {
		return unknown, err
	}
	// Binding before the first write refuses a request that cannot be read back.
	given, err := op.bindTyped(in.Request)
	if err != nil {
		return unknown, fmt.Errorf("%w: %w", ErrInvalid, err)
	}

	r := op.engine.newRun(&op.policy, given, in)
	claim, err := r.claim(ctx, GroundFirst)
	if err != nil {
		return unknown, &outcomeError{ErrPending, "store the intent: " + err.Error(), err}
	}
	if !bytes.Equal(r.in.Request, in.Request) {
		stored, err := op.bindTyped(r.in.Request)
		if err != nil || !op.same(stored.request, given.request) {
			return unknown, fmt.Errorf("%w: %s %q in scope %q", ErrConflict, in.Kind, id, scope)
		}
		r.steps = stored
	}
	if err = r.send(ctx, claim); err == nil {
		err = r.await(ctx)
	}
	return op.result(r, err)
}

// Report delivers news of an effect from outside, such as a webhook whose
// signature and marker have been checked; [ParseMarker] gives the key. News may
// come in any order, any number of times. A nil error means that it is committed.
func (op *Operation[Req, Res]) Report(ctx context.Context, key Key, effect Effect[Res]) (Intent, error) {
	r := op.engine.newRun(&op.policy, nil, Intent{Key: key})
	if err := r.reload(ctx); err != nil {
		return Intent{}, fmt.Errorf("intent %s: %w", key, err)
	}
	if r.in.Kind != op.action.Kind {
		return Intent{}, fmt.Errorf("intent %s is of kind %q, not %q: %w", key, r.in.Kind, op.action.Kind, ErrNotFound)
	}
	news := []Receipt{receiptOf(effect, "reported by the provider")}
	if op.policy.premature(&r.in, news) {
		return r.in, fmt.Errorf("%w: a later attempt may still land; report this again", ErrPending)
	}
	var err error
	if r.steps, err = op.bind(r.in.Request); err == nil {
		err = r.commit(ctx, news)
	}
	return r.in, err
}

func checkNew(in *Intent) error {
	switch {
	case len(in.Request) > maxRequest:
		return fmt.Errorf("%w: request is %d bytes of JSON, over the limit of %d", ErrInvalid, len(in.Request), maxRequest)
	case len(in.Cites) > maxCites:
		return fmt.Errorf("%w: %d memories cited, over the limit of %d", ErrInvalid, len(in.Cites), maxCites)
	}
	return errors.Join(checkName("scope", in.Scope, maxName), checkName("id", in.ID, maxID))
}

// same compares decoded requests, so that adding a field to Req is no conflict.
func (op *Operation[Req, Res]) same(stored, given Req) bool {
	if op.action.Same != nil {
		return op.action.Same(stored, given)
	}
	a, errA := json.Marshal(stored)
	b, errB := json.Marshal(given)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// result turns the end of a run, and the error that cut it short, into what Do returns.
func (op *Operation[Req, Res]) result(r *run, cut error) (Result[Res], error) {
	result := Result[Res]{Verdict: r.in.Verdict(), Intent: r.in}
	known := r.in.Effects
	if len(r.uncommitted) > 0 {
		known, result.Verdict = r.uncommitted, NotApplied
		if standing(known) > 0 {
			result.Verdict = Applied
		}
	}
	if len(known) > 0 {
		first := max(0, slices.IndexFunc(known, func(e Receipt) bool { return !e.Reversed }))
		effect, err := op.effectOf(known[first])
		if err != nil && cut == nil {
			return result, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		result.Value = effect.Result
	}

	switch {
	case errors.Is(cut, ErrUncommitted):
		return result, cut
	case r.in.Status == StatusApplied:
		return result, nil
	case r.in.Status == StatusEscalated:
		return result, &outcomeError{ErrEscalated, r.in.Reason, r.cause}
	case r.in.Status == StatusNotApplied:
		return result, &outcomeError{ErrNotApplied, r.in.Reason, r.cause}
	case cut != nil:
		return result, &outcomeError{ErrPending, cut.Error(), cut}
	default:
		return result, &outcomeError{ErrPending, r.in.attemptSummary(), r.cause}
	}
}

// outcomeError is an outcome and its reason. A stored reason reads the same for
// every caller, and the cause is there for the caller that met it.
type outcomeError struct {
	outcome error
	reason  string
	cause   error
}

func (e *outcomeError) Error() string { return e.outcome.Error() + ": " + e.reason }

func (e *outcomeError) Unwrap() []error {
	if e.cause == nil {
		return []error{e.outcome}
	}
	return []error{e.outcome, e.cause}
}
