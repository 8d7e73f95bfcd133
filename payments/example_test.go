package payments_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/payments"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A refund loses its reply, is paid once, and later comes back from the bank.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, mux := memory.New(time.Now), http.NewServeMux()
	engine, err := protocol.New(protocol.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	const apiKey, signingSecret = "sk_test_example", "whsec_example"

	began := time.Now()
	ledger := provider.New(stripe.Traits(), func() time.Duration { return time.Since(began) })
	standIn := stripe.NewServer(ledger, stripe.Config{Charges: []stripe.Charge{{ID: "ch_1", Amount: 10000}}})
	server := httptest.NewServer(standIn)
	defer server.Close()
	standIn.Next(stripe.LoseReply)
	url := server.URL

	refunds, err := payments.New(engine, payments.Config{APIKey: apiKey, Store: store, URL: url}) // no URL for Stripe itself
	check(err)
	webhook, err := refunds.Webhook(signingSecret)
	check(err)
	mux.Handle("/stripe", webhook)
	go func() { _ = engine.Maintain(ctx, time.Minute) }() // finishes and watches refunds

	refund, err := refunds.Refund(ctx, "shop", "return-17", payments.Request{Charge: "ch_1", Amount: 2500, Currency: "usd"})
	check(err)
	fmt.Println(refund.ID, refund.Status, "- refunds in the ledger:", len(ledger.Ledger()))

	check(standIn.Fail(refund.ID, "expired_or_canceled_card"))
	event, err := standIn.Event(refund.ID)
	check(err)
	delivery, err := event.Request(ctx, "/stripe", signingSecret)
	check(err)
	mux.ServeHTTP(httptest.NewRecorder(), delivery)

	total, err := refunds.Refunded(ctx, "shop", "ch_1")
	check(err)
	memories, err := engine.Recall(ctx, "shop", "refund on ch_1", 1)
	check(err)
	fmt.Println("refunded:", total)
	fmt.Println(memories[0].Text)
	// Output:
	// re_1 succeeded - refunds in the ledger: 1
	// refunded: 0
	// Reversed: Refund re_1 of 2500 (usd minor units) on charge ch_1: failed, expired_or_canceled_card
}

func TestTheGuidesCodeIsTheExamples(t *testing.T) {
	example := strings.ReplaceAll(guidetest.Read(t, "payments/example_test.go"), "\n\t", "\n")
	for _, block := range guidetest.Blocks(t, "docs/payments.md", "go") {
		assert.Contains(t, example, block)
	}
}
