// Refund-stripe refunds a part of a charge with stripe-go's defaults. The SDK makes a
// new idempotency key for each call, so a restart refunds again.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/stripe/stripe-go/v85"
)

func main() {
	client := stripe.NewClient(os.Getenv("STRIPE_SECRET_KEY"))
	refund, err := client.V1Refunds.Create(context.Background(), &stripe.RefundCreateParams{
		Charge: stripe.String("ch_17"),
		Amount: stripe.Int64(2500),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(refund.ID, refund.Status)
}
