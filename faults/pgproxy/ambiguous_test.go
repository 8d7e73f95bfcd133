package pgproxy_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/postgres"
)

// What a database can say of a commit, and whether the commit then stands.
var commitFaults = map[string]faults.Kind{
	"40001":                    faults.RollBack,
	"40003 before it landed":   faults.ErrorBefore,
	"40003 after it landed":    faults.ErrorAfter,
	"silence before it landed": faults.LoseRequest,
	"silence after it landed":  faults.LoseReply,
}

// shop pays through the protocol, on a store behind the proxy. Its provider has no
// keys and no way to verify, so only the store can keep a payment single.
type shop struct {
	*rig
	store *watchedStore
	pay   func(id string) (protocol.Result[string], error)

	payments sync.Map // by id, a *atomic.Int64
}

// watchedStore lets a test order the engine's writes, and counts those that fail.
type watchedStore struct {
	*postgres.Store
	before func(protocol.Write)
	failed atomic.Int64
}

func (s *watchedStore) Write(ctx context.Context, w protocol.Write) (protocol.Intent, error) {
	s.before(w)
	in, err := s.Store.Write(ctx, w)
	if err != nil && !errors.Is(err, protocol.ErrStale) {
		s.failed.Add(1)
	}
	return in, err
}

// The version that each of a payment's two writes starts from.
var protocolWrites = map[string]int64{"claim": 0, "commit": 1}

func newShop(t *testing.T, join bool) *shop {
	t.Helper()
	s := &shop{rig: newRig(t)}
	store, err := postgres.Open(s.ctx, s.proxy.URL())
	require.NoError(t, err)
	s.store = &watchedStore{Store: store, before: func(protocol.Write) {}}
	t.Cleanup(func() { s.store.Close() })
	engine, err := protocol.New(protocol.Config{Store: s.store})
	require.NoError(t, err)

	action, err := protocol.Register(engine, protocol.Action[string, string]{
		Kind: "pay",
		Execute: func(_ context.Context, call protocol.Call[string]) (protocol.Effect[string], error) {
			count, _ := s.payments.LoadOrStore(call.Request, new(atomic.Int64))
			id := fmt.Sprint(call.Request, "/", count.(*atomic.Int64).Add(1))
			return protocol.Effect[string]{ID: id, Result: id}, nil
		},
		Remember: func(id string, _ protocol.Effect[string]) protocol.Records {
			records := protocol.Records{Add: map[string]int64{"paid": 1}, Memory: "paid " + id}
			if join {
				records.Join = func(ctx context.Context, tx protocol.Tx) error {
					_, err := tx.Exec(ctx, insert)
					return err
				}
			}
			return records
		},
	})
	require.NoError(t, err)
	s.pay = func(id string) (protocol.Result[string], error) { return action.Do(s.ctx, "shop", id, id) }
	return s
}

// payAll makes the payments at once, and checks that each was made, answered and recorded once.
func (s *shop) payAll(t *testing.T, ids ...string) {
	t.Helper()
	before, err := s.store.State(s.ctx, "shop", "paid")
	require.NoError(t, err)
	var callers sync.WaitGroup
	for _, id := range ids {
		callers.Go(func() {
			for range 2 { // the second is answered from the store
				result, err := s.pay(id)
				if len(s.faulted()) > 1 && (errors.Is(err, protocol.ErrPending) || errors.Is(err, protocol.ErrUncommitted)) {
					result, err = s.pay(id) // a call that keeps failing may give up, if it says so
				}
				assert.NoError(t, err, id)
				assert.Equal(t, protocol.Applied, result.Verdict, id)
				assert.Equal(t, id+"/1", result.Value)
				memory, err := s.store.Memory(s.ctx, result.Intent.Key)
				assert.NoError(t, err, id)
				assert.Equal(t, "paid "+id, memory.Text)
			}
			if count, paid := s.payments.Load(id); assert.True(t, paid, id) {
				assert.EqualValues(t, 1, count.(*atomic.Int64).Load(), "payments of %s", id)
			}
		})
	}
	callers.Wait()
	after, err := s.store.State(s.ctx, "shop", "paid")
	require.NoError(t, err)
	assert.EqualValues(t, len(ids), after.Total-before.Total, "the recorded total")
}

func TestProtocolSurvivesEachAnswerToASingleWrite(t *testing.T) {
	t.Parallel()
	for _, join := range []bool{false, true} {
		s, paid := newShop(t, join), 0
		for answer, fault := range commitFaults {
			for write, skip := range protocolWrites {
				for _, times := range []int64{1, 3} {
					id := fmt.Sprintf("%s at the %s, %d times, join %v", answer, write, times, join)
					t.Run(id, func(t *testing.T) {
						var seen atomic.Int64
						s.set(func(step faults.Step) faults.Kind {
							if !step.Writes {
								return faults.None
							}
							if n := seen.Add(1) - skip; n < 1 || n > times {
								return faults.None
							}
							return fault
						})
						s.payAll(t, id)
						require.NotEmpty(t, s.faulted())
						if paid++; join {
							assert.Equal(t, paid, s.rows(t), "rows of the joined table")
						}
					})
				}
			}
		}
	}
}

func TestProtocolSurvivesEachAnswerToABatch(t *testing.T) {
	t.Parallel()
	const callers = 24
	s := newShop(t, false)
	for answer, fault := range commitFaults {
		for write, version := range protocolWrites {
			t.Run(answer+" at the "+write, func(t *testing.T) {
				// Once all callers are about to write, one goes alone, and waits in
				// the proxy while the rest queue up as the batch that meets the fault.
				var arrived, released, seen atomic.Int64
				inProxy, queued := make(chan struct{}), make(chan struct{})
				isWrite := func(step faults.Step) bool {
					return step.Writes && strings.Contains(step.Name, "insert into anchor_intents") == (version == 0)
				}
				choose := func(step faults.Step) faults.Kind {
					if isWrite(step) {
						switch seen.Add(1) {
						case 1:
							close(inProxy)
						case 2:
							return fault
						}
					}
					<-queued
					return faults.None
				}
				s.set(nil)
				s.store.failed.Store(0)
				s.store.before = func(w protocol.Write) {
					if w.Intent.Version != version {
						return
					}
					if arrived.Add(1) == callers {
						s.set(choose)
					} else {
						<-inProxy
					}
					if released.Add(1) == callers {
						close(queued)
					}
				}

				var ids []string
				for i := range callers {
					ids = append(ids, fmt.Sprint(t.Name(), i))
				}
				s.payAll(t, ids...)

				require.Len(t, s.faulted(), 1)
				if fault != faults.RollBack {
					assert.Greater(t, s.store.failed.Load(), int64(1), "writes that shared the one fault")
					return
				}
				assert.Zero(t, s.store.failed.Load(), "the store tries again by itself")
				crossed := slices.DeleteFunc(s.crossed(), func(c crossing) bool { return !isWrite(c.Step) })
				assert.Greater(t, crossed[2].outcome.Count, crossed[0].outcome.Count, "rows of the second try, and of a lone write")
			})
		}
	}
}
