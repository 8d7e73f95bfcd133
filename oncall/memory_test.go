package oncall_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/oncall/runbook"
)

type labelled struct {
	Name, Text   string
	Action, Want cloud.Op
	Resolved     bool
}

// alert has labels of its own for each n, and is on the cluster that is given.
func (l labelled) alert(cluster string, n int) oncall.Alert {
	return rig.Alert(l.Name, l.Text, "cluster", cluster, "address", fmt.Sprintf("10.0.0.%d", n), "user", fmt.Sprint("user", n), "database", fmt.Sprint("db", n))
}

// planFor is what a person would type for the alert.
func planFor(op cloud.Op, alert oncall.Alert) runbook.Plan {
	l := alert.Labels
	return runbook.Plan{Action: op, Args: action.Args{"cluster": l["cluster"], "network": l["address"], "user": l["user"], "database": l["database"]}}
}

// teach has the action done for the alert, which then resolves or keeps firing.
func teach(t *testing.T, r *rig.Rig, alert oncall.Alert, op cloud.Op, resolves bool) {
	in := r.Handle(alert)
	if in.State != oncall.StateDone {
		require.NoError(t, r.Propose(t.Context(), in.ID, in.Digest(), "operator", planFor(op, alert)))
		require.NoError(t, r.Approve(t.Context(), in.ID, r.Settled(in.ID).Digest(), "operator"))
		in = r.Settled(in.ID)
	}
	require.Equal(t, oncall.StateDone, in.State)
	require.Equal(t, op, in.Proposal.Plan.Action)
	if resolves {
		alert = rig.Resolved(alert, time.Now().Add(time.Minute))
	} else {
		r.Clock.Advance(2 * time.Hour)
	}
	r.Store(alert)
}

type score struct{ right, missed, wrong, nearMissesPassed, nearMissesFooled int }

func (s score) correct() int { return s.right + s.nearMissesPassed }

func (s score) String() string {
	return fmt.Sprintf("%2d correct | actions: %2d right, %2d escalated, %d wrong | near misses: %2d escalated, %d given an action",
		s.correct(), s.right, s.missed, s.wrong, s.nearMissesPassed, s.nearMissesFooled)
}

func TestMemoryImprovesTheProposal(t *testing.T) {
	var set struct{ Past, Cases []labelled }
	text, err := os.ReadFile("testdata/incidents.toml")
	require.NoError(t, err)
	require.NoError(t, toml.Unmarshal(text, &set))
	r := rig.New(t)
	book := r.Runbook()

	measure := func(half int) (s score) {
		for i := half; i < len(set.Cases); i += 2 {
			c, alert := set.Cases[i], set.Cases[i].alert("billing", 100+i)
			proposal := r.Diagnose(t.Context(), alert).Proposal
			want, _ := book.Fill(planFor(c.Want, alert), nil)
			switch {
			case c.Want == "" && proposal == nil:
				s.nearMissesPassed++
			case c.Want == "":
				s.nearMissesFooled++
			case proposal == nil:
				s.missed++
			case proposal.Plan.Action == c.Want && proposal.Args.String() == want.Args.String():
				s.right++
			default:
				s.wrong++
			}
			if proposal != nil && proposal.Source == oncall.FromMemory {
				assert.NotEmpty(t, proposal.Hold, "a wrong guess must cost a glance, never an action")
			}
		}
		return s
	}
	const tuning, heldOut = 0, 1
	without := measure(heldOut)

	for i, past := range set.Past {
		alert := past.alert("orders", i)
		if past.Action == cloud.DeleteUser || past.Action == cloud.RemoveNetwork {
			seed(r, alert.Labels["user"], alert.Labels["address"])
		}
		teach(t, r, alert, past.Action, past.Resolved)
	}
	for _, book.Memory.MinSimilarity = range []float64{0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6} {
		t.Logf("tuning half, threshold %.2f: %v", book.Memory.MinSimilarity, measure(tuning))
	}
	book.Memory.MinSimilarity = runbook.DefaultMinSimilarity
	with := measure(heldOut)
	t.Logf("held out, runbook alone:     %v", without)
	t.Logf("held out, with memory:       %v", with)

	assert.GreaterOrEqual(t, with.correct(), without.correct()+5)
	assert.Greater(t, with.right-without.right, 2*(with.wrong+with.nearMissesFooled))
}

