//go:build linux

package chaos_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
)

func twoEvents(o *setup) {
	o.Deliver = []string{`POST /hook {"id": "e1", "amount": 500, "version": 1}`, `POST /hook {"id": "e2", "amount": 70, "version": 2}`}
}

func oneEvent(o *setup) {
	twoEvents(o)
	o.Deliver = o.Deliver[:1]
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		subject, want, plan string
		with                []option
	}{
		{"credits-once", "pass", "", []option{twoEvents}},
		{"credits-each-time", "diverged", "lose-reply at deliver POST /hook", []option{oneEvent, only(faults.LoseReply)}},
		{"credits-each-time", "diverged", "redeliver at queue.finish", []option{oneEvent, only(faults.Redeliver)}},
		{"credits-each-time", "diverged", "", []option{oneEvent, only(faults.Overtake)}},
		{"credits-unlocked", "diverged", "", []option{twoEvents, only(faults.Overtake)}},
		{"answers-first", "diverged", "kill-after at deliver POST /hook", []option{oneEvent, only(faults.KillAfter)}},
		{"answers-before-acting", "lost", "", []option{oneEvent, withKeys, only(faults.KillAfter)}},
		{"acts-then-answers", "pass", "", []option{oneEvent, withKeys}},
		{"acts-then-answers", "duplicate", "lose-reply at POST /effects", []option{oneEvent, only(faults.LoseReply)}},
		{"overwrites", "diverged", "delay at deliver POST /hook", []option{twoEvents, only(faults.Delay)}},
		{"overwrites-two-rows", "diverged", "delay at deliver POST /hook", []option{twoEvents, only(faults.Delay)}},
		{"last-to-come-is-active", "diverged", "delay at deliver POST /hook", []option{twoEvents, only(faults.Delay)}},
		{"marks-stale-events", "pass", "", []option{twoEvents, only(faults.Delay)}},
		{"waits-for-the-earlier", "pass", "", []option{twoEvents, only(faults.Delay)}},
		{"claims-for-a-minute", "pass", "", []option{oneEvent, withKeys, only(faults.KillAfter, faults.Overtake)}},
		{"keeps-the-newest", "pass", "", []option{twoEvents, only(faults.Delay, faults.Redeliver, faults.Overtake)}},
		{"credits-once", "diverged", "", []option{twoEvents, twoWorkers, only(faults.FreezeBefore)}},
		{"drops-an-early-webhook", "forgotten", "overtake(reply) at POST /effects (for a)", []option{
			serving, withRecords, configured("provider = {kind = 'keyed', webhook = '/hook'}"), only(faults.Overtake),
		}},
	} {
		t.Run(c.subject+"/"+c.plan, func(t *testing.T) {
			t.Parallel()
			results := searched(t, c.subject, c.with...).require(t, c.want)
			if c.plan != "" {
				assert.Contains(t, results[0].Chaos.Plans, c.plan)
			}
		})
	}
}

func TestAServerThatTakesNoDeliveryIsAFlawInTheSetUp(t *testing.T) {
	t.Parallel()
	refused(t, "does not accept POST /hook: 404", "refuses-everything", oneEvent)
	refused(t, "does not listen on $ANCHOR_PORT", "", oneEvent, command("sleep", "1000d"))
}
