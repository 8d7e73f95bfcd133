package protocol_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/protocol"
)

func failing(transitions ...protocol.Transition) func(protocol.Write) error {
	return func(w protocol.Write) error {
		for _, t := range transitions {
			if w.Event.Transition == t {
				return errDown
			}
		}
		return nil
	}
}

func TestOutcomeStateAndMemoryAreOneWrite(t *testing.T) {
	r := newRig(t, provable)
	var writes []protocol.Write
	r.failWrites = func(w protocol.Write) error { writes = append(writes, w); return nil }
	r.mustDo()
	require.Len(t, writes, 2)
	commit := writes[1]
	assert.Equal(t, protocol.StatusApplied, commit.Intent.Status)
	assert.Equal(t, []protocol.Delta{{Resource: "paid", Amount: 100}}, commit.Deltas)
	assert.Equal(t, []protocol.Assignment{{Resource: "last", Value: "ef_1"}}, commit.Assignments)
	assert.Len(t, commit.Memory.Vector, 1024)
}

func TestAFailedCommitRepeatsTheCommitAndNotTheAction(t *testing.T) {
	r := newRig(t, keyed)
	failures := 0
	r.failWrites = func(w protocol.Write) error {
		if w.Memory != nil && failures < 2 {
			failures++
			return errDown
		}
		return nil
	}
	r.mustDo()
	r.requirePaidOnce()
	assert.Len(t, r.sent, 1)
	assert.Equal(t, 1, r.embeds)
}

func TestRecoveryCommitsFromTheStoredReceipt(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.action.Verify, r.embedErr = nil, errDown
	for range 2 {
		result, err := r.do()
		require.ErrorIs(t, err, protocol.ErrUncommitted)
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, protocol.Applied, result.Verdict)
		assert.Equal(t, "ef_1", result.Value)
	}
	r.requireRecords(protocol.StatusCommitting, 0, "")
	assert.Equal(t, protocol.Applied, r.intent().Verdict())

	r.embedErr = nil
	assert.Equal(t, protocol.Swept{Final: 1}, r.sweep())
	r.requirePaidOnce()
	assert.Equal(t, []protocol.Transition{protocol.TransitionClaimed, protocol.TransitionReceived, protocol.TransitionCommitted}, r.transitions())
}

func TestWithNoStoreAtAllTheCallerStillHearsOfTheEffect(t *testing.T) {
	r := newRig(t, provable)
	r.failWrites = failing(protocol.TransitionCommitted, protocol.TransitionReceived)
	result, err := r.do()
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	assert.ErrorContains(t, err, "storing the receipt failed too")
	assert.Equal(t, protocol.Applied, result.Verdict)

	r.failWrites = nil
	r.sweepFor(timeout)
	r.requirePaidOnce()
}

func TestStateAndMemoryAreOptional(t *testing.T) {
	r := newRig(t, provable)
	r.action.Remember, r.embedErr = nil, errDown
	r.mustDo()
	r.requireRecords(protocol.StatusApplied, 0, "")
}

func TestRecordsThatCannotBeStoredKeepTheReceipt(t *testing.T) {
	for _, records := range []protocol.Records{
		{Add: map[string]int64{"": 1}},
		{Set: map[string]string{strings.Repeat("r", 1025): "v"}},
		{Memory: "m", MemoryTTL: -1},
	} {
		r := newRig(t, provable)
		r.action.Remember = func(order, effect) protocol.Records { return records }
		_, err := r.do()
		require.ErrorIs(t, err, protocol.ErrUncommitted)
		assert.NotErrorIs(t, err, protocol.ErrInvalid)
		r.requireRecords(protocol.StatusCommitting, 0, "")
	}
}

func TestJoinAndUndoAreEachCommittedOnce(t *testing.T) {
	r := newRig(t, provable)
	var joined []string
	joinErr := errDown
	r.action.Remember = func(o order, _ effect) protocol.Records {
		note := func(what string) func(context.Context, protocol.Tx) error {
			return func(context.Context, protocol.Tx) error {
				if joinErr == nil {
					joined = append(joined, what)
				}
				return joinErr
			}
		}
		return protocol.Records{Add: map[string]int64{"paid": o.Cents}, Join: note("join"), Undo: note("undo")}
	}
	_, err := r.do()
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	r.requireRecords(protocol.StatusCommitting, 0, "")

	joinErr = nil
	r.mustDo()
	for _, news := range []effect{
		{ID: "ef_1", Revision: 1}, {ID: "ef_1", Reversed: true}, {ID: "ef_1", Reversed: true},
		{ID: "ef_2", Reversed: true}, // never committed as standing, so there is nothing to undo
	} {
		_, err := r.report(news)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"join", "undo"}, joined)
}

