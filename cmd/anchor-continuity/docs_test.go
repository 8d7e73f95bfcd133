package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// Each command of the guides must succeed, and print the lines that are shown below it.
func TestTheGuides(t *testing.T) {
	if runtime.GOOS == "windows" {
		dbtest.Unavailable(t, "sh", "the guides' commands are for a POSIX shell")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	dir, bin := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "anchor-continuity")))
	_, key := refunds(t, filepath.Join(dir, "app.db"))
	env := append(os.Environ(), asMain+"=1", "KEY="+key.String(), "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")

	blocks := append(guidetest.Blocks(t, "docs/continuity.md", "console"), guidetest.Blocks(t, "docs/presence.md", "console")...)
	transcript := strings.ReplaceAll(strings.Join(blocks, ""), "\\\n", "")
	require.Contains(t, transcript, "$ anchor-continuity")
	var output []byte
	for line := range strings.SplitSeq(transcript, "\n") {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
			cmd.Dir, cmd.Env = dir, env
			output, err = cmd.CombinedOutput()
			require.NoError(t, err, "%s\n%s", command, output)
		} else {
			assert.Contains(t, string(output), line)
		}
	}
	for _, code := range guidetest.Blocks(t, "docs/presence.md", "go") {
		assert.Contains(t, guidetest.Read(t, "presence/example_test.go"), strings.ReplaceAll(strings.TrimSpace(code), "\n", "\n\t"))
	}
}
