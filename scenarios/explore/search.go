package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

var errNondeterministic = errors.New("it is not deterministic: the same schedule gave other steps the second time. " +
	"Take time and randomness from the Env, sort before ranging over a map, and keep nothing in memory between calls")

// level is the schedules that have exactly so many of each.
type level struct{ faults, preemptions, jobs, workers int }

// levels lists all within the bounds, fewest faults first.
func levels(b Bounds) (levels []level) {
	for f := range b.Faults + 1 {
		for p := range b.Preemptions + 1 {
			for workers := 1; workers <= b.Workers; workers++ {
				for jobs := 1; jobs <= min(b.Jobs, workers) && f+p+jobs-1 <= b.Depth; jobs++ {
					levels = append(levels, level{f, p, jobs, workers})
				}
			}
		}
	}
	return levels
}

// search is one subject in one scenario. It keeps no schedule but the failures
// it will show: each level is walked again from the root, depth first.
type search struct {
	Options
	searchers []*searcher
	// claimed deals out the root's moves, and runs counts for the progress line.
	claimed, runs atomic.Int64
	stopped       atomic.Bool
}

// searcher is one core's part of a search.
type searcher struct {
	*search
	world *world
	level level
	stack []frame
	tally tally
}

// frame is what is kept of each schedule on the way down.
type frame struct {
	moves    []move
	readings []history.Status
}

func newSearch(s *subject.Subject, scenario *Scenario, options Options) *search {
	se := &search{Options: options}
	for range options.Parallel {
		se.searchers = append(se.searchers, &searcher{search: se, world: newWorld(s, scenario, options.Seed), stack: make([]frame, options.Depth+1)})
	}
	return se
}

// run walks the levels, and reports whether it got through them before ctx ended.
func (s *search) run(ctx context.Context, progress func(runs int)) (finished bool, err error) {
	defer context.AfterFunc(ctx, func() { s.stopped.Store(true) })()
	worlds := make([]*world, len(s.searchers))
	for i, se := range s.searchers {
		worlds[i] = se.world
	}
	tick := func() { progress(int(s.runs.Load())) }
	for _, l := range levels(s.Bounds) {
		if ctx.Err() != nil {
			return false, nil
		}
		s.claimed.Store(0)
		if l.faults+l.preemptions == 0 {
			err = guard(worlds[:1], tick, func(int) error { return s.searchers[0].root(l) })
		} else {
			err = guard(worlds, tick, func(i int) error { return s.searchers[i].walk(l) })
		}
		if err != nil || s.stopped.Load() {
			s.stopped.Store(true)
			return false, err
		}
	}
	return true, nil
}

// root runs the schedule with no departure, alone and with every check on the subject.
func (s *searcher) root(l level) error {
	root := schedule{jobs: l.jobs, workers: l.workers}
	run, err := s.world.confirm(root)
	if err == nil {
		s.count(root, run)
		s.runs.Add(1)
	}
	return err
}

func (s *searcher) walk(l level) error {
	s.level = l
	err := s.visit(schedule{jobs: l.jobs, workers: l.workers, faults: make(faults.Plan, 0, l.faults), preemptions: make([]preemption, 0, l.preemptions)}, 0, nil)
	if err != nil {
		s.stopped.Store(true)
	}
	return err
}

// visit plays the schedule, and then those below it on the way to the level. The
// trace and the readings are its parent's, up to its last departure.
func (s *searcher) visit(sched schedule, trace uint64, readings []history.Status) error {
	want := menu{faults: len(sched.faults) < s.level.faults, preemptions: len(sched.preemptions) < s.level.preemptions, prune: !s.Unpruned, kinds: s.Kinds}
	leaf := !want.faults && !want.preemptions
	w := s.world
	w.begin(sched, !leaf)
	w.inherited = readings
	run, err := w.finish()
	if err == nil && w.departedAt != trace {
		err = errNondeterministic
	}
	if err != nil {
		return w.blame(sched, err)
	}
	if leaf {
		s.count(sched, run)
		return nil
	}

	depth := len(sched.faults) + len(sched.preemptions)
	f := &s.stack[depth]
	f.moves, f.readings = w.moves(f.moves[:0], want), append(f.readings[:0], w.readings...)
	for i := 0; !s.stopped.Load(); i++ {
		if depth == 0 {
			i = int(s.claimed.Add(1) - 1)
		}
		if i >= len(f.moves) {
			break
		}
		m, before := &f.moves[i], s.tally.runs
		if err := s.visit(sched.with(m), m.trace, f.readings[:m.readings]); err != nil {
			return err
		}
		if depth == 0 {
			s.runs.Add(int64(s.tally.runs - before))
		}
	}
	return nil
}

func (s *searcher) count(sched schedule, run check.Run) {
	if s.Watch != nil {
		s.Watch(run)
	}
	// Coroutines never enter the scheduler, and would keep the collector from finishing.
	if s.tally.add(sched, run); s.tally.runs%32 == 0 {
		runtime.Gosched()
	}
}

// confirm plays the schedule twice, and holds the subject to the same steps.
func (w *world) confirm(s schedule) (check.Run, error) {
	w.checkGoroutines = true
	defer func() { w.checkGoroutines = false }()
	run, err := w.play(s, false)
	trace := w.trace
	if err == nil {
		run, err = w.play(s, false)
	}
	if err == nil && w.trace != trace {
		err = errNondeterministic
	}
	return run, w.blame(s, err)
}

// blame says in which schedule the subject broke the explorer's rules, if it did.
func (w *world) blame(s schedule, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("subject %q cannot be explored: %w; the schedule is '%s'", w.subject.Name, err, w.line(s))
}

func (w *world) line(s schedule) string {
	return s.line(w.subject.Name, w.scenario.Name, w.seed).String()
}

// failure is a schedule with a violation.
type failure struct {
	schedule
	events int
}

// compare puts the simpler failure first, and depends on no core's timing.
func (f *failure) compare(g *failure) int {
	if order := cmp.Or(
		cmp.Compare(len(f.faults), len(g.faults)),
		cmp.Compare(len(f.preemptions), len(g.preemptions)),
		cmp.Compare(f.workers, g.workers),
		cmp.Compare(f.jobs, g.jobs),
		cmp.Compare(f.events, g.events),
	); order != 0 {
		return order
	}
	return strings.Compare(f.line("", "", 0).String(), g.line("", "", 0).String())
}
