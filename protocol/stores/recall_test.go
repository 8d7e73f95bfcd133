package stores_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/memory"
)

// corpus gives the i-th vector of a data set, always the same.
type corpus func(i int) protocol.Vector

func gaussian(seed int) protocol.Vector {
	random, vector := rand.New(rand.NewPCG(1, uint64(seed))), make(protocol.Vector, protocol.Dimensions)
	for i := range vector {
		vector[i] = float32(random.NormFloat64())
	}
	return vector
}

// clustered scatters vectors evenly around each centre, at a cosine of about 0.8 to
// one another. That is hard for an index: all of a cluster are nearly equally near.
func clustered(clusters int) corpus {
	centres := make([]protocol.Vector, clusters)
	for i := range centres {
		centres[i] = gaussian(-1 - i)
	}
	return func(i int) protocol.Vector {
		vector := gaussian(i)
		for d, centre := range centres[i%clusters] {
			vector[d] = centre + vector[d]/2
		}
		return vector
	}
}

// sentences gives the default embedder's sparse vectors.
func sentences(i int) protocol.Vector {
	words := strings.Fields("disk full on node after backup user created dropped refund of order failed latency rose replica lag cleared by restart")
	random, text := rand.New(rand.NewPCG(2, uint64(i))), strconv.Itoa(i)
	for range 6 {
		text += " " + words[random.IntN(len(words))]
	}
	vector, _ := protocol.Lexical{}.Embed(context.Background(), text)
	return vector
}

func memoryWrite(i int, vector protocol.Vector) protocol.Write {
	id := strconv.Itoa(i)
	return protocol.Write{
		Intent: protocol.Intent{Key: protocol.NewKey("shop", "note", id), Scope: "shop", Kind: "note", ID: id, Status: protocol.StatusApplied},
		Memory: &protocol.NewMemory{Text: "memory " + id, Model: "test", Vector: vector},
	}
}

// fill writes the corpus's vectors from up to but excluding to.
func (c corpus) fill(t testing.TB, from, to int, stores ...protocol.Store) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(256)
	for i := from; i < to; i++ {
		group.Go(func() error {
			w := memoryWrite(i, c(i))
			for _, store := range stores {
				if _, err := store.Write(t.Context(), w); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func topTen(t testing.TB, store protocol.Store, vector protocol.Vector) []protocol.Match {
	t.Helper()
	matches, err := store.Recall(t.Context(), protocol.Query{Scope: "shop", Model: "test", Vector: vector, Limit: 10})
	require.NoError(t, err)
	require.Len(t, matches, 10)
	return matches
}

// recallAt10 is the share of the exact ten nearest that the store finds, for
// queries that are like the stored vectors but not among them.
func (c corpus) recallAt10(t testing.TB, store, exact protocol.Store, queries int) float64 {
	t.Helper()
	found := 0
	for i := range queries {
		query := c(1<<30 + i)
		edge := topTen(t, exact, query)[9].Distance + 1e-6 // a tie is as good
		for _, match := range topTen(t, store, query) {
			if match.Distance <= edge {
				found++
			}
		}
	}
	return float64(found) / float64(10*queries)
}

func TestRecallFindsTheNearest(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		for name, c := range map[string]corpus{"clustered": clustered(3), "lexical": sentences} {
			db, exact := enginetest.Open(t, dbtest.Scratch(t, server)), memory.New(nil)
			c.fill(t, 0, 1200, db, exact)
			require.GreaterOrEqual(t, c.recallAt10(t, db, exact, 10), 0.95, name)

			c.fill(t, 1200, 1201, db)
			require.Equal(t, "memory 1200", topTen(t, db, c(1200))[0].Text, "a memory that was just committed")
		}
	})
}

// vacuum does now what autovacuum would do within a minute.
func vacuum(t testing.TB, server, target string) {
	t.Helper()
	if server == "" {
		return
	}
	conn, err := testdb.Connect(t.Context(), target)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	command := "VACUUM ANALYZE "
	if testdb.IsCockroach(conn) {
		command = "ANALYZE "
	}
	for _, table := range []string{"anchor_intents", "anchor_state", "anchor_memories"} {
		_, err = conn.Exec(t.Context(), command+table)
		require.NoError(t, err)
	}
}

// BenchmarkRecall reports latency and recall@10 at 100,000 memories in one scope.
func BenchmarkRecall(b *testing.B) {
	const size = 100_000
	enginetest.Each(b, func(b *testing.B, server string) {
		run := func(name string, c corpus) {
			b.Run(name, func(b *testing.B) {
				target := dbtest.Scratch(b, server)
				db, exact := enginetest.Open(b, target), memory.New(nil)
				c.fill(b, 0, size, db, exact)
				vacuum(b, server, target)
				quality := c.recallAt10(b, db, exact, 30)
				var took []float64
				for b.Loop() {
					query, began := c(2*size+len(took)), time.Now()
					topTen(b, db, query)
					took = append(took, time.Since(began).Seconds())
				}
				b.ReportMetric(quality, "recall@10")
				b.ReportMetric(median(took)*1000, "median-ms")
			})
		}
		for _, clusters := range []int{1000, 100, 10} {
			run(fmt.Sprint("clusters=", clusters), clustered(clusters))
		}
		run("lexical", sentences)
	})
}
