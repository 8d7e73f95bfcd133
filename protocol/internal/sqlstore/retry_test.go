package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

var errConflict = errors.New("conflict")

type conflicts struct{}

func (conflicts) Classify(err error) sqlstore.Failure {
	if errors.Is(err, errConflict) {
		return sqlstore.Conflict
	}
	return sqlstore.Ambiguous
}

func TestRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := []error{errConflict, errConflict, errConflict, errLost}
		assert.Equal(t, errLost, sqlstore.Retry(t.Context(), conflicts{}, func(n int) error { return results[n] }))

		tries, began := 0, time.Now()
		forever := func(int) error { tries++; return errConflict }
		assert.ErrorContains(t, sqlstore.Retry(t.Context(), conflicts{}, forever), "gave up after")
		assert.InDelta(t, 60, time.Since(began).Seconds(), 1)
		assert.Less(t, tries, 5000, "the pauses do not grow")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, sqlstore.Retry(ctx, conflicts{}, forever), context.DeadlineExceeded)
	})
}

// TestHotResourceCausesNoRetryStorm counts the transactions that fail for each write that lands.
func TestHotResourceCausesNoRetryStorm(t *testing.T) {
	const callers, rounds = 24, 5
	for _, c := range []struct {
		stores int
		join   bool
		most   float64
	}{{1, false, 0.1}, {1, true, 1.5}, {callers, false, 3}, {callers, true, 3}} {
		t.Run(fmt.Sprintf("stores=%d,join=%v", c.stores, c.join), func(t *testing.T) {
			target := dbtest.Scratch(t, dbtest.Postgres(t))
			var failed atomic.Int64
			dbs := make([]protocol.Store, c.stores)
			for i := range dbs {
				dbs[i] = enginetest.Open(t, target)
				spy{commit: func(ctx context.Context, tx sqlstore.Transaction, commit commitFunc) error {
					err := commit(ctx, tx)
					if err != nil {
						failed.Add(1)
					}
					return err
				}}.on(dbs[i])
			}
			var group errgroup.Group
			for i := range callers {
				group.Go(func() (err error) {
					db := dbs[i%len(dbs)]
					for round := 0; round < rounds && err == nil; round++ {
						w := adding(i*rounds+round, 1)
						if c.join {
							w.Join = func(context.Context, protocol.Tx) error { return nil }
						}
						if w.Intent, err = db.Write(t.Context(), protocol.Write{Intent: w.Intent}); err == nil {
							_, err = db.Write(t.Context(), w)
						}
					}
					return err
				})
			}
			require.NoError(t, group.Wait())
			assert.EqualValues(t, callers*rounds, total(t, dbs[0]))
			ratio := float64(failed.Load()) / (callers * rounds)
			t.Logf("%.2f failed transactions for each action", ratio)
			assert.LessOrEqual(t, ratio, c.most)
		})
	}
}
