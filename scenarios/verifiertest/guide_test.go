package verifiertest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

const guide = "docs/verifiers.md"

func TestTheGuideWorksFromAnotherModule(t *testing.T) {
	sound := guidetest.Blocks(t, guide, "go")[0]
	dir := guidetest.Module(t, map[string]string{
		"sound/mail_test.go":  sound,
		"broken/mail_test.go": strings.Replace(sound, "len(tags) < 10", "true", 1),
	})
	output, err := guidetest.Go(t, dir, "test", "-vet=off", "./...")
	require.Error(t, err)
	assert.Regexp(t, `(?m)^ok\s+example.com/user/sound`, output)
	assert.Contains(t, output, guidetest.Blocks(t, guide, "text")[0])

	output, err = guidetest.Go(t, dir, "list", "-deps", "-test", "-f", "{{with .Module}}{{.Path}}{{end}}", "./sound")
	require.NoError(t, err, output)
	assert.Subset(t, []string{"example.com/user", "github.com/anchor-harness/anchor"}, strings.Fields(output), "the kit brings in no other module")
}

func TestTheGuideListsEveryCheck(t *testing.T) {
	text := guidetest.Read(t, guide)
	for _, result := range plain("") {
		assert.Contains(t, text, "| `"+string(result.Check)+"` |")
	}
}
