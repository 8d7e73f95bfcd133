package main

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/internal/cli/clitest"
)

func newRoot() *cobra.Command { return new(invocation).rootCommand() }

func TestEveryCommandHasExamplesThatParse(t *testing.T) { clitest.Examples(t, newRoot) }

func TestFlagsCompleteTheirValues(t *testing.T) {
	clitest.Completes(t, newRoot, map[string]string{"signal emit --status": "active idle", "shutdown agent --real-work": "yes no"})
}
