package continuity

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// killAfter makes the test binary a process that shuts down the directory in
// its argument, and kills itself after that many changes on disk (0: never).
const killAfter = "CONTINUITY_TEST_KILL_AFTER"

func TestMain(m *testing.M) {
	left, err := strconv.Atoi(os.Getenv(killAfter))
	if err != nil {
		os.Exit(m.Run())
	}
	afterWrite = func() {
		if left--; left == 0 {
			fmt.Print("killed")
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	c, err := ReadClosing(os.Stdin)
	if err == nil {
		_, err = Shutdown(context.Background(), os.Args[1], c, today)
	}
	if err != nil {
		fmt.Print(err)
		os.Exit(1)
	}
}

// start begins a shutdown in another process. wait says whether it was killed.
func (h home) start(c Closing, writes int) (wait func() (killed bool)) {
	self, err := os.Executable()
	require.NoError(h.t, err)
	request, err := json.Marshal(c)
	require.NoError(h.t, err)
	var out bytes.Buffer
	cmd := exec.CommandContext(h.t.Context(), self, h.dir)
	cmd.Env = append(os.Environ(), fmt.Sprint(killAfter, "=", writes), "GORACE=atexit_sleep_ms=0")
	cmd.Stdin, cmd.Stdout = bytes.NewReader(request), &out
	require.NoError(h.t, cmd.Start())
	return func() bool {
		err := cmd.Wait()
		require.Equal(h.t, err != nil, out.String() == "killed", "%v: %s", err, &out)
		return err != nil
	}
}

const byHand = "<!-- added by hand after the kill -->\n"

// texts is contents without staged files, the line added by hand, and the snapshots, which have times in them.
func (h home) texts() map[string]string {
	files := h.contents()
	maps.DeleteFunc(files, func(name, _ string) bool {
		return name == standardLayout.snapshots || strings.HasSuffix(name, ".staged")
	})
	for name, text := range files {
		files[name] = strings.TrimPrefix(text, byHand)
	}
	return files
}

func TestShutdownKilledAtEveryPoint(t *testing.T) {
	t.Parallel()
	clean := sample(t, "dialect-b")
	before := clean.texts()
	clean.shutdown(everything)
	after := clean.texts()

	// Each point is followed by one of these, in turn. A file has seven points, so each kind of point meets each.
	sequels := []func(h home, accepted bool){
		func(h home, accepted bool) { // a reader finishes it
			h.load()
			assert.Equal(t, map[bool]map[string]string{false: before, true: after}[accepted], h.texts())
		},
		func(h home, _ bool) { // the retry is killed too
			h.start(everything, 4)()
		},
		func(h home, _ bool) { // someone tidies away the staged files
			staged, err := filepath.Glob(h.path(".*.staged"))
			require.NoError(t, err)
			for _, name := range staged {
				h.remove(filepath.Base(name))
			}
		},
		func(h home, _ bool) { // someone writes in every file
			names := []string{"log.md", "wants.md", "mull.md", "incubator.md", "shared.md", "bequest.md"}
			for _, name := range names {
				h.write(name, byHand+h.read(name))
			}
			h.load()
			for _, name := range names {
				assert.Contains(t, h.read(name), byHand)
			}
		},
	}
	points := 0
	for {
		h := sample(t, "dialect-b")
		if !h.start(everything, points+1)() {
			break
		}
		points++
		for name, text := range h.texts() { // no file is ever half written
			require.Contains(t, []string{before[name], after[name]}, text, "%s at point %d", name, points)
		}
		_, err := os.Stat(h.path(journalFile))
		sequels[points%len(sequels)](h, err == nil || h.texts()["log.md"] == after["log.md"])
		h.shutdown(everything)
		require.Equal(t, after, h.texts(), "point %d", points)
		require.Len(t, h.load().history.snapshots, 1, "point %d", points)
		if !strings.HasPrefix(h.read("mull.md"), byHand) { // an edit after the snapshot earns a warning
			h.requirePreflight(0, "OK SNAP-OK")
		}
	}
	assert.Greater(t, points, 50)
}

func TestConcurrentShutdownsLoseNothing(t *testing.T) {
	t.Parallel()
	const agents = 5
	h := newHome(t)
	closing := func(i int) Closing {
		text := func(part string) string { return fmt.Sprintf("%s of %d.", part, i) }
		return Closing{Did: []string{text("deed")}, Wants: []string{text("want")}, Shared: text("news"), Bequest: text("hope")}
	}
	var waits []func() bool
	for i := range agents { // each twice, and one of the two is killed if it gets that far
		waits = append(waits, h.start(closing(i), 0), h.start(closing(i), 4+5*i))
	}
	for _, wait := range waits {
		a := h.load()
		require.Len(t, a.Bequest.Entries, a.Log.Count, "a reader saw half a shutdown")
		wait()
	}
	h.requirePreflight(0, "OK L-OK")
	require.Len(t, h.load().Log.Entries, agents)
	for i := range agents {
		for file, part := range map[string]string{"log.md": "deed", "wants.md": "want", "shared.md": "news", "bequest.md": "hope"} {
			assert.Equal(t, 1, strings.Count(h.read(file), fmt.Sprintf("%s of %d.", part, i)), file)
		}
	}
}

func TestTextThatNoLongerFitsIsSetAside(t *testing.T) {
	h := sample(t, "dialect-b")
	require.True(t, h.start(everything, 4)())
	h.write("mull.md", "# Mull\n")
	h.requirePreflight(1, "WARN UNAPPLIED")
	names := h.load().unapplied()
	require.Len(t, names, 1)
	assert.Contains(t, h.read(names[0]), everything.Notes[0].Text)
	assert.Contains(t, h.read("bequest.md"), everything.Bequest)
	assert.Contains(t, codes(h.health(HealthOptions{})), "warning unapplied-text")
}

// A missing staged file and a changed target usually mean that the rename took place.
func TestAStagedFileThatWasTidiedAwayIsNotTakenForDone(t *testing.T) {
	for point := 1; point <= 7; point++ { // up to the log's rename
		h := sample(t, "dialect-b")
		require.True(t, h.start(did("Worth keeping."), 3+point)())
		h.remove(".log.md.staged")
		h.write("log.md", byHand+h.read("log.md"))
		kept := strings.Join(h.load().unapplied(), "")
		assert.Equal(t, 1, strings.Count(h.read(cmp.Or(kept, "log.md")), "Worth keeping."), "point %d", point)
	}
}

func TestADamagedJournalIsReportedAndKept(t *testing.T) {
	for _, text := range []string{`{"version": 1, "clos`, `{"version": 2}`, `{"version": 1}`} {
		h := sample(t, "dialect-b")
		h.write(journalFile, text)
		_, err := Load(t.Context(), h.dir)
		require.ErrorContains(t, err, "shutdown.json")
		assert.Equal(t, text, h.read(journalFile))
	}
}
