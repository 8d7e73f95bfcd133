package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func readProjectFile(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("..", "..", name))
	require.NoError(t, err)
	return string(data)
}

func blocks(page, language string) (list []string) {
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(page, -1) {
		list = append(list, m[1])
	}
	return list
}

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

	guides := readProjectFile(t, "docs/continuity.md") + readProjectFile(t, "docs/presence.md")
	transcript := strings.ReplaceAll(strings.Join(blocks(guides, "console"), "\n"), "\\\n", "")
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
	for _, code := range blocks(guides, "go") {
		assert.Contains(t, readProjectFile(t, "presence/example_test.go"), strings.ReplaceAll(code, "\n", "\n\t"))
	}
}
