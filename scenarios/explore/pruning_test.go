package explore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/control/knownbugs"
	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/catalog"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

func outcomeOf(run check.Run) []string {
	j := check.Judge(run)
	return []string{fmt.Sprint(j.Violations(), j.Effects, run.Records)}
}

// timelineOf tells apart far more than an outcome: when each effect came, and when the run ended.
func timelineOf(run check.Run) []string {
	text := fmt.Sprint(outcomeOf(run), run.History[len(run.History)-1].At)
	for _, e := range run.Ledger {
		text += fmt.Sprint(", ", e.Job, " ", e.Kind, " ", e.State, " ", e.At)
	}
	return []string{text}
}

func requireSameKeys(t *testing.T, want, got map[string]int) {
	t.Helper()
	for key := range want {
		require.NotZero(t, got[key], "no schedule gave %s", key)
	}
	require.Len(t, got, len(want))
}

// eachSubject runs a subtest for each built-in subject, and for each known bug and its twin.
func eachSubject(t *testing.T, test func(*testing.T, subject.Subject, explore.Scenario, explore.Bounds)) {
	run := func(s subject.Subject, scenario explore.Scenario, bounds explore.Bounds) {
		t.Run(s.Name+"/"+scenario.Name, func(t *testing.T) { test(t, s, scenario, bounds) })
	}
	for _, s := range control.All() {
		run(s, standard(t, "payments"), prunedBounds)
	}
	for _, name := range prunedProviders {
		run(catalog.Anchor(), standard(t, name), prunedAnchorBounds)
	}
	for _, bug := range knownbugs.All() {
		for _, s := range []subject.Subject{bug.Broken, bug.Fixed} {
			run(s, explore.Scenario{Profile: provider.Honest("own", "", bug.Provider), Backlog: 2}, prunedBugBounds)
		}
	}
}

func TestMergedAndFullSearchesReachTheSameOutcomes(t *testing.T) {
	eachSubject(t, func(t *testing.T, s subject.Subject, scenario explore.Scenario, bounds explore.Bounds) {
		pruned, some := seen(t, s, scenario, explore.Options{Bounds: bounds}, outcomeOf)
		whole, all := seen(t, s, scenario, explore.Options{Bounds: bounds, Unpruned: true}, outcomeOf)
		assert.Less(t, pruned.Runs, whole.Runs)
		t.Logf("%d schedules stand for %d", pruned.Runs, whole.Runs)
		requireSameKeys(t, all, some)
	})
}

// An invariant turns merging off, and leaves on the rule for idle polls, which does lose timelines.
func TestMergingLosesNoTimeline(t *testing.T) {
	eachSubject(t, func(t *testing.T, s subject.Subject, scenario explore.Scenario, bounds explore.Bounds) {
		_, some := seen(t, s, scenario, explore.Options{Bounds: bounds}, timelineOf)
		s.Invariants = []subject.Invariant{{Name: "none", Check: func(subject.Run) error { return nil }}}
		_, all := seen(t, s, scenario, explore.Options{Bounds: bounds}, timelineOf)
		requireSameKeys(t, all, some)
	})
}

// bothFind requires the violation of the full search, and of the one that leaves schedules out.
func bothFind(t *testing.T, v check.Violation, s subject.Subject, scenario explore.Scenario, depth int, kinds ...faults.Kind) {
	t.Helper()
	for _, unpruned := range []bool{true, false} {
		r := search(t, s, scenario, explore.Options{Bounds: explore.Bounds{Workers: 1, Depth: depth}, Kinds: kinds, Unpruned: unpruned})
		assert.Contains(t, r.Violations, v, "unpruned: %v", unpruned)
	}
}

func note(id string) protocol.Write {
	return protocol.Write{Intent: protocol.Intent{Key: protocol.NewKey("test", "note", id), Status: protocol.StatusPending}}
}

func TestAVariableThatAFailedJoinSetIsPartOfTheState(t *testing.T) {
	errTaken := errors.New("taken")
	s := bare(func(ctx context.Context, env *subject.Env, job subject.Job) error {
		var joined bool
		write := note(job.ID)
		write.Join = func(context.Context, protocol.Tx) error {
			joined = true
			return errTaken
		}
		_, err := env.Store.Write(ctx, write)
		unsure := joined && !errors.Is(err, errTaken)
		if err := actAndPut(ctx, env, job); err != nil && !unsure {
			return err
		}
		return nil
	})
	bothFind(t, check.Lost, s, standard(t, "keyed"), 2, faults.LoseRequest, faults.LoseReply)
}

