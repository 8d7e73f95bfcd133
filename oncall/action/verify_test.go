package action_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/verifiertest"
)

func TestMain(m *testing.M) {
	rig.ServeCCloud()
	os.Exit(m.Run())
}

var (
	bounds  = action.Bounds{Landing: time.Minute, Lag: 5 * time.Minute, Retention: 30 * 24 * time.Hour}
	network = netip.MustParsePrefix("198.51.100.7/32")
	request = action.Request{ClusterID: rig.Orders, Args: action.Args{"user": "reporter", "network": network.String(), "database": "reports"}}
)

type connect func(testing.TB, string) cloud.Backend

type forgetful struct{}

func (forgetful) Keep(_ context.Context, _ string, password cloud.Secret) (cloud.Secret, error) {
	return password, nil
}

// target puts an action on a stand-in that is always as slow as the bounds allow.
func target(t *testing.T, op cloud.Op, declared action.Bounds, backend connect) verifiertest.Target {
	var (
		clock     rig.Clock
		injector  rig.Injector
		readsLeft atomic.Int64
		crowd     int
	)
	readsLeft.Store(1 << 40)
	sim := cloudsim.New(cloudsim.Options{Lag: bounds.Lag, Landing: bounds.Landing, PageSize: 3, Now: clock.Now, Before: injector.Before})
	url := rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && readsLeft.Add(-1) < 0 {
			http.Error(w, "upstream connect error", http.StatusBadGateway)
			return
		}
		sim.ServeHTTP(w, r)
	}))
	// The same request from someone else, who knows no marker.
	theirs := cloud.Change{Op: op, Cluster: rig.Orders, Name: "reporter", Network: network}
	adding := op // what adds an entry to the list that the verifier reads
	switch op {
	case cloud.DeleteUser:
		adding = cloud.CreateUser
		sim.Seed(cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: "reporter"})
	case cloud.RemoveNetwork:
		adding = cloud.AddNetwork
		sim.Seed(cloud.Change{Op: cloud.AddNetwork, Cluster: rig.Orders, Network: network})
	case cloud.CreateDatabase:
		theirs.Name = "reports"
	}
	addOther := func(ops ...cloud.Op) { // these sort before the job's own in a list
		crowd++
		clock.Advance(time.Millisecond)
		other := cloud.Change{Cluster: rig.Orders, Name: fmt.Sprint("a", crowd), Network: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", crowd))}
		for _, other.Op = range ops {
			sim.Outsider(other)
		}
	}

	target := verifiertest.FromAction(action.New(op, action.Config{Backend: backend(t, url), Passwords: forgetful{}, Bounds: declared}), request)
	target.Unmarked = op == cloud.DeleteUser || op == cloud.RemoveNetwork
	target.Effects = func() int { return len(sim.Effects()) }
	target.Hooks = verifiertest.Hooks{
		Now: clock.Now, Advance: clock.Advance,
		Preexist: func(job verifiertest.Job) error {
			if op == cloud.CreateUser {
				theirs.Name = job.Marker
			}
			sim.Seed(theirs)
			return nil
		},
		Stranger: func(verifiertest.Job) error {
			sim.Outsider(theirs)
			return nil
		},
		Crowd: func(verifiertest.Job) error {
			for range 4 {
				addOther(cloud.CreateUser, cloud.AddNetwork, cloud.CreateDatabase)
			}
			return nil
		},
		Filler: func(verifiertest.Job) error {
			addOther(adding)
			return nil
		},
		Reject:    func() { injector.Next(cloudsim.Reject) },
		Hold:      func() { injector.Next(cloudsim.Hold) },
		Lag:       func() {},
		FailReads: func(after int) { readsLeft.Store(int64(after)) },
	}
	return target
}

func check(t *testing.T, op cloud.Op, declared action.Bounds, backend connect) verifiertest.Report {
	return verifiertest.Check(func() (verifiertest.Target, error) { return target(t, op, declared, backend), nil })
}

