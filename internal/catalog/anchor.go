package catalog

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

const scope = "harness"

var quiet = slog.New(slog.DiscardHandler)

// Anchor returns the protocol as a subject: workers that call Do, and a sweeper.
func Anchor() subject.Subject {
	return subject.Subject{
		Name:       "anchor",
		Summary:    "intends, acts, then commits; sends again only when that is proved safe",
		Handle:     handle,
		Background: []subject.Actor{{Name: "sweeper", Run: sweep}},
		Records:    readRecords,
	}
}

// agent is an engine, and its one operation.
type agent struct {
	*protocol.Engine
	operation *protocol.Operation[subject.Job, string]
}

func newEngine(env *subject.Env) (*protocol.Engine, error) {
	return protocol.New(protocol.Config{
		Store:       env.Store,
		Embedder:    env.Embedder,
		Clock:       env.Clock,
		Rand:        env.Rand,
		Logger:      quiet,
		Poll:        env.Pause,
		ClockMargin: env.Pause,
		Patience:    4 * (env.Timeout + env.Declared.Landing + env.Declared.Lag),
	})
}

func newAgent(env *subject.Env) (*agent, error) {
	engine, err := newEngine(env)
	if err != nil {
		return nil, err
	}
	operation, err := protocol.Register(engine, jobAction(env))
	return &agent{engine, operation}, err
}

func handle(ctx context.Context, env *subject.Env, job subject.Job) (string, error) {
	a, err := subject.Reuse(env, newAgent)
	if err != nil {
		return "", err
	}
	result, err := a.operation.Do(ctx, scope, job.ID, job)
	if errors.Is(err, protocol.ErrEscalated) || errors.Is(err, protocol.ErrNotApplied) {
		return string(result.Intent.Status), nil
	}
	return result.Value, err
}

func sweep(ctx context.Context, env *subject.Env) error {
	a, err := subject.Reuse(env, newAgent)
	if err == nil {
		_, err = a.Sweep(ctx)
	}
	return err
}

func readRecords(ctx context.Context, env *subject.Env, jobs []subject.Job) (subject.Records, error) {
	return readIntents(ctx, env, jobs, func(job subject.Job) (kind, resource string) { return jobKind, job.Resource })
}

// readIntents is told each job's kind of intent, and the state that holds its resource's total.
func readIntents(ctx context.Context, env *subject.Env, jobs []subject.Job, place func(subject.Job) (kind, resource string)) (subject.Records, error) {
	records := subject.Records{Jobs: make([]subject.Record, len(jobs)), Totals: map[string]int64{}, KeepsMemories: true}
	for i, job := range jobs {
		kind, resource := place(job)
		key := protocol.NewKey(scope, kind, job.ID)
		in, err := env.Store.Get(ctx, key)
		if err != nil && !errors.Is(err, protocol.ErrNotFound) {
			return records, err
		}
		memory, err := env.Store.Memory(ctx, key)
		if err != nil && !errors.Is(err, protocol.ErrNotFound) {
			return records, err
		}
		state, err := env.Store.State(ctx, scope, resource)
		if err != nil {
			return records, err
		}
		records.Jobs[i] = subject.Record{Status: statuses[in.Status], Remembered: remembersEffect(memory.Text)}
		records.Totals[job.Resource] = state.Total
	}
	return records, nil
}

var statuses = map[protocol.Status]history.Status{
	protocol.StatusPending:    history.Pending,
	protocol.StatusCommitting: history.Pending,
	protocol.StatusEscalated:  history.Unknown,
	protocol.StatusApplied:    history.Done,
	protocol.StatusNotApplied: history.Failed,
}

// remembersEffect reads a memory, which has a line for each effect.
func remembersEffect(memory string) bool {
	for line := range strings.Lines(memory) {
		if !strings.HasPrefix(line, "Reversed: ") {
			return true
		}
	}
	return false
}
