package oncall_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/console"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/oncall/runbook"
)

// storm posts each alert to both of two agents that share a database, while the
// cloud loses every tenth reply. Each alert names its own database, so the ledger
// shows for which alert each effect was, whatever the agents have recorded.
func storm(t testing.TB, target string, size int) {
	var requests atomic.Int64
	sim := cloudsim.New(cloudsim.Options{Before: func(cloud.Change) cloudsim.Fault {
		if requests.Add(1)%10 == 0 {
			return cloudsim.LoseReply
		}
		return cloudsim.NoFault
	}})
	var bodies [][]byte
	for group := range slices.Chunk(make([]oncall.Alert, size), 25) {
		for i := range group {
			tenant := fmt.Sprint("t", len(bodies)*25+i)
			// Half are worded alike, and the rest each need a recall of their own.
			summary := []string{"A tenant", "Tenant " + tenant}[i%2] + " has no database"
			group[i] = rig.Alert("AdminLockedOut", summary, "tenant", tenant)
		}
		body, err := json.Marshal(oncall.Webhook{Alerts: group})
		require.NoError(t, err)
		bodies = append(bodies, body)
	}

	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
	var (
		agents, senders sync.WaitGroup
		r               *rig.Rig
	)
	defer agents.Wait()
	defer stop()
	for range 2 {
		r = rig.New(t, on(t, target), func(c *oncall.Config) {
			c.Backend, c.Poll = rig.API(t, rig.Serve(t, sim)), 50*time.Millisecond
			c.Runbook.Rules[0].Plan = runbook.Plan{Action: cloud.CreateDatabase, Args: action.Args{"cluster": "orders", "database": "${tenant}"}}
			c.Runbook.Rules[0].Ceiling.Actions = size
		})
		agent := r.Agent
		handler, err := console.New(console.Config{Agent: agent, Token: rig.Token, WebhookToken: rig.WebhookToken})
		require.NoError(t, err)
		url := rig.Serve(t, handler)
		agents.Go(func() { assert.NoError(t, agent.Run(ctx)) })
		senders.Go(func() {
			for _, body := range bodies {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/alerts", bytes.NewReader(body))
				req.Header.Set("Authorization", "Bearer "+rig.WebhookToken)
				if resp, err := http.DefaultClient.Do(req); assert.NoError(t, err) {
					resp.Body.Close()
					assert.Equal(t, http.StatusOK, resp.StatusCode)
				}
			}
		})
	}
	senders.Wait()
	require.Eventually(t, func() bool {
		open, err := r.CountOpen(ctx)
		return err == nil && open[oncall.StateNew]+open[oncall.StateActing] == 0
	}, 10*time.Minute, 50*time.Millisecond)

	effects := map[string]int{}
	for _, effect := range sim.Effects() {
		tenant, _, _ := strings.Cut(effect.Target, "_")
		effects[tenant]++
	}
	for i := range size {
		require.Equal(t, 1, effects[fmt.Sprint("t", i)], "effects for alert %d", i)
	}
	require.EqualValues(t, size, requests.Load(), "the cloud's unique names would hide a resend")
	done, err := r.List(ctx, oncall.Filter{State: oncall.StateDone, Limit: 2 * size})
	require.NoError(t, err)
	require.Len(t, done, size)
}

func TestASmallStorm(t *testing.T) {
	eachDatabase(t, func(t *testing.T, target string) { storm(t, target, 40) })
}

func BenchmarkStorm(b *testing.B) {
	const size = 1000
	run := func(name string, target func(*testing.B) string) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				storm(b, target(b), size)
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "alerts/s")
		})
	}
	run("sqlite", func(b *testing.B) string { return filepath.Join(b.TempDir(), "oncall.db") })
	run("postgres", func(b *testing.B) string { return dbtest.Scratch(b, dbtest.Pgvector(b)) })
}
