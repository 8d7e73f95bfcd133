//go:build linux && slow

package chaos_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func TestTwoDeliveriesRaceOnABalance(t *testing.T) {
	t.Parallel()
	wallets := []option{twoEvents, withDatabase(t), only(faults.Overtake, faults.RollBack), func(o *setup) { o.Records = "" }, schema(`
		CREATE TABLE wallets (balance int); INSERT INTO wallets VALUES (0);
		CREATE TABLE events (id serial PRIMARY KEY, name text UNIQUE, total int, at timestamptz DEFAULT now())`)}
	assert.Contains(t, searched(t, "sql-reads-then-writes", wallets...).require(t, "diverged").String(), "wallets: balance is 500, and 570 in a clean run")
	searched(t, "sql-adds", wallets...).require(t, "pass")
	results := searched(t, "sql-keeps-a-running-total", append(wallets, only(faults.Overtake, faults.Delay))...)
	assert.Contains(t, results.require(t, "pass").String(), "events depends on the order")
}

func TestALeaseByTheClockOfALocalDatabase(t *testing.T) {
	t.Parallel()
	queue := []option{withKeys, withDatabase(t), serving, func(o *setup) {
		o.DB, o.Submit = "local", subjectInShell("sql-submit")
		o.Records = `psql -XAtc "SELECT job, CASE status WHEN 'done' THEN status ELSE 'pending' END FROM jobs"`
	}}
	replayed(t, "kill-after(down=1s):POST+/effects", "sql-lease", append(queue, arguments("a"))...).require(t, "pass")
	replayed(t, "kill-after:POST+/effects", "sql-lease", append(queue, arguments(""))...).require(t, "duplicate")
}

func TestALongStartUpGetsAHandfulOfPlans(t *testing.T) {
	t.Parallel()
	db := []option{withKeys, withDatabase(t), func(o *setup) { o.Records = "" }, only(faults.KillAfter, faults.RollBack)}
	results := searched(t, "long-start-up", append(db, arguments("60"))...).require(t, "pass")
	assert.Equal(t, 7, results.coverage().Planned, "both faults at three of its steps, and a kill at the effect")
	assert.Contains(t, results.coverage().LeftOut, "most faults in the program's start-up, and all at 57 of its 60 steps")
}

func TestACommitAfterASwallowedErrorStoresNothing(t *testing.T) {
	t.Parallel()
	searched(t, "sql-commits-after-an-error", withDatabase(t), only(faults.Refuse), func(o *setup) { o.Records = "" }).require(t, "diverged")
}

func TestWorkBetweenMigrationsIsNoStartUp(t *testing.T) {
	t.Parallel()
	searched(t, "migrates-last", withDatabase(t), only(faults.KillAfter), func(o *setup) { o.Records = "" }).require(t, "diverged")
}

// stages has Python commit a row in each of six transactions, with this code around the fourth.
func stages(t *testing.T, onError string) option {
	if _, err := exec.LookPath("python3"); err != nil {
		dbtest.Unavailable(t, "python3", "it is not on PATH")
	}
	return command("python3", "-Sc", `
import os, sqlite3
db = sqlite3.connect(os.environ["STATE_DIR"] + "/app.db", isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS ledger (stage PRIMARY KEY)")
for stage in range(6):
    try:
        db.execute("INSERT OR IGNORE INTO ledger VALUES (?)", [stage])
    except sqlite3.OperationalError:
        if stage != 3:
            raise
        `+onError)
}

func TestEachOfAFewCommitsMeetsALockThatOutlastsTheBusyTimeout(t *testing.T) {
	t.Parallel()
	searched(t, "", stages(t, "pass"), only(faults.Locked)).require(t, "diverged")
	searched(t, "", stages(t, "raise"), only(faults.Locked)).require(t, "pass")
}

func TestIDsThatCommitOutOfOrder(t *testing.T) {
	t.Parallel()
	outbox := []option{twoEvents, withKeys, withDatabase(t), only(faults.Overtake), func(o *setup) {
		o.DB, o.Records, o.Skip = "local", "", []string{"select *", "update *", "insert *", "POST *"}
	}, schema(`
		CREATE TABLE events (id serial, name text UNIQUE, sent bool DEFAULT false);
		CREATE TABLE cursor (last int); INSERT INTO cursor VALUES (0)`)}
	searched(t, "relays-by-cursor", outbox...).require(t, "lost")
	searched(t, "relays-by-flag", outbox...).require(t, "pass")
}

func TestAClaimThatOutlastsEveryAttemptInRealTimeIsNoFinding(t *testing.T) {
	t.Parallel()
	results := replayed(t, "kill-after:POST+/effects", "claims-for-a-minute", oneEvent, withKeys, untraced)
	assert.Contains(t, results.require(t, "inconclusive").String(), "as it might while a claim lasts")
	replayed(t, "overtake(twice):update+jobs*", "sql-claims", oneEvent, withDatabase(t), func(o *setup) { o.Records = "" }).require(t, "pass")
}
