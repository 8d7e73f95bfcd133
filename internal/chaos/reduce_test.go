//go:build linux

package chaos_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/scenarios/report"
)

func TestPlansDoNotGrowWithEqualJobs(t *testing.T) {
	t.Parallel()
	kinds := only(faults.KillBefore)
	few := searched(t, "many-jobs", arguments("10"), withKeys, kinds).require(t, "pass")
	many := searched(t, "many-jobs", arguments("90"), withKeys, kinds).require(t, "pass")
	assert.Equal(t, few.coverage().Planned, many.coverage().Planned)
	assert.Contains(t, many.String(), "equal steps, POST /effects")
	searched(t, "last-has-no-key", arguments("30"), withKeys, only(faults.KillAfter)).require(t, "duplicate")
}

func TestStepsThatOnlyLookAlikeMeetFaults(t *testing.T) {
	t.Parallel()
	searched(t, "third-has-no-key", withKeys, only(faults.KillAfter)).require(t, "duplicate")
	searched(t, "last-ignores-errors", withKeys, only(faults.Refuse)).require(t, "phantom")
	searched(t, "takes-in-and-renders", withKeys, only(faults.KillAfter)).require(t, "lost, phantom")
	searched(t, "appends-a-batch", only(faults.KillAfter, faults.KillBefore)).require(t, "diverged")
}

func withFramework(t *testing.T) option {
	db := withDatabase(t)
	return func(o *setup) {
		db(o)
		schema(`CREATE TABLE jobs (job text PRIMARY KEY, status text);
			CREATE TABLE framework AS SELECT 0 a, 0 b, 0 c, 0 d, 0 e, 0 f, 0 g, 0 h`)(o)
	}
}

func TestWritesFarFromAnEffectMeetFewerErrors(t *testing.T) {
	t.Parallel()
	db := withFramework(t)
	results := searched(t, "sql-many-writes", withKeys, db, only(faults.ReadOnly)).require(t, "pass")
	var struck []string
	for _, b := range results.coverage().Boundaries {
		struck = append(struck, strings.Fields(b.Name)[3])
	}
	assert.Equal(t, []string{"c", "d", "e", "f", "status"}, struck)
	assert.Contains(t, results.String(), "but for the steps near an effect and the last write")

	judged := searched(t, "sql-many-writes", withKeys, db, only(faults.ReadOnly), func(o *setup) { o.Same = []string{"framework"} })
	assert.Len(t, judged.require(t, "pass").coverage().Boundaries, 10, "each write may matter to the data")

	searched(t, "sql-ignores-far-off", withKeys, db, only(faults.RollBack)).require(t, "forgotten")
	searched(t, "sql-retries-far-off", withKeys, db, serving, only(faults.RollBack), func(o *setup) { o.Records = "" }).require(t, "duplicate")
}

func TestSkippedStepsMeetNoFault(t *testing.T) {
	t.Parallel()
	results := searched(t, "checks-first", only(faults.KillBefore), func(o *setup) { o.Skip = []string{"GET *", "PUT *"} }).require(t, "pass")
	require.Len(t, results.coverage().Boundaries, 1)
	assert.Contains(t, results.String(), "steps that match GET * (--skip)")
	assert.Contains(t, results.String(), "--skip PUT * matched nothing")
}

func TestSharesMakeUpTheSearch(t *testing.T) {
	t.Parallel()
	plans := func(results found) (all []string) {
		for _, r := range results {
			all = append(all, r.Chaos.Plans...)
		}
		return all
	}
	var shared []string
	for index := 1; index <= 3; index++ {
		shared = append(shared, plans(searched(t, "naive", func(o *setup) { o.shard = report.Shard{Index: index, Of: 3} }))...)
	}
	assert.ElementsMatch(t, plans(searched(t, "naive").require(t, "duplicate")), shared)
}

func TestAnInterruptedSearchReportsWhatItHas(t *testing.T) {
	t.Parallel()
	for subject, want := range map[string]string{"fresh-key": "duplicate", "stable-key": "inconclusive"} {
		results, err := setUp(t, subject, withKeys).run(t, func(ctx context.Context, options chaos.Options) ([]report.Result, error) {
			ctx, interrupt := context.WithCancel(ctx)
			defer interrupt()
			options.Parallel, options.Progress = 1, func(int, int, int) { interrupt() }
			return chaos.Search(ctx, options)
		})
		require.NoError(t, err)
		assert.Contains(t, results.require(t, want).String(), "interrupted, with 1 of")
	}
}
