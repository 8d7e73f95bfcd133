// Package words is the English word spotting behind the keyword heuristics. It
// matches whole words, in any inflection, and notices plain negation.
package words

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// Split returns the words of text in lower case. An id such as INC-070 is one
// word, written without its padding.
func Split(text string) []string {
	text = strings.ToLower(markdown.Fold(text))
	if strings.Contains(text, "m-") || strings.Contains(text, "inc-") {
		text = entryID.ReplaceAllString(text, "${1}#$2")
	}
	list := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '\'' && r != '#'
	})
	for i, w := range list {
		list[i] = strings.TrimSuffix(strings.Trim(w, "'#"), "'s")
	}
	return slices.DeleteFunc(list, func(w string) bool { return w == "" })
}

var entryID = regexp.MustCompile(`\b(m|inc)-0*(\d+)\b`)

var irregular = map[string]string{
	"wrote": "write", "written": "write", "rewrote": "rewrite", "rewritten": "rewrite", "built": "build", "ran": "run",
	"made": "make", "sent": "send", "left": "leave", "kept": "keep", "found": "find", "told": "tell", "took": "take",
	"taken": "take", "gave": "give", "given": "give", "began": "begin", "begun": "begin", "thought": "think",
	"lost": "lose", "broke": "break", "broken": "break", "saw": "see", "seen": "see", "met": "meet", "paid": "pay",
	"grew": "grow", "grown": "grow", "felt": "feel", "chose": "choose", "understood": "understand", "used": "use", "using": "use",
}

// Stem maps the inflections of a word to one string, which need not be a word.
func Stem(word string) string {
	if base, ok := irregular[word]; ok {
		word = base
	}
	if word == "" || word[len(word)-1] < 'a' {
		return word
	}
	for _, suffix := range [...]string{"ies", "ied", "ing", "ed", "es", "s"} {
		stem, ok := strings.CutSuffix(word, suffix)
		if suffix[0] == 'i' && suffix != "ing" {
			stem += "y"
		}
		if ok && len(stem) >= 3 && !strings.HasSuffix(word, "ss") {
			word = stem
			break
		}
	}
	if n := len(word); n > 3 && (word[n-1] == 'e' || word[n-1] == word[n-2] && word[n-1] != 's' && word[n-1] <= 'z') {
		word = word[:n-1]
	}
	return word
}

// Set is a word list.
type Set map[string]bool

// NewSet makes a Set of the words in list.
func NewSet(list string) Set {
	s := Set{}
	for w := range strings.FieldsSeq(list) {
		s[Stem(w)] = true
	}
	return s
}

// Has reports whether some inflection of word is in the set.
func (s Set) Has(word string) bool { return s[Stem(word)] }

// Any reports whether one of list is in the set.
func (s Set) Any(list []string) bool { return slices.ContainsFunc(list, s.Has) }

// Count returns how many of list are in the set.
func (s Set) Count(list []string) (n int) {
	for _, w := range list {
		if s.Has(w) {
			n++
		}
	}
	return n
}

var (
	sentenceEnd = regexp.MustCompile(`[.!?]+["')*_]*(\s+|$)|\n`)
	clauseEnd   = regexp.MustCompile(`(?i)[.!?;:,]+["')*_]*(\s+|$)|\n|\s\p{Pd}+\s|—|\s(but|so|then|because|instead|although)\s`)
)

// Sentences splits text at sentence ends and line breaks.
func Sentences(text string) []string { return split(sentenceEnd, text) }

// clauses splits text at the places where a negation stops applying.
func clauses(text string) []string { return split(clauseEnd, text) }

func split(at *regexp.Regexp, text string) (parts []string) {
	start := 0
	add := func(end int) {
		if part := strings.TrimSpace(text[start:end]); part != "" {
			parts = append(parts, part)
		}
		start = end
	}
	for _, m := range at.FindAllStringIndex(text, -1) {
		add(m[1])
	}
	add(len(text))
	return parts
}

// IsNegator reports whether word denies what follows it.
func IsNegator(word string) bool {
	switch word {
	case "not", "no", "never", "without", "cannot", "nothing", "neither", "nor", "unable", "dont", "didnt", "skipped", "forgot", "avoided":
		return true
	}
	return strings.HasSuffix(word, "n't")
}

// Affirmed returns the words of text that no negation earlier in their clause denies.
func Affirmed(text string) (list []string) {
	for _, clause := range clauses(text) {
		all, denied := Split(clause), false
		for i, w := range all {
			switch {
			case IsNegator(w), i+1 < len(all) && all[i+1] == "to" && (w == "failed" || w == "refused" || w == "yet"):
				denied = true
			case w == "and" && i+1 < len(all) && (all[i+1] == "i" || strings.HasSuffix(all[i+1], "ed") || irregular[all[i+1]] != ""):
				denied = false // a new verb in the past tense starts a new claim
			case !denied:
				list = append(list, w)
			}
		}
	}
	return list
}

var stop = NewSet(`the and for you your yours that this these those with from into onto about what when where which who why how
	are was were been being have has had does did not but its it's they them their there here then than too very just also any all
	some more most can could should would will shall may might must out our she her him his again before after until while first next
	please alone untouched own yet now ever still once each every anything something because only over`)

// Keys returns the distinct stems of the words in list that carry meaning.
func Keys(list []string) (keys []string) {
	seen := map[string]bool{}
	for _, w := range list {
		stem := Stem(w)
		if (len(w) >= 3 || strings.ContainsAny(w, "0123456789")) && !stop[stem] && !seen[stem] {
			seen[stem] = true
			keys = append(keys, stem)
		}
	}
	return keys
}

// Cut shortens text to one line of at most limit characters.
func Cut(text string, limit int) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) <= limit {
		return text
	}
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
