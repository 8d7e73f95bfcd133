package sqlstore_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

// counting is a database whose nth read takes takes(n), and finds an intent at version n.
type counting struct {
	silent
	reads atomic.Int64
	takes func(n int64) (time.Duration, error)
}

type rowAtVersion int64

func (version rowAtVersion) Scan(dest ...any) error {
	*dest[7].(*int64), *dest[8].(*[]byte) = int64(version), []byte("{}")
	return nil
}

func (c *counting) Read(_ context.Context, calls []sqlstore.Call) error {
	n := c.reads.Add(1)
	takes, err := c.takes(n)
	if time.Sleep(takes); err != nil {
		return err
	}
	return calls[0].Each(rowAtVersion(n))
}

// getBehind starts one Get, then 23 more while it is under way, and returns the versions that those got.
func getBehind(t *testing.T, takes func(n int64) (time.Duration, error)) (versions map[int64]int) {
	synctest.Test(t, func(t *testing.T) {
		store := sqlstore.New(&counting{takes: takes}, sqlstore.Dialect{})
		var (
			callers sync.WaitGroup
			mu      sync.Mutex
		)
		versions = map[int64]int{}
		callers.Go(func() { _, _ = store.Get(t.Context(), protocol.Key{1}) })
		synctest.Wait()
		for range 23 {
			callers.Go(func() {
				in, _ := store.Get(t.Context(), protocol.Key{1})
				mu.Lock()
				defer mu.Unlock()
				versions[in.Version]++
			})
		}
		callers.Wait()
	})
	return versions
}

func TestGetsShareOnlyAReadThatBeganAfterThem(t *testing.T) {
	assert.Equal(t, map[int64]int{2: 23}, getBehind(t, func(int64) (time.Duration, error) { return time.Millisecond, nil }))
}

func TestAFailedReadIsNotShared(t *testing.T) {
	versions := getBehind(t, func(n int64) (time.Duration, error) {
		return time.Millisecond, map[int64]error{2: errLost}[n]
	})
	assert.Equal(t, 1, versions[0], "only the caller whose read it was")
}

func TestGetsDoNotWaitLongForASilentConnection(t *testing.T) {
	versions := getBehind(t, func(n int64) (time.Duration, error) { return map[int64]time.Duration{1: time.Hour}[n], nil })
	assert.Len(t, versions, 23, "each has read for itself")
}
