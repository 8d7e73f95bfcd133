//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

func ownsAll(netip.AddrPort) bool { return true }

func listen(t testing.TB, network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// requireFreeWaiting runs a subject that gives up on a silent server after 80 s and then sleeps for an hour.
func requireFreeWaiting(t *testing.T, leastJump time.Duration, command ...string) {
	url := "http://" + listen(t, "tcp", "127.0.0.1:0").Addr().String()
	r := newRun(t, tracer.Config{Owned: ownsAll})
	p, log := r.start(append(command, url)...)
	r.jumpUntil(p.Done(), leastJump)
	require.Zero(t, p.Wait(), log.String())
	var first, both int
	_, err := fmt.Sscan(log.String(), &first, &both)
	require.NoError(t, err, log.String())
	assert.True(t, first >= 79 && first < 140, first)
	assert.True(t, both >= 3679 && both < 3740, both)
	assert.Empty(t, r.seen(tracer.Untraceable))
}

func TestATimeoutAndAnHoursSleepCostNoWaiting(t *testing.T) {
	t.Parallel()
	t.Run("go", func(t *testing.T) { requireFreeWaiting(t, 0, self(t, "timeout")...) })
	t.Run("python", func(t *testing.T) { requireFreeWaiting(t, 0, python(t, testdata(t, "timeout.py"))...) })
	t.Run("node", func(t *testing.T) { requireFreeWaiting(t, 0, need(t, "node"), testdata(t, "timeout.js")) })
	t.Run("shell", func(t *testing.T) {
		requireFreeWaiting(t, time.Second, "sh", "-c", `began=$(date +%s); `+need(t, "curl")+` -s --noproxy '*' -m 80 "$0"
			first=$(date +%s); timeout 3600 sleep 9999; echo $((first - began)) $(($(date +%s) - began))`)
	})
}

func requireWaited(t *testing.T, output string, seconds float64) {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	require.Len(t, lines, 16, output)
	for _, line := range lines {
		var name string
		var least, most float64
		_, err := fmt.Sscan(line, &name, &least, &most)
		require.NoError(t, err, output)
		assert.GreaterOrEqual(t, least, seconds-0.001, name)
		assert.Less(t, most, seconds+patience.Seconds(), name)
	}
}

func TestEveryKindOfWaitIsJumpedOver(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{Offset: 30 * time.Minute})
	requireWaited(t, r.output(python(t, testdata(t, "waits.py"), "600")...), 600)
}

func TestEveryKindOfWaitHasItsDeadline(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	for _, way := range []string{"socket_timeout", "alarm", "posix_timer", "timerfd", "futex", "epoll"} {
		p, _ := r.start(python(t, testdata(t, "waits.py"), "600", way)...)
		assert.InDelta(t, 600, r.awaitSleep().Next.Seconds(), patience.Seconds(), way)
		require.NoError(t, p.Kill())
	}
}

func TestAWaitThatSpansAJumpEndsInRealTime(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	p, log := r.start(python(t, testdata(t, "waits.py"), "600")...)
	// The interval timer is due first, halfway.
	r.Advance(r.awaitSleep().Next)
	r.Advance(r.awaitSleep().Next - 200*time.Millisecond)
	require.Zero(t, p.Wait(), log.String())
	requireWaited(t, log.String(), 600)
}

func TestAWaitThatBeginsAfterAJumpEndsInRealTime(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{Offset: 30 * time.Minute})
	r.Advance(24 * time.Hour)
	p, log := r.start(python(t, testdata(t, "waits.py"), "1")...)
	require.Zero(t, p.Wait(), log.String())
	requireWaited(t, log.String(), 1)
}

