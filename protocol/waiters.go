package protocol

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// waiters are an engine's callers that sleep until an intent has an outcome. One
// that the same engine stores is handed to them at once; any other they poll for.
type waiters struct {
	mu    sync.Mutex
	byKey map[Key][]*waiter
}

type waiter struct {
	// ctx ends when wake is called, which is after outcome is set.
	ctx     context.Context
	wake    context.CancelFunc
	outcome atomic.Pointer[Intent]
}

func (ws *waiters) add(key Key, w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byKey == nil {
		ws.byKey = map[Key][]*waiter{}
	}
	ws.byKey[key] = append(ws.byKey[key], w)
}

func (ws *waiters) remove(key Key, w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if rest := slices.DeleteFunc(ws.byKey[key], func(other *waiter) bool { return other == w }); len(rest) > 0 {
		ws.byKey[key] = rest
	} else {
		delete(ws.byKey, key)
	}
}

func (ws *waiters) tell(in *Intent) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byKey[in.Key] {
		outcome := *in
		w.outcome.Store(&outcome)
		w.wake()
	}
}

// nap sleeps and then reads the intent again, unless it is handed the outcome first.
// The caller stays among the waiters until stopWaiting, so it misses none between naps.
func (r *run) nap(ctx context.Context, d time.Duration) error {
	if r.waiter == nil {
		r.waiter = new(waiter)
		r.waiter.ctx, r.waiter.wake = context.WithCancel(ctx)
		r.waiters.add(r.in.Key, r.waiter)
	}
	_ = r.Clock.Sleep(r.waiter.ctx, d)
	if outcome := r.waiter.outcome.Load(); outcome != nil {
		r.in = *outcome
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.reload(ctx)
}

func (r *run) stopWaiting() {
	if r.waiter != nil {
		r.waiters.remove(r.in.Key, r.waiter)
		r.waiter.wake()
	}
}
