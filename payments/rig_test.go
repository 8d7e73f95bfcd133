package payments

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

const (
	apiKey = "sk_test_51hunter2"
	secret = "whsec_hunter3"
	shop   = "shop"
	day    = 24 * time.Hour
)

var part = Request{Charge: "ch_1", Amount: 2500, Currency: "usd"}

// clock passes only when someone sleeps.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) since() time.Duration { return time.Duration(c.elapsed.Load()) }
func (c *clock) pass(d time.Duration) { c.elapsed.Add(int64(d)) }
func (c *clock) Now() time.Time       { return time.Unix(1_800_000_000, 0).Add(c.since()) }

func (c *clock) Sleep(ctx context.Context, d time.Duration) error {
	c.pass(max(d, time.Microsecond))
	return ctx.Err()
}

func (c *clock) WithTimeout(ctx context.Context, _ time.Duration) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

// rig is a service with refunds, and a stand-in for Stripe on a socket.
type rig struct {
	*Refunds
	t      testing.TB
	clock  *clock
	ledger *provider.Provider
	stripe *stripe.Server
	server *httptest.Server
	store  protocol.Store
	engine *protocol.Engine
	log    bytes.Buffer

	// posts counts the requests for a refund that arrive.
	posts atomic.Int64
	// front, if set, sees each request first, and says whether it has answered it.
	front atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newRig(t testing.TB, charges ...stripe.Charge) *rig {
	r := &rig{t: t, clock: &clock{}}
	r.ledger = provider.New(stripe.Traits(), r.clock.since)
	r.stripe = stripe.NewServer(r.ledger, stripe.Config{APIKey: apiKey, Charges: charges})
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost && request.URL.Path == "/v1/refunds" {
			r.posts.Add(1)
		}
		if front := r.front.Load(); front == nil || !(*front)(w, request) {
			r.stripe.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(r.server.Close)
	r.store = memory.New(r.clock.Now)
	r.restart(nil)
	return r
}

// restart replaces the service by a new one on the same store.
func (r *rig) restart(change func(*Config)) {
	config := Config{APIKey: apiKey, Store: r.store, Clock: r.clock, URL: r.server.URL, Transport: r.server.Client().Transport}
	if change != nil {
		change(&config)
	}
	var err error
	logger := slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.engine, err = protocol.New(protocol.Config{Store: config.Store, Clock: config.Clock, Logger: logger})
	require.NoError(r.t, err)
	r.Refunds, err = New(r.engine, config)
	require.NoError(r.t, err)
}

// useDatabase moves the service to a real database, and to real time.
func (r *rig) useDatabase(db protocol.Store, change func(*Config)) {
	r.store = db
	r.restart(func(c *Config) {
		c.Clock = nil
		if change != nil {
			change(c)
		}
	})
}

// intercept has the handler answer the next n requests of this method, or all of them if n is -1.
func (r *rig) intercept(method string, n int64, handler http.HandlerFunc) {
	var seen atomic.Int64
	front := func(w http.ResponseWriter, request *http.Request) bool {
		if request.Method != method || n >= 0 && seen.Add(1) > n {
			return false
		}
		handler(w, request)
		return true
	}
	r.front.Store(&front)
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func (r *rig) refund(id string) (Refund, error) { return r.Refund(r.t.Context(), shop, id, part) }

func (r *rig) mustRefund(id string) Refund {
	r.t.Helper()
	refund, err := r.refund(id)
	require.NoError(r.t, err)
	return refund
}

// die makes a caller that sends one request, which meets the mishap, and does no more.
func (r *rig) die(id string, mishap stripe.Mishap) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	r.stripe.Next(mishap)
	r.intercept(http.MethodPost, 1, func(w http.ResponseWriter, request *http.Request) {
		defer cancel()
		r.stripe.ServeHTTP(w, request)
	})
	_, err := r.Refund(ctx, shop, id, part)
	require.ErrorIs(r.t, err, protocol.ErrPending)
}

func (r *rig) sweepAfter(d time.Duration) {
	r.t.Helper()
	r.clock.pass(d)
	_, err := r.engine.Sweep(r.t.Context())
	require.NoError(r.t, err)
}

func keyOf(id string) protocol.Key { return protocol.NewKey(shop, Kind, id) }

func (r *rig) intent(id string) protocol.Intent {
	intent, err := r.store.Get(r.t.Context(), keyOf(id))
	require.NoError(r.t, err)
	return intent
}

func (r *rig) history(id string) []protocol.Event {
	events, err := r.store.History(r.t.Context(), keyOf(id))
	require.NoError(r.t, err)
	return events
}

// books is all that is recorded about one refund of ch_1.
type books struct {
	status                protocol.Status
	refunded, outstanding int64
	memory                string
}

func (r *rig) books(id string) (b books) {
	var err error
	b.refunded, err = r.Refunded(r.t.Context(), shop, part.Charge)
	require.NoError(r.t, err)
	b.outstanding, err = r.Outstanding(r.t.Context(), shop, part.Charge)
	require.NoError(r.t, err)
	remembered, err := r.store.Memory(r.t.Context(), keyOf(id))
	if err != nil {
		require.ErrorIs(r.t, err, protocol.ErrNotFound)
	}
	b.status, b.memory = r.intent(id).Status, remembered.Text
	return b
}

// booksAt is what the books must say of re_1 at each status.
func booksAt(status stripe.Status) books {
	memory := "Refund re_1 of 2500 (usd minor units) on charge ch_1: " + string(status)
	switch status {
	case stripe.Succeeded:
		return books{protocol.StatusApplied, 2500, 0, memory}
	case stripe.Failed:
		return books{protocol.StatusNotApplied, 0, 0, "Reversed: " + memory + ", unknown"}
	case stripe.Canceled:
		return books{protocol.StatusNotApplied, 0, 0, "Reversed: " + memory}
	}
	return books{protocol.StatusApplied, 0, 2500, memory}
}

// move changes re_1 at Stripe, and returns the event that says so.
func (r *rig) move(status stripe.Status) stripe.Event {
	require.NoError(r.t, r.stripe.SetStatus("re_1", status))
	return r.event("re_1")
}

func (r *rig) event(id string) stripe.Event {
	event, err := r.stripe.Event(id)
	require.NoError(r.t, err)
	return event
}

func (r *rig) webhook() *Webhook {
	webhook, err := r.Webhook(secret)
	require.NoError(r.t, err)
	webhook.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	return webhook
}

// deliver returns the endpoint's HTTP status.
func (r *rig) deliver(event stripe.Event) int {
	request, err := event.Request(r.t.Context(), "/webhook", secret)
	require.NoError(r.t, err)
	response := httptest.NewRecorder()
	r.webhook().ServeHTTP(response, request)
	return response.Code
}

// stranger posts a form to Stripe, as someone else with the account's key might.
func (r *rig) stranger(path, form string) {
	request := httptest.NewRequest(http.MethodPost, path, bytes.NewBufferString(form))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(apiKey, "")
	response := httptest.NewRecorder()
	r.stripe.ServeHTTP(response, request)
	require.Equal(r.t, http.StatusOK, response.Code, response.Body.String())
}

// crowd has strangers make more than a page of refunds like ours.
func (r *rig) crowd() {
	for range pageSize + 1 {
		r.stranger("/v1/refunds", "charge=ch_1&amount=2500")
	}
}
