//go:build linux && slow

package chaos_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
)

// Without the tracer a search sees what the released version saw, and must say the same.
func TestReleasedVerdictsAndReplayLinesHold(t *testing.T) {
	t.Parallel()
	for subject, with := range correctPrograms {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			searched(t, subject, append(with, untraced)...).require(t, "pass")
		})
	}
	searched(t, "clock-key", withKeys, only(faults.KillAfter), untraced).require(t, "duplicate")
	for _, c := range brokenPrograms {
		t.Run(c.subject+"/"+c.plan, func(t *testing.T) {
			t.Parallel()
			if c.subject != "reopens" { // only a clock that jumps ends its polling
				searched(t, c.subject, append(c.with, untraced)...).require(t, c.violations)
			}
			results := replayed(t, releasedLine(c.plan), c.subject, c.with...)
			assert.Contains(t, c.violations, results.violations(), "%s", results)
		})
	}
}

func TestReducedAndFullSearchesFindTheSame(t *testing.T) {
	t.Parallel()
	subjects := map[string][]option{
		"inbox-then-outbox": {withKeys}, "commits-own-offset": {withKeys}, "commits-in-order": {withKeys}, "appends-payout": nil,
		"acks-a-dead-child": {withKeys, withRecords}, "last-has-no-key": {withKeys, arguments("5")}, "second-date-key": {withKeys},
		"credits-unlocked": {twoEvents}, "answers-first": {oneEvent}, "overwrites": {twoEvents}, "keeps-the-newest": {twoEvents},
		"sql-ignores-error": {withKeys, withDatabase(t)}, "sql-error-means-done": {withKeys, withDatabase(t)}, "sql-intent": {withKeys, withDatabase(t)},
		"sql-many-writes": {withKeys, withFramework(t)}, "sql-ignores-far-off": {withKeys, withFramework(t)},
		"trusts-errors": {only(faults.KillAfter, faults.LoseReply, faults.LoseRequest), func(o *setup) { o.Faults = 2 }},
	}
	same := func(subject string, with []option) func(*testing.T) {
		return func(t *testing.T) {
			t.Parallel()
			reduced, full := searched(t, subject, with...), searched(t, subject, append(with, everyPlan)...)
			assert.Equal(t, full.violations(), reduced.violations(), "%s\n%s", full, reduced)
		}
	}
	for subject, with := range subjects {
		t.Run(subject, same(subject, with))
	}
	for subject, with := range correctPrograms {
		t.Run(subject, same(subject, with))
	}
	for _, c := range brokenPrograms {
		t.Run(c.subject+"/"+c.plan, same(c.subject, c.with))
	}
}

// The tests beside this one keep the machine busy.
func TestTheClockRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for i := range 20 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			kinds := only(faults.KillAfter, faults.LoseReply, faults.Overtake)
			searched(t, "escalates-after-80s", withRecords, kinds).require(t, "pass")
			searched(t, "acts-then-answers", oneEvent, withKeys, kinds).require(t, "pass")
			searched(t, "commits-own-offset", withKeys, only(faults.Overtake)).require(t, "phantom")
		})
	}
}

// releasedLine turns a plan of one fault, as a report names it, into the faults of its replay line.
func releasedLine(plan string) string {
	if plan == "no fault" {
		return "none"
	}
	return strings.NewReplacer(" at ", ":", " #", "#", " ", "+").Replace(plan)
}

func everyPlan(o *setup) { o.Reduce = false }
