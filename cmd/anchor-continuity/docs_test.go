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

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// omissions turns a transcript's two marks, once quoted, into patterns.
var omissions = strings.NewReplacer("\n"+regexp.QuoteMeta("...")+"\n", `\n(.*\n)+`, "…", ".+")

// Each command of the guides must succeed, and print just what is shown below it.
func TestTheGuides(t *testing.T) {
	if runtime.GOOS == "windows" {
		dbtest.Unavailable(t, "sh", "the guides' commands are for a POSIX shell")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	example := map[string]string{}
	for _, path := range []string{"examples/protocol/main.go", "examples/protocol/provider.go"} {
		example[path] = guidetest.Read(t, path)
	}
	dir, bin := guidetest.Module(t, example), t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "anchor-continuity")))
	env := append(os.Environ(), asMain+"=1", "GOWORK=off", "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")

	blocks := append(guidetest.Blocks(t, "docs/continuity.md", "console"), guidetest.Blocks(t, "docs/presence.md", "console")...)
	transcript := strings.ReplaceAll(strings.Join(blocks, ""), "\\\n", "")
	require.Contains(t, transcript, "$ anchor-continuity")
	for _, step := range strings.Split("\n"+transcript, "\n$ ")[1:] {
		command, shown, _ := strings.Cut(strings.TrimSuffix(step, "\n")+"\n", "\n")
		cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
		cmd.Dir, cmd.Env = dir, env
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", command, output)
		assert.Regexp(t, "^"+omissions.Replace(regexp.QuoteMeta(shown))+"$", string(output), command)
	}
	for _, code := range guidetest.Blocks(t, "docs/presence.md", "go") {
		assert.Contains(t, guidetest.Read(t, "presence/example_test.go"), strings.ReplaceAll(strings.TrimSpace(code), "\n", "\n\t"))
	}
}
