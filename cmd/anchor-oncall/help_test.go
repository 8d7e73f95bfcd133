package main

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/cli/clitest"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) { clitest.Examples(t, rootCommand) }

func TestFlagsCompleteTheirValues(t *testing.T) {
	clitest.Completes(t, rootCommand, map[string]string{
		"serve --embedder":  "local bedrock openai",
		"handle --embedder": "local bedrock openai",
		"incidents --state": "new awaiting-approval escalated acting unknown failed done closed",
	})
}
