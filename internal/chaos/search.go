package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dataset"
	"github.com/anchor-harness/anchor/internal/tracer"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

const (
	// maxOverdue ends a search in which run after run hangs.
	maxOverdue = 8
	// maxPlans is the most plans with one number of faults.
	maxPlans = 1_000_000
)

var (
	errBudget      = errors.New("the time budget ran out")
	errInterrupted = errors.New("the search was interrupted")
	errOverdue     = fmt.Errorf("the search stopped after %d runs that did not end", maxOverdue)
)

// search is what the runs of one command share.
type search struct {
	Options
	surroundings
	discovery
	remarks remarks
	// orders holds a func() bool for each other order of the deliveries, which reports whether its ending is accepted.
	orders sync.Map
	// migrated, if set, is what runs can begin from.
	migrated *migrated
}

// surroundings is what the boundaries and the machine allow.
type surroundings struct {
	traced bool
	// untraceable is why tracing was asked for in vain.
	untraceable error
	// shared names what all runs meet in, and ownClock a server that keeps its own time.
	shared, ownClock string
	// unowned says that the program talks to a server which is no boundary, and whose replies we cannot wait for.
	unowned atomic.Bool
	hidden  []string
	allowed allowedHosts
	saved   []*savedPath
}

// discovery is what the clean runs have shown.
type discovery struct {
	lanes     int
	clean     []*outcome
	cleanTime time.Duration
	// workTime is how long the jobs take, on the run's clock.
	workTime  time.Duration
	expected  expectation
	noEffects bool
	// randomNames says that jobs have other names in two runs of the same day.
	randomNames bool
	baseline    *dataset.Baseline
	// plainClock says that the clean runs agree only if their clocks are left near the real time.
	plainClock bool
	// varying holds the steps that the clean runs made a different number of times.
	varying map[string]bool
	// idleTomorrow says that a script which is judged on its data changes nothing if it is run again on the next day.
	idleTomorrow bool
	// laterKinds holds the kinds of effect that a server has only after the clean runs have ended.
	laterKinds map[string]bool
	// pollers holds those with which an idle server looks for work.
	pollers map[string]bool
	// leading holds the requests at which faults are tried in all their forms.
	leading map[placeKey]bool
}

// sharesClock reports whether everything that keeps state for the program is on the run's clock.
func (s *search) sharesClock() bool { return s.traced && s.ownClock == "" && !s.unowned.Load() }

// mayLag reports whether the program talks to a server that may go on working after it has answered, as a database does not.
func (s *search) mayLag() bool { return s.shared != "" || s.unowned.Load() }

// Search runs the command under every plan of faults within the options' bounds. It returns a result for each group of
// findings, and last one for all other runs, which holds the coverage. If ctx ends, it returns what it has.
// An error means a flaw in the set-up, or that ctx ended before the clean runs did.
func Search(ctx context.Context, options Options) ([]report.Result, error) {
	return withSearch(ctx, options, (*search).explore)
}

// Replay makes the clean runs, and then one under the plan.
func Replay(ctx context.Context, options Options, plan faults.Plan) ([]report.Result, error) {
	for _, f := range plan {
		if !slices.Contains(Kinds(), f.Kind) {
			return nil, fmt.Errorf("chaos has no fault %s", f.Kind)
		}
	}
	return withSearch(ctx, options, func(s *search, ctx context.Context) ([]report.Result, error) {
		for _, f := range plan {
			if wait := f.Params.Down + f.Params.Silent; !s.traced && wait > max(s.slowRestart(), s.silence()) {
				return nil, fmt.Errorf("%s lets %s pass, which needs the tracer", f.Kind, faults.ShortDuration(wait))
			}
		}
		o, _, err := s.try(ctx, plan, start{})
		if err != nil {
			return nil, err
		}
		if len(o.missed) > 0 {
			o.doubt(neverFired(o.missed))
			o.plan = plan // the result is named for what was asked
		}
		return []report.Result{s.result(o)}, nil
	})
}

func neverFired(missed faults.Plan) string {
	return "the planned fault " + describe(missed) + " never fired"
}

func withSearch(ctx context.Context, options Options, then func(*search, context.Context) ([]report.Result, error)) (results []report.Result, err error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	s := &search{Options: options}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.restoreState()) }()
	if s.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Budget, errBudget)
		defer cancel()
	}

	bad, err := s.discover(ctx)
	switch err = s.advise(bad, err); {
	case bad != nil:
		return []report.Result{s.result(bad)}, nil
	case err == nil:
		results, err = then(s, ctx)
	}
	if err != nil && errors.Is(context.Cause(ctx), errBudget) {
		return []report.Result{{
			Subject: s.Subject, Scenario: Runner, Verdict: check.Inconclusive, Violations: []check.Violation{},
			Doubts: []string{errBudget.Error() + " before a run with a fault had ended"}, Chaos: &report.Chaos{},
		}}, nil
	}
	return results, err
}

