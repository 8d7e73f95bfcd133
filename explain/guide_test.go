package explain_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

func TestTheGuideShowsTheExample(t *testing.T) {
	plain := strings.NewReplacer("\t", "", "// ", "", "//", "").Replace
	example := plain(guidetest.Read(t, "explain/example_test.go"))
	for _, language := range []string{"go", "text"} {
		assert.Contains(t, example, plain(guidetest.Blocks(t, "docs/explain.md", language)[0]))
	}
}
