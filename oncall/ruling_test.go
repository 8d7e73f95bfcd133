package oncall_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

func intentOf(t *testing.T, r *rig.Rig, key protocol.Key) protocol.Intent {
	intent, err := r.Intents().Get(t.Context(), key)
	require.NoError(t, err)
	return intent
}

// ruleOutside does what `anchor intents resolve` does, which knows nothing of incidents.
func ruleOutside(t *testing.T, r *rig.Rig, key protocol.Key, ruling protocol.Ruling, result string) {
	_, err := protocol.Resolve(t.Context(), r.Intents(), protocol.Decision{
		Key: key, Version: intentOf(t, r, key).Version, Ruling: ruling, Operator: "a", Reason: "looked", Result: []byte(result),
	})
	require.NoError(t, err)
}

func failed(t *testing.T, r *rig.Rig, alert oncall.Alert) oncall.Incident {
	r.Next(cloudsim.Reject)
	in := r.Handle(alert)
	require.Equal(t, oncall.StateFailed, in.State)
	return in
}

func TestARulingRecordsOnlyTheNameThatWasSent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Next(cloudsim.LoseRequest)
	in := r.Handle(lockedOut())
	require.Equal(t, oncall.StateUnknown, in.State)
	ruleOutside(t, r, in.Intent(), protocol.RulingApplied, `{"name": "root"}`)
	require.NoError(t, r.Work(t.Context()))
	intent := intentOf(t, r, in.Intent())
	require.Equal(t, protocol.StatusEscalated, intent.Status)
	assert.Contains(t, intent.Reason, in.Intent().Marker())
	assert.NotEqual(t, oncall.StateDone, r.Settled(in.ID).State)

	ruleOutside(t, r, in.Intent(), protocol.RulingApplied, "")
	assert.Equal(t, oncall.StateDone, r.Settled(in.ID).State)
	assert.JSONEq(t, `{"name": "`+in.Intent().Marker()+`"}`, string(intentOf(t, r, in.Intent()).Effects[0].Result))
}

func TestAnActionThatIsRecordedLateIsJudgedFromWhenItWasSent(t *testing.T) {
	r := rig.New(t)
	alert := lockedOut()
	in := failed(t, r, alert)
	between := time.Now()
	ruleOutside(t, r, in.Intent(), protocol.RulingApplied, "")
	require.Equal(t, oncall.StateDone, r.Settled(in.ID).State)

	// Within an hour of the ruling, and not of the action.
	r.Store(rig.Resolved(alert, between.Add(time.Hour)))
	precedents, err := r.Recall(t.Context(), alert.Situation(), 1)
	require.NoError(t, err)
	require.Len(t, precedents, 1)
	assert.Equal(t, oncall.OutcomeKeptFiring, precedents[0].Outcome)
}

func TestAReplacedActionIsNeverSentAgain(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	in := failed(t, r, lockedOut())
	require.NoError(t, r.Propose(ctx, in.ID, in.Digest(), "a", planFor(cloud.CreateUser, in.Alert)))
	require.NoError(t, r.Approve(ctx, in.ID, r.Settled(in.ID).Digest(), "a"))
	require.Equal(t, oncall.StateDone, r.Settled(in.ID).State)

	ruleOutside(t, r, in.Intent(), protocol.RulingRetry, "")
	require.NoError(t, r.Work(ctx))
	assert.Len(t, r.Cloud.Effects(), 1)
	assert.Contains(t, intentOf(t, r, in.Intent()).Reason, "another action in place of this one")
}

func TestAReplacementIsNotSentIfTheFirstActionHappenedAfterAll(t *testing.T) {
	t.Parallel()
	for name, approvedFirst := range map[string]bool{"before its approval": false, "after its approval": true} {
		t.Run(name, func(t *testing.T) {
			r, ctx := rig.New(t), t.Context()
			in := failed(t, r, lockedOut())
			require.NoError(t, r.Propose(ctx, in.ID, in.Digest(), "a", planFor(cloud.CreateUser, in.Alert)))
			digest := r.Settled(in.ID).Digest()
			if approvedFirst {
				require.NoError(t, r.Approve(ctx, in.ID, digest, "a"))
			}
			ruleOutside(t, r, in.Intent(), protocol.RulingApplied, "")
			if !approvedFirst {
				assert.ErrorIs(t, r.Approve(ctx, in.ID, digest, "a"), protocol.ErrStale)
			}
			var notes string
			for _, note := range r.Settled(in.ID).Notes {
				notes += note.Text
			}
			assert.EqualValues(t, 1, r.Requests.Load())
			assert.Contains(t, notes, "happened after all")
		})
	}
}

func TestAFailedActionThatIsInDoubtAgainIsNotReplaced(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	in := failed(t, r, lockedOut())
	ruleOutside(t, r, in.Intent(), protocol.RulingRetry, "")
	assert.ErrorIs(t, r.Propose(ctx, in.ID, in.Digest(), "a", planFor(cloud.CreateUser, in.Alert)), protocol.ErrStale)
	assert.ErrorIs(t, r.Dismiss(ctx, in.ID, in.Digest(), "a", "it failed"), protocol.ErrStale)
	assert.Equal(t, oncall.StateDone, r.Settled(in.ID).State)
}

func TestARetryReopensAClosedIncident(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	in := failed(t, r, lockedOut())
	require.NoError(t, r.Dismiss(ctx, in.ID, in.Digest(), "a", "a drill"))
	require.NoError(t, r.Resolve(ctx, protocol.Decision{
		Key: in.Intent(), Version: intentOf(t, r, in.Intent()).Version, Ruling: protocol.RulingRetry, Operator: "a", Reason: "no drill",
	}))
	in, err := r.Get(ctx, in.ID)
	require.NoError(t, err)
	assert.Equal(t, oncall.StateActing, in.State, "closed would say that no action is under way")
}
