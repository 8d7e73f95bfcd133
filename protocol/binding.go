package protocol

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

var errBadResult = errors.New("the stored result does not fit the action")

// steps is one intent's action with the types erased, so that the state machine
// is not generic and a sweep can run every kind.
type steps interface {
	execute(ctx context.Context, in *Intent) (Receipt, error)
	verify(ctx context.Context, in *Intent) (finding, error)
	remember(Receipt) (Records, error)
	vouch(Receipt) (Receipt, error)
}

// finding is Evidence with its effects as receipts.
type finding struct {
	effects []Receipt
	absent  bool
	note    string
}

type binding[Req, Res any] struct {
	action  *Action[Req, Res]
	margin  time.Duration
	request Req
}

func (op *Operation[Req, Res]) bind(in *Intent) (steps, error) { return op.bindTyped(in) }

// bindTyped decodes the stored request even for the caller that supplied it, so
// that a first attempt sends just what a recovered one would.
func (op *Operation[Req, Res]) bindTyped(in *Intent) (*binding[Req, Res], error) {
	b := &binding[Req, Res]{action: &op.action, margin: op.policy.margin}
	if err := json.Unmarshal(in.Request, &b.request); err != nil {
		return nil, fmt.Errorf("decode the request: %w", err)
	}
	return b, nil
}

func (b *binding[Req, Res]) call(in *Intent) Call[Req] {
	marker := in.Key.Marker()
	return Call[Req]{
		Key:         in.Key,
		Request:     b.request,
		Marker:      marker,
		ProviderKey: providerKey(marker, in.lastAttempt().Generation),
		Since:       in.CreatedAt.Add(-b.margin),
	}
}

func (b *binding[Req, Res]) execute(ctx context.Context, in *Intent) (Receipt, error) {
	effect, err := b.action.Execute(ctx, b.call(in))
	if err != nil {
		return Receipt{}, err
	}
	return receiptOf(effect, "the provider's reply"), nil
}

func (b *binding[Req, Res]) verify(ctx context.Context, in *Intent) (finding, error) {
	evidence, err := b.action.Verify(ctx, b.call(in))
	if err != nil {
		return finding{}, err
	}
	found := finding{absent: evidence.Absent && len(evidence.Effects) == 0, note: evidence.Note}
	for _, effect := range evidence.Effects {
		found.effects = append(found.effects, receiptOf(effect, "found by the verifier"))
	}
	return found, nil
}

func (b *binding[Req, Res]) remember(receipt Receipt) (Records, error) {
	effect, err := effectOf[Res](receipt)
	if err != nil || b.action.Remember == nil {
		return Records{}, err
	}
	return b.action.Remember(b.request, effect), nil
}

func (b *binding[Req, Res]) vouch(receipt Receipt) (Receipt, error) {
	effect, err := effectOf[Res](receipt)
	if err != nil || b.action.Vouch == nil {
		return receipt, err
	}
	result, err := b.action.Vouch(b.request, effect.Result)
	if err == nil {
		receipt.Result, err = json.Marshal(result)
	}
	if err != nil {
		return receipt, fmt.Errorf("%w: %w", errBadResult, err)
	}
	return receipt, nil
}

func receiptOf[Res any](effect Effect[Res], source string) Receipt {
	evidence := cmp.Or(effect.Evidence, source)
	result, err := json.Marshal(effect.Result)
	if err != nil {
		// The effect has happened, so it is kept even without its result.
		evidence += "; its result could not be stored: " + err.Error()
	}
	return Receipt{
		ID:          storable(effect.ID, maxID),
		Result:      result,
		Evidence:    storable(evidence, maxDetail),
		Order:       effect.Order,
		Revision:    max(0, effect.Revision),
		Provisional: effect.Provisional,
		Reversed:    effect.Reversed,
	}
}

func effectOf[Res any](r Receipt) (Effect[Res], error) {
	effect := Effect[Res]{ID: r.ID, Evidence: r.Evidence, Order: r.Order, Revision: r.Revision, Provisional: r.Provisional, Reversed: r.Reversed}
	if len(r.Result) > 0 {
		if err := json.Unmarshal(r.Result, &effect.Result); err != nil {
			return effect, fmt.Errorf("%w: %w", errBadResult, err)
		}
	}
	return effect, nil
}
