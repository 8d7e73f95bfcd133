package chaos

import (
	"context"
	"errors"
	"slices"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// A program that migrates its database at start-up would do so in every run. So it does that once, and a run whose
// fault comes later begins with the database which that left. Its trace begins with the steps of that one start-up,
// in place of its own shorter one, so that each later step has the name and number that it has in any other run.

// migrated is the world as the program's start-up leaves it.
type migrated struct {
	// boundaries are the search's, with kept in place of the one that was written to.
	boundaries []faults.Boundary
	kept       faults.Boundary
	trace      trace
	// next names the first step after the start-up.
	next string
}

// keepMigrated makes s.migrated, if the program has many migrations and does the same work without them.
func (s *search) keepMigrated(ctx context.Context) error {
	cold := s.clean[0]
	last, next, found := endOfMigrations(cold.trace.calls)
	if !found || !s.Reduce || !s.seesAll() || s.SetupCmd != "" || s.mayLag() {
		return nil
	}
	m := &migrated{next: next}
	o, err := s.play(ctx, faults.Plan{{Kind: faults.KillAfter, Step: last.step.Name, Skip: last.nth}}, start{keep: m})
	if m.kept == nil {
		return nil // each run then migrates for itself, and shows any error again
	}
	if err == nil {
		m.trace = o.trace
		o, err = s.play(ctx, nil, start{migrated: m})
	}
	if err != nil || !s.worksAlike(cold, o) {
		return m.kept.Close()
	}
	s.migrated = m
	s.remarks.add(leftOut, "the migrations, in runs whose fault comes after them; those began with the database that the migrations leave")
	return nil
}

// endOfMigrations returns the last write of a start-up with many schema changes, and the name of the step that follows it.
func endOfMigrations(calls []call) (last call, next string, found bool) {
	atStore := slices.IndexFunc(calls, func(c call) bool { return c.step.Seam != faults.Store && c.step != startStep })
	end, migrations := 0, 0
	for i, c := range calls[:max(0, atStore)] {
		if c.step.Prepares {
			end, migrations = i+1, migrations+1
		}
	}
	if migrations <= fewMigrations {
		return last, "", false
	}
	// A migration tool then notes its version, as it has done before.
	for end < atStore && calls[end].nth > 0 {
		end++
	}
	for _, c := range calls[:end] {
		if c.wrote && found && c.step.Boundary != last.step.Boundary {
			return last, "", false
		}
		if c.wrote {
			last, found = c, true
		}
	}
	return last, calls[end].step.Name, found
}

// worksAlike reports whether a clean run on the migrated database made the writes of one that migrated, and left the same data.
func (s *search) worksAlike(cold, warm *outcome) bool {
	work := func(o *outcome) (names []string) {
		for _, c := range o.trace.calls {
			if (c.wrote || c.step.Effect) && !c.watching {
				names = append(names, c.step.Name)
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	diverged := slices.ContainsFunc(s.baseline.Compare(warm.tables), func(f check.Finding) bool { return s.mustBeSame(f, warm.tables) })
	return differs(cold, warm, nil) == nil && slices.Equal(work(cold), work(warm)) && !diverged
}

// keep runs the program until its planned kill, and keeps what it has written.
func (r *run) keep(m *migrated) {
	r.Restarts = 0
	r.workers[0].launch(faults.Fault{})
	r.wait(r.RecoverWithin, func() bool { return !r.workers[0].supervised })
	var (
		killedAt faults.Step
		found    bool
	)
	r.locked(func() {
		var i int
		if i, found = r.trace.struck(); found {
			killedAt = r.trace.calls[i].step
		}
	})
	for i, boundary := range r.Boundaries {
		if keeper, can := r.instances[i].(faults.Keeper); can && found && boundary.Describe().Expects == killedAt.Boundary {
			if kept, err := keeper.Keep(r.ctx); err == nil {
				m.kept, m.boundaries = kept, slices.Clone(r.Boundaries)
				m.boundaries[i] = kept
			}
		}
	}
}

// skipStartUp has the run begin where the start-up ended, unless one of its faults is to strike before that.
func (r *run) skipStartUp(m *migrated) {
	injector := faults.NewInjector(r.plan, r.search.lasting())
	for _, c := range m.trace.calls {
		injector.Decide(r.workers[0].name, c.step, 0)
		if c.worked {
			injector.Decide(r.workers[0].name, withWork(c.step), 0)
		}
	}
	if injector.Fired() == 0 && !injector.Aims(r.workers[0].name, startStep) {
		r.injector, r.trace, r.Boundaries, r.startsUpUntil = injector, m.trace.withoutFaults(), m.boundaries, m.next
	}
}

// startingUp reports whether the step is part of a start-up for which another stands. The lock is held.
func (r *run) startingUp(step faults.Step) bool {
	if step.Name == r.startsUpUntil || step.Seam != faults.Store {
		r.startsUpUntil = ""
	}
	return r.startsUpUntil != ""
}

func (s *search) dropMigrated(err error) error {
	if s.migrated == nil {
		return err
	}
	return errors.Join(err, s.migrated.kept.Close())
}
