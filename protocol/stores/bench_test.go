package stores_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
)

// BenchmarkActions is for rates and profiles. The others give ratios within one run.
func BenchmarkActions(b *testing.B) {
	enginetest.Each(b, func(b *testing.B, server string) {
		for _, callers := range []int{1, 24, 256} {
			b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
				w := newWorkload(b, enginetest.Open(b, dbtest.Scratch(b, server)))
				b.ReportAllocs()
				b.ResetTimer()
				require.NoError(b, w.run(b.Context(), callers, b.N, ""))
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "actions/s")
			})
		}
	})
}

// round does some work and returns how fast, in units a second.
type round func() float64

// versus is a ratio to report: the rate of one round over that of another.
type versus struct {
	unit     string
	of, base round
}

// compare runs each pair back to back, and reports the median of its ratios.
func compare(b *testing.B, pairs ...versus) {
	ratios := make([][]float64, len(pairs))
	for b.Loop() {
		for i, pair := range pairs {
			var of, base float64
			if len(ratios[i])%2 == 0 { // whichever goes first meets colder caches
				of, base = pair.of(), pair.base()
			} else {
				base, of = pair.base(), pair.of()
			}
			ratios[i] = append(ratios[i], of/base)
		}
	}
	for i, pair := range pairs {
		b.ReportMetric(median(ratios[i]), pair.unit)
	}
	b.ReportMetric(0, "ns/op")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (w *workload) actions(b *testing.B, callers int, hot string) round {
	return w.timed(b, callers, 100+20*callers, hot)
}

func (w *workload) timed(b *testing.B, callers, n int, hot string) round {
	return func() float64 {
		began := time.Now()
		require.NoError(b, w.run(b.Context(), callers, n, hot))
		return float64(n) / time.Since(began).Seconds()
	}
}

// sweeps times sweeps that each find one finished intent to look at once more.
func (w *workload) sweeps(b *testing.B, store protocol.Store) round {
	result, err := w.op.Do(b.Context(), "shop", "swept", "swept")
	require.NoError(b, err)
	return func() float64 {
		rates := make([]float64, 50)
		for i := range rates {
			require.NoError(b, store.Reschedule(b.Context(), result.Intent.Key, result.Intent.Version, result.Intent.CreatedAt))
			began := time.Now()
			swept, err := w.engine.Sweep(b.Context())
			rates[i] = 1 / time.Since(began).Seconds()
			require.NoError(b, err)
			require.Equal(b, protocol.Swept{Final: 1}, swept)
		}
		return median(rates)
	}
}

// BenchmarkCallers shows what group commit gains, and what one hot resource costs.
func BenchmarkCallers(b *testing.B) {
	enginetest.Each(b, func(b *testing.B, server string) {
		w := newWorkload(b, enginetest.Open(b, dbtest.Scratch(b, server)))
		compare(b,
			versus{"24-callers/1", w.actions(b, 24, ""), w.actions(b, 1, "")},
			versus{"hot/spread", w.actions(b, 24, "hot"), w.actions(b, 24, "")})
	})
}

// BenchmarkMillion compares a store of 1,000,000 intents, each with a resource and
// every tenth with a memory, to a new one.
func BenchmarkMillion(b *testing.B) {
	enginetest.Each(b, func(b *testing.B, server string) {
		target := dbtest.Scratch(b, server)
		large, small := enginetest.Open(b, target), enginetest.Open(b, dbtest.Scratch(b, server))
		var group errgroup.Group
		group.SetLimit(1024)
		vector := gaussian(0)
		for i := range 1_000_000 {
			group.Go(func() error {
				w := memoryWrite(i, vector)
				w.Intent.Kind, w.Deltas = "refund", []protocol.Delta{{Resource: strconv.Itoa(i), Amount: 1}}
				if i%10 != 0 {
					w.Memory = nil
				}
				_, err := large.Write(b.Context(), w)
				return err
			})
		}
		require.NoError(b, group.Wait())
		vacuum(b, server, target)
		const long = 8000 // enough actions for each round to meet its share of checkpoints
		onLarge, onSmall := newWorkload(b, large), newWorkload(b, small)
		compare(b,
			versus{"actions-large/small", onLarge.timed(b, 24, long, ""), onSmall.timed(b, 24, long, "")},
			versus{"sweeps-large/small", onLarge.sweeps(b, large), onSmall.sweeps(b, small)})
	})
}

// BenchmarkIndexCost gives the rate of actions with each kind of vector index on
// PostgreSQL, as a share of the rate with none.
func BenchmarkIndexCost(b *testing.B) {
	server := dbtest.Pgvector(b)
	with := func(statements ...string) round {
		db := enginetest.Open(b, dbtest.Scratch(b, server))
		clustered(100).fill(b, 0, 3000, db) // IVFFlat needs data to find its lists
		run(b, db, statements...)
		return newWorkload(b, db).actions(b, 24, "")
	}
	const drop = "DROP INDEX anchor_memories_scope"
	none := with(drop)
	compare(b,
		versus{"sketch/none", with(), none},
		versus{"ivfflat/none", with(drop, "CREATE INDEX ON anchor_memories USING ivfflat (embedding public.vector_cosine_ops) WITH (lists = 100)"), none},
		versus{"hnsw/none", with(drop, "CREATE INDEX ON anchor_memories USING hnsw (embedding public.vector_cosine_ops)"), none})
}

// BenchmarkSoak reports the live heap after b.N actions, and its growth since the first 2,000.
func BenchmarkSoak(b *testing.B) {
	enginetest.Each(b, func(b *testing.B, server string) {
		w := newWorkload(b, enginetest.Open(b, dbtest.Scratch(b, server)))
		heapAfter := func(actions int) float64 {
			require.NoError(b, w.run(b.Context(), 24, actions, ""))
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // empties the pools
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc) / 1024
		}
		before := heapAfter(2000)
		b.ResetTimer()
		after := heapAfter(b.N)
		b.ReportMetric(after, "heap-KiB")
		b.ReportMetric(after-before, "growth-KiB")
	})
}
