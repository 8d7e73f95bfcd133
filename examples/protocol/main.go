// Command protocol refunds an order on Anchor's protocol, for `anchor chaos` to break.
// With the argument "records" it prints what it has stored.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
)

const scope, job = "shop", "order-17"

func main() {
	keyed := flag.Bool("keyed", false, "the provider honours idempotency keys")
	flag.Parse()
	if err := run(context.Background(), *keyed, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, keyed bool, command string) error {
	store, err := stores.Open(ctx, cmp.Or(os.Getenv("DATABASE_URL"), filepath.Join(os.Getenv("STATE_DIR"), "anchor.db")))
	if err != nil {
		return err
	}
	defer store.Close()
	if command == "records" {
		return printRecords(ctx, store)
	}

	// The times are short so that a search is quick. None of them bears on safety.
	engine, err := protocol.New(protocol.Config{Store: store, ClockMargin: 10 * time.Millisecond})
	if err != nil {
		return err
	}
	api := provider{url: os.Getenv("API_URL")}
	action := protocol.Action[refund, string]{
		Kind: "refund", Execute: api.send, Verify: api.find, Timeout: 500 * time.Millisecond, Backoff: 5 * time.Millisecond,
		Remember: func(r refund, _ protocol.Effect[string]) protocol.Records {
			return protocol.Records{Add: map[string]int64{"refunded": r.Amount}, Memory: "refunded " + r.Job}
		},
	}
	if keyed {
		action.Provider.KeyLifetime = protocol.Forever
	}
	refunds, err := protocol.Register(engine, action)
	if err != nil {
		return err
	}
	_, err = refunds.Do(ctx, scope, job, refund{Job: job, Amount: 2500})
	if errors.Is(err, protocol.ErrEscalated) || errors.Is(err, protocol.ErrNotApplied) {
		log.Print(err)
		return nil // it is on record, and a restart would change nothing
	}
	return err
}

func printRecords(ctx context.Context, store protocol.Store) error {
	intents, err := store.List(ctx, protocol.Filter{})
	words := map[protocol.Status]string{protocol.StatusApplied: "done", protocol.StatusNotApplied: "failed", protocol.StatusEscalated: "unknown"}
	for _, intent := range intents {
		fmt.Println(intent.ID, cmp.Or(words[intent.Status], "pending"))
	}
	return err
}
