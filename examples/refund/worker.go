package main

import (
	"context"
	"fmt"

	"github.com/anchor-harness/anchor/payments"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/sqlite"
)

// work is the part to copy. It does not know whether it has run before.
func work(ctx context.Context, database, stripeURL string, apiKey payments.Secret) error {
	store, err := sqlite.Open(ctx, database)
	if err != nil {
		return err
	}
	defer store.Close()
	engine, err := protocol.New(protocol.Config{Store: store})
	if err != nil {
		return err
	}
	refunds, err := payments.New(engine, payments.Config{APIKey: apiKey, Store: store, URL: stripeURL})
	if err != nil {
		return err
	}

	fmt.Println("worker: refunding $25.00 for return-17")
	refund, err := refunds.Refund(ctx, "shop", "return-17", payments.Request{Charge: "ch_1", Amount: 2500, Currency: "usd"})
	if err != nil {
		return err
	}
	total, err := refunds.Refunded(ctx, "shop", "ch_1")
	if err != nil {
		return err
	}
	fmt.Printf("worker: %s %s; our books show %d cents refunded\n", refund.ID, refund.Status, total)
	return nil
}
