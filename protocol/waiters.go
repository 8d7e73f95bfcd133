package protocol

import (
	"context"
	"slices"
	"sync"
	"time"
)

// waiters are an engine's callers that sleep until an intent has an outcome. One
// that the same engine stores is handed to them at once; any other they poll for.
type waiters struct {
	mu    sync.Mutex
	byKey map[Key][]*waiter
}

type waiter struct {
	wake context.CancelFunc
	// outcome is set before wake is called.
	outcome *Intent
}

func (ws *waiters) add(key Key, w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byKey == nil {
		ws.byKey = map[Key][]*waiter{}
	}
	ws.byKey[key] = append(ws.byKey[key], w)
}

// remove returns the outcome that the waiter was handed, or nil.
func (ws *waiters) remove(key Key, w *waiter) *Intent {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if rest := slices.DeleteFunc(ws.byKey[key], func(other *waiter) bool { return other == w }); len(rest) > 0 {
		ws.byKey[key] = rest
	} else {
		delete(ws.byKey, key)
	}
	return w.outcome
}

func (ws *waiters) tell(in *Intent) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byKey[in.Key] {
		outcome := *in
		w.outcome = &outcome
		w.wake()
	}
}

// nap sleeps and then reads the intent again, unless it is handed the outcome first.
func (r *run) nap(ctx context.Context, d time.Duration) error {
	napCtx, wake := context.WithCancel(ctx)
	defer wake()
	w := &waiter{wake: wake}
	r.waiters.add(r.in.Key, w)
	_ = r.Clock.Sleep(napCtx, d)
	if outcome := r.waiters.remove(r.in.Key, w); outcome != nil {
		r.in = *outcome
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.reload(ctx)
}
