package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	sweepPage = 100
	// sweepErrors is how many errors a sweep returns; the count has them all.
	sweepErrors = 10
	decayPage   = 1000
)

// Swept counts the intents that a sweep looked at, by what became of them.
type Swept struct {
	Final     int
	Escalated int
	Waiting   int
	// Failed counts those on which the store, the verifier or the embedder failed.
	// They are tried again later.
	Failed int
}

// Sweep looks once at each due intent of the registered kinds. It finishes those
// whose caller never came back, weighs escalated ones again, and rechecks closed
// ones for late effects and reversals. It never waits for a ground, and one
// intent's error does not stop it. Any number of sweeps may run at once.
func (e *Engine) Sweep(ctx context.Context) (Swept, error) {
	names, kinds := e.registered()
	var (
		swept Swept
		errs  []error
		began time.Time
	)
	for more := len(kinds) > 0; more; {
		asked := e.config.Clock.Now()
		page, err := e.config.Store.Due(ctx, names, sweepPage)
		if err != nil {
			return swept, errors.Join(append(errs, fmt.Errorf("list the due intents: %w", err))...)
		}
		more = len(page) == sweepPage
		for _, in := range page {
			if began.IsZero() {
				began = in.ReadAt
			}
			if in.Due.After(began) || ctx.Err() != nil {
				return swept, errors.Join(append(errs, ctx.Err())...)
			}
			k := kinds[slices.Index(names, in.Kind)]
			r := e.newRun(k.policy, nil, in)
			r.asked = asked
			rescheduled, err := r.sweep(ctx, k)
			// An intent that is still due would come back on the next page for ever.
			more = more && rescheduled
			swept.count(r.in.Status, err)
			if err != nil && len(errs) < sweepErrors {
				errs = append(errs, fmt.Errorf("intent %s: %w", in.Key, err))
			}
		}
	}
	return swept, errors.Join(errs...)
}

// Maintain sweeps, and lets expired memories decay, at this interval until ctx
// ends. It logs errors, and returns the context's.
func (e *Engine) Maintain(ctx context.Context, interval time.Duration) error {
	if interval <= 0 {
		return fmt.Errorf("%w: the interval must be positive", ErrInvalid)
	}
	for {
		_, sweepErr := e.Sweep(ctx)
		if err := errors.Join(sweepErr, e.decay(ctx, interval)); err != nil && ctx.Err() == nil {
			e.config.Logger.WarnContext(ctx, "sweep failed", "error", err)
		}
		if err := e.config.Clock.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// decay goes on while there is more, but no longer than the next sweep should wait.
func (e *Engine) decay(ctx context.Context, limit time.Duration) error {
	for began := e.config.Clock.Now(); ; {
		n, err := e.config.Store.Decay(ctx, decayPage)
		if err != nil || n < decayPage || e.config.Clock.Now().Sub(began) >= limit {
			return err
		}
	}
}

func (s *Swept) count(status Status, err error) {
	switch {
	case err != nil:
		s.Failed++
	case status.Final():
		s.Final++
	case status == StatusEscalated:
		s.Escalated++
	default:
		s.Waiting++
	}
}

// sweep looks at one due intent and sets when it is due again.
func (r *run) sweep(ctx context.Context, k kind) (rescheduled bool, err error) {
	var due time.Time
	if r.steps, err = k.bind(r.in.Request); err == nil {
		due, err = r.revisit(ctx)
	}
	if next := r.policy.nextLook(&r.in); err != nil && (due.IsZero() || !due.After(r.in.ReadAt)) || due.After(next) {
		due = next
	}
	if due.Equal(r.in.Due) {
		return true, err
	}
	dueErr := r.Store.Reschedule(ctx, r.in.Key, r.in.Version, due)
	return dueErr == nil, errors.Join(err, dueErr)
}

func (r *run) revisit(ctx context.Context) (due time.Time, err error) {
	if !r.settled() {
		due, l, err := r.advance(ctx, true)
		return due, errors.Join(err, l.err)
	}
	if r.policy.watchUntil(&r.in).IsZero() {
		return time.Time{}, nil
	}
	began := r.in.ReadAt
	l := r.look(ctx)
	if l.err != nil {
		return time.Time{}, l.err
	}
	if err := r.commit(ctx, l.effects); err != nil {
		return time.Time{}, err
	}
	switch {
	case !r.settled() && r.in.Status != StatusEscalated:
		return r.in.Due, nil // reopened meanwhile, by an operator
	case r.in.Status.Final() && !began.Before(r.policy.watchUntil(&r.in)):
		return time.Time{}, nil
	}
	return r.policy.due(&r.in), nil
}
