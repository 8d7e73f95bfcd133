package cloud_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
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

func answering(t *testing.T, status int, body string) (cloud.Backend, *atomic.Int64) {
	var requests atomic.Int64
	return rig.API(t, rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))), &requests
}

func TestOnlyAClearRefusalIsOne(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"name": "u"}`, "replied"},
		{200, `<html>Sign in to the network</html>`, "doubt"},
		{200, `{}`, "doubt"},
		{307, ``, "doubt"},
		{400, `{"code": 3, "message": "bad password ` + password + ` from ` + cloudsim.Key + `"}`, "rejected"},
		{400, `{"code": 3, "message": "user already exists"}`, "exists"},
		{403, `rate limit exceeded`, "refused"},
		{404, `{"code": 5}`, "rejected"},
		{408, ``, "doubt"},
		{409, `{"code": 6}`, "exists"},
		{409, `{"code": 10, "message": "aborted"}`, "doubt"},
		{429, ``, "refused"},
		{499, ``, "doubt"},
		{500, `{"message": "rate limit exceeded"}`, "doubt"},
		{503, password, "doubt"},
	} {
		api, requests := answering(t, c.status, c.body)
		err := api.Apply(t.Context(), createUser)
		assert.Equal(t, c.want, ending(err), "%d %s", c.status, c.body)
		assert.EqualValues(t, 1, requests.Load())
		assert.NotContains(t, fmt.Sprint(err), password)
		assert.NotContains(t, fmt.Sprint(err), cloudsim.Key)
	}
}

func TestARequestThatFoundNoServerWasNotSent(t *testing.T) {
	// The handshake fails, since the server's certificate is its own.
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	server.StartTLS()
	defer server.Close()
	assert.Equal(t, "refused", ending(rig.API(t, server.URL).Apply(t.Context(), createUser)))
}

func TestRetryAfterHoldsBackEveryRequest(t *testing.T) {
	t.Parallel()
	var (
		mu       sync.Mutex
		arrivals []time.Time
	)
	sim := cloudsim.New(cloudsim.Options{})
	api := rig.API(t, rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch arrivals = append(arrivals, time.Now()); len(arrivals) {
		case 1:
			w.Header().Set("Retry-After", "1")
		case 3:
			w.Header().Set("Retry-After", time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))
		default:
			sim.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusTooManyRequests)
	})))
	_, err := api.Databases(t.Context(), rig.Orders)
	require.NoError(t, err, "a read waits and tries again")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 2 {
		var refusal *protocol.Refusal
		require.ErrorAs(t, api.Apply(ctx, createUser), &refusal)
		assert.Greater(t, refusal.RetryAfter, 8*time.Minute, "a change leaves the waiting to the protocol")
	}
	mu.Lock()
	defer mu.Unlock()
	assert.Len(t, arrivals, 3, "the second change was held back")
	assert.GreaterOrEqual(t, arrivals[1].Sub(arrivals[0]), time.Second)
}

func TestTheDefaultRateStaysUnderTheLimit(t *testing.T) {
	t.Parallel()
	sim := cloudsim.New(cloudsim.Options{RateLimit: 10})
	api, err := cloud.NewAPI(cloud.APIConfig{URL: rig.Serve(t, sim), Key: cloudsim.Key})
	require.NoError(t, err)
	began := time.Now()
	var callers sync.WaitGroup
	for range 9 {
		callers.Go(func() {
			_, err := api.Databases(t.Context(), rig.Orders)
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	assert.GreaterOrEqual(t, time.Since(began), 990*time.Millisecond)
	assert.Zero(t, sim.Throttled())
}

func TestAListThatCannotBeReadWholeIsAnError(t *testing.T) {
	since := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for want, body := range map[string]string{
		"not in ascending order": `{"entries": [{"created_at": "2026-01-03T00:00:00Z"}, {"created_at": "2026-01-02T00:00:00Z"}]}`,
		"does not advance":       `{"entries": [{"created_at": "2026-01-02T00:00:00Z"}]}`,
		"read the Cloud API":     `{"entries": [`,
	} {
		api, _ := answering(t, http.StatusOK, body)
		assert.ErrorContains(t, api.Audit(t.Context(), since, func(cloud.AuditEntry) {}), want)
	}
	api, _ := answering(t, http.StatusOK, `{"databases": [], "pagination": {"next_page": "again"}}`)
	_, err := api.Databases(t.Context(), rig.Orders)
	assert.ErrorContains(t, err, "circle")
}

func TestPayloadsOfEveryShapeAreRead(t *testing.T) {
	for payload, want := range map[string]string{
		`"{\"name\": \"u\"}"`: "u", `{"name": "u"}`: "u", `"not JSON"`: "", `null`: "", `{"name": 7}`: "", `[1]`: "",
	} {
		var entry cloud.AuditEntry
		require.NoError(t, json.Unmarshal([]byte(`{"payload": `+payload+`}`), &entry))
		assert.Equal(t, want, entry.Payload.Name, payload)
	}
}

func TestOnlyTheAuditLogGetsTheAuditKey(t *testing.T) {
	keys := make(chan string, 2)
	url := rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Authorization")
		fmt.Fprint(w, `{"name": "u"}`)
	}))
	api, err := cloud.NewAPI(cloud.APIConfig{URL: url + "/api/v1/", Key: "acts", AuditKey: "reads", Rate: 1000})
	require.NoError(t, err)
	require.NoError(t, api.Apply(t.Context(), createUser))
	require.NoError(t, api.Audit(t.Context(), time.Now(), nil))
	assert.Equal(t, "Bearer acts, Bearer reads", <-keys+", "+<-keys)
}

func TestAKeyIsNeverSentInTheClear(t *testing.T) {
	assert.ErrorContains(t, cloud.CheckURL("http://cloud.invalid"), "unencrypted")
	assert.Error(t, cloud.CheckURL("cloud.invalid"))
	assert.NoError(t, cloud.CheckURL("http://[::1]:80"))
}
