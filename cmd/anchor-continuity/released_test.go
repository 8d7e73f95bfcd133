package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/cli/clitest"
	"github.com/anchor-harness/anchor/internal/guidetest"
)

func TestReleasedFlagsRemain(t *testing.T) { clitest.ReleasedFlags(t, newRoot()) }

func TestAnAgentOfTheFirstReleaseCarriesOn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "agent")
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(guidetest.Root(), "internal/release/testdata/first/agent"))))

	assert.Contains(t, call(t, 0, "bootstrap", dir), "Try a restore. Leave the mull alone.")
	assert.Contains(t, call(t, 0, "fidelity", dir), "M-001 went from open to closed")
	assert.Contains(t, call(t, 0, "shutdown", dir, "--did", "Upgraded"), "recorded Run 3")
	assert.Contains(t, call(t, 0, "preflight", dir), "the records agree")
}