func (s *search) prepare(ctx context.Context) error {
	if s.Subject == "" {
		s.Subject = strings.Join(append([]string{filepath.Base(s.Command[0])}, s.Command[1:]...), " ")
	}
	s.Serve = s.Serve || len(s.Deliveries) > 0
	s.Deliveries = slices.Clone(s.Deliveries)
	for i := range s.Deliveries {
		s.Deliveries[i].Job = cmp.Or(s.Deliveries[i].Job, fmt.Sprint("request ", i+1))
	}
	if s.Trace {
		s.untraceable = tracer.Available()
		s.traced = s.untraceable == nil
	}
	s.hidden = slices.Clone(s.Hide)
	for _, boundary := range s.Boundaries {
		d := boundary.Describe()
		if d.Shared {
			s.shared = d.Name
		}
		if d.OwnClock != "" {
			s.ownClock = d.OwnClock
		}
		s.hidden, s.allowed.names = append(s.hidden, d.Hide...), append(s.allowed.names, d.Allowed...)
	}
	s.allowed.ctx, s.allowed.reached = ctx, func() { s.unowned.Store(true) }
	if err := s.saveState(); err != nil {
		return err
	}
	if s.Parallel > 1 && s.shared != "" {
		return fmt.Errorf("runs that share %s cannot go in parallel; leave out --parallel", s.shared)
	}
	return nil
}

// explore tries plans of one fault, then extends those that passed or were accepted.
func (s *search) explore(ctx context.Context) (_ []report.Result, err error) {
	if err := s.keepMigrated(ctx); err != nil {
		return nil, err
	}
	defer func() { err = s.dropMigrated(err) }()
	t := newTally(s)
	attempts := slices.DeleteFunc(s.extend(nil, t.places), func(a attempt) bool { return !s.inShard(a) })
	for depth := 1; len(attempts) > 0; depth++ {
		t.planned += len(attempts)
		var err error
		attempts, err = s.level(ctx, t, attempts, depth)
		switch {
		case err == nil:
		case errors.Is(context.Cause(ctx), errBudget):
			err = errBudget
		case ctx.Err() != nil:
			err = errInterrupted
		case !errors.Is(err, errOverdue):
			return nil, err
		}
		if err != nil {
			t.cut = fmt.Sprintf("%v, with %d of %d plans tried", err, t.tried, t.planned)
			break
		}
		if len(attempts) > 0 && t.failed() {
			t.skipped = fmt.Sprintf("plans of %d faults or more, until these findings are fixed or accepted", depth+1)
			break
		}
	}
	if err := t.confirm(ctx); err != nil && ctx.Err() == nil {
		return nil, err
	}
	return t.results(), nil
}

// level runs the attempts, and returns those with one more fault.
func (s *search) level(ctx context.Context, t *tally, attempts []attempt, depth int) ([]attempt, error) {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(s.lanes)
	var (
		mu          sync.Mutex
		done, total int
		next        = make([][]attempt, len(attempts))
		aftermaths  = make([]string, len(attempts))
		uncovered   = make([][]place, len(attempts))
		// matters says of each kind that was tried whether it ever did what no other kind does.
		matters = map[faults.Kind]bool{}
	)
	for i, a := range attempts {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			o, others, err := s.try(running, a.plan, start{watch: s.watchFor(a.at), migrated: s.migrated})
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			t.add(a, order{depth, i}, o, others)
			kind := a.plan[len(a.plan)-1].Kind
			matters[kind] = matters[kind] || len(o.missed) > 0 || !s.addsNothing(o)
			if depth < s.Faults && s.tolerates(o) && len(o.missed) == 0 && total <= maxPlans && !o.declined && !s.addsNothing(o) {
				aftermaths[i] = s.aftermath(o)
				if kind != faults.KillBefore || !a.at.follows {
					next[i] = s.extend(o.plan, s.places(&o.trace, len(o.plan)))
				}
				total += len(next[i])
			} else if s.tolerates(o) && len(o.missed) == 0 && depth == 1 {
				uncovered[i] = s.uncovered(o)
			}
			if total > maxPlans {
				t.cut = fmt.Sprintf("there are more than %d plans of %d faults", maxPlans, depth+1)
			}
			done++
			if s.Progress != nil {
				s.Progress(depth, done, len(attempts))
			}
			if t.overdue >= maxOverdue && done < len(attempts) {
				return errOverdue
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if done < len(attempts) {
		return nil, context.Cause(ctx) // a stop between two runs, which none of them reports
	}
	seen, compensations := map[string]bool{}, map[string]bool{}
	for i, places := range uncovered {
		for _, p := range places {
			if !compensations[p.step.Name] {
				next[i] = append(next[i], s.extend(attempts[i].plan, []place{p})...)
			}
			compensations[p.step.Name] = true
		}
	}
	for i, aftermath := range aftermaths {
		if aftermath != "" && seen[aftermath] {
			next[i] = nil
		}
		seen[aftermath] = true
	}
	return slices.DeleteFunc(slices.Concat(next...), func(a attempt) bool {
		does, tried := matters[a.plan[len(a.plan)-1].Kind]
		return tried && !does
	}), nil
}