func TestABrokenBoundIsStoredAndEscalated(t *testing.T) {
	for name, id := range map[string]func(effect) effect{
		"with ids":    func(e effect) effect { return e },
		"without ids": func(e effect) effect { e.ID = ""; return e },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, provable)
			result, err := r.do(
				func(r *rig, _ call) (effect, error) { // frozen inside the send
					r.mustDo()
					return id(r.land()), nil
				},
				func(r *rig, _ call) (effect, error) { return id(r.land()), nil },
			)
			require.ErrorIs(t, err, protocol.ErrEscalated)
			assert.ErrorContains(t, err, "took effect 2 times")
			assert.Equal(t, protocol.Applied, result.Verdict)
			r.requireRecords(protocol.StatusEscalated, 200, "paid ef_1\npaid ef_2")

			r.sweepFor(day)
			r.requireRecords(protocol.StatusEscalated, 200, "paid ef_1\npaid ef_2")
		})
	}
}

func TestAReplyWithoutAnIDIsTheEffectThatTheLogShows(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo(func(r *rig, _ call) (effect, error) {
		r.land()
		r.mustDo() // another caller commits from the log first
		return effect{Result: "ef_1"}, nil
	})
	r.sweepFor(2 * day)
	r.requirePaidOnce()
}

func TestNewsInAnyOrderAnyNumberOfTimes(t *testing.T) {
	news := []effect{
		{ID: "ef_1", Result: "pending", Provisional: true},
		{ID: "ef_1", Result: "succeeded", Revision: 1},
		{ID: "ef_1", Result: "failed", Reversed: true},
	}
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, provable)
		r.crash(crashBefore)
		latest := 0
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 2), 1, 8).Draw(rt, "news") {
			latest = max(latest, i)
			r.embedErr = rapid.SampledFrom([]error{nil, nil, errDown}).Draw(rt, "embedder")
			if _, err := r.report(news[i]); err != nil {
				require.ErrorIs(rt, err, protocol.ErrUncommitted)
			}
		}
		r.embedErr = nil
		r.sweep()
		if latest == 2 {
			r.requireRecords(protocol.StatusNotApplied, 0, "Reversed: paid failed")
		} else {
			r.requireRecords(protocol.StatusApplied, 100, "paid "+news[latest].Result)
		}
	})
}

func TestAFinalRecordChangesOnlyWithItsStateAndMemory(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo()
	r.embedErr = errDown
	_, err := r.report(effect{ID: "ef_1", Result: "ef_1", Reversed: true})
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	r.requirePaidOnce()

	r.embedErr = nil
	result, err := r.do()
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	assert.Equal(t, protocol.NotApplied, result.Verdict)
	r.requireRecords(protocol.StatusNotApplied, 0, "Reversed: paid ef_1")
	assert.Equal(t, protocol.TransitionCorrected, r.transitions()[3])
	assert.Len(t, r.sent, 1)
}

func TestNewsForAnotherKindOrNoIntentIsRefused(t *testing.T) {
	r := newRig(t, provable)
	_, err := r.report(effect{ID: "ef_9"})
	require.ErrorIs(t, err, protocol.ErrNotFound)

	r.mustDo()
	r.action.Kind = "other"
	_, err = r.report(effect{ID: "ef_9"})
	require.ErrorIs(t, err, protocol.ErrNotFound)
	r.requirePaidOnce()
}

func TestAnAssignmentFollowsTheProvidersOrder(t *testing.T) {
	r := newRig(t, provable)
	_, op := r.start()
	for _, e := range []effect{{Result: "newer", Order: 2}, {Result: "older", Order: 1}} {
		r.script = []behaviour{func(*rig, call) (effect, error) { return e, nil }}
		_, err := op.Do(t.Context(), "shop", e.Result, order{})
		require.NoError(t, err)
	}
	state, err := r.State(t.Context(), "shop", "last")
	require.NoError(t, err)
	assert.Equal(t, "newer", state.Value)
}

func TestOfOneIntentsEffectsTheLatestAssigns(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.effects = []effect{{ID: "b", Result: "newer", Order: 2}, {ID: "a", Result: "older", Order: 1}}
	_, err := r.do()
	require.ErrorIs(t, err, protocol.ErrEscalated)
	state, err := r.State(t.Context(), "shop", "last")
	require.NoError(t, err)
	assert.Equal(t, "newer", state.Value)
}

func TestAMemoryExpiresUnlessAnOpenIntentCitesIt(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.action.Remember = func(order, effect) protocol.Records {
		return protocol.Records{Memory: "disk full", MemoryTTL: time.Hour}
	}
	r.mustDo()
	engine, op := r.start()
	matches, err := engine.Recall(t.Context(), "shop", "full disk", 5)
	require.NoError(t, err)
	require.Len(t, matches, 1)

	r.script, r.hidden = []behaviour{loseRequest}, true
	_, err = op.Do(t.Context(), "shop", "order-2", order{}, matches[0].Key)
	require.ErrorIs(t, err, protocol.ErrEscalated)
	r.pass(2 * time.Hour)
	decayed, err := r.Decay(t.Context(), 10)
	require.NoError(t, err)
	assert.Zero(t, decayed)
}
