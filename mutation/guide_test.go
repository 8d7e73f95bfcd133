package mutation_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

const guide = "docs/mutation.md"

func TestTheGuideExposesAVacuousTestFromAnotherModule(t *testing.T) {
	t.Parallel()
	dir := guidetest.Module(t, map[string]string{"guards/guards_test.go": guidetest.Blocks(t, guide, "go")[0]})
	require.NoError(t, os.CopyFS(filepath.Join(dir, "till"), os.DirFS("testdata/till")))
	output, err := guidetest.Go(t, dir, "test", "-vet=off", "./guards")
	require.Error(t, err)
	assert.Contains(t, output, guidetest.Blocks(t, guide, "text")[0])
}

func TestTheGuideNamesEveryGroupOfMutants(t *testing.T) {
	text := guidetest.Read(t, guide)
	for _, m := range guards() {
		group, _, _ := strings.Cut(m.Name, "/")
		assert.True(t, strings.Contains(text, "`"+group+"`"), group)
	}
}
