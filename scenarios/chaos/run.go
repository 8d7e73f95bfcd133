package chaos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/faults/process"
	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

const (
	longestSpell = 10 * time.Second
	// spellHits ends a lasting fault sooner, for a program that retries without pause.
	spellHits = 25
	// maxCalls and maxEffects end a run that has run away.
	maxCalls   = 500_000
	maxEffects = 10_000
)

var (
	errSettle  = errors.New("the run did not end")
	errCalls   = fmt.Errorf("the command made more than %d calls", maxCalls)
	errEffects = fmt.Errorf("the command asked for more than %d effects", maxEffects)
)

// run is the command under one plan, in a world of its own.
type run struct {
	*Options
	search *search
	plan   faults.Plan

	id, dir, database string
	ledger            *ledger
	workers           [2]*worker
	log               process.Log
	spoke             atomic.Bool
	began             time.Time

	ctx context.Context
	// end stops the run, and kills its processes.
	end                    context.CancelCauseFunc
	running                sync.WaitGroup
	outsiderEnv, readerEnv func() ([]string, error)

	mu sync.Mutex
	// changed is closed and replaced at each event.
	changed  chan struct{}
	injector *faults.Injector
	trace    trace
	history  history.History
	held     []*heldCall
	closers  []func()
	failure  error
	doubts   []string
	// hits counts the calls that the current lasting faults have struck.
	hits int
	// lockstep keeps two workers at the same call for as long as that works.
	lockstep bool
	// active is when something last happened that a server may yet respond to.
	active time.Duration
	// final says that a server's records were final when last read, and finalAt since when.
	final      bool
	finalAt    time.Duration
	leftBehind bool
}

// play makes one run. An error means that the harness could not do its work.
func (s *search) play(ctx context.Context, plan faults.Plan) (o *outcome, err error) {
	r := &run{
		Options: &s.Options, search: s, plan: plan, id: strings.ToLower(rand.Text()[:12]), began: time.Now(),
		injector: faults.NewInjector(plan, s.spell()), changed: make(chan struct{}), trace: newTrace(),
	}
	r.ledger = newLedger(provider.New(s.Provider.traits(), r.now))
	r.outsiderEnv = sync.OnceValues(func() ([]string, error) { return r.connect(nil, true) })
	r.readerEnv = sync.OnceValues(func() ([]string, error) { return r.connect(readerGate{run: r}, true) })
	for i := range r.workers {
		r.workers[i] = newWorker(r, i)
	}
	r.ctx, r.end = context.WithCancelCause(ctx)
	defer r.end(nil)

	if r.dir, err = os.MkdirTemp(s.dir, "state-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.dir)
	if s.DB != "" {
		scratch, err2 := testdb.NewDatabase(ctx, s.DB)
		if err2 != nil {
			return nil, err2
		}
		defer func() { err = errors.Join(err, scratch.Drop()) }()
		r.database = scratch.Target
	}

	overdue := fmt.Errorf("%w within %v (--settle)", errSettle, s.Settle)
	limit := time.AfterFunc(s.Settle, func() { r.end(overdue) })
	defer limit.Stop()
	if err := r.setUp(); err != nil {
		r.close()
		return nil, err
	}
	limit.Reset(s.Settle + s.waits(plan))
	started := r.now()
	var result ending
	if r.Serve {
		result = r.serve()
	} else {
		result = r.runToExit()
	}
	result.cut, result.took = context.Cause(r.ctx), r.now()-started
	if r.Serve && result.cut == nil {
		result.took = r.finalAt - started
	}
	r.close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case r.failure != nil:
		return nil, r.failure
	}
	return r.outcome(result)
}

// spell is the longest that a lasting fault goes on, or a request is held.
func (o *Options) spell() time.Duration { return min(longestSpell, o.Settle/3) }

// downtime is how long a killed worker stays down: until its keys have expired, if that is soon enough to wait for.
func (o *Options) downtime() time.Duration {
	if lifetime := o.Provider.KeyLifetime.Duration; lifetime <= longestSpell {
		return lifetime
	}
	return 0
}

// waits is how long the harness itself may hold up a run with this plan.
func (s *search) waits(plan faults.Plan) time.Duration {
	total := s.Provider.Reversal.Duration
	for _, f := range plan {
		if total += s.downtime(); needsTwo(f.Kind) {
			total += s.Freeze + 2*s.patience()
		}
	}
	return total
}

func (r *run) setUp() error {
	for _, u := range r.Upstreams {
		if u.Reset != "" {
			if _, err := r.shell("the reset command of "+u.Env, u.Reset, []string{u.Env + "=" + u.URL}); err != nil {
				return err
			}
		}
	}
	if r.SetupSQL != "" {
		conn, err := testdb.Connect(r.ctx, r.database)
		if err != nil {
			return err
		}
		defer conn.Close(r.ctx)
		if err := conn.PgConn().Exec(r.ctx, r.SetupSQL).Close(); err != nil {
			return fmt.Errorf("--setup: %w", err)
		}
	}
	if r.SetupCmd != "" {
		return r.outside("--setup-cmd", r.SetupCmd)
	}
	return nil
}

