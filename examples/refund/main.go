// Command refund runs a worker against a stand-in for Stripe, kills it once the
// refund is paid and before it hears so, and starts it again two days later by
// Stripe's clock. It needs no account and no network.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

// The worker is this program, started with these variables set.
const (
	databaseVariable = "REFUND_EXAMPLE_DB"
	urlVariable      = "REFUND_EXAMPLE_URL"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if database := os.Getenv(databaseVariable); database != "" {
		err = work(ctx, database, os.Getenv(urlVariable), "sk_test_example")
	} else {
		err = demonstrate(ctx, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "refund:", err)
		os.Exit(1)
	}
}

func demonstrate(ctx context.Context, out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "anchor-refund-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var elapsed atomic.Int64
	ledger := provider.New(stripe.Traits(), func() time.Duration { return time.Duration(elapsed.Load()) })
	api := stripe.NewServer(ledger, stripe.Config{})
	doomed, kill := context.WithCancel(ctx)
	defer kill()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || doomed.Err() != nil {
			api.ServeHTTP(w, r)
			return
		}
		api.ServeHTTP(httptest.NewRecorder(), r)
		kill()
		<-r.Context().Done() // the worker's death closes the connection
	}))
	defer server.Close()

	runWorker := func(ctx context.Context) error {
		worker := exec.CommandContext(ctx, self)
		worker.Env = append(os.Environ(), databaseVariable+"="+filepath.Join(dir, "shop.db"), urlVariable+"="+server.URL)
		worker.Stdout, worker.Stderr = out, os.Stderr
		return worker.Run()
	}
	if err := runWorker(doomed); len(ledger.Ledger()) == 0 {
		return errors.Join(errors.New("the first worker never refunded"), err)
	}
	fmt.Fprintln(out, "-- Stripe has paid, and the worker is killed before it hears so")
	elapsed.Add(int64(48 * time.Hour))
	fmt.Fprintln(out, "-- two days pass at Stripe, which forgets the idempotency key")
	if err := runWorker(ctx); err != nil {
		return err
	}

	paid := ledger.Ledger()
	fmt.Fprintf(out, "-- refunds in Stripe's ledger: %d\n", len(paid))
	if len(paid) != 1 {
		return errors.New("the refund was not paid exactly once")
	}
	return nil
}
