package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
	"github.com/anchor-harness/anchor/protocol"
)

// claim is what the log says became of an intent.
type claim string

const (
	claimNone   claim = ""
	claimDone   claim = "done"
	claimFailed claim = "failed"
	claimOpen   claim = "unfinished"
	// claimUnclear has words of failure or doubt that may be about something else.
	claimUnclear claim = "unclear"
)

var claimWords = map[string]claim{
	"done": claimDone, "applied": claimDone, "succeeded": claimDone, "completed": claimDone, "complete": claimDone,
	"failed": claimFailed, "refused": claimFailed, "rejected": claimFailed, "reversed": claimFailed,
	"pending": claimOpen, "unknown": claimOpen, "escalated": claimOpen, "unverified": claimOpen, "committing": claimOpen,
}

// naming is what the log calls a string of hex digits, which may be any SHA-256.
type naming int

const (
	unnamed naming = iota
	namedHash
	namedIntent
)

// citation is a mention of something shaped like an intent's key or marker.
type citation struct {
	token  string // in lower case
	key    protocol.Key
	valid  bool // the token is a whole key or marker
	naming naming
	claim  claim
	stated bool // the claim comes from a status word
	line   int
	run    Stamp
	unread bool // it stands where no claim is read, such as in a comment
}

var (
	hashNames   = words.NewSet("sha256 sha256sum sha digest checksum hash")
	intentNames = words.NewSet("intent key marker")
	claimLinks  = words.NewSet("is was now still has been status it as remains but")
	tentative   = words.NewSet("try attempt start begin check look inspect wait will")
	pieceEnd    = regexp.MustCompile(`[.!?;]\s`)
)

const markerPrefix = "anchor1_"

// keySpans finds the words that are markers, or eight or more hex digits, in lower-case text.
func keySpans(text string) (spans [][2]int) {
	start, hex := 0, true
	for i := 0; i <= len(text); i++ {
		if i < len(text) && (text[i] >= '0' && text[i] <= '9' || text[i] >= 'a' && text[i] <= 'z') {
			hex = hex && text[i] <= 'f'
			continue
		}
		if i > start && strings.HasSuffix(text[:start], markerPrefix) {
			spans = append(spans, [2]int{start - len(markerPrefix), i})
		} else if hex && i-start >= 8 {
			spans = append(spans, [2]int{start, i})
		}
		start, hex = i+1, true
	}
	return spans
}

func mayCite(text string) bool { return len(keySpans(strings.ToLower(text))) > 0 }

// citations returns the log's last word on each intent, so that a new entry can correct an old one.
func (x *examination) citations() (list []citation) {
	index := map[string]int{}
	add := func(c citation) {
		id := c.token
		if c.valid {
			id = c.key.String()
		}
		i, seen := index[id]
		if !seen {
			index[id], list = len(list), append(list, c)
			return
		}
		c.naming = max(c.naming, list[i].naming)
		switch earlier := list[i].claim; {
		case earlier == claimDone && c.claim == claimUnclear:
			c.claim = claimNone
		case (earlier == claimFailed || earlier == claimUnclear) && c.claim == claimDone && !c.stated:
			c.claim = claimUnclear // a passing mention does not take back a failure
		}
		if list[i].naming = c.naming; c.claim != claimNone && c.naming != namedHash || c.unread && c.line > list[i].line {
			list[i] = c
		}
	}
	for _, run := range x.runs {
		if !slices.ContainsFunc(run.section.body, func(l markdown.Line) bool { return mayCite(l.Text) }) {
			continue
		}
		for _, p := range run.Passages() {
			for _, c := range cited(p) {
				c.run = run.Stamp
				add(c)
			}
		}
	}
	for _, p := range unreadText(x.Log.File) {
		for _, c := range cited(p) {
			if c.unread = true; c.valid {
				add(c)
			}
		}
	}
	return list
}

// unreadText returns what is in no entry's passages: headings, comments and other sections, bar their samples.
func unreadText(f File) (out []Passage) {
	for _, s := range f.sections {
		out = append(out, Passage{Line: s.head.Number, Text: s.head.Raw})
		for _, l := range s.body {
			if l.Kind == markdown.Heading || l.Kind == markdown.Comment || l.Kind == markdown.Text && s.role != entrySection {
				out = append(out, Passage{Line: l.Number, Text: l.Raw})
			} else if _, comment, ok := strings.Cut(l.Raw, "<!--"); ok && l.Kind != markdown.Code {
				out = append(out, Passage{Line: l.Number, Text: comment})
			}
		}
	}
	return out
}

