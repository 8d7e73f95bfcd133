package protocol_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

func (r *rig) mustReport(e effect) {
	r.Helper()
	_, err := r.report(e)
	require.NoError(r, err)
}

func TestNewsThatBeatsAClaimStopsTheSend(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.pass(timeout + horizon)
	r.onVerify = func() { r.mustReport(r.land()) }
	r.mustDo()
	r.requirePaidOnce()
}

func TestNewsThatFollowsAClaimStopsTheSend(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.pass(timeout + horizon)
	r.onVerify = func() {
		r.onWrite[protocol.TransitionClaimed] = func(write func() (protocol.Intent, error)) (protocol.Intent, error) {
			_, _ = write()
			r.mustReport(r.land())
			return protocol.Intent{}, errLost
		}
	}
	r.mustDo()
	r.requirePaidOnce()
	assert.Equal(t, protocol.EndingUnsent, r.intent().Attempts[1].Ending)
}

func TestALateRefusalLeavesADuplicateEscalated(t *testing.T) {
	r := newRig(t, provable)
	_, err := r.do(func(r *rig, _ call) (effect, error) {
		r.mustReport(r.land())
		r.mustReport(r.land())
		return effect{}, errBusy
	})
	require.ErrorIs(t, err, protocol.ErrEscalated)
}

func TestALateRefusalDoesNotReopenAClosedIntent(t *testing.T) {
	r := newRig(t, provable)
	_, err := r.do(func(r *rig, _ call) (effect, error) {
		r.pass(timeout)
		r.mustResolve(protocol.RulingNotApplied, "")
		return effect{}, errBusy
	})
	require.ErrorIs(t, err, protocol.ErrNotApplied)
	assert.Len(t, r.sent, 1)
}

func TestTwoRepliesWithoutIDsAreOneEffectWhereRepeatsAreDropped(t *testing.T) {
	for _, g := range []protocol.Guarantees{keyed, {UniqueName: true}} {
		r := newRig(t, g)
		reply := func(*rig, call) (effect, error) { return effect{Result: "ef_1"}, nil }
		r.mustDo(func(r *rig, c call) (effect, error) { r.mustDo(reply); return reply(r, c) })
		r.requireRecords(protocol.StatusApplied, 100, "paid ef_1")
	}
}

func TestAnOutageDoesNotHandADecisionBack(t *testing.T) {
	r := escalated(t, loseReply)
	r.mustResolve(protocol.RulingApplied, `"seen"`)
	r.embedErr = errDown
	_, err := r.do()
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	r.requireRecords(protocol.StatusCommitting, 0, "")
}

func TestAnOutageDoesNotHideADuplicate(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo()
	r.mustReport(r.land())
	r.embedErr = errDown
	_, err := r.report(r.land())
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	assert.Equal(t, protocol.StatusEscalated, r.intent().Status)
}

func TestAReversalThatIsNotCommittedYetIsNotApplied(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.embedErr = errDown
	in, err := r.report(effect{ID: "ef_1", Reversed: true})
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	assert.Equal(t, protocol.Unknown, in.Verdict(), "as stored")

	result, err := r.do()
	require.ErrorIs(t, err, protocol.ErrUncommitted)
	assert.Equal(t, protocol.NotApplied, result.Verdict)
}

func TestEffectsFoundTogetherAreAllJoinedOrNoneIs(t *testing.T) {
	r := newRig(t, provable)
	r.crash(crashBefore)
	r.effects = []effect{{ID: "a"}, {ID: "no join"}, {ID: "b"}}
	var joined []string
	firstErr := errDown
	r.action.Remember = func(_ order, e effect) protocol.Records {
		if e.ID == "no join" {
			return protocol.Records{}
		}
		return protocol.Records{Join: func(context.Context, protocol.Tx) error {
			if e.ID == "a" && firstErr != nil {
				return firstErr
			}
			joined = append(joined, e.ID)
			return nil
		}}
	}
	_, err := r.do()
	require.ErrorIs(t, err, errDown)
	require.Empty(t, joined)

	firstErr = nil
	_, err = r.do()
	require.ErrorIs(t, err, protocol.ErrEscalated)
	assert.Equal(t, []string{"a", "b"}, joined)
}

func TestTheHistoryNumbersAttemptsAndNamesTheEffect(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo(loseRequest)
	events, err := r.History(t.Context(), key)
	require.NoError(t, err)
	require.Len(t, events, 4)
	assert.Equal(t, []int{1, 1, 2}, []int{events[0].Attempt, events[1].Attempt, events[2].Attempt})
	assert.Equal(t, "ef_1: the provider's reply", events[3].Detail)
}
