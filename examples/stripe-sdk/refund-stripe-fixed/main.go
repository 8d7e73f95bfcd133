// Refund-stripe-fixed refunds a part of a charge once, however often it is started within the
// 24 hours that Stripe keeps a key. Package payments has no such limit.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"github.com/stripe/stripe-go/v85"
)

const (
	charge = "ch_17"
	// key comes from the business, so it is the same after a restart.
	key = "return-of-order-17"
)

func main() {
	client := stripe.NewClient(os.Getenv("STRIPE_SECRET_KEY"))
	status, err := refund(context.Background(), client)
	if err != nil {
		log.Fatal(err) // to start again is safe
	}
	record := fmt.Appendln(nil, charge, status)
	if err := os.WriteFile(filepath.Join(os.Getenv("STATE_DIR"), "records"), record, 0o600); err != nil {
		log.Fatal(err)
	}
}

func refund(ctx context.Context, client *stripe.Client) (status string, err error) {
	params := &stripe.RefundCreateParams{Charge: stripe.String(charge), Amount: stripe.Int64(2500)}
	params.SetIdempotencyKey(key)
	params.AddMetadata("key", key)
	if _, err = client.V1Refunds.Create(ctx, params); err == nil {
		return "done", nil
	}
	if failure, ok := errors.AsType[*stripe.Error](err); !ok || failure.HTTPStatusCode != http.StatusInternalServerError {
		return "", err
	}

	// Stripe answers this key with the same 500 from now on, whether or not it refunded.
	for found, err := range client.V1Refunds.List(ctx, &stripe.RefundListParams{Charge: stripe.String(charge)}).All(ctx) {
		if err != nil {
			return "", err
		}
		if found.Metadata["key"] == key {
			return "done", nil
		}
	}
	return "unknown", nil // it may yet appear
}
