package payments

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

func onEachDatabase(t *testing.T, test func(*testing.T, stores.DB)) {
	for engine, server := range map[string]func(testing.TB) string{
		"sqlite":   func(testing.TB) string { return "" },
		"postgres": dbtest.Postgres,
	} {
		t.Run(engine, func(t *testing.T) {
			db, err := stores.Open(t.Context(), dbtest.Scratch(t, server(t)))
			require.NoError(t, err)
			t.Cleanup(func() { db.Close() })
			test(t, db)
		})
	}
}

func TestConcurrentPartialRefundsLoseNoUpdateAndNeverExceedTheCharge(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db stores.DB) {
		const workers, covered = 24, 20
		r := newRig(t, stripe.Charge{ID: "ch_1", Amount: covered*part.Amount + 1})
		r.useDatabase(db, nil)
		var (
			done     sync.WaitGroup
			arrived  atomic.Int64
			together = make(chan struct{})
			release  = sync.OnceFunc(func() { close(together) })
		)
		r.intercept(http.MethodPost, workers, func(w http.ResponseWriter, request *http.Request) {
			if arrived.Add(1) == workers {
				release()
			}
			<-together
			r.stripe.ServeHTTP(w, request)
		})

		var paid atomic.Int64
		for i := range workers {
			done.Go(func() {
				defer release() // one that ends early must not leave the others waiting
				if _, err := r.refund(fmt.Sprint(i)); err == nil {
					paid.Add(1)
				} else {
					assert.ErrorIs(t, err, ErrRefused)
				}
			})
		}
		done.Wait()
		assert.EqualValues(t, covered, paid.Load())
		assert.Len(t, r.ledger.Ledger(), covered)
		assert.Equal(t, covered*part.Amount, r.books("0").refunded)
	})
}

func TestALateFailureIsCorrectedInOneTransaction(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db stores.DB) {
		exec := func(ctx context.Context, tx protocol.Tx, sql string, amount int64) error {
			_, err := tx.Exec(ctx, sql, amount)
			return err
		}
		credits := func() (lines []int64) {
			require.NoError(t, db.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
				lines = nil
				return tx.Query(ctx, func(row protocol.Row) error {
					lines = append(lines, 0)
					return row.Scan(&lines[len(lines)-1])
				}, "SELECT amount FROM credits ORDER BY amount DESC")
			}))
			return lines
		}
		require.NoError(t, db.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
			_, err := tx.Exec(ctx, "CREATE TABLE credits (amount BIGINT)")
			return err
		}))
		const insert = "INSERT INTO credits VALUES ($1)"
		broken := errors.New("the last write fails")
		r := newRig(t)
		r.useDatabase(db, func(c *Config) {
			c.Join = func(ctx context.Context, tx protocol.Tx, _ Request, refund Refund) error {
				return exec(ctx, tx, insert, refund.Amount)
			}
			c.Undo = func(ctx context.Context, tx protocol.Tx, _ Request, refund Refund) error {
				return errors.Join(exec(ctx, tx, insert, -refund.Amount), broken)
			}
		})
		r.mustRefund("a")

		event := r.move(stripe.Failed)
		assert.Equal(t, http.StatusInternalServerError, r.deliver(event))
		assert.Equal(t, booksAt(stripe.Succeeded), r.books("a"))
		assert.Equal(t, []int64{2500}, credits())

		broken = nil
		webhook := r.webhook()
		var done sync.WaitGroup
		for range 4 {
			done.Go(func() { assert.NoError(t, webhook.Deliver(t.Context(), event, event.Signature(secret, time.Now()))) })
			done.Go(func() {
				_, err := r.engine.Sweep(t.Context())
				assert.NoError(t, err)
			})
		}
		done.Wait()
		assert.Equal(t, booksAt(stripe.Failed), r.books("a"))
		assert.Equal(t, []int64{2500, -2500}, credits())
	})
}
