// Package rig sets up an agent, a stand-in cloud and their back ends for tests.
package rig

import (
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
)

// The ids of the clusters in the demo's runbook.
const (
	Orders  = "0b1f6c3e-5a52-4d0e-9c41-7e2a8d90f001"
	Billing = "0b1f6c3e-5a52-4d0e-9c41-7e2a8d90f002"
)

// Serve serves a handler on loopback until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// API returns a client without a rate limit.
func API(t testing.TB, url string) cloud.Backend { return newAPI(t, url) }

func newAPI(t testing.TB, url string) *cloud.API {
	api, err := cloud.NewAPI(cloud.APIConfig{URL: url, Key: cloudsim.Key, Rate: math.MaxFloat64})
	require.NoError(t, err)
	return api
}

// CLI returns a back end whose ccloud is the test binary. Its TestMain must call [ServeCCloud].
func CLI(t testing.TB, url string) cloud.Backend {
	t.Setenv(ccloudURL, url)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	self, err := os.Executable()
	require.NoError(t, err)
	cli, err := cloud.NewCLI(self, math.MaxFloat64, newAPI(t, url))
	require.NoError(t, err)
	return cli
}

// Clock runs with the system's, plus what it has been advanced by.
type Clock struct{ ahead atomic.Int64 }

// Now reads the clock.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance moves the clock forward.
func (c *Clock) Advance(d time.Duration) { c.ahead.Add(int64(d)) }

// Injector mishandles the next change as it is told, and counts the changes that arrive.
type Injector struct {
	next     atomic.Int64
	Requests atomic.Int64
}

// Next sets what becomes of the next change.
func (i *Injector) Next(fault cloudsim.Fault) { i.next.Store(int64(fault)) }

// Before is for [cloudsim.Options].
func (i *Injector) Before(cloud.Change) cloudsim.Fault {
	i.Requests.Add(1)
	return cloudsim.Fault(i.next.Swap(int64(cloudsim.NoFault)))
}
