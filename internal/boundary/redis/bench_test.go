package redis

import (
	"encoding/csv"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
)

// openHost lets every step through, unrecorded. It spares them, as a search does those at which it aims no fault.
type openHost struct{ faults.OpenGate }

func (openHost) Spares(faults.Step) bool            { return true }
func (openHost) Foreign() bool                      { return false }
func (openHost) Params() faults.Params              { return faults.Params{} }
func (openHost) Landed(faults.Step, faults.Outcome) {}

// BenchmarkRedisBenchmark runs redis-benchmark directly, through Toxiproxy and through this proxy, in turn, so that
// all three meet the same load. The proxy reaches the server by its Unix socket, as in a search, and the others by TCP.
func BenchmarkRedisBenchmark(b *testing.B) {
	program := clienttest.Program(b, "redis-benchmark", "valkey-benchmark")
	rig := open(b)
	env, err := rig.Instance.Attach(openHost{})
	require.NoError(b, err)
	server, direct := rig.Instance.(*instance).server, clienttest.FreeAddress(b)
	_, port, _ := net.SplitHostPort(direct)
	for _, setting := range [][2]string{{"bind", "127.0.0.1"}, {"port", port}} {
		_, err = server.ask(b.Context(), encode("CONFIG", "SET", setting[0], setting[1]))
		require.NoError(b, err)
	}
	routes := []string{direct, clienttest.Toxiproxy(b, direct), address(boundarytest.Env(env))}

	// seconds is the time of one request of each test.
	seconds := func(b *testing.B, route, options string) (total float64) {
		_, err := server.ask(b.Context(), encode("FLUSHALL"))
		require.NoError(b, err)
		host, port, _ := net.SplitHostPort(route)
		output := clienttest.Run(b, nil, append([]string{program, "-h", host, "-p", port, "--csv"}, strings.Fields(options)...)...)
		rows, err := csv.NewReader(strings.NewReader(output)).ReadAll()
		require.NoError(b, err, output)
		for _, row := range rows[1:] {
			rate, err := strconv.ParseFloat(row[1], 64)
			require.NoError(b, err)
			total += 1 / rate
		}
		return total
	}
	for _, c := range []struct{ name, options string }{
		{"default", "-n 5000"},
		{"clients=1", "-n 2000 -c 1"},
		{"set+get", "-n 30000 -t set,get"},
		{"pipeline=16", "-n 20000 -P 16"},
		{"set+get/pipeline=16", "-n 100000 -t set,get -P 16"},
		{"set+get/pipeline=16/random-keys", "-n 100000 -t set,get -P 16 -r 100000"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var total [3]float64
			for b.Loop() {
				for i, route := range routes {
					total[i] += seconds(b, route, c.options)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total[1]/total[2], "x-toxiproxy")
			b.ReportMetric(total[0]/total[2], "x-direct")
		})
	}
}
