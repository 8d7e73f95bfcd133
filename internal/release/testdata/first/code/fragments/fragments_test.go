// The fragments of the guides, each in a function that gives it its variables.
package fragments

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/anchor-harness/anchor/explain"
	"github.com/anchor-harness/anchor/payments"
	"github.com/anchor-harness/anchor/presence"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/protocol/stores"
	"github.com/anchor-harness/anchor/protocol/storetest"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

func check(error) {}
func plans(ctx context.Context, db *sql.DB, query string) {
	plan, err := explain.SQLite(ctx, db, query)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(plan.Check(explain.Seeks("by_shop", "shop"), explain.NoFullScan(), explain.NoSort()))
}
func recall(ctx context.Context, engine *protocol.Engine, fix *protocol.Operation[string, string]) error {
	memories, err := engine.Recall(ctx, "cluster-1", "why is the disk full?", 3)
	if err != nil {
		return err
	}
	var cites []protocol.Key
	for _, m := range memories {
		fmt.Println(m.Text)
		cites = append(cites, m.Key)
	}
	_, err = fix.Do(ctx, "cluster-1", "incident-2", "expand the disk", cites...)
	return err
}
func refund(ctx context.Context, engine *protocol.Engine, store protocol.Store, apiKey, signingSecret payments.Secret, url string, mux *http.ServeMux) {
	refunds, err := payments.New(engine, payments.Config{APIKey: apiKey, Store: store, URL: url}) // no URL for Stripe itself
	check(err)
	webhook, err := refunds.Webhook(signingSecret)
	check(err)
	mux.Handle("/stripe", webhook)
	go func() { _ = engine.Maintain(ctx, time.Minute) }() // finishes and watches refunds

	refund, err := refunds.Refund(ctx, "shop", "return-17", payments.Request{Charge: "ch_1", Amount: 2500, Currency: "usd"})
	_ = refund
}
func standIn() {
	began := time.Now()
	ledger := provider.New(stripe.Traits(), func() time.Duration { return time.Since(began) })
	standIn := stripe.NewServer(ledger, stripe.Config{Charges: []stripe.Charge{{ID: "ch_1", Amount: 10000}}})
	server := httptest.NewServer(standIn)
	defer server.Close()
	standIn.Next(stripe.LoseReply)
}
func beat(ctx context.Context) {
	board := presence.NewRegistry(presence.Options{})
	heartbeat := presence.Heartbeat{AgentID: "worker-7", To: board, State: func() (presence.Status, *presence.Continuity) {
		return presence.Active, presence.WithContext("incident-41", 5, time.Time{})
	}}
	if err := heartbeat.Beat(ctx); err != nil { // Run beats every 30 seconds until ctx ends
		log.Fatal(err)
	}
	roster, err := board.List(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(roster.Prefer([]string{"worker-3", "worker-7"}, "incident-41"))
	// Output: [worker-7]
}
func ownTables(ctx context.Context, target string) error {
	db, err := stores.Open(ctx, target)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) error {
		_, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS refunds (id TEXT PRIMARY KEY, cents INT8)`)
		return err
	})
}
func TestMyStore(t *testing.T) {
	storetest.Run(t, storetest.Subject{
		Open:  func(*testing.T) protocol.Store { return memory.New(nil) },
		NoSQL: true,
	})
}
