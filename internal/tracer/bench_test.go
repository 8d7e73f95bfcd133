//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// build compiles a static Go program that does nothing.
func build(t testing.TB, env ...string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tiny.go"), []byte("package main\nfunc main() {}\n"), 0o600))
	cmd := exec.Command(need(t, "go"), "build", "tiny.go")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return filepath.Join(dir, "tiny")
}

// cpu returns the time that this process and the children that it has reaped have used.
func cpu() (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		_ = unix.Getrusage(who, &usage)
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// BenchmarkCost compares the CPU time of a worker that does ten jobs, each a write to
// its state, a request and another write. It counts the tracer's own time, from New to Close.
// The figures that begin with "files" are for a tracer that stops at files and connections, but not for the clock.
func BenchmarkCost(b *testing.B) {
	newRun(b, tracer.Config{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	for name, command := range map[string]func(testing.TB) []string{
		"python": func(t testing.TB) []string {
			return python(t, "-c", `
import http.client, sqlite3, sys
db = sqlite3.connect("app.db", isolation_level=None)
db.executescript("pragma synchronous=off; create table jobs (n, done)")
for n in range(10):
    db.execute("insert into jobs values (?, 0)", (n,))
    connection = http.client.HTTPConnection(sys.argv[1], timeout=30)
    connection.request("POST", "/", b"{}")
    connection.getresponse().read()
    db.execute("update jobs set done = 1 where n = ?", (n,))`, server.Listener.Addr().String())
		},
		"node": func(t testing.TB) []string {
			return []string{need(t, "node"), "-e", `
const save = (state) => { fs.writeFileSync("state.tmp", state); fs.renameSync("state.tmp", "state.json") };
(async () => {
  for (let n = 0; n < 10; n++) {
    save("begun");
    await (await fetch(process.argv[1], { method: "POST", body: "{}" })).text();
    save("done");
  }
})()`, server.URL}
		},
		"empty-go": func(t testing.TB) []string { return []string{build(t)} },
	} {
		b.Run(name, func(b *testing.B) {
			spec := process.Spec{Command: command(b), Output: io.Discard}
			trace := func(offset time.Duration) time.Duration {
				spec.Dir = b.TempDir()
				began := cpu()
				t, err := tracer.New(tracer.Config{State: []string{spec.Dir}, Offset: offset, Owned: ownsAll})
				require.NoError(b, err)
				p, err := t.Start(b.Context(), spec, faults.OpenGate{})
				require.NoError(b, err)
				require.Zero(b, p.Wait())
				require.NoError(b, t.Close())
				return cpu() - began
			}
			var untraced, files, traced time.Duration
			for b.Loop() {
				spec.Dir = b.TempDir()
				began := cpu()
				p, err := process.Start(b.Context(), spec)
				require.NoError(b, err)
				require.Zero(b, p.Wait())
				untraced += cpu() - began

				tracer.WithoutClockStops(func() { files += trace(0) })
				traced += trace(time.Minute)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(untraced.Seconds()*1000/float64(b.N), "untraced-ms")
			b.ReportMetric(files.Seconds()*1000/float64(b.N), "files-ms")
			b.ReportMetric(float64(files)/float64(untraced), "files-ratio")
			b.ReportMetric(traced.Seconds()*1000/float64(b.N), "traced-ms")
			b.ReportMetric(float64(traced)/float64(untraced), "ratio")
		})
	}
}