func TestTheClockIsTheSameHoweverItIsRead(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{Offset: 30 * time.Minute})
	r.Advance(time.Hour)
	assert.Equal(t, 90*time.Minute, r.Offset())
	var readings [3]int64
	_, err := fmt.Sscan(r.output(self(t, "raw-clock")...), &readings[0], &readings[1], &readings[2])
	require.NoError(t, err)
	for _, reading := range readings {
		assert.InDelta(t, time.Now().Add(90*time.Minute).Unix(), reading, patience.Seconds())
	}
}

// stopsIn returns how often a Python statement, run a thousand times, takes its thread off the CPU.
func stopsIn(t *testing.T, setUp, statement string) int {
	r := newRun(t, tracer.Config{Offset: time.Minute})
	stops, err := strconv.Atoi(r.output(python(t, "-c", setUp+`
import resource
before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
for _ in range(1000): `+statement+`
print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before)`)...))
	require.NoError(t, err)
	return stops
}

// The vDSO has no way to read CPU time but a system call, and on some machines none for any clock.
func TestReadingAClockStopsNoThread(t *testing.T) {
	t.Parallel()
	assert.Less(t, stopsIn(t, "import time", "time.time(), time.monotonic(), time.process_time()"), 100)
}

func TestAFileAgesWithTheClock(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.Advance(24 * time.Hour)
	assert.Equal(t, "0 0 0 10 10 10 0 0", strings.Join(strings.Fields(r.output("sh", "-c", `
		age() { for f; do echo $((($(date +%s) - $(stat -c %Y $f) + 1) / 60)); done; }
		: > made; echo x > written; mkdir dir; age made written dir
		sleep 600; age made written dir
		touch made; echo y >> written; age made written`)), " "))
}

func TestProcessesThatWakeEachOtherAreNeverAsleep(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	// A line goes round and round. Without a gate, no write stops for the tracer.
	ring := []string{"sh", "-c", "mkfifo ring; { echo; cat; } <> ring | cat | cat | cat | cat | cat > ring"}
	p, err := r.Start(t.Context(), process.Spec{Command: ring, Dir: r.dir}, nil)
	require.NoError(t, err)
	for range 5000 {
		_, asleep := r.Asleep()
		require.False(t, asleep)
	}
	require.NoError(t, p.Kill())
	assert.Equal(t, -1, p.Wait())
}

func TestAJumpIsRefusedOnceAThreadHasRun(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	input, feed, err := os.Pipe()
	require.NoError(t, err)
	defer feed.Close()
	// Reading stops no thread, so only the scheduler knows that this one has run.
	_, err = r.Start(t.Context(), process.Spec{Command: []string{"sh", "-c", "while read -r line <&3; do :; done"}, Files: []*os.File{input}}, nil)
	require.NoError(t, err)
	input.Close()
	s := r.awaitSleep()
	require.True(t, r.Jump(s, 0))
	_, err = feed.WriteString("x")
	require.NoError(t, err)
	assert.False(t, r.Jump(s, time.Hour))
	r.awaitSleep()
	assert.False(t, r.Jump(s, time.Hour), "even once it sleeps again")
	assert.Zero(t, r.Offset())
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func awaitBlocked(t *testing.T, p *process.Process) {
	t.Helper()
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
		return strings.Contains(string(stat), ") S ")
	}, patience, time.Millisecond)
}

func TestAProgramWhoseOutputIsStuckIsNotAsleep(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	unread, pipe, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	defer pipe.Close()
	release := make(chan struct{})
	stuck := writerFunc(func(p []byte) (int, error) {
		<-release
		return len(p), nil
	})
	for _, spec := range []process.Spec{{Output: pipe}, {Output: stuck}} {
		spec.Command = []string{"yes"}
		p, err := r.Start(t.Context(), spec, faults.OpenGate{})
		require.NoError(t, err)
		awaitBlocked(t, p)
		for range 10 {
			_, asleep := r.Asleep()
			assert.False(t, asleep)
			time.Sleep(time.Millisecond)
		}
		if spec.Output != pipe {
			close(release)
		}
		require.NoError(t, p.Kill())
	}
}