func TestAnOperatorsFixIsProposedForTheNextAlertsOwnLabels(t *testing.T) {
	r := rig.New(t)
	missing := labelled{Name: "TenantDatabaseMissing", Text: "The database of a new tenant does not exist"}
	teach(t, r, missing.alert("orders", 1), cloud.CreateDatabase, true)

	in := r.Handle(missing.alert("billing", 2))
	require.Equal(t, oncall.StateAwaiting, in.State)
	assert.Equal(t, "create-database cluster=billing database=db2", in.Proposal.String())
	assert.Equal(t, oncall.OutcomeResolved, in.Precedents[0].Outcome)
	assert.Len(t, r.Cloud.Effects(), 1, "memory alone runs nothing")

	assert.Nil(t, r.Diagnose(t.Context(), rig.Alert(missing.Name, missing.Text)).Proposal, "this alert names no database")
	r.Config.Runbook.Allow = []cloud.Op{cloud.CreateUser}
	assert.Nil(t, r.Diagnose(t.Context(), missing.alert("billing", 3)).Proposal, "the action is no longer allowed")
}

func TestOnlyAnActionThatWasFollowedByResolutionIsAPrecedent(t *testing.T) {
	slow := labelled{Name: "QueriesSlow", Text: "Queries are slow"}
	for name, c := range map[string]struct {
		resolvedAfter time.Duration
		want          oncall.Outcome
	}{
		"soon after":  {time.Minute, oncall.OutcomeResolved},
		"much later":  {2 * time.Hour, oncall.OutcomeKeptFiring},
		"just before": {-time.Minute, oncall.OutcomeNoNews},
		"never heard": {0, oncall.OutcomeNoNews},
	} {
		r := rig.New(t)
		alert := slow.alert("orders", 1)
		id := r.Handle(alert).ID
		require.NoError(t, r.Propose(t.Context(), id, "", "operator", planFor(cloud.CreateDatabase, alert)))
		require.NoError(t, r.Approve(t.Context(), id, r.Settled(id).Digest(), "operator"))
		r.Settled(id)
		r.Clock.Advance(3 * time.Hour)
		if c.resolvedAfter != 0 {
			r.Store(rig.Resolved(alert, time.Now().Add(c.resolvedAfter)))
		}
		d := r.Diagnose(t.Context(), slow.alert("orders", 2))
		assert.Equal(t, c.want, d.Precedents[0].Outcome, name)
		assert.Equal(t, c.want == oncall.OutcomeResolved, d.Proposal != nil, name)
	}
}

func TestARuleThatKeepsFailingWaitsForApprovalOrGivesWay(t *testing.T) {
	r := rig.New(t)
	locked := labelled{Name: "AdminLockedOut", Text: "No administrator can log in"}
	teach(t, r, locked.alert("orders", 1), cloud.CreateUser, false)
	assert.Empty(t, r.Diagnose(t.Context(), locked.alert("orders", 2)).Proposal.Hold, "one failure is not a pattern")
	r.Clock.Advance(-2 * time.Hour)
	teach(t, r, locked.alert("orders", 2), cloud.CreateUser, false)

	d := r.Diagnose(t.Context(), locked.alert("orders", 3))
	assert.Contains(t, d.Proposal.Hold, "kept firing")
	assert.Contains(t, d.Reasons, "Of the similar incidents that got create-sql-user, 0 resolved and 2 kept firing.")

	book := r.Runbook()
	book.Rules = append(book.Rules, runbook.Rule{Name: "second", Matchers: book.Rules[0].Matchers, Plan: book.Rules[1].Plan})
	d = r.Diagnose(t.Context(), locked.alert("orders", 3))
	assert.Equal(t, cloud.AddNetwork, d.Proposal.Plan.Action)
}
