package faults

import (
	"context"
	"errors"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// What a subject sees of a fault. A lost request, a lost reply and a late
// delivery all look the same, as they do in life.
var (
	ErrNoReply     = errors.New("the connection was lost before a reply came")
	ErrAmbiguous   = errors.New("the server failed, and the result is ambiguous")
	ErrUnavailable = errors.New("the service is unavailable")
	ErrRolledBack  = errors.New("the write failed, and the transaction was rolled back")
	ErrKilled      = errors.New("the process was killed")
)

// Gate is a runner's hold on one actor. The seams make what happens to a call;
// the gate makes what happens to the process: kills, freezes and other workers.
type Gate interface {
	// Enter comes before a step, blocks for as long as the runner likes, and
	// returns the fault that the step meets. An error means that the actor is dead.
	Enter(step Step) (Kind, error)
	// Leave comes after a step that was entered. An error means that the actor is dead.
	Leave(step Step, fault Kind, outcome Outcome) error
	// Hold takes a store call that was held back, to be made later.
	Hold(step Step, deliver func())
}

// OpenGate lets every step through, unrecorded.
type OpenGate struct{}

// Enter implements [Gate].
func (OpenGate) Enter(Step) (Kind, error) { return None, nil }

// Leave implements [Gate].
func (OpenGate) Leave(Step, Kind, Outcome) error { return nil }

// Hold implements [Gate].
func (OpenGate) Hold(_ Step, deliver func()) { deliver() }

// Outcome is what the other side made of a call, whether or not the caller hears of it.
type Outcome struct {
	Detail string
	Count  int
	Err    string
	// Unchanged says that a step that might have written is known not to have.
	Unchanged bool
}

// through makes one call under whatever fault it meets. The call itself sees
// the fault too, for those that only it can make. It stores its answer in reply,
// which is cleared if the caller is to get an error.
func through[T any](gate Gate, step Step, reply *T, call func(Kind) (Outcome, error)) error {
	err := pass(gate, step, call)
	if err != nil {
		var zero T
		*reply = zero
	}
	return err
}

func pass(gate Gate, step Step, call func(Kind) (Outcome, error)) error {
	fault, err := gate.Enter(step)
	if err != nil {
		return err
	}

	var outcome Outcome
	switch fault {
	case LoseRequest:
		err, outcome.Unchanged = ErrNoReply, true
	case Outage, ReadOnly:
		err, outcome.Unchanged = ErrUnavailable, true
	default:
		if outcome, err = call(fault); err != nil {
			outcome = Outcome{Err: err.Error(), Unchanged: errors.Is(err, protocol.ErrStale)}
		}
	}
	if dead := gate.Leave(step, fault, outcome); dead != nil {
		return dead
	}

	switch {
	case fault == LoseReply, fault == LoseReplies, fault == Delay:
		return ErrNoReply
	case fault == ErrorAfter && err == nil:
		return ErrAmbiguous
	}
	return err
}

var (
	actStep    = Step{Seam: Provider, Name: provider.ActStep, Writes: true, Holdable: true}
	listStep   = Step{Seam: Provider, Name: provider.ListStep}
	cancelStep = Step{Seam: Provider, Name: provider.CancelStep, Writes: true}
	embedStep  = Step{Seam: Embedder, Name: "embedder.embed"}
)

// ProviderSeam is the provider as one actor reaches it.
type ProviderSeam struct {
	Gate     Gate
	Provider *provider.Provider
}

// Act implements [provider.API].
func (s *ProviderSeam) Act(_ context.Context, request provider.Request) (entry provider.Entry, err error) {
	err = through(s.Gate, actStep, &entry, func(fault Kind) (Outcome, error) {
		twist := provider.Straight
		switch fault {
		case Delay:
			s.Provider.Hold(request)
			return Outcome{}, nil
		case Refuse:
			twist = provider.Refuse
		case ErrorAfter:
			twist = provider.FailAfter
		case ErrorBefore:
			twist = provider.FailBefore
		case Reverse:
			twist = provider.ReverseLater
		}
		entry, err = s.Provider.Receive(request, twist)
		outcome := Outcome{Detail: entry.ID, Count: 1}
		if entry.Replayed {
			outcome.Count = 0
		}
		return outcome, err
	})
	return entry, err
}

// List implements [provider.API].
func (s *ProviderSeam) List(_ context.Context, query provider.Query) (page provider.Page, err error) {
	err = through(s.Gate, listStep, &page, func(Kind) (Outcome, error) {
		page, err = s.Provider.List(query)
		return Outcome{Count: len(page.Entries)}, err
	})
	return page, err
}

// Cancel implements [provider.API].
func (s *ProviderSeam) Cancel(_ context.Context, id string) error {
	return pass(s.Gate, cancelStep, func(Kind) (Outcome, error) { return Outcome{Detail: id}, s.Provider.Cancel(id) })
}

// EmbedderSeam is an embedder as one actor reaches it.
type EmbedderSeam struct {
	Gate Gate
	protocol.Embedder
}

// Embed implements [protocol.Embedder].
func (s *EmbedderSeam) Embed(ctx context.Context, text string) (vector protocol.Vector, err error) {
	err = through(s.Gate, embedStep, &vector, func(Kind) (Outcome, error) {
		vector, err = s.Embedder.Embed(ctx, text)
		return Outcome{}, err
	})
	return vector, err
}
