package sqlstore_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// jam is a store whose lane is held by a first write, so that the next ones form a batch.
type jam struct {
	stores.DB
	// commits counts the transactions after the first.
	commits atomic.Int64
	// fault, if set, runs the first batch in the driver's place.
	fault   func(ctx context.Context, t sqlstore.Transaction, commit commitFunc) error
	release func()
	callers sync.WaitGroup
}

func newJam(t *testing.T, target string) *jam {
	return newJamBehind(t, target, protocol.Write{Intent: intent(-1)})
}

func newJamBehind(t *testing.T, target string, first protocol.Write) *jam {
	var (
		j              = &jam{DB: enginetest.Open(t, target)}
		held, released = make(chan struct{}), make(chan struct{})
	)
	sqlstore.NeverStall(j.DB)
	j.commits.Store(-1)
	spy{commit: func(ctx context.Context, tx sqlstore.Transaction, commit commitFunc) error {
		switch n := j.commits.Add(1); {
		case n == 0:
			close(held)
			<-released
		case n == 1 && j.fault != nil:
			return j.fault(ctx, tx, commit)
		}
		return commit(ctx, tx)
	}}.on(j.DB)
	j.release = func() { close(released); j.callers.Wait() }
	j.callers.Go(func() {
		_, err := j.Write(t.Context(), first)
		assert.NoError(t, err)
	})
	<-held
	return j
}

// queue starts a caller, and returns once its write is waiting.
func (j *jam) queue(call func()) {
	before := sqlstore.Waiting(j.DB)
	j.callers.Go(call)
	for sqlstore.Waiting(j.DB) == before {
		runtime.Gosched()
	}
}

// queueWrite returns where the write's error will be after release.
func (j *jam) queueWrite(ctx context.Context, w protocol.Write) *error {
	err := new(error)
	j.queue(func() { _, *err = j.Write(ctx, w) })
	return err
}

func TestWaitingWritesShareATransactionUpToTheCap(t *testing.T) {
	onEachEngine(t, func(t *testing.T, target string) {
		j := newJam(t, target)
		errs := make([]*error, sqlstore.MaxBatch(j.DB)+1)
		for i := range errs {
			errs[i] = j.queueWrite(t.Context(), adding(i, 1))
		}
		j.release()
		for _, err := range errs {
			require.NoError(t, *err)
		}
		assert.EqualValues(t, 2, j.commits.Load())
		assert.EqualValues(t, len(errs), total(t, j))
	})
}

func TestLargeWritesMakeSmallerBatches(t *testing.T) {
	j := newJam(t, dbtest.Scratch(t, ""))
	for i := range 5 {
		w := adding(i, 1)
		w.Intent.Request = make([]byte, 1<<20)
		j.queueWrite(t.Context(), w)
	}
	j.release()
	assert.EqualValues(t, 2, j.commits.Load())
	assert.EqualValues(t, 5, total(t, j))
}

func TestRivalsInOneBatchHaveOneWinner(t *testing.T) {
	onEachEngine(t, func(t *testing.T, target string) {
		j := newJam(t, target)
		first, rival := j.queueWrite(t.Context(), adding(1, 1)), j.queueWrite(t.Context(), adding(1, 10))
		stale, other := j.queueWrite(t.Context(), adding(-1, 100)), j.queueWrite(t.Context(), adding(2, 1000))
		j.release()
		assert.Equal(t, []error{nil, protocol.ErrStale, protocol.ErrStale, nil}, []error{*first, *rival, *stale, *other})
		assert.EqualValues(t, 1001, total(t, j))
		assert.EqualValues(t, 1, j.commits.Load())
	})
}

func TestFailedBatchIsRetriedRowByRow(t *testing.T) {
	onEachEngine(t, func(t *testing.T, target string) {
		_, err := enginetest.Open(t, target).Write(t.Context(), adding(0, 10))
		require.NoError(t, err)
		j := newJam(t, target)
		before, bad := j.queueWrite(t.Context(), adding(1, 1)), j.queueWrite(t.Context(), adding(2, math.MaxInt64))
		after := j.queueWrite(t.Context(), adding(3, 1))
		j.release()
		assert.NoError(t, errors.Join(*before, *after))
		assert.Error(t, *bad)
		assert.EqualValues(t, 12, total(t, j))
		assert.GreaterOrEqual(t, j.commits.Load(), int64(1+3), "the batch, then each write, which may conflict with the others")
		_, err = j.Get(t.Context(), intent(2).Key)
		assert.ErrorIs(t, err, protocol.ErrNotFound)
	})
}

var errLost = errors.New("the connection was lost")

// ambiguities fail a batch in the two ways that look the same to its callers.
var ambiguities = map[string]func(context.Context, sqlstore.Transaction, commitFunc) error{
	"request lost": func(context.Context, sqlstore.Transaction, commitFunc) error { return errLost },
	"reply lost": func(ctx context.Context, t sqlstore.Transaction, commit commitFunc) error {
		return errors.Join(commit(ctx, t), errLost)
	},
}

