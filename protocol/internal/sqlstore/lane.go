package sqlstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

const maxBatchBytes = 4 << 20

// lane is group commit without a timer. It runs one transaction at a time, and
// the writes that arrive meanwhile go together in the next.
type lane struct {
	store *Store
	limit int

	mu      sync.Mutex
	busy    bool
	waiting []*waiter
}

type waiter struct {
	*write
	ctx  context.Context
	done chan outcome
	// rivals expect the same version of the same intent, so they cannot win as well.
	rivals []*waiter
}

type outcome struct {
	intent protocol.Intent
	err    error
	// refused says that nothing was written, perhaps because of someone else's row.
	refused bool
}

func (l *lane) write(ctx context.Context, w *write) (protocol.Intent, error) {
	if err := ctx.Err(); err != nil {
		return protocol.Intent{}, err
	}
	me := &waiter{write: w, ctx: ctx, done: make(chan outcome, 1)}
	var o outcome
	if l.enter(me) {
		// A lone caller runs its own write, which spares it two goroutine switches.
		if l.run(ctx, []*waiter{me}) {
			l.handOver()
		}
		o = <-me.done
	} else {
		select {
		case o = <-me.done:
		case <-ctx.Done():
			return protocol.Intent{}, ctx.Err()
		}
	}
	if o.refused {
		return l.store.writeAlone(ctx, w)
	}
	return o.intent, o.err
}

// enter takes the lane if it is free, and otherwise joins the queue.
func (l *lane) enter(w *waiter) (taken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy {
		l.waiting = append(l.waiting, w)
		return false
	}
	l.busy = true
	return true
}

// handOver frees the lane, or leaves it to a goroutine that lives while writes are waiting.
func (l *lane) handOver() {
	waiters := l.next()
	if len(waiters) == 0 {
		return
	}
	go func() {
		for len(waiters) > 0 && l.runForAll(waiters) {
			waiters = l.next()
		}
	}()
}

// next takes a batch from the queue, or frees the lane if there is none.
func (l *lane) next() (waiters []*waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.busy = false
		return nil
	}
	var (
		later []*waiter
		size  int
		byKey = make(map[protocol.Key]*waiter)
	)
	for _, w := range l.waiting {
		first := byKey[w.Intent.Key]
		switch {
		case w.ctx.Err() != nil:
		case first != nil && first.Intent.Version == w.Intent.Version:
			first.rivals = append(first.rivals, w)
		case first != nil, len(waiters) == l.limit, size >= maxBatchBytes:
			later = append(later, w)
		default:
			waiters, size, byKey[w.Intent.Key] = append(waiters, w), size+w.size(), w
		}
	}
	l.waiting, l.busy = later, len(waiters) > 0
	return waiters
}

// runForAll runs a batch under a context that ends only when all its callers have left.
func (l *lane) runForAll(waiters []*waiter) (stillHeld bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var present atomic.Int64
	present.Store(1)
	leave := func() {
		if present.Add(-1) == 0 {
			cancel()
		}
	}
	for _, w := range waiters {
		present.Add(1)
		defer context.AfterFunc(w.ctx, leave)()
		for _, rival := range w.rivals {
			present.Add(1)
			defer context.AfterFunc(rival.ctx, leave)()
		}
	}
	leave()
	return l.run(ctx, waiters)
}

// run commits a batch and answers its waiters. It reports whether the caller still holds the lane.
func (l *lane) run(ctx context.Context, waiters []*waiter) (stillHeld bool) {
	stall := time.AfterFunc(l.store.stallAfter, l.handOver)
	writes := make([]*write, len(waiters))
	for i, w := range waiters {
		writes[i] = w.write
	}
	b := l.store.newBatch(writes)
	err := l.store.commit(ctx, Transaction{Calls: b.calls, Shared: true}, b.reset)
	failed := outcome{err: err, refused: err != nil && l.store.driver.Classify(err) == Refused}
	for _, w := range waiters {
		own, rivals := failed, failed
		if err == nil {
			own.intent, own.err = b.result(w.write)
			rivals.err = protocol.ErrStale
		}
		w.done <- own
		for _, rival := range w.rivals {
			rival.done <- rivals
		}
	}
	return stall.Stop()
}
