package explore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Replay runs the line's schedule again: in memory, or in scratch space on db, a
// SQLite path or a postgres:// URL. A line that no longer fits the subject cannot pass.
func Replay(ctx context.Context, s subject.Subject, scenario Scenario, line, db string) (result report.Result, err error) {
	if err := validate([]subject.Subject{s}, []Scenario{scenario}); err != nil {
		return result, err
	}
	parsed, err := replay.Parse(line)
	if err != nil {
		return result, err
	}
	sched, seed, err := parseSchedule(parsed)
	if err != nil {
		return result, err
	}
	w := newWorld(&s, &scenario, seed)
	defer func() { release(err, w) }()
	if err := w.rehearse(); err != nil {
		return result, err
	}
	began := time.Now()
	result, err = w.show(ctx, sched, db)
	result.Seconds = time.Since(began).Seconds()
	return result, err
}

// show plays one schedule for a report.
func (w *world) show(ctx context.Context, s schedule, db string) (report.Result, error) {
	var run check.Run
	play := func() error {
		return guard([]*world{w}, func() {}, func(int) (err error) {
			if db == "" {
				run, err = w.confirm(s)
				return err
			}
			run, err = w.play(s, false) // the database is empty only once
			return w.blame(s, err)
		})
	}
	var err error
	if db == "" {
		err = play()
	} else {
		err = withRealStore(ctx, db, func(store realStore) error {
			w.storage = func() (protocol.Store, subject.Tables) { return store.on(ctx, &w.clock) }
			return play()
		})
	}
	if err != nil {
		return report.Result{}, err
	}

	run.History = slices.Clone(run.History)
	if unmet := w.unmet(); len(unmet) > 0 {
		run.Doubts = []string{fmt.Sprintf("the replay line no longer fits the code: %s found no such step", strings.Join(unmet, " and "))}
	}
	result := report.NewResult(w.subject.Name, w.scenario.Name, run)
	result.Summary, result.BreaksBound, result.Replay = w.scenario.Summary, w.scenario.BreaksBound(), w.line(s)
	return result, nil
}
