package protocol_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// watchVerifies returns when each verification from now on is made, as time since now.
func (r *rig) watchVerifies() *[]time.Duration {
	var at []time.Duration
	began := r.now
	r.action.Verify = func(ctx context.Context, c call) (protocol.Evidence[string], error) {
		at = append(at, r.now.Sub(began))
		return r.verify(ctx, c)
	}
	return &at
}

func TestAWaitingCallerVerifiesOnlyAtLongIntervals(t *testing.T) {
	for poll, verifies := range map[time.Duration]int{99 * time.Millisecond: 1, 100 * time.Millisecond: 2} {
		r := newRig(t, provable)
		r.crash(crashBefore)
		r.config.Poll, r.config.Patience = poll, poll
		_, err := r.do()
		require.ErrorIs(t, err, protocol.ErrPending)
		assert.Equal(t, verifies, r.verifies, poll)
	}
}

func TestAWaitingCallerLooksAtTheOwnersDeadline(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.config.Poll = 3 * time.Second
	at := r.watchVerifies()
	r.mustDo()
	assert.Contains(t, *at, timeout)
}

func TestTheBackoffStopsDoublingAtAnHour(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.action.Backoff, r.config.Patience = time.Hour, time.Second
	_, err := r.do(answer(errBusy), answer(errBusy))
	require.ErrorIs(t, err, protocol.ErrPending)
	r.sweepFor(day)
	assert.Equal(t, time.Hour, r.sentAt[2].Sub(r.sentAt[1]))
}

func TestASweepEscalatesOnOneLookAndThenLooksLessOften(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.crash(crashBefore)
	r.pass(timeout + time.Hour)
	assert.Equal(t, protocol.Swept{Escalated: 1}, r.sweep())
	assert.Equal(t, 1, r.verifies)
	assert.Equal(t, r.now.Add(30*time.Minute), r.intent().Due)
}

func TestARefusedIntentIsNotWatchedForReversals(t *testing.T) {
	r := newRig(t, protocol.Guarantees{Reversal: day})
	_, err := r.do(answer(errDeclined))
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	assert.Zero(t, r.intent().Due)
}

func TestAFailingWriteIsTriedThreeTimesAndThenReported(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.pass(timeout + horizon)
	tries := 0
	r.failWrites = func(protocol.Write) error { tries++; return errDown }
	engine, _ := r.start()
	_, err := engine.Sweep(t.Context())
	require.ErrorIs(t, err, errDown)
	assert.Equal(t, 3, tries)
}

func TestAnOldIntentThatCannotCommitIsNotDueAtOnce(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashAfter)
	r.pass(2 * day)
	r.failWrites = failing(protocol.TransitionCommitted, protocol.TransitionReceived)
	engine, _ := r.start()
	_, err := engine.Sweep(t.Context())
	require.ErrorIs(t, err, errDown)
	assert.True(t, r.intent().Due.After(r.now))
}

func TestAnEarlierRefusalDoesNotSlowARepeat(t *testing.T) {
	r := newRig(t, keyed)
	r.mustDo(answer(errBusy), loseRequest)
	assert.Equal(t, 200*time.Millisecond, r.sentAt[2].Sub(r.sentAt[1]))
}

func TestNewsOfStandingEffectsNeverWaits(t *testing.T) {
	r := newRig(t, provable)
	r.crash(answer(errBusy), crashBefore)
	r.mustReport(r.land())
	r.mustReport(r.land())
	r.effects[0].Result, r.effects[0].Revision = "revised", 1
	r.config.Patience = time.Nanosecond
	_, err := r.do()
	require.ErrorIs(t, err, protocol.ErrEscalated)
	r.requireRecords(protocol.StatusEscalated, 200, "paid revised\npaid ef_2")
}

// countingStore counts a sweep's pages, and fails them if it has an error.
type countingStore struct {
	protocol.Store
	pages int
	err   error
	then  func()
}

func (s *countingStore) Due(ctx context.Context, kinds []string, limit int) ([]protocol.Intent, error) {
	if s.pages++; s.then != nil {
		s.then()
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.Store.Due(ctx, kinds, limit)
}

func TestASweepReadsNoPageThatItDoesNotNeed(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashAfter)
	r.pass(timeout)
	store := &countingStore{Store: r}
	r.config.Store = store

	idle, err := protocol.New(r.config)
	require.NoError(t, err)
	_, err = idle.Sweep(t.Context())
	require.NoError(t, err)
	assert.Zero(t, store.pages, "no kind is registered")

	r.sweep()
	assert.Equal(t, 1, store.pages)
}

func TestASweepReturnsTenErrorsAndCountsThemAll(t *testing.T) {
	r := newRig(t, provable)
	r.embedErr = errDown
	engine, op := r.start()
	for i := range 12 {
		_, err := op.Do(t.Context(), "shop", fmt.Sprint(i), order{})
		require.ErrorIs(t, err, protocol.ErrUncommitted)
	}
	swept, err := engine.Sweep(t.Context())
	require.Error(t, err)
	assert.Equal(t, 12, swept.Failed)
	assert.Equal(t, 10, strings.Count(err.Error(), "intent "))
}

func TestMaintainLogsFailuresButNotItsOwnEnd(t *testing.T) {
	r := newRig(t, provable)
	var log bytes.Buffer
	ctx, stop := context.WithCancel(t.Context())
	store := &countingStore{Store: r}
	store.then = func() {
		switch store.pages {
		case 2:
			store.err = errDown
		case 3:
			store.err = errLost
			stop()
		}
	}
	r.config.Store, r.config.Logger = store, slog.New(slog.NewTextHandler(&log, nil))
	engine, _ := r.start()
	require.ErrorIs(t, engine.Maintain(ctx, time.Minute), context.Canceled)
	assert.Equal(t, 1, strings.Count(log.String(), "sweep failed"))
	assert.Contains(t, log.String(), errDown.Error())
}

// expiring has this many expired memories, and takes a second for each page of them.
type expiring struct {
	*rig
	left int
	stop func()
}

func (e *expiring) Decay(_ context.Context, limit int) (int, error) {
	n := min(limit, e.left)
	e.left -= n
	e.pass(time.Second)
	e.stop()
	return n, nil
}

func TestMaintainDecaysPageAfterPageUntilTheNextSweepIsDue(t *testing.T) {
	for expired, left := range map[int]int{2500: 0, 3000: 0, 70_000: 10_000} {
		r := newRig(t, provable)
		ctx, stop := context.WithCancel(t.Context())
		store, began := &expiring{rig: r, left: expired, stop: stop}, r.now
		r.config.Store = store
		engine, _ := r.start()
		require.ErrorIs(t, engine.Maintain(ctx, time.Minute), context.Canceled)
		assert.Equal(t, left, store.left)
		assert.Equal(t, time.Minute+time.Duration(min(60, expired/1000+1))*time.Second, r.now.Sub(began))
	}
}

func TestAFailingReadIsTriedThreeTimesWithPauses(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo()
	began := r.now
	r.failGets = errDown
	_, err := r.report(effect{ID: "ef_1"})
	require.ErrorIs(t, err, errDown)
	assert.Equal(t, (40+80)*time.Millisecond, r.now.Sub(began))
}