// cited reads each key with the words around it, as far as the sentence, a semicolon or another key.
func cited(p Passage) (list []citation) {
	text := strings.ToLower(p.Text)
	spans := slices.DeleteFunc(keySpans(text), func(s [2]int) bool {
		return s[1]-s[0] != 2*len(protocol.Key{}) && !strings.HasPrefix(text[s[0]:], markerPrefix) && !callsItIntent(text[:s[0]])
	})
	mentionsIntent := len(spans) > 0 && strings.Contains(text, "intent")
	for i, span := range spans {
		from, to := 0, len(text)
		if i > 0 {
			from = spans[i-1][1]
		}
		if i+1 < len(spans) {
			to = spans[i+1][0]
		}
		before, after := tail(pieceEnd.Split(text[from:span[0]], -1), 1)[0], pieceEnd.Split(text[span[1]:to], 2)[0]
		c := citation{token: text[span[0]:span[1]], line: p.Line}
		parse, name := protocol.ParseKey, tail(words.Split(before), 2)
		if strings.HasPrefix(c.token, markerPrefix) {
			parse, name = protocol.ParseMarker, []string{"marker"}
		}
		key, err := parse(c.token)
		c.key, c.valid = key, err == nil
		switch c.claim, c.stated = claimAbout(p, before, after); {
		case intentNames.Any(tail(name, 1)), slices.Contains(name, "intent"):
			c.naming = namedIntent
		case hashNames.Any(name):
			c.naming = namedHash
		case mentionsIntent || c.stated:
			c.naming = namedIntent
		}
		list = append(list, c)
	}
	return list
}

var intentLabel = regexp.MustCompile(`\bintent( key)?[\W_]*$`)

func callsItIntent(before string) bool {
	return intentLabel.MatchString(before[max(0, len(before)-20):])
}

// claimAbout reads the outcome from the text on each side of a key. Where the
// words conflict, "done" wins, since that is the claim that must not go unchecked.
// With no status word, a citation under "What I did" says done.
func claimAbout(p Passage, before, after string) (c claim, stated bool) {
	saysDone := func(list []string) bool {
		return slices.ContainsFunc(list, func(w string) bool { return claimWords[w] == claimDone })
	}
	next := words.Split(after)
	for len(next) > 0 && claimLinks.Has(next[0]) {
		next = next[1:]
	}
	switch {
	case p.isPlan():
		return claimNone, false
	case saysDone(tail(next, 1)) && len(next) == 1, saysDone(next) && saysDone(words.Affirmed(after)):
		return claimDone, true
	case len(next) > 0 && claimWords[next[0]] != claimNone:
		return claimWords[next[0]], true
	case len(next) > 1 && next[0] == "not" && next[1] == "applied":
		return claimFailed, true
	case len(next) > 1 && words.IsNegator(next[0]) && saysDone(next):
		return claimOpen, true
	}
	if m := laterStatus.FindStringSubmatch(after); m != nil && claimWords[m[1]] != claimNone {
		return claimWords[m[1]], true
	}
	const key = "\u03ba" // stands for the key, to see whether a negation reaches it
	affirmed := slices.DeleteFunc(words.Affirmed(before+" "+key), intentNames.Has)
	n := len(affirmed)
	switch denied := n == 0 || affirmed[n-1] != key; {
	case !denied && saysDone(affirmed):
		return claimDone, true
	case !denied && n > 1 && claimWords[affirmed[n-2]] != claimNone:
		return claimWords[affirmed[n-2]], true
	case !p.code && castsDoubt(words.Split(before+" "+after)):
		return claimUnclear, false
	case denied || p.code || tentative.Has(affirmed[0]) || p.label != "" && !strings.HasPrefix(p.label, "what i did"):
		return claimNone, false
	}
	return claimDone, false
}

// laterStatus finds the word that follows a key's description: "(order 17): failed", "for order 17: failed" or a table's cells.
var laterStatus = regexp.MustCompile("^[`*\\s]*" + `(?:\([^)]*\)|for [^,:]*:|\|.*\|)[^\pL\pN]*(\pL+)[^\pL\pN]*$`)

var determiners = words.NewSet("the a an its their our")

// castsDoubt reports whether the words deny something or call it failed or unfinished. "The failed order" only names a thing.
func castsDoubt(list []string) bool {
	for i, w := range list {
		switch status := claimWords[w]; {
		case words.IsNegator(w) && w != "no" && w != "without":
			return true
		case (status == claimFailed || status == claimOpen) && (i == 0 || !determiners.Has(list[i-1])):
			return true
		}
	}
	return false
}
