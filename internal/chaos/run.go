package chaos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/activity"
	"github.com/anchor-harness/anchor/internal/tracer"
	"github.com/anchor-harness/anchor/scenarios/history"
)

var errSettle = errors.New("the run did not end")

// run is the command under one plan, in a world of its own.
type run struct {
	*Options
	search *search
	plan   faults.Plan
	ctx    context.Context
	// end stops the run, and kills its processes.
	end   context.CancelCauseFunc
	tasks sync.WaitGroup

	world
	workers [2]*worker
	output  output

	// mu guards the rest, and the workers.
	mu sync.Mutex
	timekeeping
	injector *faults.Injector
	// hits counts the calls that the current lasting faults have struck.
	hits    int
	trace   trace
	history history.History
	ledger  ledger
	inbox   inbox
	held    []*heldCall
	// holds counts the faults that are keeping the program waiting.
	holds int
	// lockstep keeps two workers at the same call for as long as that works.
	lockstep bool
	// startsUpUntil names the step before which no call to a store counts.
	startsUpUntil string
	// overtaken says that something went on while a call was kept waiting, and handledSignal that SIGTERM did not simply end a process.
	overtaken     bool
	handledSignal bool
	failure       error
	doubts        []string
}

// timekeeping is the state of a run's clock.
type timekeeping struct {
	began time.Time
	// tracer is nil if the program is not traced. offset is how far ahead its clock began.
	tracer   *tracer.Tracer
	offset   time.Duration
	activity activity.Tracker
	waiters  []*waiter
	poked    chan struct{}
	// skewed says that the clock has left behind a server which keeps its own.
	skewed bool
	// Between these times it may jump for a process that backs off.
	backoffFrom, backoffUntil time.Duration

	stride   stride
	watchFor watchLength

	// jumps counts those since the last progress.
	jumps         int
	progressCount int
	progressReal  time.Time
	// disturbedAt is when the last fault ended, or the last new effect was made.
	progressAt, wroteAt, disturbedAt time.Duration
}

// start is how a run begins: how far ahead its clock is, its deliveries if they come in another order, and how a server is watched.
type start struct {
	ahead      time.Duration
	deliveries []faults.Delivery
	watch      watchLength
	// keep, if set, gets what the program has written when it is killed. Another run can begin with that as migrated.
	keep, migrated *migrated
}

// play makes one run. An error means that the harness could not do its work.
func (s *search) play(ctx context.Context, plan faults.Plan, from start) (*outcome, error) {
	options := s.Options
	if from.deliveries != nil {
		options.Deliveries = from.deliveries
	}
	r := &run{Options: &options, search: s, plan: plan, injector: faults.NewInjector(plan, s.lasting())}
	r.watchFor = from.watch
	r.id, r.began, r.poked = strings.ToLower(rand.Text()[:12]), time.Now(), make(chan struct{}, 1)
	r.ctx, r.end = context.WithCancelCause(ctx)
	defer r.end(nil)
	for i := range r.workers {
		r.workers[i] = newWorker(r, i)
	}
	if from.migrated != nil {
		r.skipStartUp(from.migrated)
	}
	var err error
	if r.dir, err = os.MkdirTemp(s.Scratch, "state-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.dir)

	overdue := fmt.Errorf("%w within %v (--settle)", errSettle, s.Settle)
	limit := time.AfterFunc(s.Settle, func() { r.end(overdue) })
	defer limit.Stop()
	defer r.activity.Busy()()
	var end ending
	if err = r.open(from.ahead); err == nil {
		limit.Reset(s.Settle + r.realWaits())
		started := time.Now()
		if from.keep != nil {
			r.keep(from.keep)
		} else {
			end = r.work()
		}
		end.cut, end.took = context.Cause(r.ctx), time.Since(started)
	}
	err = errors.Join(err, r.close())
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case r.failure != nil:
		return nil, r.failure
	case err != nil:
		return nil, err
	}
	return r.outcome(end)
}

// realWaits is how long the harness itself may hold up the run.
func (r *run) realWaits() time.Duration {
	if r.search.sharesClock() {
		return 0
	}
	total := r.Reversal
	for _, f := range r.plan {
		total += r.downtime()
		if !r.search.traced {
			total += f.Params.Down + f.Params.Silent
		}
		if needTwo.Has(f.Kind) {
			total += r.search.freeze() + 2*r.search.patience()
		}
	}
	return total
}

// add appends to the history. The lock is held.
func (r *run) add(event history.Event) {
	event.At = r.now()
	r.history = append(r.history, event)
	if event.Type != history.Called && event.Type != history.Observed || event.Fault != "" {
		r.progress()
	}
	r.signal()
}

func (r *run) record(event history.Event) { r.locked(func() { r.add(event) }) }

// locked makes a change under the lock, and wakes those who wait for it.
func (r *run) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.signal()
}

// is reports whether the condition holds now.
func (r *run) is(condition func() bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return condition()
}

// hold notes that a fault keeps the program waiting, until release is called. The program's time to recover begins then.
func (r *run) hold() (release func()) {
	r.locked(func() { r.holds++ })
	return func() {
		r.locked(func() {
			r.holds--
			r.disturbedAt = r.now()
			r.progress()
		})
	}
}

// fail ends the whole search.
func (r *run) fail(err error) {
	r.locked(func() {
		if r.failure == nil {
			r.failure = err
		}
	})
	r.end(err)
}

// trouble is a flaw in the set-up if the run is clean, and otherwise a reason why it cannot pass.
func (r *run) trouble(err error) {
	if len(r.plan) == 0 {
		r.fail(err)
		return
	}
	r.doubt(err.Error())
}

func (r *run) doubt(reason string) {
	r.locked(func() {
		if !slices.Contains(r.doubts, reason) {
			r.doubts = append(r.doubts, reason)
		}
	})
}
