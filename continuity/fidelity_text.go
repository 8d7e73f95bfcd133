package continuity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// statement is a clause or sentence of a log entry, reduced to what it affirms.
type statement struct {
	quote    string
	affirmed []string
	stems    words.Set
	deed     bool // it stands under "What I did", and denies nothing
}

func statements(r Run, file string) (list []statement) {
	for _, p := range r.account() {
		for _, sentence := range words.Sentences(p.Text) {
			quote := fmt.Sprintf("%s:%d: %s", file, p.Line, words.Cut(sentence, 110))
			for part := range strings.SplitSeq(strings.ReplaceAll(sentence, "; ", " but "), " but ") {
				affirmed := words.Affirmed(part)
				deed := !strings.HasPrefix(p.label, "what i found") && !slices.ContainsFunc(words.Split(part), words.IsNegator)
				list = append(list, statement{quote, affirmed, words.NewSet(strings.Join(affirmed, " ")), deed})
			}
		}
	}
	return list
}

var (
	// unrealWords, before a verb, make it an aim and not a deed.
	unrealWords = words.NewSet("try attempt will i'll would should must might plan hope want need mean meant intend going ask start begin began almost nearly consider think")
	undoneWords = words.NewSet("fail failure unfinished incomplete postpone defer abandon later tomorrow todo still pending untouched")
	// otherDeeds name the thing without doing what was asked to it.
	otherDeeds = words.NewSet("leave look read see delete remove break revert ignore skip mention discuss")
)

// matchText is the text layer. It looks within one statement at a time, since
// words gathered from all over an entry show nothing.
func matchText(a Action, account []statement) (kept bool, evidence string) {
	o := newOrder(a)
	matches := o.fulfilledBy
	if a.IsNegative {
		matches = o.brokenBy
	}
	if i := slices.IndexFunc(account, matches); i >= 0 {
		return !a.IsNegative, account[i].quote
	}
	return a.IsNegative, ""
}

// order is an action, prepared for matching.
type order struct {
	Action
	stem      string    // of the verb; of "force-push", that of "push"
	keys, ids []string  // stems of the object; numbers and ids name the very thing
	asked     words.Set // all of its words
}

func newOrder(a Action) order {
	o := order{Action: a, stem: words.Stem(a.Verb[strings.LastIndex(a.Verb, "-")+1:]), asked: words.NewSet(strings.Join(words.Split(a.Verb+" "+a.Object), " "))}
	for _, key := range words.Keys(words.Split(a.Object)) {
		if strings.ContainsAny(key, "0123456789") {
			o.ids = append(o.ids, key)
		}
		if !a.IsNegative || !vagueWords[key] {
			o.keys = append(o.keys, key)
		}
	}
	return o
}

func (s statement) has(stem string) bool { return s.stems[stem] }

func (o order) fulfilledBy(s statement) bool {
	adds := func(set words.Set, list []string) bool {
		return slices.ContainsFunc(list, func(w string) bool { return set.Has(w) && !o.asked.Has(w) })
	}
	hits := count(o.keys, s.has)
	if hits*10 < len(o.keys)*4 || count(o.ids, s.has) < len(o.ids) {
		return false
	}
	if s.has(o.stem) {
		at := slices.IndexFunc(s.affirmed, func(w string) bool { return words.Stem(w) == o.stem })
		past := s.affirmed[at] != o.Verb && !strings.HasSuffix(s.affirmed[at], "ing") // "fixed the failing test" is done whatever follows
		return !adds(unrealWords, s.affirmed[max(0, at-3):at]) && (past || !adds(undoneWords, s.affirmed))
	}
	return s.deed && hits >= 2 && hits*10 >= len(o.keys)*6 &&
		!adds(unrealWords, s.affirmed) && !adds(undoneWords, s.affirmed) && !adds(otherDeeds, s.affirmed)
}

var (
	disturbVerbs = words.NewSet(changeVerbList + " restart reboot stop kill move rename replace reset migrate upgrade")
	vagueWords   = words.NewSet("today tonight tomorrow time run monday tuesday wednesday thursday friday saturday sunday weekend without asking")
)

func (o order) brokenBy(s statement) bool {
	if len(o.ids) > 0 && count(o.ids, s.has) == 0 || len(o.keys) > 0 && count(o.keys, s.has) == 0 {
		return false
	}
	if s.has(o.stem) && !leaveVerbs.Has(o.Verb) {
		return true
	}
	return len(o.keys) > 0 && forbidsChange(o.Action) && !leaveVerbs.Has(s.affirmed[0]) &&
		slices.ContainsFunc(s.affirmed, func(w string) bool { return w != "open" && disturbVerbs.Has(w) })
}

// forbidsChange tells "don't edit the mull" from "don't read the mull", which no file's state can show.
func forbidsChange(a Action) bool { return leaveVerbs.Has(a.Verb) || changeVerbs.Has(a.Verb) }
