package main

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/cli/clitest"
)

func TestReleasedFlagsRemain(t *testing.T) { clitest.ReleasedFlags(t, rootCommand()) }
