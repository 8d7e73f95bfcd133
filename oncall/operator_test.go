package oncall_test

import (
	"context"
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

func TestWhatWaitsForApproval(t *testing.T) {
	r := rig.New(t)
	blocked := func(address string) oncall.Alert { return rig.Alert("EgressAddressBlocked", "", "address", address) }
	assert.Equal(t, "the action is destructive", r.Handle(leaked()).Proposal.Hold)
	assert.Equal(t, "the network is wider than /24", r.Handle(blocked("0.0.0.0/0")).Proposal.Hold)
	assert.Equal(t, oncall.StateEscalated, r.Handle(blocked("everyone")).State)
	r.Runbook().Rules[0].Approve = true
	assert.Equal(t, oncall.StateAwaiting, r.Handle(lockedOut()).State)
	assert.Zero(t, r.Requests.Load())
	assert.Equal(t, oncall.StateDone, r.Handle(blocked("10.0.0.0/24")).State)
}

func TestApprovalIsBoundToTheExactAction(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	seed(r, "other", "10.0.0.1")
	first, twin := r.Handle(leaked()), r.Handle(rig.Alert("CredentialLeaked", "", "user", "reporter", "scanner", "2"))
	assert.ErrorIs(t, r.Approve(ctx, first.ID, twin.Digest(), "a"), protocol.ErrStale, "the same arguments, in another incident")
	assert.ErrorIs(t, r.Approve(ctx, first.ID, first.Digest(), " "), protocol.ErrInvalid)

	plan := planFor(cloud.DeleteUser, first.Alert)
	plan.Args["user"] = "other"
	require.NoError(t, r.Propose(ctx, first.ID, first.Digest(), "b", plan))
	assert.ErrorIs(t, r.Approve(ctx, first.ID, first.Digest(), "a"), protocol.ErrStale, "a saw another user's name")
	changed := r.Settled(first.ID)
	assert.Zero(t, r.Requests.Load())

	for range 2 {
		require.NoError(t, r.Approve(ctx, first.ID, changed.Digest(), "a"))
		assert.Equal(t, oncall.StateDone, r.Settled(first.ID).State)
	}
	assert.Equal(t, []cloudsim.Effect{{Op: cloud.DeleteUser, Cluster: rig.Orders, Target: "other"}}, r.Cloud.Effects()[2:])
}

func TestArgumentsThatChangeAfterApprovalDoNotRun(t *testing.T) {
	r := rig.New(t)
	in := r.Handle(leaked())
	require.NoError(t, r.Approve(t.Context(), in.ID, in.Digest(), "a"))
	require.NoError(t, r.Config.DB.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE oncall_incidents SET body = replace(body, 'reporter', 'other')`)
		return err
	}))
	assert.ErrorContains(t, r.Work(t.Context()), "not the one that was approved")
	assert.Zero(t, r.Requests.Load())
}

func TestAnIncidentWithoutAProposalCannotBeApproved(t *testing.T) {
	r := rig.New(t)
	assert.ErrorIs(t, r.Approve(t.Context(), r.Handle(rig.Alert("DiskFull", "")).ID, "", "a"), protocol.ErrStale)
}

func TestAnActionThatLeavesTheAllowListNeverRuns(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	approved, waiting := r.Handle(leaked()), r.Handle(rig.Alert("CredentialLeaked", "", "user", "other"))
	require.NoError(t, r.Approve(ctx, approved.ID, approved.Digest(), "a"))
	r.Restart(func(c *oncall.Config) { c.Runbook.Allow = []cloud.Op{cloud.CreateUser} })

	assert.ErrorContains(t, r.Approve(ctx, waiting.ID, waiting.Digest(), "a"), "allow-list")
	assert.ErrorContains(t, r.Propose(ctx, waiting.ID, waiting.Digest(), "a", planFor(cloud.DeleteUser, waiting.Alert)), "allow-list")
	assert.Equal(t, oncall.StateFailed, r.Settled(approved.ID).State)
	assert.Zero(t, r.Requests.Load())
}

func TestAFailedActionCanBeRetriedOrReplaced(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	fail := func(cluster string) oncall.Incident {
		r.Next(cloudsim.Reject)
		in := r.Handle(rig.Alert("AdminLockedOut", "", "cluster", cluster))
		require.Equal(t, oncall.StateFailed, in.State)
		assert.Contains(t, in.Notes[0].Text, "answered 400")
		return in
	}
	retry := func(key protocol.Key) error {
		intent, err := r.Intents().Get(ctx, key)
		require.NoError(t, err)
		return r.Resolve(ctx, protocol.Decision{Key: key, Version: intent.Version, Ruling: protocol.RulingRetry, Operator: "a", Reason: "fixed"})
	}
	in := fail("orders")
	require.NoError(t, retry(in.Intent()))
	assert.Equal(t, oncall.StateDone, r.Settled(in.ID).State)

	in = fail("billing")
	require.NoError(t, r.Propose(ctx, in.ID, in.Digest(), "a", planFor(cloud.CreateUser, in.Alert)))
	assert.ErrorIs(t, retry(in.Intent()), protocol.ErrStale, "the incident would get both actions")
	require.NoError(t, r.Approve(ctx, in.ID, r.Settled(in.ID).Digest(), "a"))
	replaced := r.Settled(in.ID)
	assert.Equal(t, oncall.StateDone, replaced.State)
	assert.Equal(t, []protocol.Key{in.Intent()}, replaced.Earlier)
	assert.Len(t, r.Cloud.Effects(), 2)
}

func TestAClosedIncidentCannotBeApproved(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	alert := leaked()
	resolved, dismissed := r.Handle(alert), r.Handle(rig.Alert("CredentialLeaked", "", "user", "other"))
	r.Store(rig.Resolved(alert, time.Now()))
	assert.ErrorIs(t, r.Dismiss(ctx, dismissed.ID, dismissed.Digest(), "a", " "), protocol.ErrInvalid)
	require.NoError(t, r.Dismiss(ctx, dismissed.ID, dismissed.Digest(), "a", "a drill"))
	for _, in := range []oncall.Incident{resolved, dismissed} {
		assert.ErrorIs(t, r.Approve(ctx, in.ID, in.Digest(), "a"), protocol.ErrStale)
		assert.Equal(t, oncall.StateClosed, r.Settled(in.ID).State)
	}
	assert.Zero(t, r.Requests.Load())
}
