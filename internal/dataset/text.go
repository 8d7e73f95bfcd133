package dataset

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// wildcard stands in a pattern for a token that differs between clean runs.
const wildcard = "\uE000"

// token is the least part of a text that is masked: a time, an id, a number or a word.
var token = regexp.MustCompile(strings.Join([]string{
	`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z| UTC| ?[+-]\d\d(?::?\d\d)?)?`,
	`(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [\w ]{5,12} \d\d:\d\d:\d\d(?: [A-Z]{3,4})?(?: \d{4})?`,
	`\d{1,4}/\d\d?/\d{1,4}\b`,
	`\d\d?:\d\d:\d\d(?:\.\d+)?(?: [AP]M)?`,
	`[\w+/-]{16,}(?:\.\d[\w+-]*)*={0,2}`, // long enough for base64
	`[\pL\pN_+\x{E000}-]+(?:\.\d[\w+-]*)*`,
}, "|"))

// vocabulary holds the tokens that every clean run has in some place.
type vocabulary map[string]bool

// commonTokens takes the texts of each run.
func commonTokens(runs [][]string, now time.Time) vocabulary {
	seenIn := map[string]int{}
	for run, texts := range runs {
		for _, text := range texts {
			for _, t := range token.FindAllString(text, -1) {
				if seenIn[t] == run {
					seenIn[t] = run + 1
				}
			}
		}
	}
	common := vocabulary{}
	for t, count := range seenIn {
		if count == len(runs) && !readsClock(t, now) {
			common[t] = true
		}
	}
	return common
}

func (v vocabulary) mask(text string) string {
	return joinWildcards(token.ReplaceAllStringFunc(text, func(t string) string {
		if v[t] {
			return t
		}
		return wildcard
	}))
}

var dottedWildcards = regexp.MustCompile(wildcard + `(\.` + wildcard + `)+`)

// joinWildcards makes one of those with dots between them, since "12.9f" is one token and "12.f9" two.
func joinWildcards(pattern string) string {
	if !strings.Contains(pattern, wildcard+"."+wildcard) {
		return pattern
	}
	return dottedWildcards.ReplaceAllString(pattern, wildcard)
}

// clockRange is more than a run's clock moves by, with a late restart and a day to recover.
const clockRange = 3 * 24 * time.Hour

var shortDuration = regexp.MustCompile(`^[\d.]+(ms|us|µs|ns)$`)

// readsClock reports whether the token is about the present time, or a short duration. Clean runs can agree on
// one by chance, or because it came from a server whose clock they cannot set apart, and later runs will not.
func readsClock(t string, now time.Time) bool {
	at, ok := timeOf(t)
	return ok && at.Sub(now).Abs() < clockRange || strings.HasSuffix(t, "s") && shortDuration.MatchString(t)
}

func timeOf(text string) (time.Time, bool) {
	if len(text) < len(time.DateOnly) {
		return time.Time{}, false
	}
	if text[4] == '-' {
		day, err := time.Parse(time.DateOnly, text[:len(time.DateOnly)])
		return day, err == nil
	}
	whole, _, _ := strings.Cut(text, ".")
	if len(whole) != 10 && len(whole) != 13 { // seconds and milliseconds; finer times never agree
		return time.Time{}, false
	}
	seconds, err := strconv.ParseInt(whole[:10], 10, 64)
	return time.Unix(seconds, 0), err == nil && countDigits(whole) == len(whole)
}

func holdsClockReading(text string, now time.Time) bool {
	if digits := countDigits(text); digits == 0 || digits < 8 && !strings.Contains(text, "s") {
		return false
	}
	for _, t := range token.FindAllString(text, -1) {
		if readsClock(t, now) {
			return true
		}
	}
	return false
}

// fits reports whether the text is the pattern, with any token for each wildcard, and others for which same holds.
func fits(pattern, text string, same func(want, got string) bool) bool {
	for {
		want, got := token.FindStringIndex(pattern), token.FindStringIndex(text)
		if want == nil || got == nil {
			return pattern == text
		}
		w, g := pattern[want[0]:want[1]], text[got[0]:got[1]]
		if pattern[:want[0]] != text[:got[0]] || w != g && w != wildcard && !same(w, g) {
			return false
		}
		pattern, text = pattern[want[1]:], text[got[1]:]
	}
}

// words splits a name such as "lastError" or "retry_count" into its words, in lower case.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// wordSet is some words.
type wordSet map[string]bool

func setOf(text string) wordSet {
	set := wordSet{}
	for w := range strings.FieldsSeq(text) {
		set[w] = true
	}
	return set
}

// has also knows a word's plural.
func (s wordSet) has(word string) bool { return s[word] || s[strings.TrimSuffix(word, "s")] }

func (s wordSet) hasAny(words []string) bool {
	for _, w := range words {
		if s.has(w) {
			return true
		}
	}
	return false
}

func last(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}