func TestEachActionPassesTheVerifierKit(t *testing.T) {
	for _, op := range action.Ops() {
		t.Run(string(op), func(t *testing.T) { require.NoError(t, check(t, op, bounds, rig.API).Err()) })
	}
	t.Run("with the default bounds", func(t *testing.T) {
		require.NoError(t, check(t, cloud.CreateUser, action.Bounds{Lag: 2 * time.Minute}, rig.API).Err())
	})
}

func TestTheKitCatchesABoundThatTheCloudBreaks(t *testing.T) {
	hopeful := bounds
	hopeful.Lag = time.Second
	require.ErrorContains(t, check(t, cloud.CreateUser, hopeful, rig.API).Err(), string(verifiertest.LaggingLog))
}

type auditLog struct {
	cloud.Backend
	entries []cloud.AuditEntry
}

func (l auditLog) Audit(_ context.Context, _ time.Time, each func(cloud.AuditEntry)) error {
	for _, entry := range l.entries {
		each(entry)
	}
	return nil
}

func TestAnEntryThatCouldBeOursIsNeitherEvidenceNorAbsence(t *testing.T) {
	const marker = "anchor1_ours"
	entry := func(op cloud.Op, cluster string, payload cloud.Payload) cloud.AuditEntry {
		return cloud.AuditEntry{Action: op.AuditAction(), ClusterID: cluster, Payload: payload}
	}
	for name, c := range map[string]struct {
		op     cloud.Op
		entry  cloud.AuditEntry
		absent bool
	}{
		"a create whose payload is unreadable": {cloud.CreateUser, entry(cloud.CreateUser, rig.Orders, cloud.Payload{}), false},
		"our name, in an unknown action":       {cloud.CreateUser, cloud.AuditEntry{Payload: cloud.Payload{Name: marker}}, false},
		"our user's deletion":                  {cloud.CreateUser, entry(cloud.DeleteUser, rig.Orders, cloud.Payload{Name: marker}), true},
		"a delete of the user, in other case":  {cloud.DeleteUser, entry(cloud.DeleteUser, rig.Orders, cloud.Payload{Name: "Reporter"}), false},
		"a delete on an unnamed cluster":       {cloud.DeleteUser, entry(cloud.DeleteUser, "", cloud.Payload{Name: "reporter"}), false},
		"a delete on another cluster":          {cloud.DeleteUser, entry(cloud.DeleteUser, rig.Billing, cloud.Payload{Name: "reporter"}), true},
		"a delete of another user":             {cloud.DeleteUser, entry(cloud.DeleteUser, rig.Orders, cloud.Payload{Name: "other"}), true},
		"a removal of an unnamed network":      {cloud.RemoveNetwork, entry(cloud.RemoveNetwork, rig.Orders, cloud.Payload{}), false},
		"a removal of another network":         {cloud.RemoveNetwork, entry(cloud.RemoveNetwork, rig.Orders, cloud.Payload{IP: "10.0.0.0"}), true},
	} {
		verify := action.New(c.op, action.Config{Backend: auditLog{entries: []cloud.AuditEntry{c.entry}}}).Verify
		found, err := verify(t.Context(), protocol.Call[action.Request]{Request: request, Marker: marker})
		require.NoError(t, err)
		assert.Empty(t, found.Effects, name)
		assert.Equal(t, c.absent, found.Absent, name)
	}
}

func TestNamesAtTheCloudNeverChange(t *testing.T) {
	sim := cloudsim.New(cloudsim.Options{})
	create := action.New(cloud.CreateDatabase, action.Config{Backend: rig.API(t, rig.Serve(t, sim))})
	effect, err := create.Execute(t.Context(), protocol.Call[action.Request]{Request: request, Marker: "abc"})
	require.NoError(t, err)
	assert.Equal(t, "reports_ba7816bf8f01cfea4141", effect.Result.Name, "the start of SHA-256 of abc")
	assert.Equal(t, effect.Result.Name, sim.Effects()[0].Target)
}
