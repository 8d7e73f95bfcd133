// Package complete tells a shell which values a flag takes.
package complete

import "github.com/spf13/cobra"

// Flag makes a shell offer these values for a flag of cmd, and no file names.
// It panics if there is no such flag.
func Flag[T ~string](cmd *cobra.Command, name string, values ...T) {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	if err := cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err)
	}
}
