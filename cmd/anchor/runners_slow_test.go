//go:build slow && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
	"github.com/anchor-harness/anchor/internal/guidetest"
)

const runnersGuide = "docs/chaos-in-tests.md"

// runTests writes the files into dir, runs a test runner there with anchor on PATH, and requires that one test passes.
func runTests(t *testing.T, dir string, files map[string]string, command ...string) {
	files["anchor.toml"] = `scenario = ["kill-after"]` // a whole search takes several times as long
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	self, bin := newProgram(t), t.TempDir()
	require.NoError(t, os.Symlink(self.Path, filepath.Join(bin, "anchor")))
	runner := exec.CommandContext(t.Context(), command[0], command[1:]...)
	runner.Dir, runner.Env = dir, self.Env
	runner.Env = append(runner.Env, "NO_COLOR=1", "PATH="+bin+":"+os.Getenv("PATH"))
	output, err := runner.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "1 passed")
}

func TestTheGuidesPytestTestPasses(t *testing.T) {
	t.Parallel()
	files := map[string]string{"test_refund.py": guidetest.Blocks(t, runnersGuide, "python")[0]}
	runTests(t, pythonExample(t), files, clienttest.Python(t, "pytest"), "-m", "pytest")
}

func TestTheGuidesVitestTestPasses(t *testing.T) {
	t.Parallel()
	dir, modules, code := t.TempDir(), clienttest.NodeModules(t), guidetest.Blocks(t, runnersGuide, "js")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "node_modules"), 0o700)) // vitest keeps a cache there
	require.NoError(t, os.Symlink(filepath.Join(modules, "vitest"), filepath.Join(dir, "node_modules", "vitest")))
	files := map[string]string{"refund-keyed.mjs": code[0], "refund.test.mjs": code[1]}
	runTests(t, dir, files, filepath.Join(modules, ".bin", "vitest"), "run")
}
