//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// endedWait begins a wait of ten minutes that is over at once.
const endedWait = `
import os, select
poller = select.poll()
poller.register(os.pipe()[1])
assert poller.poll(600_000)
`

func awaitOutput(t *testing.T, log *process.Log, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(log.String(), text) }, patience, time.Millisecond)
}

func TestAWaitThatEndsByItselfTakesOneStop(t *testing.T) {
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("every wait is watched here")
	}
	assert.Less(t, stopsIn(t, endedWait, "poller.poll(600_000)"), 1100)
}

func TestAWaitThatHasEndedLeavesNoDeadline(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.start(python(t, "-c", endedWait+"os.read(os.pipe()[0], 1)")...)
	assert.False(t, r.awaitSleep().Timed)
}

func TestAWaitThatHasEndedCutsNoLaterCallShort(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	unread, pipe, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	// Without a gate, the write does not stop for the tracer.
	command := python(t, "-c", endedWait+"assert os.write(3, bytes(1 << 20)) == 1 << 20")
	p, err := r.Start(t.Context(), process.Spec{Command: command, Files: []*os.File{pipe}}, nil)
	require.NoError(t, err)
	pipe.Close()
	_, err = unread.Read(make([]byte, 1))
	require.NoError(t, err)
	awaitBlocked(t, p)
	r.Advance(time.Hour)
	_, err = io.Copy(io.Discard, unread)
	require.NoError(t, err)
	assert.Zero(t, p.Wait())
}

func TestAWaitKeepsItsDeadlineWhenAnotherThreadTakesItsSignal(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	// The signal wakes the main thread, which gets no CPU until the other has read it from a signalfd.
	_, log := r.start(python(t, "-c", `
import ctypes, os, signal, struct, threading
libc = ctypes.CDLL(None)
def take():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
    fd = libc.signalfd(-1, struct.pack("Q120x", 1 << signal.SIGWINCH - 1), os.O_NONBLOCK)
    os.sched_setscheduler(os.getpid(), os.SCHED_IDLE, os.sched_param(0))
    for _ in range(20):
        libc.usleep(5000)
        os.kill(os.getpid(), signal.SIGWINCH)
        libc.read(fd, ctypes.create_string_buffer(128), 128)
    print("taken")
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
threading.Thread(target=take).start()
libc.poll(None, 0, 600_000)`)...)
	awaitOutput(t, log, "taken")
	assert.InDelta(t, 600, r.awaitSleep().Next.Seconds(), patience.Seconds())
}

func TestANapOfGosRuntimeHasItsDeadline(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	log := &process.Log{}
	// A collection would wait for ever for a goroutine that cannot be preempted.
	env := []string{"GODEBUG=asyncpreemptoff=1", "GOGC=off"}
	_, err := r.Start(t.Context(), process.Spec{Command: self(t, "naps"), Env: env, Output: log}, nil)
	require.NoError(t, err)
	awaitOutput(t, log, "ready")
	for range 20 {
		s := r.awaitSleep()
		require.True(t, s.Timed)
		require.LessOrEqual(t, s.Next, 10*time.Millisecond)
		r.Jump(s, s.Next)
	}
}
