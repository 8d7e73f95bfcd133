package continuity

import (
	"context"
	"errors"
	"fmt"
	"regexp"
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

// claim is what the log says became of an intent.
type claim string

const (
	claimNone   claim = ""
	claimDone   claim = "done"
	claimFailed claim = "failed"
	claimOpen   claim = "unfinished"
)

var claimWords = map[string]claim{
	"done": claimDone, "applied": claimDone, "succeeded": claimDone, "completed": claimDone,
	"failed": claimFailed, "refused": claimFailed, "rejected": claimFailed, "reversed": claimFailed,
	"pending": claimOpen, "unknown": claimOpen, "escalated": claimOpen, "unverified": claimOpen, "committing": claimOpen,
}

type citation struct {
	key   protocol.Key
	claim claim
	line  int
	run   Stamp
	// certain is false for 64 bare hex digits, which may be any SHA-256.
	certain bool
}

var (
	keyToken   = regexp.MustCompile(`(?i)^(?:[0-9a-f]{8,}|anchor1_[a-z0-9]+)$`)
	otherHash  = words.NewSet("sha256 sha digest checksum hash commit")
	claimLinks = words.NewSet("is was now still has been status it as remains")
)

func parseKey(token string) (protocol.Key, error) {
	if strings.HasPrefix(token, "anchor1_") {
		return protocol.ParseMarker(token)
	}
	return protocol.ParseKey(token)
}

// mayCite is a quick test for a run of hex digits or a marker.
func mayCite(text string) bool {
	run := 0
	for i := range len(text) {
		if c := text[i] | 0x20; text[i] >= '0' && text[i] <= '9' || c >= 'a' && c <= 'f' {
			run++
		} else {
			run = 0
		}
		if run >= 8 {
			return true
		}
	}
	return strings.Contains(text, "anchor1_")
}

// citations returns the log's last word on each intent, so that a new entry can correct an old one.
func (x *examination) citations() (list []citation) {
	index := map[protocol.Key]int{}
	for _, run := range x.runs {
		for _, p := range run.Passages() {
			if !mayCite(p.Text) {
				continue
			}
			for _, c := range x.cited(p) {
				c.run = run.Stamp
				i, seen := index[c.key]
				if !seen {
					index[c.key], list = len(list), append(list, c)
				} else if c.certain = c.certain || list[i].certain; c.claim != claimNone {
					list[i] = c
				}
			}
		}
	}
	return list
}

func (x *examination) cited(p Passage) (list []citation) {
	all := words.Split(p.Text)
	for i := 1; i < len(all); i++ {
		if all[i-1] == "anchor1" { // Split parts a marker at its underscore
			all[i-1], all[i] = "intent", "anchor1_"+all[i]
		}
	}
	named := false
	for i, w := range all {
		named = named || w == "intent" || w == "intents"
		if len(w) < 8 || !keyToken.MatchString(w) {
			continue
		}
		key, err := parseKey(w)
		if before := all[max(0, i-2):i]; err == nil {
			list = append(list, citation{key: key, claim: claimAbout(p, all, i), line: p.Line, certain: named && !otherHash.Any(before)})
		} else if n := len(before); n > 0 && (before[n-1] == "intent" || slices.Equal(before, []string{"intent", "key"})) {
			x.add(Warning, rule{"bad-intent-key", RecordWorldGap, false}, x.Log.Path, p.Line, "intent %.70q cannot be checked: a key has 64 hexadecimal digits", w)
		}
	}
	return list
}

// claimAbout reads the status that directly follows the key at all[i]. Without
// one, a citation under "What I did" says done unless its passage says otherwise.
func claimAbout(p Passage, all []string, i int) claim {
	after := all[i+1:]
	for len(after) > 0 && claimLinks.Has(after[0]) {
		after = after[1:]
	}
	switch {
	case len(after) > 0 && claimWords[after[0]] != claimNone:
		return claimWords[after[0]]
	case len(after) > 1 && after[0] == "not" && after[1] == "applied":
		return claimFailed
	case len(after) > 0 && words.IsNegator(after[0]):
		return claimOpen
	case p.isPlan():
		return claimNone
	}
	affirmed := words.Affirmed(p.Text)
	// Only a status word that ends a clause speaks of the intent: "refunded the failed order" does not.
	for _, clause := range words.Clauses(p.Text) {
		list := slices.DeleteFunc(words.Split(clause), func(w string) bool { return w == "intent" || w == "key" || len(w) >= 32 || w == "anchor1" })
		if n := len(list); n > 0 && claimWords[list[n-1]] != claimNone && slices.Contains(affirmed, list[n-1]) {
			return claimWords[list[n-1]]
		}
	}
	denied := len(affirmed) < len(all) && !slices.Contains(affirmed, strings.TrimPrefix(all[i], "anchor1_"))
	if denied || p.code || len(all) > 0 && tentative.Has(all[0]) {
		return claimNone
	}
	if p.label == "" || strings.HasPrefix(p.label, "what i did") || slices.ContainsFunc(affirmed, func(w string) bool { return claimWords[w] == claimDone }) {
		return claimDone
	}
	return claimNone
}

var tentative = words.NewSet("try attempt start begin check look inspect wait will")

// checkIntents measures the gap between record and world with evidence instead of keywords.
func (x *examination) checkIntents(ctx context.Context) {
	cited, path := x.citations(), x.Log.Path
	if x.Intents == nil {
		if i := slices.IndexFunc(cited, func(c citation) bool { return c.certain }); i >= 0 {
			x.add(Info, rule{"intents-unchecked", RecordWorldGap, false}, path, cited[i].line, "the log cites intents, which were not checked because no intent store was given")
		}
		return
	}
	compared, agreed := 0, 0
	for _, c := range cited {
		intent, err := x.Intents.Get(ctx, c.key)
		absent := errors.Is(err, protocol.ErrNotFound)
		if err != nil && !absent {
			x.add(Critical, rule{"intent-store-failed", SilentInstrument, false}, path, c.line, "the intent store failed, so this and later citations were not checked: %v", err)
			return
		}
		if absent && !c.certain {
			continue
		}
		compared++
		severity, code := judge(c.claim, intent, absent)
		if severity == OK {
			agreed++
			continue
		}
		stored, proof := "does not have it", "the store has no intent with this key"
		if !absent {
			stored, proof = "has it as "+string(intent.Status), describeIntent(intent)
		}
		said := "cites it without an outcome"
		if c.claim != claimNone {
			said = "records it as " + string(c.claim)
		}
		x.add(severity, rule{code, RecordWorldGap, false}, path, c.line, "intent %s: %s %s, but the store %s", c.key, c.run, said, stored).Evidence = proof
	}
	if compared == 0 {
		x.add(Warning, rule{"no-citations", SilentInstrument, false}, path, 0, "the log cites no intent, so nothing was compared with the store")
	} else if agreed > 0 {
		x.add(OK, rule{"intents-agree", RecordWorldGap, false}, path, 0, "%d of %d cited intents agree with the store", agreed, compared)
	}
}

func judge(said claim, intent protocol.Intent, absent bool) (Severity, string) {
	applied := !absent && intent.Verdict() == protocol.Applied
	switch {
	case absent && said == claimDone:
		return Critical, "intent-absent"
	case absent:
		return Warning, "intent-absent"
	case said == claimDone && !applied:
		return Critical, "intent-not-done"
	case said == claimFailed && applied:
		return Critical, "intent-denied"
	case said != claimOpen && !intent.Status.Final():
		return Warning, "intent-unsettled"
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
