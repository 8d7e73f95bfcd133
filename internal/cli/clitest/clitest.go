// Package clitest holds a program's help and shell completion against its flags.
package clitest

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var shellWord = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(\S+)`)

// Examples requires that each command has examples, that they are of that command
// or one below it, and that their flags and arguments parse. It runs none.
func Examples(t *testing.T, newRoot func() *cobra.Command) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		assert.NotEmpty(t, cmd.Example, "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			assert.True(t, strings.HasPrefix(line, "  "+cmd.CommandPath()), "%q is no example of %s", line, cmd.CommandPath())
			parse(t, newRoot(), line)
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot())
}

func parse(t *testing.T, root *cobra.Command, line string) {
	var words []string
	for _, match := range shellWord.FindAllStringSubmatch(line, -1) {
		if match[3] == ">" {
			break
		}
		words = append(words, strings.Join(match[1:], ""))
	}
	cmd, args, err := root.Find(words[1:])
	require.NoError(t, err, line)
	require.NoError(t, cmd.ParseFlags(args), line)
	assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), line)
	assert.NoError(t, cmd.ValidateRequiredFlags(), line)
	assert.NoError(t, cmd.ValidateFlagGroups(), line)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		offer, fixed := cmd.GetFlagCompletionFunc(flag.Name)
		if !fixed {
			return
		}
		known, _ := offer(cmd, nil, "")
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			assert.Subset(t, known, list.GetSlice(), line)
		} else if flag.Value.Type() == "string" {
			assert.Contains(t, known, flag.Value.String(), line)
		}
	})
}

// Completes requires that after each key, such as "intents list --status", a shell
// is offered the words of its value, and no file names.
func Completes(t *testing.T, newRoot func() *cobra.Command, offers map[string]string) {
	for typed, want := range offers {
		var out bytes.Buffer
		root := newRoot()
		root.SetArgs(append(strings.Fields(cobra.ShellCompRequestCmd+" "+typed), ""))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		require.NoError(t, root.Execute())
		assert.Equal(t, fmt.Sprintf("%s :%d", want, cobra.ShellCompDirectiveNoFileComp), strings.Join(strings.Fields(out.String()), " "), typed)
	}
}
