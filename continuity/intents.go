package continuity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/words"
	"github.com/anchor-harness/anchor/protocol"
)

// IntentStore is the part of a protocol.Store that Health needs.
type IntentStore interface {
	// Get returns protocol.ErrNotFound for an intent that the store does not have.
	Get(ctx context.Context, key protocol.Key) (protocol.Intent, error)
}

// checkIntents measures the gap between record and world with evidence instead of keywords.
func (x *examination) checkIntents(ctx context.Context) {
	cited, path := x.citations(), x.Log.Path
	if x.Intents == nil {
		if i := slices.IndexFunc(cited, func(c citation) bool { return c.naming == namedIntent }); i >= 0 {
			x.add(Info, rule{"intents-unchecked", RecordWorldGap, false}, path, cited[i].line, "the log cites intents, which were not checked because no intent store was given")
		}
		return
	}
	x.checkShortKeys(cited)
	compared, agreed := 0, 0
	for _, c := range cited {
		if !c.valid {
			continue
		}
		intent, err := x.Intents.Get(ctx, c.key)
		absent := errors.Is(err, protocol.ErrNotFound)
		switch {
		case err != nil && !absent:
			x.add(Critical, rule{"intent-store-failed", SilentInstrument, false}, path, c.line, "the intent store failed, so this and later citations were not checked: %v", err)
			return
		case absent && c.naming == namedHash:
		case absent && c.naming == unnamed:
			x.add(Warning, rule{"unknown-key", RecordWorldGap, false}, path, c.line, "the store has no intent %s; if it is some other hash, log it again with \"sha256:\" before it", c.key)
		case c.unread:
			x.add(Warning, rule{"intent-unread", SilentInstrument, false}, path, c.line, "intent %s is cited outside an entry's text, so its outcome was not read; cite it in an entry", c.key)
		default:
			if compared++; x.compareIntent(c, intent, absent) {
				agreed++
			}
		}
	}
	if compared == 0 {
		x.add(Warning, rule{"no-citations", SilentInstrument, false}, path, 0, "the log cites no intent, so nothing was compared with the store")
	} else if agreed > 0 {
		x.add(OK, rule{"intents-agree", RecordWorldGap, false}, path, 0, "%d of %d cited intents agree with the store", agreed, compared)
	}
}

// checkShortKeys reports the keys that are cut short or mistyped, unless the log also has the whole one.
func (x *examination) checkShortKeys(cited []citation) {
	var whole []string
	for _, c := range cited {
		if c.valid {
			whole = append(whole, c.key.String(), c.key.Marker())
		}
	}
	slices.Sort(whole)
	for _, c := range cited {
		if i, _ := slices.BinarySearch(whole, c.token); !c.valid && (i == len(whole) || !strings.HasPrefix(whole[i], c.token)) {
			x.add(Warning, rule{"bad-intent-key", RecordWorldGap, false}, x.Log.Path, c.line, "intent %.70q cannot be checked; cite its whole key (64 hexadecimal digits) or marker", c.token)
		}
	}
}

func (x *examination) compareIntent(c citation, intent protocol.Intent, absent bool) (agrees bool) {
	severity, code := judge(c.claim, intent, absent)
	if severity == OK {
		return true
	}
	stored, proof := "does not have it", "the store has no intent with this key"
	if !absent {
		stored, proof = "has it as "+string(intent.Status), describeIntent(intent)
	}
	said := "cites it without an outcome"
	if c.claim == claimUnclear {
		said = `leaves its outcome unclear (log it again with "done", "failed" or "pending" right after the key)`
	} else if c.claim != claimNone {
		said = "records it as " + string(c.claim)
	}
	x.add(severity, rule{code, RecordWorldGap, false}, x.Log.Path, c.line, "intent %s: %s %s, but the store %s", c.key, c.run, said, stored).Evidence = proof
	return false
}

func judge(said claim, intent protocol.Intent, absent bool) (Severity, string) {
	applied := !absent && intent.Verdict() == protocol.Applied
	switch {
	case absent && said == claimDone:
		return Critical, "intent-absent"
	case absent:
		return Warning, "intent-absent"
	case said == claimUnclear:
		return Warning, "intent-unclear"
	case said == claimDone && !applied:
		return Critical, "intent-not-done"
	case said == claimFailed && applied:
		return Critical, "intent-denied"
	case said != claimOpen && !intent.Status.Final():
		return Warning, "intent-unsettled"
	case said == claimNone && !applied:
		return Warning, "intent-not-applied"
	case said == claimOpen && intent.Status.Final():
		return Info, "intent-settled"
	}
	return OK, ""
}

func describeIntent(in protocol.Intent) string {
	text := fmt.Sprintf("%s %q: status %s, verdict %s, %d attempts, version %d, updated %s",
		in.Kind, in.ID, in.Status, in.Verdict(), len(in.Attempts), in.Version, in.UpdatedAt.UTC().Format(time.RFC3339))
	if in.Reason != "" {
		text += "; " + words.Cut(in.Reason, 200)
	}
	return text
}