// Run again, a write that had landed would come back as ErrStale, which promises that it did not.
func TestAmbiguousBatchIsNotRunAgain(t *testing.T) {
	j := newJam(t, dbtest.Scratch(t, ""))
	j.fault = ambiguities["reply lost"]
	errs := []*error{j.queueWrite(t.Context(), adding(1, 1)), j.queueWrite(t.Context(), adding(1, 1)), j.queueWrite(t.Context(), adding(2, 1))}
	j.release()
	for _, err := range errs {
		assert.ErrorIs(t, *err, errLost)
	}
	assert.EqualValues(t, 1, j.commits.Load())
}

func TestAmbiguousBatchIsReadBackPerRow(t *testing.T) {
	for name, fault := range ambiguities {
		t.Run(name, func(t *testing.T) {
			onEachEngine(t, func(t *testing.T, target string) {
				j := newJam(t, target)
				j.fault = fault
				engine, err := protocol.New(protocol.Config{Store: j})
				require.NoError(t, err)
				var effects [3]atomic.Int64
				op, err := protocol.Register(engine, protocol.Action[int, int]{
					Kind: "refund",
					Execute: func(_ context.Context, call protocol.Call[int]) (protocol.Effect[int], error) {
						effects[call.Request].Add(1)
						return protocol.Effect[int]{}, nil
					},
					Remember: func(int, protocol.Effect[int]) protocol.Records {
						return protocol.Records{Add: map[string]int64{"account": 1}}
					},
				})
				require.NoError(t, err)
				for i := range 2 * len(effects) { // each job has two callers
					j.queue(func() {
						_, err := op.Do(t.Context(), "shop", strconv.Itoa(i/2), i/2)
						assert.NoError(t, err)
					})
				}
				j.release()
				for i := range effects {
					assert.EqualValues(t, 1, effects[i].Load())
				}
				assert.EqualValues(t, len(effects), total(t, j))
			})
		})
	}
}

func TestCallerThatLeavesTakesNobodyWithIt(t *testing.T) {
	onEachEngine(t, func(t *testing.T, target string) {
		j := newJam(t, target)
		early, leaveEarly := context.WithCancel(t.Context())
		late, leaveLate := context.WithCancel(t.Context())
		defer leaveLate()
		gone := make(chan error, 1)
		j.fault = func(ctx context.Context, tx sqlstore.Transaction, commit commitFunc) error {
			leaveLate()
			assert.ErrorIs(t, <-gone, context.Canceled)
			return commit(ctx, tx)
		}
		left := j.queueWrite(early, adding(1, 100))
		j.queue(func() { _, err := j.Write(late, adding(2, 0)); gone <- err })
		stayed := j.queueWrite(t.Context(), adding(3, 1))
		leaveEarly()
		j.release()
		assert.ErrorIs(t, *left, context.Canceled)
		assert.NoError(t, *stayed)
		assert.EqualValues(t, 1, total(t, j), "a write whose caller left while it was queued is dropped")
	})
}

func TestBatchIsCancelledOnceAllItsCallersHaveLeft(t *testing.T) {
	j := newJam(t, dbtest.Scratch(t, ""))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	j.fault = func(batch context.Context, _ sqlstore.Transaction, _ commitFunc) error {
		leave()
		<-batch.Done()
		return batch.Err()
	}
	j.queueWrite(ctx, adding(1, 1))
	j.queueWrite(ctx, adding(1, 1))
	j.release()
	_, err := j.Write(t.Context(), adding(2, 1))
	assert.NoError(t, err)
}

// silent is a database that never answers its first transaction, and finds every other write stale.
type silent struct {
	sqlstore.Driver
	asked atomic.Bool
}

func (s *silent) Commit(ctx context.Context, _ sqlstore.Transaction) error {
	if !s.asked.Swap(true) {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (*silent) Classify(error) sqlstore.Failure { return sqlstore.Ambiguous }

func TestLaneWaitsForNoTimerButGetsPastASilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := sqlstore.New(new(silent), sqlstore.Dialect{MaxBatch: 8})
		go store.Write(t.Context(), adding(1, 1)) //nolint:errcheck // it ends with the test
		synctest.Wait()
		for _, want := range []time.Duration{time.Second, 0} {
			began := time.Now()
			_, err := store.Write(t.Context(), adding(2, 1))
			assert.ErrorIs(t, err, protocol.ErrStale)
			assert.Equal(t, want, time.Since(began))
		}
	})
}

func TestLockedRowHoldsUpOnlyItsOwnWrite(t *testing.T) {
	target := dbtest.Scratch(t, dbtest.Postgres(t))
	other := enginetest.Open(t, target)
	_, err := other.Write(t.Context(), adding(0, 1))
	require.NoError(t, err)
	j := newJam(t, target)
	locked, free := make(chan struct{}), make(chan struct{})
	j.callers.Go(func() {
		assert.NoError(t, other.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
			_, err := tx.Exec(ctx, `SELECT FROM anchor_state FOR UPDATE`)
			close(locked)
			<-free
			return err
		}))
	})
	<-locked
	blocked := j.queueWrite(t.Context(), adding(1, 1))
	j.queue(func() {
		_, err := j.Write(t.Context(), protocol.Write{Intent: intent(2)})
		assert.NoError(t, err)
		close(free)
	})
	j.release()
	assert.NoError(t, *blocked)
	assert.EqualValues(t, 2, total(t, j))
}
