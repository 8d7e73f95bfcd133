//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

func (r *run) file(name string) string {
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	if err != nil {
		return "missing"
	}
	return string(data)
}

func TestEachChangeToTheStateIsAStep(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.output("sh", "-c", `
		echo a > transfer-1.json; : >> transfer-1.json; echo b > transfer-1.json
		mkdir jobs; mkdir -p jobs; cd jobs; ln ../transfer-1.json open; ln -s open alias; echo c >> alias
		mv open done; rm done; rm -f never; rmdir ../jobs 2>/dev/null; echo x > /dev/null; echo y > /dev/stdout`)
	assert.Equal(t, []string{
		"creates transfer-1.json", "writes to transfer-1.json", "truncates transfer-1.json", "writes to transfer-1.json",
		"creates jobs", "links jobs/open", "links jobs/alias", "writes to jobs/open",
		"renames jobs/open to jobs/done", "removes jobs/done", "removes jobs: directory not empty",
	}, r.told())
	assert.Empty(t, r.seen(tracer.OtherFile))
}

func TestAKillStrikesOnEitherSideOfTheCall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind       faults.Kind
		step, want string
	}{
		{faults.KillBefore, "truncate state", "old"},
		{faults.KillAfter, "truncate state", ""},
		{faults.KillBefore, "write state", ""},
		{faults.KillAfter, "write state", "new\n"},
	} {
		r := newRun(t, tracer.Config{})
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, "state"), []byte("old"), 0o600))
		r.strike(c.kind, c.step, 1)
		p, _ := r.start("sh", "-c", "(echo new > state; echo more >> state); true")
		assert.Equal(t, -1, p.Wait())
		assert.Equal(t, c.want, r.file("state"), "%s:%s", c.kind, c.step)
	}
}

func TestAFullDiskFailsOneWrite(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.strike(faults.DiskFull, "write state", 1)
	assert.Contains(t, r.output("sh", "-c", "env LC_ALL=C echo lost > state; echo kept >> state"), "No space left on device")
	assert.Equal(t, "kept\n", r.file("state"))
	assert.Equal(t, []string{"creates state", "writes to state: no space left on device", "writes to state"}, r.told())
}

func TestAFullDiskTakesWhatFitsInTheLastBlock(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.strike(faults.DiskFull, "write state", 2)
	assert.Contains(t, r.output("sh", "-c", "printf %4094s > state; env LC_ALL=C echo torn >> state; true"), "No space left on device")
	assert.Equal(t, "to", strings.TrimSpace(r.file("state")))

	r = newRun(t, tracer.Config{})
	r.strike(faults.DiskFull, "write state", 2)
	r.output("sh", "-c", "printf %4094s > state; echo torn 1<> state; true")
	assert.Empty(t, strings.TrimSpace(r.file("state")), "a write in place is not cut")
}

func TestNamesAreTheSameInEveryRun(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.output(python(t, "-c", `
import os, tempfile, time, uuid
for options in ({"prefix": "state.", "suffix": ".tmp"}, {}):
    os.replace(tempfile.mkstemp(dir=".", **options)[1], "state.json")
for name in (f"state.json.{os.getpid()}.tmp", "ledger.json.tmp", time.strftime("day-%Y-%m-%d.csv"), time.strftime("%FT%T.json"),
        f"{uuid.uuid4()}.job", "at-1798911911.123456", "1798911911.9fd0add0d123", "1798911911.f9d0add0d123",
        "9f86d081884c7d65", "invoice12", "order-7.json", tempfile.mkdtemp(dir=".") + "/part"):
    open(name, "w").close()`)...)
	assert.Equal(t, []string{
		"creates state._.tmp", "renames state._.tmp to state.json", "creates _", "renames _ to state.json", "creates _",
		"creates state.json._.tmp", "creates ledger.json.tmp", "creates day-_.csv", "creates _.json",
		"creates _.job", "creates at-_", "creates _", "creates _", "creates _", "creates invoice12", "creates order-7.json", "creates _/part",
	}, r.told())
}

