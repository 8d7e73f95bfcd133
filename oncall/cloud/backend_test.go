package cloud_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

func TestMain(m *testing.M) {
	rig.ServeCCloud()
	os.Exit(m.Run())
}

const password = "-p$(correct)horse;battery"

var createUser = cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: "u", Password: password}

func eachBackend(t *testing.T, test func(t *testing.T, connect func(http.Handler) cloud.Backend)) {
	for name, connect := range map[string]func(testing.TB, string) cloud.Backend{"api": rig.API, "cli": rig.CLI} {
		t.Run(name, func(t *testing.T) {
			test(t, func(handler http.Handler) cloud.Backend { return connect(t, rig.Serve(t, handler)) })
		})
	}
}

// ending sorts an error as the protocol does.
func ending(err error) string {
	refusal, refused := errors.AsType[*protocol.Refusal](err)
	switch {
	case err == nil:
		return "replied"
	case errors.Is(err, protocol.ErrExists):
		return "exists"
	case refused && refusal.Temporary:
		return "refused"
	case refused:
		return "rejected"
	}
	return "doubt"
}

// exercise makes every call, on a stand-in whose pages hold two entries.
func exercise(t *testing.T, sim *cloudsim.Cloud, backend cloud.Backend) {
	ctx, began := t.Context(), time.Now().Add(-time.Second)
	require.NoError(t, backend.Apply(ctx, createUser))
	assert.Equal(t, password, string(sim.Password("u")))
	err := backend.Apply(ctx, createUser)
	assert.Equal(t, "exists", ending(err))
	assert.NotContains(t, err.Error(), password)
	require.NoError(t, backend.Apply(ctx, cloud.Change{Op: cloud.DeleteUser, Cluster: rig.Orders, Name: "u"}))
	for i := range 4 {
		change := cloud.Change{Cluster: rig.Orders, Name: fmt.Sprint("n", i), Network: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", i))}
		for _, change.Op = range []cloud.Op{cloud.AddNetwork, cloud.CreateDatabase} {
			require.NoError(t, backend.Apply(ctx, change))
		}
	}
	require.NoError(t, backend.Apply(ctx, cloud.Change{Op: cloud.RemoveNetwork, Cluster: rig.Orders, Network: netip.MustParsePrefix("10.0.0.0/24")}))
	assert.Equal(t, "exists", ending(backend.Apply(ctx, cloud.Change{Op: cloud.CreateDatabase, Cluster: rig.Orders, Name: "n0"})))
	assert.Len(t, sim.Effects(), 11)

	databases, err := backend.Databases(ctx, rig.Orders)
	require.NoError(t, err)
	assert.Equal(t, []string{"n0", "n1", "n2", "n3"}, databases)
	allowlist, err := backend.Allowlist(ctx, rig.Orders)
	require.NoError(t, err)
	require.Len(t, allowlist, 3)
	assert.Equal(t, cloud.AllowlistEntry{IP: "10.0.3.0", Mask: 24, SQL: true, Name: "n3"}, allowlist[2])
	var log []cloud.AuditEntry
	require.NoError(t, backend.Audit(ctx, began, func(entry cloud.AuditEntry) { log = append(log, entry) }))
	require.Len(t, log, 7, "all but the databases")
	assert.Equal(t, "u", log[0].Payload.Name)
}

func TestEveryCall(t *testing.T) {
	eachBackend(t, func(t *testing.T, connect func(http.Handler) cloud.Backend) {
		sim := cloudsim.New(cloudsim.Options{PageSize: 2})
		exercise(t, sim, connect(sim))
	})
}

func TestALostReplyIsDoubtAndIsNeverResent(t *testing.T) {
	eachBackend(t, func(t *testing.T, connect func(http.Handler) cloud.Backend) {
		var injector rig.Injector
		backend := connect(cloudsim.New(cloudsim.Options{Before: injector.Before}))
		require.NoError(t, backend.Apply(t.Context(), createUser), "a warm connection is what net/http would resend on")
		injector.Next(cloudsim.LoseReply)
		assert.Equal(t, "doubt", ending(backend.Apply(t.Context(), cloud.Change{Op: cloud.DeleteUser, Cluster: rig.Orders, Name: "u"})))
		assert.EqualValues(t, 2, injector.Requests.Load())
	})
}

func TestTheAuditLogIsReadToItsEndUnderEitherCursor(t *testing.T) {
	eachBackend(t, func(t *testing.T, connect func(http.Handler) cloud.Backend) {
		for _, inclusive := range []bool{false, true} {
			began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
			var ticks atomic.Int64
			sim := cloudsim.New(cloudsim.Options{InclusiveCursor: inclusive, PageSize: 50, Lag: time.Second,
				Now: func() time.Time { return began.Add(time.Duration(ticks.Load()) * time.Second) }})
			sim.Outsider(createUser) // before the time that is asked for
			// More than a page at each instant, and the last instant still hidden by the lag.
			for i := range 4 * 110 {
				ticks.Store(int64(1 + i/110))
				sim.Outsider(cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: fmt.Sprint("u", i)})
			}
			seen := 0
			require.NoError(t, connect(sim).Audit(t.Context(), began.Add(time.Millisecond), func(cloud.AuditEntry) { seen++ }))
			assert.Equal(t, 330, seen, "inclusive: %v", inclusive)
		}
	})
}

