package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/internal/cli/clitest"
	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// own is a program as scenarios.Main makes it.
var own = App{Name: "own", Subjects: []subject.Subject{control.Outbox()}}

func newRoot() *cobra.Command { return (&invocation{App: own}).rootCommand() }

func printed(t *testing.T, a App, code int, args ...string) string {
	t.Helper()
	var out strings.Builder
	assert.Equal(t, code, a.Run(t.Context(), args, &out, &out), "%v\n%s", args, &out)
	return out.String()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) { clitest.Examples(t, newRoot) }

func TestFlagsCompleteTheirValues(t *testing.T) {
	clitest.Completes(t, newRoot, map[string]string{
		"compare --provider":       "standard stripe",
		"chaos --provider":         "plain keyed stripe",
		"explore --subject":        "outbox",
		"intents list --status":    "escalated pending committing applied not-applied all",
		"intents resolve KEY --as": "applied not-applied retry",
	})
}

func TestHelpOffersOnlyWhatTheProgramHas(t *testing.T) {
	full := own
	full.StartDatabase = func(context.Context, string) (testdb.Server, error) { return nil, errors.ErrUnsupported }
	for _, command := range []string{"compare", "explore", "chaos", "replay"} {
		assert.NotRegexp(t, `container|cockroach|kill-database`, printed(t, own, 0, command, "--help"))
		assert.Contains(t, printed(t, full, 0, command, "--help"), "postgres or cockroach for a container")
	}
	assert.Contains(t, printed(t, full, 0, "compare", "--help"), "kill-database")
	assert.Contains(t, printed(t, own, 0, "replay", "--help"), "subject=outbox")
}

func TestWithoutContainersErrorsLeadSomewhere(t *testing.T) {
	for _, args := range [][]string{
		{"compare", "--scenario", "kill-database"},
		{"compare", "--scenario", "pause-database", "--db", "postgres"},
		{"replay", "v1 compare subject=outbox scenario=lost-reply seed=1 faults=kill-database:store.commit"},
	} {
		assert.Contains(t, printed(t, own, report.ExitUsage, args...), "pick a scenario from `own compare --help`")
	}
	assert.Contains(t, printed(t, own, report.ExitUsage, "compare", "--db", "postgres"), "start postgres yourself, and give --db its postgres:// URL")
	mistyped := printed(t, own, report.ExitUsage, "compare", "--scenario", "kill")
	assert.Contains(t, mistyped, "kill-process")
	assert.NotContains(t, mistyped, "kill-database")
}