func TestARunOfWritesIsThinnedOutUntilSomethingIsSent(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.output(python(t, "-c", `
import os, socket
near, far = socket.socketpair()
fd = os.open("ledger", os.O_CREAT | os.O_WRONLY)
for _ in range(1000):
    os.write(fd, b"x")
for _ in range(20):
    near.send(b"x")
    os.write(fd, b"x")`)...)
	assert.Len(t, r.told(), 1+4+7+20)
}

func TestALogIsNoStepButALedgerIsWhateverItsName(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.output("sh", "-c", `
		echo "12:00 INFO started" >> app.log; echo more >> app.log
		sh -c 'echo x; echo y >&2' > output 2>&1
		sh -c 'echo x' > worker.out
		echo job-1 >> sent.log; echo INFO >> ledger; sh -c 'echo {}' > state.json`)
	var writes []string
	for _, line := range r.told() {
		if name, found := strings.CutPrefix(line, "writes to "); found {
			writes = append(writes, name)
		}
	}
	assert.Equal(t, []string{"sent.log", "ledger", "state.json"}, writes)
	assert.Equal(t, []string{"app.log", "output", "worker.out"}, r.seen(tracer.OtherFile))
}

func TestOtherPathsAreStepsIfGivenAndNamedIfNot(t *testing.T) {
	t.Parallel()
	elsewhere := t.TempDir()
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(elsewhere, "link")))
	r := newRun(t, tracer.Config{State: []string{filepath.Join(elsewhere, "link", "given.json")}})
	r.output("sh", "-c", `cd "$0"; echo a > given.json.tmp; mv given.json.tmp given.json; echo b > other.json`, elsewhere)
	assert.Equal(t, []string{"creates given.json.tmp", "writes to given.json.tmp", "renames given.json.tmp to given.json"}, r.told())
	require.Len(t, r.seen(tracer.OtherFile), 1)
	assert.Regexp(t, `^/.*/other\.json$`, r.seen(tracer.OtherFile)[0])
}

func TestAMappedFileIsNamed(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	r.output(python(t, "-c", `
import mmap
for name, access in (("read", mmap.ACCESS_READ), ("copied", mmap.ACCESS_COPY), ("written", mmap.ACCESS_WRITE)):
    file = open(name, "w+b")
    file.truncate(8)
    mmap.mmap(file.fileno(), 8, access=access)`)...)
	assert.Equal(t, []string{"written"}, r.seen(tracer.MappedFile))
}

func TestOtherThreadsGoOnWhileOneIsHeld(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	overtaken := make(chan struct{})
	r.enter = func(step faults.Step) faults.Kind {
		if step.Name == "create first" {
			<-overtaken
		}
		return faults.None
	}
	p, _ := r.start(python(t, "-c", `
import threading, time
threading.Thread(target=open, args=("first", "w")).start()
time.sleep(600)
open("second", "w")`)...)
	require.True(t, r.Jump(r.awaitSleep(), 0))
	assert.EqualValues(t, 1, r.busy.Load())
	r.Advance(r.awaitSleep().Next)
	r.awaitSleep()
	assert.Equal(t, "missing", r.file("first"))
	require.Eventually(t, func() bool { return len(r.told()) == 1 }, patience, patience/10000)
	close(overtaken)
	assert.Zero(t, p.Wait())
	assert.Equal(t, []string{"creates second", "creates first"}, r.told())
}

func TestACommandWithoutAGateHasNoSightings(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	p, err := r.Start(t.Context(), process.Spec{Command: []string{"sh", "-c", "echo x > other"}, Dir: t.TempDir()}, nil)
	require.NoError(t, err)
	assert.Zero(t, p.Wait())
	assert.Empty(t, r.seen(tracer.OtherFile))
}