// ending is how a run's phases ended.
type ending struct {
	records *records
	// unread is why the records are missing, and cut why the run was stopped.
	unread, cut error
	took        time.Duration
}

// runToExit supervises the command until it has succeeded or its restarts are spent.
func (r *run) runToExit() (result ending) {
	for again := false; ; again = true {
		if r.Submit != "" {
			// A queue may well refuse a job that it has seen.
			if err := r.outside("--submit", r.Submit); err != nil && !again && r.ctx.Err() == nil {
				r.fail(err)
			}
		}
		if again {
			r.workers[0].launch(faults.Redeliver)
		} else {
			r.startWorkers()
		}
		r.awaitWorkers()
		if r.ctx.Err() != nil || r.spent() != nil || r.mark(faults.Finish) != faults.Redeliver {
			break
		}
	}
	r.calm()
	if strikes(r.plan, faults.Reverse) && r.spent() == nil {
		// Only a later pass can learn of a reversal.
		r.workers[0].launch(faults.None)
		r.awaitWorkers()
	}
	if r.Records != "" && r.ctx.Err() == nil {
		read, err := r.readRecords()
		if result.unread = err; err == nil {
			result.records = &read
		}
	}
	return result
}

func (r *run) awaitWorkers() {
	r.wait(math.MaxInt64, func() bool {
		return !slices.ContainsFunc(r.workers[:], func(w *worker) bool { return w.supervised || w.holds > 0 })
	})
}

// startStep is the step at which two workers can be started together.
var startStep = faults.Step{Name: "queue.start"}

func (r *run) startWorkers() {
	if r.Workers > 1 && r.mark(startStep) == faults.SecondWorker {
		r.mu.Lock()
		r.lockstep = true
		r.mu.Unlock()
		defer r.workers[1].launch(faults.SecondWorker)
	}
	r.workers[0].launch(faults.None)
}

// mark passes a step that is no call.
func (r *run) mark(step faults.Step) faults.Kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	fired := r.injector.Fired()
	fault := r.injector.Decide(r.workers[0].name, step, r.now())
	r.trace.leave(r.trace.enter(step, fired, fault), faults.Outcome{Count: 1})
	return fault
}

func strikes(plan faults.Plan, kinds ...faults.Kind) bool {
	return slices.ContainsFunc(plan, func(f faults.Fault) bool { return slices.Contains(kinds, f.Kind) })
}

// spent returns a worker whose restarts ran out, if there is one.
func (r *run) spent() *worker {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.workers {
		if w.spent {
			return w
		}
	}
	return nil
}

// calm ends the faults, delivers what was held, and waits for calls that are
// under way and for the provider. It reports whether any of that was news.
func (r *run) calm() (stirred bool) {
	if r.ctx.Err() != nil {
		return false
	}
	r.mu.Lock()
	r.injector.Calm()
	r.add(history.Event{Type: history.Calm})
	held := r.held
	r.mu.Unlock()
	for _, call := range held {
		call.deliver()
	}
	if !r.Serve {
		// A request that was sent and not waited for still has its effect.
		r.wait(r.Settle, func() bool {
			return !slices.ContainsFunc(slices.Concat(r.workers[0].open, r.workers[1].open), func(c openCall) bool { return c.step.Writes })
		})
	}
	if strikes(r.plan, faults.Reverse) {
		r.sleep(r.ledger.QuietAt() - r.now())
		return true
	}
	return len(held) > 0
}

// close kills what still runs, and returns once nothing can change the run any more.
func (r *run) close() {
	r.mu.Lock() // so that no worker is being launched
	r.end(nil)
	r.mu.Unlock()
	r.running.Wait()
	for _, closer := range r.closers {
		closer()
	}
	for _, call := range r.held {
		call.drop()
	}
}

func (r *run) onEnd(closer func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closers = append(r.closers, closer)
}

func (r *run) now() time.Duration { return time.Since(r.began) }

// add appends to the history. The lock is held.
func (r *run) add(event history.Event) {
	event.At = r.now()
	if r.history = append(r.history, event); event.Type != history.Called || event.Fault != "" {
		r.active = event.At
	}
	r.signal()
}

func (r *run) record(event history.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(event)
}

// signal wakes those who wait. The lock is held.
func (r *run) signal() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// wait reports whether done, which is called under the lock, came true within the limit.
func (r *run) wait(limit time.Duration, done func() bool) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		r.mu.Lock()
		met, changed := done(), r.changed
		r.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-timer.C:
			return false
		case <-r.ctx.Done():
			return false
		}
	}
}

func (r *run) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
}

// fail ends the whole search.
func (r *run) fail(err error) {
	r.mu.Lock()
	if r.failure == nil {
		r.failure = err
	}
	r.mu.Unlock()
	r.end(err)
}

// trouble is a flaw in the set-up if the run is clean, and otherwise a reason why it cannot pass.
func (r *run) trouble(err error) {
	if len(r.plan) == 0 {
		r.fail(err)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.doubts, err.Error()) {
		r.doubts = append(r.doubts, err.Error())
	}
}
