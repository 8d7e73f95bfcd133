// Package guidetest lets tests run the code and commands that the docs show.
package guidetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/anchor-harness/anchor"

// Root returns the directory of Anchor's module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Read returns a file, by its path from [Root].
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), path))
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Blocks returns the fenced blocks of one language in a page, such as
// "docs/verifiers.md". There has to be at least one.
func Blocks(t testing.TB, page, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(Read(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks, "%s has no %s block", page, language)
	return blocks
}

// Module writes the files into a new module that imports Anchor as a user's
// would, and returns its directory.
func Module(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	// With Anchor's own requirements, the build needs no network.
	write("go.mod", strings.Replace(Read(t, "go.mod"), module, "example.com/user", 1)+
		"\nrequire "+module+" v0.0.0\n\nreplace "+module+" => "+strconv.Quote(Root())+"\n")
	write("go.sum", Read(t, "go.sum"))
	for name, text := range files {
		write(name, text)
	}
	return dir
}

// Go runs the go command in dir, and returns all that it printed.
func Go(t testing.TB, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	output, err := cmd.CombinedOutput()
	return string(output), err
}
