package protocol

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// storeTries is how often in a row a write or a read may fail before the
	// caller is told. What is left undone stays in the store for a sweep.
	storeTries = 3
	storePause = 20 * time.Millisecond
)

// run is one caller's work on one intent.
type run struct {
	*Config
	waiters *waiters
	policy  *policy
	steps   steps

	// in is the intent as last read or written; asked is when that call began.
	in    Intent
	asked time.Time
	// waiter is set from the first nap on.
	waiter *waiter
	// cause is the error of this caller's latest attempt.
	cause error
	// uncommitted holds the effects that this caller knows of and failed to commit.
	uncommitted []Receipt
	// embedded spares a repeated commit a second call to the embedder.
	embedded *NewMemory
}

func (e *Engine) newRun(policy *policy, steps steps, in Intent) *run {
	return &run{Config: &e.config, waiters: &e.waiters, policy: policy, steps: steps, in: in}
}

// since measures on the monotonic clock and on the wall clock, and believes the
// longer: the monotonic one may stand still while a machine is suspended.
func (r *run) since(start time.Time) time.Duration {
	now := r.Clock.Now()
	return max(now.Sub(start), time.Duration(now.UnixNano()-start.UnixNano()))
}

// latest returns a time that the store's clock has not yet passed.
func (r *run) latest() time.Time { return r.in.ReadAt.Add(r.since(r.asked)) }

func (r *run) read(ctx context.Context) error {
	asked := r.Clock.Now()
	in, err := r.Store.Get(ctx, r.in.Key)
	if err == nil {
		r.in, r.asked = in, asked
	}
	return err
}

func (r *run) reload(ctx context.Context) error {
	for failures := 1; ; failures++ {
		err := r.read(ctx)
		if err == nil || errors.Is(err, ErrNotFound) || !r.retry(ctx, failures) {
			return err
		}
	}
}

// retry pauses after a failure, and reports whether to try again.
func (r *run) retry(ctx context.Context, failures int) bool {
	return failures < storeTries && r.Clock.Sleep(ctx, storePause<<failures) == nil
}

// errSettled is how a builder says that the intent, as it is, needs no write.
var errSettled = errors.New("nothing to write")

// update stores w, which build derives from r.in. Whatever goes wrong, it reads
// the intent back and asks build again, which is what makes an ambiguous failure
// safe: a write that did land is not built a second time.
func (r *run) update(ctx context.Context, w *Write, build func() error) error {
	for failures := 0; ; {
		err := build()
		if errors.Is(err, errSettled) {
			return nil
		}
		if err == nil {
			if err = r.write(ctx, w); err == nil {
				return nil
			}
			if r.read(ctx) == nil && r.in.Version != w.Intent.Version {
				continue
			}
		}
		if failures++; errors.Is(err, errBadResult) || !r.retry(ctx, failures) {
			return err
		}
	}
}

func (r *run) write(ctx context.Context, w *Write) error {
	asked := r.Clock.Now()
	w.Event.Detail = storable(w.Event.Detail, maxDetail)
	in, err := r.Store.Write(ctx, *w)
	if err != nil {
		return err
	}
	if r.in, r.asked = in, asked; r.settled() {
		r.waiters.tell(&r.in)
	}

	level := slog.LevelDebug
	if in.Status == StatusEscalated || w.Event.Transition == TransitionCorrected {
		level = slog.LevelWarn
	}
	if r.Logger.Enabled(ctx, level) {
		r.Logger.LogAttrs(ctx, level, "intent "+string(w.Event.Transition),
			slog.String("key", in.Key.String()), slog.String("kind", in.Kind),
			slog.String("status", string(in.Status)), slog.Int("attempts", len(in.Attempts)))
	}
	return nil
}

// updateUnchanged is update for a decision that rests on the version at hand.
func (r *run) updateUnchanged(ctx context.Context, w *Write) error {
	return r.update(ctx, w, func() error {
		if r.in.Version != w.Intent.Version {
			return errSettled
		}
		return nil
	})
}

// insist is update for what must be recorded even if the caller has left.
func (r *run) insist(ctx context.Context, w *Write, build func(context.Context) error) error {
	ctx, cancel := r.Clock.WithTimeout(context.WithoutCancel(ctx), r.StepTimeout)
	defer cancel()
	return r.update(ctx, w, func() error { return build(ctx) })
}
