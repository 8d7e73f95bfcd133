package protocol_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

func (r *rig) last() string {
	state, err := r.State(r.Context(), r.intent().Scope, "last")
	require.NoError(r, err)
	return state.Value
}

func TestAnEffectThatNeverStoodAssignsNothing(t *testing.T) {
	r := newRig(t, provable)
	_, err := r.do(func(*rig, call) (effect, error) { return effect{ID: "ef_1", Result: "gold", Reversed: true}, nil })
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	state, err := r.State(t.Context(), r.intent().Scope, "last")
	require.NoError(t, err)
	assert.Zero(t, state)
}

func TestAReversalTakesBackItsAssignment(t *testing.T) {
	for _, restored := range []map[string]string{nil, {"last": "silver"}} {
		r := newRig(t, provable)
		r.action.Remember = func(order, effect) protocol.Records {
			return protocol.Records{Set: map[string]string{"last": "gold"}, Restore: restored}
		}
		r.mustDo()
		require.Equal(t, "gold", r.last())
		_, err := r.report(effect{ID: "ef_1", Reversed: true})
		require.NoError(t, err)
		assert.Equal(t, restored["last"], r.last())
	}
}

// refuseLeavingAnEntry is a provider that logs a request that it turns down.
func refuseLeavingAnEntry(r *rig, _ call) (effect, error) {
	r.land()
	r.effects[0].Reversed = true
	return effect{}, &protocol.Refusal{Temporary: true}
}

func TestWhatARefusalLeftDoesNotCloseALaterAttempt(t *testing.T) {
	r := newRig(t, provable)
	r.config.Patience = landing / 2
	_, err := r.do(refuseLeavingAnEntry, loseRequest)
	require.ErrorIs(t, err, protocol.ErrPending)
	_, err = r.report(r.effects[0])
	require.ErrorIs(t, err, protocol.ErrPending)

	r.land()
	r.sweepFor(horizon)
	assert.Equal(t, protocol.StatusApplied, r.intent().Status)
	assert.NotContains(t, r.transitions(), protocol.TransitionCorrected)
}

func TestAReversalClosesTheIntentOnceNothingElseCanLand(t *testing.T) {
	r := newRig(t, provable)
	began := r.now
	_, err := r.do(refuseLeavingAnEntry, loseRequest)
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	assert.InDelta(t, horizon, r.now.Sub(began), float64(time.Second))

	r = newRig(t, provable)
	_, err = r.do(func(r *rig, _ call) (effect, error) {
		_, _ = refuseLeavingAnEntry(r, call{})
		return effect{}, errLost
	})
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	assert.Equal(t, began, r.now, "the only attempt's own effect needs no wait")
}

func TestAnIntentThatIsClosedLateIsStillRechecked(t *testing.T) {
	r := newRig(t, provable)
	_, err := r.do(answer(protocol.ErrStoredFailure))
	require.ErrorIs(t, err, protocol.ErrEscalated)
	r.sweepFor(3 * day)
	_, err = r.resolve(protocol.RulingNotApplied, "")
	require.NoError(t, err)

	r.sweepFor(day / 2)
	r.land()
	r.sweepFor(day)
	r.requirePaidOnce()
}
