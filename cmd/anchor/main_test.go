package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/scenarios/report"
)

// asMain makes the test binary behave as the real program, children included.
const asMain = "ANCHOR_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
	}
	os.Exit(m.Run())
}

// program is one run of `anchor`, with a temporary directory of its own.
type program struct {
	*exec.Cmd
	tmp            string
	stdout, stderr bytes.Buffer
}

func newProgram(t *testing.T, args ...string) *program {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &program{Cmd: exec.CommandContext(t.Context(), self, args...), tmp: t.TempDir()}
	p.Env = append(os.Environ(), asMain+"=1", "TMPDIR="+p.tmp)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

// anchor runs the program, and requires this exit code and that it left no file behind.
func anchor(t *testing.T, code int, args ...string) *program {
	t.Helper()
	p := newProgram(t, args...)
	require.NoError(t, p.Start())
	p.requireEnd(t, code)
	return p
}

func (p *program) requireEnd(t *testing.T, code int) {
	t.Helper()
	_ = p.Wait()
	require.Equal(t, code, p.ProcessState.ExitCode(), "%s\n%s", &p.stderr, &p.stdout)
	left, err := os.ReadDir(p.tmp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func (p *program) results(t *testing.T) []report.Result {
	var out struct {
		Version int
		Results []report.Result
	}
	require.NoError(t, json.Unmarshal(p.stdout.Bytes(), &out))
	require.Equal(t, 1, out.Version)
	return out.Results
}

func requireOneLine(t *testing.T, p *program, cause string) {
	t.Helper()
	require.Contains(t, p.stderr.String(), cause)
	require.Equal(t, 1, strings.Count(p.stderr.String(), "\n"), p.stderr.String())
	require.Empty(t, p.stdout.String())
}
