package continuity

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// grammar is what distinguishes one kind of file from the others.
type grammar struct {
	// isEntry reports whether a folded heading starts an entry. nested says
	// that it lies inside another entry.
	isEntry func(title string, nested bool) bool
	// greedy entries run on through headings of their own level.
	greedy bool
	// resembles, if set, reports whether a line that starts no entry looks
	// as if it was meant to, in a file whose entries are headings of a level.
	resembles func(l markdown.Line, level uint8) bool
}

// section is a heading with the lines up to the next section.
type section struct {
	head  markdown.Line // zero before the first heading
	title string        // folded
	body  []markdown.Line
	role  role
	// unfilledTitle marks a template section that stands outside the instructions.
	unfilledTitle bool
	under         string // an entry's enclosing heading, folded and in lower case
}

type role int

const (
	plainSection role = iota
	entrySection
	templateSection // instructions, or an entry that was never filled in
)

var (
	instructionTitle = regexp.MustCompile(`(?i)^(the )?(rules?|purpose|diseases?|instructions?|guidelines?|usage|how to use|how (this|it) works|(entry )?(format|template)|(example|sample)s?( entr(y|ies))?)($|\s*[:(-]| this| for)`)
	sampleTitle      = regexp.MustCompile(`(?i)format|template|example|sample`)
	containerTitle   = regexp.MustCompile(`(?i)^(entries|updates|seeds|runs|log|open|closed|resolved|wants|current|active|now|satisfied|abandoned)\b`)
	unfilledTitle    = regexp.MustCompile(`(?i)yyyy-mm-dd|\brun (n\b|\[|<)|^(m|inc)-(n+|x+)\b|[\[<]date[\]>]`)
	unfilledSpan     = regexp.MustCompile(`(?i)\[[^\]]*\]|<[\pL ]+>|yyyy-mm-dd|hh:mm|\(?run n\b\)?|\byes\s*[/|]\s*no\b|\.\.\.|…`)
	italicAside      = regexp.MustCompile(`^[_*]\(.*\)\.?[_*]$`)
)

// isPlaceholder reports whether text is a template's unfilled slot.
func isPlaceholder(text string) bool {
	text = strings.TrimSpace(text)
	if text == "" || text[0] == '\\' {
		return false
	}
	// Most lines start with an ordinary word, and need no pattern.
	if first := text[0] | 0x20; first >= 'a' && first <= 'z' && first != 'y' && !strings.HasPrefix(text, "Run N") {
		return false
	}
	if italicAside.MatchString(text) {
		return true
	}
	rest := unfilledSpan.ReplaceAllString(text, "")
	return rest != text && !hasWords(rest)
}

