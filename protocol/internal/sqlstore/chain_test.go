package sqlstore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

// committing finishes intent i, if it is at this version, with a memory and 10^i for "account".
func committing(i int, version int64, ttl time.Duration) protocol.Write {
	w := adding(i, []int64{1, 10, 100, 1000, 10_000}[i])
	w.Intent.Version, w.Intent.Status = version, protocol.StatusApplied
	vector, _ := protocol.Lexical{}.Embed(context.Background(), strconv.Itoa(i))
	w.Memory = &protocol.NewMemory{Text: strconv.Itoa(i), Model: "m", Vector: vector, TTL: ttl}
	return w
}

func TestABatchOfCommitsStoresNothingOfAStaleOne(t *testing.T) {
	for name, ttl := range map[string]time.Duration{"one statement": 0, "a memory expires": time.Hour} {
		t.Run(name, func(t *testing.T) {
			ctx, target := t.Context(), dbtest.Scratch(t, dbtest.Pgvector(t))
			db := enginetest.Open(t, target)
			for i := range 4 {
				_, err := db.Write(ctx, protocol.Write{Intent: intent(i)})
				require.NoError(t, err)
			}
			j := newJamBehind(t, target, committing(0, 1, 0))
			j.fault = func(ctx context.Context, tx sqlstore.Transaction, commit commitFunc) error {
				assert.Equal(t, ttl == 0, len(tx.Calls) == 1)
				return commit(ctx, tx)
			}
			first, stale := j.queueWrite(ctx, committing(1, 1, 0)), j.queueWrite(ctx, committing(2, 7, 0))
			second, missing := j.queueWrite(ctx, committing(3, 1, ttl)), j.queueWrite(ctx, committing(4, 1, 0))
			j.release()

			assert.Equal(t, []error{nil, protocol.ErrStale, nil, protocol.ErrStale}, []error{*first, *stale, *second, *missing})
			assert.EqualValues(t, 1, j.commits.Load())
			assert.EqualValues(t, 1011, total(t, db))
			for _, i := range []int{2, 4} {
				_, err := db.Memory(ctx, intent(i).Key)
				require.ErrorIs(t, err, protocol.ErrNotFound)
			}
			for i, expires := range map[int]bool{1: false, 3: ttl > 0} {
				m, err := db.Memory(ctx, intent(i).Key)
				require.NoError(t, err)
				assert.Equal(t, committing(i, 1, 0).Memory.Vector, m.Vector)
				assert.Equal(t, expires, !m.ExpiresAt.IsZero())
			}
		})
	}
}
