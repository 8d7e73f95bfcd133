package protocol_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
)

// The times of the rig's action. Its clock moves only when someone sleeps or a test moves it.
const (
	timeout = 10 * time.Second
	landing = 20 * time.Second
	lag     = 40 * time.Second
	margin  = time.Second
	horizon = landing + lag + margin
	day     = 24 * time.Hour
)

var (
	provable = protocol.Guarantees{Landing: landing, Lag: lag, Retention: protocol.Forever}
	keyed    = protocol.Guarantees{Landing: landing, KeyLifetime: time.Hour}

	errLost = errors.New("no reply")
	errDown = errors.New("down")
)

type (
	order struct {
		Cents  int64
		Trace  string `json:",omitempty"`
		Secret string `json:"-"`
	}
	call   = protocol.Call[order]
	effect = protocol.Effect[string]
	// behaviour is what the provider does with one request.
	behaviour func(*rig, call) (effect, error)
)

// rig is one intent's world: a clock, a store, a provider and an embedder, each
// of which a test can make misbehave.
type rig struct {
	*testing.T
	protocol.Store
	now    time.Time
	action protocol.Action[order, string]
	config protocol.Config

	script  []behaviour // for the next requests; then they succeed
	sent    []call
	sentAt  []time.Time
	effects []effect
	hidden  bool // the log shows nothing yet

	verifyErr, embedErr error
	verifies, embeds    int
	clockReads          int
	// Each of these runs once, if set.
	onVerify func()
	onWrite  map[protocol.Transition]func(write func() (protocol.Intent, error)) (protocol.Intent, error)
	// failWrites and failGets hold for as long as they are set.
	failWrites func(protocol.Write) error
	failGets   error
}

func newRig(t *testing.T, g protocol.Guarantees) *rig {
	r := &rig{T: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	r.onWrite = map[protocol.Transition]func(func() (protocol.Intent, error)) (protocol.Intent, error){}
	r.Store = memory.New(r.Now)
	r.config = protocol.Config{Store: r, Clock: r, Embedder: r, Logger: slog.New(slog.DiscardHandler), Patience: time.Hour}
	r.action = protocol.Action[order, string]{
		Kind: "pay", Provider: g, Timeout: timeout, Execute: r.execute, Verify: r.verify,
		Remember: func(o order, e effect) protocol.Records {
			return protocol.Records{Add: map[string]int64{"paid": o.Cents}, Set: map[string]string{"last": e.Result}, Memory: "paid " + e.Result}
		},
	}
	return r
}

// Now also ends a runaway loop, which would otherwise hang the test. Sleep and Embed call it for that.
func (r *rig) Now() time.Time {
	if r.clockReads++; r.clockReads > 200_000 {
		r.Fatal("the protocol is going round in circles")
	}
	return r.now
}

func (r *rig) Sleep(ctx context.Context, d time.Duration) error {
	r.now = r.Now().Add(d)
	return ctx.Err()
}

func (r *rig) pass(d time.Duration) { r.now = r.now.Add(d) }

type timeoutKey struct{}

func (r *rig) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithCancel(context.WithValue(ctx, timeoutKey{}, d))
}

func (r *rig) Model() string { return "test" }

func (r *rig) Embed(ctx context.Context, text string) (protocol.Vector, error) {
	r.Now()
	if r.embeds++; r.embedErr != nil {
		return nil, r.embedErr
	}
	return protocol.Lexical{}.Embed(ctx, text)
}

func (r *rig) Write(ctx context.Context, w protocol.Write) (protocol.Intent, error) {
	if err := ctx.Err(); err != nil {
		return protocol.Intent{}, err
	}
	if r.failWrites != nil {
		if err := r.failWrites(w); err != nil {
			return protocol.Intent{}, err
		}
	}
	write := func() (protocol.Intent, error) { return r.Store.Write(ctx, w) }
	if hook := r.onWrite[w.Event.Transition]; hook != nil {
		delete(r.onWrite, w.Event.Transition)
		return hook(write)
	}
	return write()
}

func (r *rig) Get(ctx context.Context, key protocol.Key) (protocol.Intent, error) {
	if r.failGets != nil {
		return protocol.Intent{}, r.failGets
	}
	return r.Store.Get(ctx, key)
}

// afterWrite runs then once the next such write is stored, before its caller hears of it.
func (r *rig) afterWrite(t protocol.Transition, then func()) {
	r.onWrite[t] = func(write func() (protocol.Intent, error)) (protocol.Intent, error) {
		defer then()
		return write()
	}
}

func (r *rig) beforeWrite(t protocol.Transition, first func()) {
	r.onWrite[t] = func(write func() (protocol.Intent, error)) (protocol.Intent, error) {
		first()
		return write()
	}
}

func (r *rig) loseWriteReply(t protocol.Transition) {
	r.onWrite[t] = func(write func() (protocol.Intent, error)) (protocol.Intent, error) {
		_, _ = write()
		return protocol.Intent{}, errLost
	}
}

