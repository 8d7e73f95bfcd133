package stores_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// workload runs actions that do nothing, and commit a total and a memory.
type workload struct {
	engine *protocol.Engine
	op     *protocol.Operation[string, string]
	// prefix keeps the ids of several workloads on one store apart.
	prefix string
	next   atomic.Int64
}

func newWorkload(t testing.TB, store protocol.Store) *workload {
	t.Helper()
	engine, err := protocol.New(protocol.Config{Store: store})
	require.NoError(t, err)
	op, err := protocol.Register(engine, protocol.Action[string, string]{
		Kind: "refund",
		Execute: func(_ context.Context, call protocol.Call[string]) (protocol.Effect[string], error) {
			return protocol.Effect[string]{ID: call.Marker, Result: "paid"}, nil
		},
		Remember: func(resource string, _ protocol.Effect[string]) protocol.Records {
			return protocol.Records{Add: map[string]int64{resource: 1}, Memory: "refunded " + resource}
		},
	})
	require.NoError(t, err)
	return &workload{engine: engine, op: op, prefix: rand.Text()[:8]}
}

// run has the callers share n actions. Each changes a resource of its own, unless hot names one.
func (w *workload) run(ctx context.Context, callers, n int, hot string) error {
	var (
		group sync.WaitGroup
		errs  = make([]error, callers)
		left  atomic.Int64
	)
	left.Store(int64(n))
	for i := range callers {
		group.Go(func() {
			for errs[i] == nil && left.Add(-1) >= 0 {
				id := w.prefix + strconv.FormatInt(w.next.Add(1), 10)
				resource := hot
				if hot == "" {
					resource = id
				}
				_, errs[i] = w.op.Do(ctx, "shop", id, resource)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