func TestCCloudsAuditListIsReadInEitherOrderAndNeverInPart(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var ticks atomic.Int64
	sim := cloudsim.New(cloudsim.Options{PageSize: 2000, Now: func() time.Time { return began.Add(time.Duration(ticks.Load()) * time.Second) }})
	const total = rig.CCloudMaxLimit + 100
	for i := range total {
		ticks.Store(int64(i + 1))
		sim.Outsider(cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: fmt.Sprint("u", i)})
	}
	cli := rig.CLI(t, rig.Serve(t, sim))
	last := func(n int) (seen int, err error) {
		err = cli.Audit(t.Context(), began.Add(time.Duration(total-n)*time.Second+time.Millisecond), func(cloud.AuditEntry) { seen++ })
		return seen, err
	}
	_, err := last(total - 50)
	assert.ErrorContains(t, err, "may not be all")
	for _, oldestFirst := range []string{"", "1"} {
		t.Setenv(rig.CCloudOldestFirst, oldestFirst)
		seen, err := last(300)
		require.NoError(t, err)
		assert.Equal(t, 300, seen)
	}
}

func TestValuesCannotBecomeFlags(t *testing.T) {
	var injector rig.Injector
	sim := cloudsim.New(cloudsim.Options{Before: injector.Before})
	cli := rig.CLI(t, rig.Serve(t, sim))
	for _, change := range []cloud.Change{
		{Op: cloud.DeleteUser, Cluster: rig.Orders, Name: "--help"},
		{Op: cloud.DeleteUser, Cluster: "-o", Name: "u"},
		{Op: cloud.DeleteUser, Cluster: rig.Orders},
		{Op: cloud.DeleteUser, Name: "u"},
	} {
		assert.Equal(t, "rejected", ending(cli.Apply(t.Context(), change)))
	}
	assert.Zero(t, injector.Requests.Load())

	const name = "--ui; $(date) `x` *"
	require.NoError(t, cli.Apply(t.Context(), cloud.Change{Op: cloud.AddNetwork, Cluster: rig.Orders, Name: name, Network: netip.MustParsePrefix("10.0.0.0/24")}))
	entries, err := cli.Allowlist(t.Context(), rig.Orders)
	require.NoError(t, err)
	assert.Equal(t, name, entries[0].Name, "no shell read it")
}

func TestASecretNeverPrints(t *testing.T) {
	encoded, err := json.Marshal(createUser)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %q %s", createUser, createUser, createUser, createUser.Password, encoded), "horse")
}