func (r *rig) execute(_ context.Context, c call) (effect, error) {
	r.sent, r.sentAt = append(r.sent, c), append(r.sentAt, r.now)
	next := succeed
	if len(r.script) > 0 {
		next, r.script = r.script[0], r.script[1:]
	}
	return next(r, c)
}

func (r *rig) verify(context.Context, call) (protocol.Evidence[string], error) {
	r.verifies++
	evidence := protocol.Evidence[string]{Absent: true}
	if !r.hidden {
		evidence.Effects = slices.Clone(r.effects)
	}
	if hook := r.onVerify; hook != nil {
		r.onVerify = nil
		hook()
	}
	return evidence, r.verifyErr
}

func (r *rig) land() effect {
	id := fmt.Sprint("ef_", len(r.effects)+1)
	r.effects = append(r.effects, effect{ID: id, Result: id})
	return r.effects[len(r.effects)-1]
}

var errCrash = errors.New("crash")

func succeed(r *rig, _ call) (effect, error)    { return r.land(), nil }
func loseReply(r *rig, _ call) (effect, error)  { r.land(); return effect{}, errLost }
func loseRequest(*rig, call) (effect, error)    { return effect{}, errLost }
func crashBefore(*rig, call) (effect, error)    { panic(errCrash) }
func crashAfter(r *rig, _ call) (effect, error) { r.land(); panic(errCrash) }

func answer(err error) behaviour { return func(*rig, call) (effect, error) { return effect{}, err } }

// start is a process starting: a new engine on the same store.
func (r *rig) start() (*protocol.Engine, *protocol.Operation[order, string]) {
	engine, err := protocol.New(r.config)
	require.NoError(r, err)
	op, err := protocol.Register(engine, r.action)
	require.NoError(r, err)
	return engine, op
}

var key = protocol.NewKey("shop", "pay", "order-1")

func (r *rig) do(script ...behaviour) (protocol.Result[string], error) {
	r.script = append(r.script, script...)
	_, op := r.start()
	return op.Do(r.Context(), "shop", "order-1", order{Cents: 100})
}

func (r *rig) mustDo(script ...behaviour) protocol.Result[string] {
	r.Helper()
	result, err := r.do(script...)
	require.NoError(r, err)
	return result
}

func (r *rig) crash(script ...behaviour) {
	r.Helper()
	require.PanicsWithValue(r, errCrash, func() { _, _ = r.do(script...) })
}

func (r *rig) sweep() protocol.Swept {
	r.Helper()
	engine, _ := r.start()
	swept, err := engine.Sweep(r.Context())
	require.NoError(r, err)
	return swept
}

// sweepFor sweeps whenever the intent is due, until this long has passed.
func (r *rig) sweepFor(d time.Duration) {
	r.Helper()
	end := r.now.Add(d)
	for due := r.intent().Due; !due.IsZero() && !due.After(end); due = r.intent().Due {
		r.pass(max(0, due.Sub(r.now)))
		r.sweep()
	}
	r.now = end
}

func (r *rig) report(e effect) (protocol.Intent, error) {
	_, op := r.start()
	return op.Report(r.Context(), key, e)
}

func (r *rig) intent() protocol.Intent {
	in, err := r.Store.Get(r.Context(), key)
	require.NoError(r, err)
	return in
}

func (r *rig) grounds() (grounds []protocol.Ground) {
	for _, a := range r.intent().Attempts {
		grounds = append(grounds, a.Ground)
	}
	return grounds
}

func (r *rig) transitions() (transitions []protocol.Transition) {
	events, err := r.History(r.Context(), key)
	require.NoError(r, err)
	for _, e := range events {
		transitions = append(transitions, e.Transition)
	}
	return transitions
}

// requireRecords checks the three records that are committed together.
func (r *rig) requireRecords(status protocol.Status, paid int64, memory string) {
	r.Helper()
	require.Equal(r, status, r.intent().Status)
	state, err := r.State(r.Context(), "shop", "paid")
	require.NoError(r, err)
	require.Equal(r, paid, state.Total)
	m, err := r.Memory(r.Context(), key)
	if memory == "" {
		require.ErrorIs(r, err, protocol.ErrNotFound)
	}
	require.Equal(r, memory, m.Text)
}

func (r *rig) requirePaidOnce() {
	r.Helper()
	require.Len(r, r.effects, 1)
	r.requireRecords(protocol.StatusApplied, 100, "paid ef_1")
}

func (r *rig) resolve(ruling protocol.Ruling, result string) (protocol.Intent, error) {
	return protocol.Resolve(r.Context(), r, protocol.Decision{
		Key: key, Version: r.intent().Version, Ruling: ruling, Operator: "on-call", Reason: "checked", Result: []byte(result),
	})
}
