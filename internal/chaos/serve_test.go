//go:build linux

package chaos_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/report"
)

func TestSQLBoundaries(t *testing.T) {
	t.Parallel()
	db := withDatabase(t)
	t.Run("correct", func(t *testing.T) {
		t.Parallel()
		results := searched(t, "sql-intent", withKeys, db, only(faults.KillAfter, faults.Delay)).require(t, "pass")
		assert.Equal(t, []report.Boundary{
			{Name: "insert into jobs values (?) on conflict do nothing", Seam: "store", Occurrence: 1, Fired: 2},
			{Name: "POST /effects", Seam: "provider", Occurrence: 1, Fired: 2},
			{Name: "update jobs set status = ?", Seam: "store", Occurrence: 1, Fired: 2},
		}, results.coverage().Boundaries)
	})
	t.Run("ignores an error", func(t *testing.T) {
		t.Parallel()
		results := searched(t, "sql-ignores-error", withKeys, db, only(faults.RollBack)).require(t, "forgotten")
		assert.Contains(t, results[0].Story[1], "runs `insert into jobs")
	})
	t.Run("goes elsewhere", func(t *testing.T) {
		t.Parallel()
		results := searched(t, "stable-key", db, func(o *setup) { o.Records = "" }).require(t, "inconclusive")
		assert.Contains(t, results.String(), "made no call to PostgreSQL")
	})
	t.Run("bad set-up", func(t *testing.T) {
		t.Parallel()
		refused(t, `--setup: ERROR: syntax error at or near "CREAT"`, "sql-intent", db, schema("CREAT TABLE"))
	})
}

func TestAPollMeetsFaultsWhenItFindsWork(t *testing.T) {
	t.Parallel()
	queue := []option{withKeys, withDatabase(t), serving, only(faults.KillAfter), func(o *setup) { o.Submit = subjectInShell("sql-submit") }}
	t.Run("correct", func(t *testing.T) {
		t.Parallel()
		results := searched(t, "sql-poller", queue...).require(t, "pass")
		assert.Len(t, results.coverage().Boundaries, 3, "the poll with work, the request and the update")
	})
	t.Run("done at claim", func(t *testing.T) {
		t.Parallel()
		results := searched(t, "sql-done-at-claim", append(queue, func(o *setup) { o.Linger.Duration = 500 * time.Millisecond })...).require(t, "phantom")
		assert.Contains(t, results[0].Chaos.Plans, "kill-after at update jobs set status = ? where status = ? [with work]")
	})
}

func TestAServerIsWatchedPastItsFinalRecords(t *testing.T) {
	t.Parallel()
	results := searched(t, "acks-late", serving, withRecords, only(faults.KillBefore)).require(t, "duplicate")
	assert.Contains(t, results[0].Chaos.Plans, "kill-before at GET /effects")
}

func TestJobsCanBeSubmittedToTheServerItself(t *testing.T) {
	t.Parallel()
	submit := func(o *setup) { o.Submit = subjectInShell("calls-listener") }
	searched(t, "listens", withKeys, serving, withRecords, submit, only(faults.KillAfter, faults.Redeliver)).require(t, "pass")
	searched(t, "listens", serving, withRecords, submit, only(faults.Redeliver)).require(t, "duplicate")
}

func TestAServerThatKeepsCrashingIsStuck(t *testing.T) {
	t.Parallel()
	script := `mkdir "$STATE_DIR/lock" && exec ` + subjectInShell("drops-job")
	searched(t, "", serving, withRecords, only(faults.KillAfter), command("sh", "-c", script)).require(t, "stuck")
}

func TestAWorkerThatDropsItsJobHasLostIt(t *testing.T) {
	t.Parallel()
	searched(t, "drops-job", serving, withRecords, only(faults.KillBefore)).require(t, "lost, forgotten")
	searched(t, "hangs-on-error", withKeys, only(faults.LoseRequest)).require(t, "stuck")
}

func TestAJobThatComesBackAnHourAfterItWasDone(t *testing.T) {
	t.Parallel()
	replayed(t, "kill-before:GET+/effects", "acks-after-recording", serving, withRecords).require(t, "duplicate")
}

func TestWithoutTheClockARunThatPassesSettleIsInconclusive(t *testing.T) {
	t.Parallel()
	brief := func(o *setup) { o.Settle.Duration = 3 * time.Second }
	for subject, with := range map[string][]option{"drops-job": {serving, withRecords}, "hangs-on-error": nil} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			results := replayed(t, "lose-request:POST+/effects", subject, append(with, untraced, brief)...)
			assert.Contains(t, results.require(t, "inconclusive").String(), "did not end within 3s (--settle)")
		})
	}
}

func TestAServerIsWatchedThroughManyPolls(t *testing.T) {
	t.Parallel()
	searched(t, "reaps-after-many-polls", withKeys, serving, only(faults.KillAfter)).require(t, "duplicate")
}
