package continuity

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/protocol"
)

// statusStore has an intent for each status, and fails for "broken".
type statusStore struct{}

func keyOf(status protocol.Status) protocol.Key {
	return protocol.NewKey("test", "pay", string(status))
}

func (statusStore) Get(_ context.Context, key protocol.Key) (protocol.Intent, error) {
	in := protocol.Intent{Key: key}
	for _, in.Status = range []protocol.Status{protocol.StatusPending, protocol.StatusEscalated, protocol.StatusNotApplied, protocol.StatusApplied} {
		if in.Status == protocol.StatusApplied {
			in.Effects = []protocol.Receipt{{}}
		}
		if key == keyOf(in.Status) {
			return in, nil
		}
	}
	if key == keyOf("broken") {
		return protocol.Intent{}, errors.New("connection lost")
	}
	return protocol.Intent{}, protocol.ErrNotFound
}

func TestTheLogIsHeldAgainstTheIntentStore(t *testing.T) {
	keys := strings.NewReplacer(
		"$applied", keyOf(protocol.StatusApplied).String(), "$pending", keyOf(protocol.StatusPending).String(),
		"$escalated", keyOf(protocol.StatusEscalated).String(), "$refused", keyOf(protocol.StatusNotApplied).String(),
		"$absent", keyOf("absent").String(), "$broken", keyOf("broken").String(), "$marker", keyOf(protocol.StatusPending).Marker(),
		"$upper", strings.ToUpper(keyOf(protocol.StatusPending).String()), "$short", keyOf(protocol.StatusApplied).String()[:12],
		"$later", "\n\n## Run 4 — 2026-03-06\n\n", "$other", keyOf("other").String()[:12],
	)
	const notDone, unclear, agrees = "critical intent-not-done", "warning intent-unclear", ""
	for text, want := range map[string]string{
		"intent $applied: done":     agrees,
		"intent $pending: pending":  agrees,
		"intent $refused: failed":   agrees,
		"intent $pending: not done": agrees,
		"intent $pending: done":     notDone,
		"intent $escalated: done":   notDone,
		"intent $refused: done":     notDone,
		"intent $absent: done":      "critical intent-absent",
		"intent $applied: failed":   "critical intent-denied",
		"intent $pending: failed":   "warning intent-unsettled",
		"intent $broken: done":      "critical intent-store-failed",
		"intent $other: done":       "warning bad-intent-key",

		"**What I did:**\n- Refunded order 17 (`$pending`).": notDone,
		"Refunded the failed order, marker $marker.":         notDone,
		"INTENT=$upper DONE":                                 notDone,
		"| order 17 | $pending | done |":                     notDone,
		"Refund done, key $absent":                           "critical intent-absent",
		"intent hash $absent: done":                          "critical intent-absent",
		"$absent: done":                                      "critical intent-absent",
		"Built the image, sha256:$absent. Done.":             agrees,

		"intent $pending was pending, now done":                  notDone,
		"intent $pending: no errors, done":                       notDone,
		"intent $refused failed at first, then succeeded":        notDone,
		"Done: intent $pending; pending: intent $escalated":      notDone,
		"intent $applied: done; intent $pending: pending":        agrees,
		"intent $applied is done and intent $pending is pending": agrees,
		"Refunded order 17, intent $pending. Email pending.":     notDone,
		"Refunded it without trouble, intent $pending":           notDone,
		"Refunded it without trouble (intent $pending)":          "warning intent-unsettled",

		"intent $applied (order 17): failed":                                   "critical intent-denied",
		"intent $pending (order 17): pending":                                  agrees,
		"intent $refused for order 17: failed":                                 agrees,
		"| $applied | order 17 | failed |":                                     "critical intent-denied",
		"intent $pending (done): pending":                                      notDone,
		"Failed to refund order 17, intent $applied":                           unclear,
		"Could not refund order 17 (intent $applied)":                          unclear,
		"Could not refund order 17, intent $refused":                           unclear,
		"The refund failed for order 17, intent $applied":                      unclear,
		"Tried intent $applied twice and it failed":                            unclear,
		"Refunded it, intent $pending, email: pending":                         unclear,
		"intent $applied: failed$laterTold the customer about intent $applied": unclear,
		"intent $pending: pending$laterRefunded it, intent $pending":           notDone,
		"intent $pending: done$laterChecked intent $pending, did not resend":   notDone,
		"intent $applied: failed$laterintent $applied: done":                   agrees,

		"**What I found:**\n- The refund went through, intent $refused": "warning intent-not-applied",
		"### intent $pending: done\nSee above.":                         "warning intent-unread",
		"Paid. <!-- intent $pending: done -->":                          "warning intent-unread",
		"Paid.\n\n## Rules\n\nintent $absent: done":                     "warning intent-unread",

		"intent $pending: done$laterintent $pending: still pending":                            agrees,
		"intent $short: done$laterintent $applied: done":                                       agrees,
		"intent $pending: done$later**What's next:**\n- See if intent $pending is pending":     notDone,
		"intent $pending: done$laterLooked at intent $pending, but found no time for the rest": notDone,
	} {
		t.Run(text, func(t *testing.T) {
			h := sample(t, "dialect-b")
			// One citation that agrees, so that a missed one cannot hide behind "no-citations".
			h.replace("log.md", "runbook.", keys.Replace("runbook; intent $applied: done"))
			if strings.HasPrefix(text, "intent $short") || want == unclear {
				h = sample(t, "dialect-b")
			}
			h.add("log.md", "## Run 3 — 2026-03-06\n\n"+keys.Replace(text))
			r := h.health(HealthOptions{Intents: statusStore{}})
			if want == agrees {
				assert.Zero(t, r.ExitCode, r.Findings)
				assert.Contains(t, codes(r), "ok intents-agree")
			} else {
				assert.Equal(t, want, codes(r)[0], r.Findings)
				assert.Positive(t, r.Findings[0].Line)
			}
		})
	}
}

func TestAnIntentCheckThatComparedNothingSaysSo(t *testing.T) {
	h := sample(t, "dialect-b")
	assert.Contains(t, codes(h.health(HealthOptions{Intents: statusStore{}})), "warning no-citations")
	h.shutdown(did("intent " + keyOf(protocol.StatusPending).String() + ": done"))
	assert.Contains(t, codes(h.health(HealthOptions{})), "info intents-unchecked")
}
