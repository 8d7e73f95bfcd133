//go:build linux && slow

package chaos_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
)

func TestRunsBeginWithTheMigratedDatabase(t *testing.T) {
	t.Parallel()
	const leftOut = "those began with the database that the migrations leave"
	for name, server := range map[string]option{"by URL": func(*setup) {}, "local": func(o *setup) { o.DB = "local" }} {
		search := func(t *testing.T, works, keyed string, with ...option) found {
			t.Parallel()
			return searched(t, "migrates", append([]option{
				withKeys, withDatabase(t), server, schema("CREATE TABLE version (n int); INSERT INTO version VALUES (0)"),
				func(o *setup) { o.Records = "" }, arguments(works, keyed),
			}, with...)...)
		}
		t.Run(name+"/a correct program passes", func(t *testing.T) {
			results := search(t, "always", "always", only(faults.KillAfter, faults.LoseReply)).require(t, "pass")
			assert.Contains(t, results.String(), leftOut)
			assert.Contains(t, results.String(), "update version set n = ? #7", "a step keeps its number")
			assert.Equal(t, results.coverage().Planned, results.coverage().Fired)
			assert.Equal(t, 3+results.coverage().Planned, results[0].Runs-2, "no plan missed, and the effect has two other forms")
		})
		t.Run(name+"/they do not migrate", func(t *testing.T) {
			search(t, "always", "after migrating", only(faults.LoseReply)).require(t, "duplicate")
		})
		t.Run(name+"/unless the program then does other work", func(t *testing.T) {
			results := search(t, "after migrating", "always", only(faults.Redeliver)).require(t, "pass")
			assert.NotContains(t, results.String(), leftOut)
		})
	}
}
