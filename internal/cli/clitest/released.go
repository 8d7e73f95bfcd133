package clitest

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

// ReleasedFlags checks that the program still has each command and flag that it had in the first release.
func ReleasedFlags(t *testing.T, root *cobra.Command) {
	t.Helper()
	root.InitDefaultVersionFlag()
	commands := 0
	for line := range strings.Lines(guidetest.Read(t, "internal/release/testdata/first/flags.txt")) {
		path, flags, _ := strings.Cut(line, ":")
		words := strings.Fields(path)
		if words[0] != root.Name() {
			continue
		}
		commands++
		cmd, rest, err := root.Find(words[1:])
		require.NoError(t, err, path)
		require.Empty(t, rest, path)
		for flag := range strings.FieldsSeq(flags) {
			assert.Regexp(t, `(?m)^ +(-\w, )?`+flag+`[,\s]`, cmd.UsageString(), path)
		}
	}
	require.NotZero(t, commands)
}
