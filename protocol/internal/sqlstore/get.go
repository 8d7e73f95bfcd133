package sqlstore

import (
	"context"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// readings are the intents that are being read. Callers that race for one action
// poll it together, and would otherwise open a connection each.
type readings struct {
	mu    sync.Mutex
	byKey map[protocol.Key]*reading
}

type reading struct {
	// done is closed once intent and ok are set.
	done   chan struct{}
	intent protocol.Intent
	ok     bool
}

// Get implements [protocol.Store].
func (s *Store) Get(ctx context.Context, key protocol.Key) (protocol.Intent, error) {
	// A reading that is under way may have missed a write that this caller knows of. The one after it cannot.
	for _, fresh := range [...]bool{false, true} {
		r, own := s.readings.join(key)
		if own {
			defer s.readings.finish(key, r)
			in, err := s.get(ctx, key)
			r.intent, r.ok = in, err == nil
			return in, err
		}
		select {
		case <-r.done:
			if fresh && r.ok {
				return r.intent, nil
			}
		case <-time.After(s.stallAfter):
			return s.get(ctx, key)
		case <-ctx.Done():
			return protocol.Intent{}, ctx.Err()
		}
	}
	return s.get(ctx, key)
}

func (s *Store) get(ctx context.Context, key protocol.Key) (protocol.Intent, error) {
	return firstRow(ctx, s, scanIntent, s.sql.Get.call(nil, key[:]))
}

func (rs *readings) join(key protocol.Key) (r *reading, own bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r = rs.byKey[key]; r != nil {
		return r, false
	}
	r = &reading{done: make(chan struct{})}
	rs.byKey[key] = r
	return r, true
}

func (rs *readings) finish(key protocol.Key, r *reading) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.byKey, key)
	close(r.done)
}
