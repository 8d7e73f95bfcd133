//go:build linux

package chaos_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
)

func TestKeysThatAreMadeFromTheClock(t *testing.T) {
	t.Parallel()
	for subject, want := range map[string]string{
		"clock-key": "duplicate", "local-date-key": "duplicate", "utc-date-key": "duplicate", "second-date-key": "duplicate",
		"stored-and-made-anew": "duplicate", "date-field": "stuck", "kept-date": "pass", "daily-job": "pass",
	} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			results := searched(t, subject, withKeys, only(faults.KillAfter)).require(t, want)
			if subject == "utc-date-key" {
				assert.Contains(t, results[0].Replay, "kill-after(down=23h59m):POST+/effects")
				assert.Contains(t, results[0].Chaos.Fix, "changes with the clock")
			}
		})
	}
}

func TestWaitingIsFree(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"sleeps-an-hour", "sleeps-out-a-lease", "polls-a-lease", "exits-for-a-lease"} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			searched(t, subject, withKeys, only(faults.KillAfter), func(o *setup) { o.Restarts = 7 }).require(t, "pass")
		})
	}
}

func TestDataThatIsKeptByTheDay(t *testing.T) {
	t.Parallel()
	for subject, want := range map[string]string{"seen-by-day": "diverged", "seen-for-good": "pass", "accrues-daily": "pass", "counts-by-day": "pass"} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			searched(t, subject, only(faults.KillAfter)).require(t, want)
		})
	}
}

func TestTheClockDoesNotLeapDuringASlowJob(t *testing.T) {
	t.Parallel()
	searched(t, "slow-job", withKeys, only(faults.KillBefore)).require(t, "pass")
	searched(t, "serves-a-slow-job", withKeys, serving, only(faults.KillBefore)).require(t, "pass")
}

func TestAnEffectThatIsDueHoursLaterIsNoDuplicate(t *testing.T) {
	t.Parallel()
	replayed(t, "kill-after(down=23h59m):POST+/effects", "reminds-later", withKeys, serving).require(t, "pass")
	replayed(t, "kill-after(down=23h59m):POST+/effects", "invoices-after-a-day", withKeys, serving).require(t, "duplicate")
}

func TestAFreezeOutlastsALongLease(t *testing.T) {
	t.Parallel()
	replayed(t, "freeze-before:POST+/effects", "trusts-a-lease", twoWorkers, withRecords).require(t, "duplicate")
	replayed(t, "freeze-before:POST+/effects", "sleeps-out-a-lease", twoWorkers, withRecords, withKeys).require(t, "pass")
}

func TestLongTimeoutsAreMet(t *testing.T) {
	t.Parallel()
	searched(t, "waits-80s", withRecords, only(faults.LoseReply)).require(t, "duplicate")
	searched(t, "looks-after-timeout", withRecords, only(faults.Delay)).require(t, "duplicate")
	searched(t, "serves-with-timeout", serving, withRecords, only(faults.LoseReply)).require(t, "duplicate")
	assert.NotContains(t, searched(t, "escalates-after-80s", withRecords, only(faults.LoseReply, faults.Delay)).require(t, "pass").String(), "still waiting")
}

func TestATimeoutThatWasNotReachedIsListed(t *testing.T) {
	t.Parallel()
	results := searched(t, "waits-80s", withRecords, only(faults.LoseReply), func(o *setup) { o.Silence.Duration = time.Minute })
	assert.Contains(t, results.require(t, "pass").String(), "a timeout at POST /effects: the command was still waiting after 1m")
}

func TestAProgramThatNeedsTheRealDateIsLeftNearIt(t *testing.T) {
	t.Parallel()
	results := searched(t, "expiring-token", arguments(fmt.Sprint(time.Now().Unix())), withKeys, only(faults.KillAfter))
	assert.Contains(t, results.require(t, "pass").String(), "stay near the real time")
}

func TestAnUntracedPassSaysSo(t *testing.T) {
	t.Parallel()
	results := searched(t, "utc-date-key", withKeys, untraced, only(faults.KillBefore)).require(t, "pass")
	assert.True(t, results.coverage().NetworkOnly)
}

func TestAFaultOutlastsTheRetries(t *testing.T) {
	t.Parallel()
	for _, kind := range []faults.Kind{faults.Outage, faults.Decline} {
		searched(t, "falls-through-its-retries", withKeys, only(kind)).require(t, "phantom")
	}
}

func TestABackoffFromADatabaseWithItsOwnClockIsFreeForOneWorkerAndOneFault(t *testing.T) {
	t.Parallel()
	db := withDatabase(t)
	log := func(plan string, with ...option) string {
		return replayed(t, plan, "sql-backs-off", append([]option{withKeys, db}, with...)...).require(t, "pass")[0].Log
	}
	const outage = "outage:insert+into+jobs*"
	assert.Contains(t, log(outage, arguments("18s")), "really slept: false")
	assert.Contains(t, log(outage, arguments("400ms"), twoWorkers), "really slept: true")
	assert.Contains(t, log(outage+",lose-reply:POST+/effects", arguments("400ms")), "really slept: true")
	assert.Contains(t, log(outage, arguments("18s"), newShop(t).config("")), "really slept: false")
	assert.Contains(t, log(outage, arguments("400ms", "after a request"), newShop(t).config("")), "really slept: true")
}

func TestARandomNameIsNoNewJobHoweverLateItComes(t *testing.T) {
	t.Parallel()
	replayed(t, "kill-after:POST+/effects", "new-name-after-a-lease").require(t, "duplicate")
}

func TestWhatAServerDoesAfterItsRecordsAreFinal(t *testing.T) {
	t.Parallel()
	kills := only(faults.KillAfter)
	searched(t, "relays-later", serving, withRecords, kills).require(t, "duplicate")
	searched(t, "forgets-its-watchdog", serving, withKeys, kills).require(t, "duplicate")
	assert.Contains(t, searched(t, "expires-its-records", serving, withKeys, withRecords, kills).require(t, "pass").String(), "near the real time")
}

func TestLeapsDoNotKeepALeaderFromItsChores(t *testing.T) {
	t.Parallel()
	replayed(t, "kill-before:POST+/effects", "leads-before-rescuing", serving, withKeys, withRecords).require(t, "pass")
}
