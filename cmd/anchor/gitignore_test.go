//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

func TestGitIgnoresWhatTheGuidesCreateAndNoSource(t *testing.T) {
	t.Parallel()
	needProgram(t, "git")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(guidetest.Read(t, ".gitignore")), 0o600))
	created := strings.Fields("report.html refund anchor-oncall runs/1.json passwords/user vault/user oncall.db-wal app.db agent/log.md")
	sources := strings.Fields("examples/refund/main.go cmd/anchor-oncall/main.go control/internal/agent/act.go")
	script := `git init -q && git -c core.excludesFile=/dev/null check-ignore "$@"`
	cmd := exec.CommandContext(t.Context(), "sh", append(append([]string{"-c", script, "sh"}, created...), sources...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	ignored, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, created, strings.Fields(string(ignored)))
}
