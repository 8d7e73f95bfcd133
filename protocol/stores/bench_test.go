package stores_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
)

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
