package release_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/chaosconfig"
	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/oncall/runbook"
)

// first holds what the first release's docs showed, and what its programs wrote. It is never regenerated.
const first = "testdata/first/"

func TestTheCodeOfTheFirstDocsCompiles(t *testing.T) {
	dir := guidetest.Module(t, nil)
	require.NoError(t, os.CopyFS(dir, os.DirFS(first+"code")))
	output, err := guidetest.Go(t, dir, "vet", "./...")
	require.NoError(t, err, output)
}

func TestTheSettingsOfTheFirstDocsOpen(t *testing.T) {
	_, err := chaosconfig.Load(first + "anchor.toml")
	require.NoError(t, err)
	_, err = runbook.Load(first + "runbook.toml")
	require.NoError(t, err)
}