func hasWords(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

// cutLabel splits "**Label:** value". The label comes back folded and in lower case.
func cutLabel(text string) (label, value string, ok bool) {
	if !strings.HasPrefix(text, "**") && !strings.HasPrefix(text, "__") {
		return "", text, false
	}
	label, value, ok = strings.Cut(text[2:], text[:2])
	if !ok || !strings.HasSuffix(label, ":") && !strings.HasSuffix(label, "?") && !strings.HasPrefix(value, ":") && value != "" {
		return "", text, false
	}
	return strings.ToLower(strings.TrimRight(markdown.Fold(label), ": ")), strings.TrimSpace(strings.TrimPrefix(value, ":")), true
}

// isContent reports whether the user wrote something on this line.
func isContent(l markdown.Line) bool {
	_, value, _ := cutLabel(l.Text)
	return l.Kind == markdown.Code || l.Kind == markdown.Text && value != "" && !isPlaceholder(value) && !unfilledSignature.MatchString(value)
}

var unfilledSignature = regexp.MustCompile(`^[\p{Pd}\s]*[^,]{1,40}, Run N\b`)

// unfilled reports whether an entry has placeholders and nothing else.
func (s section) unfilled() bool {
	if slices.ContainsFunc(s.body, isContent) {
		return false
	}
	return strings.HasSuffix(s.title, "]") || slices.ContainsFunc(s.body, func(l markdown.Line) bool {
		_, value, _ := cutLabel(l.Text)
		return l.Kind == markdown.Text && value != ""
	})
}

// outline cuts the file into sections and returns those that are entries.
func (f *File) outline(g grammar) []section {
	f.parse()
	lines := f.doc.Lines
	var (
		current     section
		start       int
		under       string
		instruction uint8 // level of the open instruction section, or 0
		samples     bool  // it may yet show an unfenced sample
	)
	for i, l := range lines {
		if l.Kind == markdown.Code || l.Kind == markdown.Rule {
			samples = false
		}
		if l.Kind != markdown.Heading {
			continue
		}
		next := section{head: l, title: markdown.Fold(l.Text)}
		nested := current.role == entrySection && l.Level > current.head.Level
		inside := instruction > 0 && l.Level > instruction
		switch isEntry := g.isEntry(next.title, nested); {
		case isEntry && inside && samples, (isEntry || !nested) && unfilledTitle.MatchString(next.title):
			next.role, next.unfilledTitle = templateSection, !inside
		case isEntry:
			next.role, next.under, instruction = entrySection, under, 0
		case nested:
			continue
		case inside:
			next.role = templateSection
		case instructionTitle.MatchString(next.title) && (l.Level > 1 || len(f.sections) > 0):
			next.role, instruction, samples = templateSection, l.Level, sampleTitle.MatchString(next.title)
		case g.greedy && current.role == entrySection:
			continue
		default:
			under, instruction = strings.ToLower(next.title), 0
		}
		current.body = lines[start:i]
		f.sections = append(f.sections, current)
		current, start = next, i+1
	}
	current.body = lines[start:]
	f.sections = append(f.sections, current)
	return f.sortSections(g)
}

// sortSections picks out the entries and notes text that belongs to none.
func (f *File) sortSections(g grammar) (entries []section) {
	templated := slices.ContainsFunc(f.sections, func(s section) bool {
		return s.role == templateSection || s.head.Level > 1 && containerTitle.MatchString(s.title)
	})
	for i := range f.sections {
		s := &f.sections[i]
		switch {
		case s.role == entrySection && s.unfilled():
			s.role = templateSection
		case s.role == entrySection:
			entries = append(entries, *s)
		case s.unfilledTitle:
			if !strings.Contains(s.title, "[") && slices.ContainsFunc(s.body, isOwnText) {
				f.problem(Warning, "unfilled-title", s.head.Number, "%q has text of its own, but is not read as an entry until its heading is filled in", s.head.Text)
			}
		case s.role == templateSection:
			if g.isEntry(s.title, false) && !unfilledTitle.MatchString(s.title) && slices.ContainsFunc(s.body, isContent) {
				f.problem(Info, "skipped-sample", s.head.Number, "%q was read as a template's sample; if it is real, move it out of the instructions", s.head.Text)
			}
		case f.stray == 0 && (s.head.Level > 1 || !templated):
			if i := slices.IndexFunc(s.body, func(l markdown.Line) bool { return !l.Quoted && isContent(l) }); i >= 0 {
				f.stray = s.body[i].Number
			}
			if s.head.Level > 2 {
				f.stray = cmp.Or(f.stray, s.head.Number)
			}
		}
	}
	if len(entries) > 0 && g.resembles != nil {
		f.findLookalikes(g, entries[len(entries)-1].head.Level)
	}
	return entries
}

// isOwnText is isContent, less the sentences that lead up to a placeholder or sign with one.
func isOwnText(l markdown.Line) bool {
	return isContent(l) && !strings.HasSuffix(l.Text, "]") && !signature.MatchString(strings.TrimSpace(l.Raw))
}

// findLookalikes reports what was meant as an entry, which would otherwise pass unseen among the good ones.
func (f *File) findLookalikes(g grammar, level uint8) {
	check := func(l markdown.Line) {
		if g.resembles(l, level) {
			f.problem(Warning, "unrecognised-entry", l.Number, "%q is not read as an entry; head it like the others", words.Cut(l.Text, 80))
		}
	}
	for _, s := range f.sections {
		if s.role == plainSection {
			check(s.head)
		}
		for _, l := range s.body {
			if s.role != templateSection {
				check(l)
			}
		}
	}
}

// Passage is a paragraph or bullet.
type Passage struct {
	Line int    `json:"line"`
	Text string `json:"text"`

	label string // the bold label or subheading that it stands under
	code  bool
}

// passages joins wrapped lines, and drops comments and placeholders.
func passages(lines []markdown.Line) (out []Passage) {
	var label string
	var open []string
	var first markdown.Line
	flush := func() {
		if text := strings.Join(open, " "); text != "" && !isPlaceholder(text) {
			out = append(out, Passage{Line: first.Number, Text: markdown.Unescape(text), label: label, code: first.Kind == markdown.Code})
		}
		open = open[:0]
	}
	for _, l := range lines {
		name, value, labelled := cutLabel(l.Text)
		if labelled = labelled && l.Kind == markdown.Text && l.Depth == 0; !labelled {
			value = l.Text
		}
		if l.Kind != markdown.Text || l.Opens || labelled {
			flush()
		}
		switch {
		case l.Kind == markdown.Heading:
			label = strings.ToLower(strings.TrimRight(markdown.Fold(l.Text), ":"))
		case labelled:
			label = name
		}
		if (l.Kind == markdown.Text || l.Kind == markdown.Code) && value != "" {
			if len(open) == 0 {
				first = l
			}
			open = append(open, value)
		}
	}
	flush()
	return out
}

func joinText(ps []Passage) string {
	texts := make([]string, len(ps))
	for i, p := range ps {
		texts[i] = p.Text
	}
	return strings.Join(texts, "\n")
}

// labelled returns the prose under the labels that start with one of the prefixes.
func labelled(ps []Passage, prefixes ...string) (out []Passage) {
	for _, p := range ps {
		if !p.code && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(p.label, prefix) }) {
			out = append(out, p)
		}
	}
	return out
}

// last is the number of the section's last line that is neither blank nor a rule.
func (s section) last() int {
	for _, l := range slices.Backward(s.body) {
		if l.Kind != markdown.Rule && strings.TrimSpace(l.Raw) != "" {
			return l.Number
		}
	}
	return s.head.Number
}

// source returns the section as it was written.
func (s section) source() string {
	lines := []string{s.head.Raw}
	for _, l := range s.body[:s.last()-s.head.Number] {
		lines = append(lines, l.Raw)
	}
	return strings.Join(lines, "\n")
}
