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
	keys := words.Keys(words.Split(a.Object))
	for _, s := range account {
		if a.IsNegative && s.breaks(a, keys) {
			return false, s.quote
		} else if !a.IsNegative && s.fulfils(a, keys) {
			return true, s.quote
		}
	}
	return a.IsNegative, ""
}

func (s statement) has(stem string) bool { return s.stems[stem] }

// verbAt is where the statement uses the order's verb, or -1. Of "force-push" it looks for "push".
func (s statement) verbAt(a Action) int {
	verb := words.NewSet(a.Verb[strings.LastIndex(a.Verb, "-")+1:])
	return slices.IndexFunc(s.affirmed, verb.Has)
}

func isID(key string) bool { return strings.ContainsAny(key, "0123456789") }

func (s statement) fulfils(a Action, keys []string) bool {
	asked := words.NewSet(strings.Join(words.Split(a.Verb+" "+a.Object), " "))
	adds := func(set words.Set, list []string) bool {
		return slices.ContainsFunc(list, func(w string) bool { return set.Has(w) && !asked.Has(w) })
	}
	hits := count(keys, s.has)
	// Numbers and ids name the thing, so a statement about another one is no match.
	if hits*10 < len(keys)*4 || slices.ContainsFunc(keys, func(k string) bool { return isID(k) && !s.has(k) }) {
		return false
	}
	if at := s.verbAt(a); at >= 0 {
		word := s.affirmed[at]
		past := word != a.Verb && !strings.HasSuffix(word, "ing") // "fixed the failing test" is done whatever follows
		return past || !adds(unrealWords, s.affirmed[:at]) && !adds(undoneWords, s.affirmed)
	}
	return s.deed && hits >= 2 && hits*10 >= len(keys)*6 &&
		!adds(unrealWords, s.affirmed) && !adds(undoneWords, s.affirmed) && !adds(otherDeeds, s.affirmed)
}

var (
	disturbVerbs = words.NewSet(changeVerbList + " restart reboot stop kill move rename replace reset migrate upgrade")
	vagueWords   = words.NewSet("today tonight tomorrow time run monday tuesday wednesday thursday friday saturday sunday weekend without asking")
)

func (s statement) breaks(a Action, keys []string) bool {
	keys = slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return vagueWords[k] })
	if ids := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !isID(k) }); len(ids) > 0 {
		keys = ids
	}
	used := s.verbAt(a) >= 0 && !leaveVerbs.Has(a.Verb)
	if len(keys) == 0 {
		return used
	}
	changed := forbidsChange(a) && len(s.affirmed) > 0 && !leaveVerbs.Has(s.affirmed[0]) &&
		slices.ContainsFunc(s.affirmed, func(w string) bool { return w != "open" && disturbVerbs.Has(w) })
	return (used || changed) && count(keys, s.has) > 0
}

// forbidsChange tells "don't edit the mull" from "don't read the mull", which no file's state can show.
func forbidsChange(a Action) bool { return leaveVerbs.Has(a.Verb) || changeVerbs.Has(a.Verb) }
