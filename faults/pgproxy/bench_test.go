package pgproxy_test

import (
	"context"
	"net/url"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

var pgbenchRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// BenchmarkPgbench runs pgbench directly, through Toxiproxy and through this proxy,
// a second at a time and in turn, so that all three meet the same load.
func BenchmarkPgbench(b *testing.B) {
	needs(b, "pgbench", "it is not on PATH", "pgbench", "--version")
	r := rigOn(b, dbtest.Database(b, dbtest.Postgres(b)))
	r.ctx = context.Background()
	toxic, err := url.Parse(r.upstream)
	require.NoError(b, err)
	toxic.Host = clienttest.Toxiproxy(b, toxic.Host)
	routes := []string{r.upstream, toxic.String(), listen(b, r.upstream).URL()}
	r.run(b, "pgbench", "--initialize", "--scale=4", r.upstream)

	for _, script := range []string{"select-only", "tpcb-like"} {
		for _, mode := range []string{"simple", "prepared"} {
			for _, clients := range []string{"1", "8"} {
				b.Run(script+"/"+mode+"/clients="+clients, func(b *testing.B) {
					var total [3]float64
					for b.Loop() {
						for i, route := range routes {
							output := r.run(b, "pgbench", "-n", "-T1", "-b", script, "-M", mode, "-c", clients, route)
							rate, err := strconv.ParseFloat(pgbenchRate.FindStringSubmatch(output)[1], 64)
							require.NoError(b, err)
							total[i] += rate
						}
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(total[2]/float64(b.N), "tps")
					b.ReportMetric(total[2]/total[1], "x-toxiproxy")
					b.ReportMetric(total[2]/total[0], "x-direct")
				})
			}
		}
	}
}
