package pgproxy_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// toxiproxy is built by the benchmark, so that the module need not require it.
const toxiproxy = "github.com/Shopify/toxiproxy/v2/cmd/server@v2.11.0"

func freeAddress(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	return listener.Addr().String()
}

// throughToxiproxy returns the URL of the same database, behind a Toxiproxy with no toxics.
func throughToxiproxy(b *testing.B, database url.URL) string {
	dir := b.TempDir()
	install := exec.Command("go", "install", toxiproxy)
	install.Env = append(os.Environ(), "GOBIN="+dir)
	output, err := install.CombinedOutput()
	require.NoError(b, err, "%s", output)

	address, config := freeAddress(b), filepath.Join(dir, "proxies.json")
	proxies := fmt.Appendf(nil, `[{"name": "db", "listen": %q, "upstream": %q}]`, address, database.Host)
	require.NoError(b, os.WriteFile(config, proxies, 0o600))
	server := exec.CommandContext(b.Context(), filepath.Join(dir, "server"), "-host", "127.0.0.1", "-port", "0", "-config", config)
	require.NoError(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() })
	require.Eventually(b, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, patience, 10*time.Millisecond)

	database.Host = address
	return database.String()
}

var pgbenchRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// BenchmarkPgbench runs pgbench directly, through Toxiproxy and through this proxy,
// a second at a time and in turn, so that all three meet the same load.
func BenchmarkPgbench(b *testing.B) {
	needs(b, "pgbench", "it is not on PATH", "pgbench", "--version")
	r := rigOn(b, dbtest.Database(b, dbtest.Postgres(b)))
	r.ctx = context.Background()
	direct, err := url.Parse(r.upstream)
	require.NoError(b, err)
	routes := []string{r.upstream, throughToxiproxy(b, *direct), listen(b, r.upstream).URL()}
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
