package payments

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "github.com/stripe/stripe-go/v85"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

// plainClient is stripe-go as it comes, but for its retries' number and pauses.
func (r *rig) plainClient(retries *int64) *sdk.Client {
	backend := sdk.GetBackendWithConfig(sdk.APIBackend, &sdk.BackendConfig{
		URL: &r.server.URL, HTTPClient: r.server.Client(), MaxNetworkRetries: retries, LeveledLogger: &sdk.LeveledLogger{},
	})
	backend.(*sdk.BackendImplementation).SetNetworkRetriesSleep(false)
	return sdk.NewClient(apiKey, sdk.WithBackends(&sdk.Backends{API: backend}))
}

func plainParams() *sdk.RefundCreateParams {
	return &sdk.RefundCreateParams{Charge: sdk.String(part.Charge), Amount: sdk.Int64(part.Amount)}
}

func TestNothingIsResentOnAWarmConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		client func(*rig) *sdk.Client
		posts  int64
	}{
		"ours": {func(r *rig) *sdk.Client { return r.Refunds.stripe }, 1},
		// This shows that the test sets the trap.
		"stripe-go with its retries off": {func(r *rig) *sdk.Client { return r.plainClient(sdk.Int64(0)) }, 2},
	} {
		r := newRig(t)
		client := tc.client(r)
		var reused []bool
		idle := make(chan error, 4)
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GotConn:     func(info httptrace.GotConnInfo) { reused = append(reused, info.Reused) },
			PutIdleConn: func(err error) { idle <- err },
		})
		_, err := client.V1Charges.Retrieve(ctx, part.Charge, nil)
		require.NoError(t, err)
		require.NoError(t, <-idle)

		r.stripe.Next(stripe.LoseReply)
		_, err = client.V1Refunds.Create(ctx, plainParams())
		require.True(t, reused[1], name)
		assert.Equal(t, tc.posts, r.posts.Load(), name)
		assert.Equal(t, tc.posts == 1, err != nil, "%s: a resend hides the loss", name)
	}
}

func TestAGivenTransportIsUsed(t *testing.T) {
	r := newRig(t)
	r.restart(func(c *Config) { c.Transport = r.stripe })
	r.mustRefund("a")
	assert.Zero(t, r.posts.Load(), "nothing came over the socket")
}

// The comparison's baselines, and the guide, rest on this. Stripe's documentation says otherwise.
func TestStripeGoRetriesALostConnectionButNoWellFormedError(t *testing.T) {
	const body = `{"error": {"type": "api_error"}}`
	for _, tc := range []struct {
		answer http.HandlerFunc
		posts  int64
	}{
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 3},
		{answer(409, body), 1},
		{answer(500, body, "Stripe-Should-Retry", "true"), 1},
	} {
		r := newRig(t)
		r.intercept(http.MethodPost, -1, tc.answer)
		_, err := r.plainClient(nil).V1Refunds.Create(t.Context(), plainParams())
		require.Error(t, err)
		assert.Equal(t, tc.posts, r.posts.Load())
	}
}

func TestKeysReachNoErrorLogOrHistory(t *testing.T) {
	for _, echo := range []http.HandlerFunc{
		answer(401, `{"error": {"type": "invalid_request_error", "message": "Invalid API Key provided: sk_test_51****hunter2"}}`),
		answer(400, `{"error": {"type": "invalid_request_error", "message": "Bearer%20`+apiKey+`"}}`),
		answer(502, "Authorization: Bearer "+apiKey),
		answer(502, strings.Repeat(" ", 500-len(apiKey)+1)+apiKey), // cut short by the SDK
	} {
		r := newRig(t)
		r.intercept(http.MethodPost, -1, echo)
		_, refundErr := r.refund("a")
		require.Error(t, refundErr)
		r.intercept(http.MethodGet, -1, echo)
		r.clock.pass(2 * day)
		_, sweepErr := r.engine.Sweep(t.Context())
		slog.New(slog.NewJSONHandler(&r.log, nil)).Info("start", "config", struct{ Key Secret }{apiKey}, "key", Secret(apiKey))

		stored, err := json.Marshal(struct {
			Intent  protocol.Intent
			History []protocol.Event
		}{r.intent("a"), r.history("a")})
		require.NoError(t, err)
		assert.Contains(t, string(stored), redacted)
		printed := fmt.Sprintf("%v %+v %v %#v %+v %+v", refundErr, sweepErr, Config{APIKey: apiKey}, Config{APIKey: apiKey}, r.Refunds, r.webhook())
		for _, text := range []string{printed, string(stored), r.log.String()} {
			require.NotContains(t, text, "hunter")
		}
	}
}