func TestAKillAfterARescheduleIsTried(t *testing.T) {
	s := bare(func(ctx context.Context, env *subject.Env, job subject.Job) error {
		in, err := env.Store.Get(ctx, note(job.ID).Intent.Key)
		if err != nil || in.Due.After(env.Clock.Now()) {
			return err // wrongly: whoever put it off may be dead
		}
		for env.Store.Reschedule(ctx, in.Key, in.Version, env.Clock.Now().Add(time.Hour)) != nil {
			if err := env.Clock.Sleep(ctx, env.Timeout); err != nil {
				return err
			}
		}
		return actAndPut(ctx, env, job)
	})
	s.Setup = func(ctx context.Context, env *subject.Env) error {
		_, err := env.Store.Write(ctx, note("job-1"))
		return err
	}
	_, killed := seen(t, s, standard(t, "keyed"), explore.Options{Bounds: explore.Bounds{Workers: 1, Depth: 1}}, func(run check.Run) (steps []string) {
		for _, e := range run.History {
			if e.Type == history.Killed {
				steps = append(steps, e.Fault+":"+e.Step)
			}
		}
		return steps
	})
	assert.Contains(t, killed, "kill-after:store.reschedule")
}

// mailbox shows each entry once, as a queue does.
type mailbox struct {
	provider.Backend
	shown int
}

func (m *mailbox) List(ctx context.Context, query provider.Query) (provider.Page, error) {
	query.After = m.shown
	page, err := m.Backend.List(ctx, query)
	m.shown += len(page.Entries)
	return page, err
}

func TestAReadOfAProviderOfOnesOwnMayChangeIt(t *testing.T) {
	scenario := standard(t, "keyed")
	scenario.Actual.Log = provider.AttributedLog
	scenario.Service = func(backend provider.Backend) provider.API { return &mailbox{Backend: backend} }
	s := bare(func(ctx context.Context, env *subject.Env, job subject.Job) error {
		if err := act(ctx, env, job, job.ID); err != nil {
			return actAndPut(ctx, env, job)
		}
		page, err := env.Provider.List(ctx, provider.Query{})
		switch {
		case err == nil && len(page.Entries) > 0:
			return put(ctx, env, job, history.Done)
		case err == nil:
			return put(ctx, env, job, history.Unknown)
		}
		if page, err = env.Provider.List(ctx, provider.Query{}); err == nil && len(page.Entries) == 0 {
			return put(ctx, env, job, history.Failed) // wrongly: the first read may have taken the entry
		}
		return put(ctx, env, job, history.Unknown)
	})
	bothFind(t, check.Denied, s, scenario, 1)
}

// Merging takes two actors for equal if they were told the same. So that must decide what each of these has learned.
func TestAStateHoldsAllThatAnActorWasTold(t *testing.T) {
	for name, c := range map[string]struct {
		jobs  int
		learn func(context.Context, *subject.Env, subject.Job) string
	}{
		"whether its write won, or an equal one": {1, func(ctx context.Context, env *subject.Env, job subject.Job) string {
			_, err := env.Store.Write(ctx, note(job.ID))
			return fmt.Sprint(err)
		}},
		"whether it slept or was frozen": {1, func(ctx context.Context, env *subject.Env, _ subject.Job) string {
			const freeze = 550 * time.Millisecond
			began := env.Clock.Now()
			if err := read(ctx, env); err != nil || env.Clock.Now().After(began) {
				return fmt.Sprint("frozen, or ", err)
			}
			return fmt.Sprint("slept ", env.Clock.Sleep(ctx, freeze))
		}},
		"when it was frozen": {1, func(ctx context.Context, env *subject.Env, _ subject.Job) string {
			return fmt.Sprint(read(ctx, env), env.Clock.Now(), read(ctx, env), env.Clock.Now())
		}},
		"what each side answered": {2, func(ctx context.Context, env *subject.Env, job subject.Job) string {
			timed, cancel := env.Clock.WithTimeout(ctx, env.Timeout)
			defer cancel()
			acted := act(timed, env, job, job.ID)
			page, listErr := env.Provider.List(ctx, provider.Query{})
			in, getErr := env.Store.Get(ctx, note(job.ID).Intent.Key)
			_, writeErr := env.Store.Write(ctx, note(job.ID))
			return fmt.Sprint(acted, page, listErr, in.Version, getErr, writeErr, put(ctx, env, job, history.Done))
		}},
		"whose request met the error": {2, func(ctx context.Context, env *subject.Env, job subject.Job) string {
			return fmt.Sprint(act(ctx, env, job, ""))
		}},
		"that its Join ran": {1, func(ctx context.Context, env *subject.Env, job subject.Job) string {
			write, joined := note(job.ID), false
			write.Join = func(context.Context, protocol.Tx) error { joined = true; return nil }
			_, _ = env.Store.Write(ctx, write)
			return fmt.Sprint(joined)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			learned := map[uint64]map[string]bool{}
			s := bare(func(ctx context.Context, env *subject.Env, job subject.Job) error {
				lesson := c.learn(ctx, env, job)
				if told, noted := explore.Knowledge(env); noted {
					if learned[told] == nil {
						learned[told] = map[string]bool{}
					}
					learned[told][lesson] = true
				}
				return nil
			})
			search(t, s, standard(t, "keyed"), explore.Options{Bounds: explore.Bounds{Jobs: c.jobs, Depth: 3}, Parallel: 1})
			require.NotEmpty(t, learned)
			for _, lessons := range learned {
				require.Len(t, lessons, 1)
			}
		})
	}
}
