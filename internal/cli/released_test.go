package cli

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/cli/clitest"
)

func TestReleasedFlagsRemain(t *testing.T) {
	app := own
	app.Name = "anchor"
	clitest.ReleasedFlags(t, (&invocation{App: app}).rootCommand())
}
