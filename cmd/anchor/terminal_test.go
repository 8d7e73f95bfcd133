//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

// onTerminal runs a command on a pseudo-terminal, and returns what it showed, with plain line ends.
func onTerminal(t *testing.T, cmd *exec.Cmd, env ...string) string {
	cmd.Env = append(append(cmd.Environ(), "NO_COLOR=", "TERM=xterm-256color"), env...)
	cmd.Stdout, cmd.Stderr = nil, nil
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // on Linux the end is an error
	_ = cmd.Wait()
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

const controlCode = `[\x00-\x08\x0b-\x1f\x7f]`

func TestNoColorKeepsControlCodesOffATerminal(t *testing.T) {
	t.Parallel()
	for ending, args := range map[string][]string{
		"documented one": {"compare", "--scenario", "lost-reply"},
		"schedules in":   {"explore", "--subject", "control", "--depth", "1"},
		"inconclusive":   {"chaos", "--", "true"},
	} {
		assert.Contains(t, onTerminal(t, newProgram(t, args...).Cmd), "\r\x1b[K", "%v shows progress by default", args)
		for _, plain := range []string{"NO_COLOR=1", "TERM=dumb"} {
			shown := onTerminal(t, newProgram(t, args...).Cmd, plain)
			assert.Contains(t, shown, ending)
			assert.NotRegexp(t, controlCode, shown, "%v with %s", args, plain)
		}
	}
}

func TestNoColorHoldsForTheOtherPrograms(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output, err := guidetest.Go(t, guidetest.Root(), "build", "-buildvcs=false", "-ldflags=-s", "-o", dir+string(os.PathSeparator), "./cmd/anchor-continuity", "./cmd/anchor-oncall")
	require.NoError(t, err, output)
	for _, tc := range []struct{ line, shows string }{
		{"anchor-continuity init agent", "created"},
		{"anchor-continuity health agent", "no-data"},
		{"anchor-continuity preflight agent", "FAIL"},
		{"anchor-oncall demo --once", "ledger"},
		{"anchor-oncall nope", "unknown command"},
	} {
		args := strings.Fields(tc.line)
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, args[0]), args[1:]...)
		cmd.Dir = dir
		shown := onTerminal(t, cmd, "NO_COLOR=1")
		assert.Contains(t, shown, tc.shows, tc.line)
		assert.NotRegexp(t, controlCode, shown, tc.line)
	}
}
