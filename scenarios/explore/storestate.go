package explore

import (
	"context"
	"math"
	"reflect"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// mappedStore is the store as an actor reaches it in a run that is being mapped. It keeps up
// the store's digest, which says what is stored, but not who wrote it or after what trouble.
type mappedStore struct {
	protocol.Store
	writer *actor
}

// attached is what a write stores beside its intent.
type attached struct {
	key         protocol.Key
	at          time.Duration
	event       protocol.Event
	deltas      []protocol.Delta
	assignments []protocol.Assignment
	memory      *protocol.NewMemory
}

func (s mappedStore) Write(ctx context.Context, w protocol.Write) (protocol.Intent, error) {
	a := s.writer
	if w.Join != nil {
		// It runs in the actor, which so learns that the write arrived, even if the reply is lost.
		a.learn(uint64(a.private.store))
	}
	in, err := s.Store.Write(ctx, w)
	if err == nil {
		a.shared.attached = a.shared.attached.data(reflect.ValueOf(&attached{in.Key, a.now, w.Event, w.Deltas, w.Assignments, w.Memory}))
		if w.Join != nil {
			// The events of the intents that it enqueued follow from the writer's variables.
			a.shared.attached = a.shared.attached.and(a.private.told).and(a.shared.intents)
		}
		a.readIntents()
	}
	return in, err
}

func (s mappedStore) Reschedule(ctx context.Context, key protocol.Key, version int64, due time.Time) error {
	defer s.writer.readIntents()
	return s.Store.Reschedule(ctx, key, version, due)
}

func (s mappedStore) Decay(ctx context.Context, limit int) (int, error) {
	deleted, err := s.Store.Decay(ctx, limit)
	if a := s.writer; deleted > 0 {
		a.shared.attached = a.shared.attached.with(uint64(deleted)).with(uint64(a.now))
	}
	return deleted, err
}

func (w *world) readIntents() {
	intents, _ := w.memory.List(context.Background(), protocol.Filter{Limit: math.MaxInt})
	for i := range intents {
		intents[i].ReadAt = time.Time{}
	}
	w.shared.intents = digest(0).data(reflect.ValueOf(intents))
}
