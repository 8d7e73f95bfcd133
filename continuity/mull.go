package continuity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// Note is a dated addition to a feeling or a seed.
type Note struct {
	Stamp
	Passage
}

// Feeling is an entry of the mull.
type Feeling struct {
	Entry
	ID    string // such as M-001
	Open  bool
	Text  string
	Notes []Note

	updates []section // its notes in the second dialect
}

// Seed is an entry of the incubator.
type Seed struct {
	Entry
	ID           string // such as INC-001
	Developed    bool
	Text         string
	Developments []Note
}

var (
	idTitle      = regexp.MustCompile(`(?i)^\[?(m|inc)[- ]?(\d{1,9})\b\]?\s*(.*)`)
	statusSuffix = regexp.MustCompile(`(?i)(?:^|[-|:(\[\x{fffd}]|\d )\s*(open|closed|resolved|seed|developed)(?: by (?:the )?(?:world|agent|me|decision))?[^\pL?]*?(?:\(.*\))?$`)
	noteComment  = regexp.MustCompile(`(?i)^<!--\s*(notes|developments)\b`)
	noteBullet   = regexp.MustCompile(`^(?:[\p{Pd}−*+•]+\s+|\d{4}\p{Pd})`)
	notePrefix   = regexp.MustCompile(`(?i)^(\d{4}|yyyy)\p{Pd}\w+\p{Pd}\w+( \([^)]*\))?:?\s*`)
)

// cutID reads the id that starts a folded title, in its usual spelling.
func cutID(title, prefix string) (id, rest string, ok bool) {
	m := idTitle.FindStringSubmatch(title)
	if m == nil || !strings.EqualFold(m[1], prefix) {
		return "", "", false
	}
	return formatID(prefix, atoi(m[2])), m[3], true
}

func formatID(prefix string, n int) string { return fmt.Sprintf("%s-%03d", prefix, n) }

func idGrammar(prefix string) grammar {
	return grammar{isEntry: func(title string, _ bool) bool {
		_, _, ok := cutID(title, prefix)
		return ok
	}, resembles: func(l markdown.Line, level uint8) bool {
		return l.Kind == markdown.Heading && l.Level == level && level > 1 && !containerTitle.MatchString(markdown.Fold(l.Text))
	}}
}

func titleStatus(rest string) string {
	if m := statusSuffix.FindStringSubmatch(rest); m != nil {
		return strings.ToLower(m[1])
	}
	return ""
}

// commentNotes reads the bullets that the first dialect keeps inside a comment.
func commentNotes(body []markdown.Line) (notes []Note) {
	var raw [][]markdown.Line
	inside, started := false, false
	for _, l := range body {
		if l.Kind != markdown.Comment {
			continue
		}
		if l.Opens {
			inside, started = noteComment.MatchString(l.Text), false
			continue
		}
		l.Text = strings.TrimSpace(strings.TrimSuffix(l.Text, "-->"))
		if inside && noteBullet.MatchString(l.Text) {
			raw, started = append(raw, nil), true
		}
		if started && l.Text != "" {
			raw[len(raw)-1] = append(raw[len(raw)-1], l)
		}
	}
	for _, lines := range raw {
		parts := make([]string, len(lines))
		for i, l := range lines {
			parts[i] = l.Text
		}
		text := strings.TrimLeft(strings.Join(parts, " "), "-–—−*+• ")
		prefix := notePrefix.FindString(text)
		if text = text[len(prefix):]; text != "" && !isPlaceholder(text) && !unfilledTitle.MatchString(markdown.Fold(prefix)) {
			notes = append(notes, Note{parseStamp(markdown.Fold(prefix)), Passage{Line: lines[0].Number, Text: markdown.Unescape(text)}})
		}
	}
	return notes
}

func sectionNote(s section) Note {
	return Note{parseStamp(s.title), Passage{Line: s.head.Number, Text: joinText(passages(s.body))}}
}

func isClosedTitle(title string) bool {
	return strings.HasPrefix(title, "closed") || strings.HasPrefix(title, "resolved")
}

func parseMull(f File) Part[Feeling] {
	var list []Feeling
	index := map[string]int{}
	for _, s := range f.outline(idGrammar("M")) {
		id, rest, _ := cutID(s.title, "M")
		status, isUpdate := titleStatus(rest), strings.HasPrefix(strings.ToLower(rest), "update")
		if _, seen := index[id]; !seen {
			index[id] = len(list)
			list = append(list, Feeling{ID: id, Open: true, Entry: Entry{Stamp: Stamp{Run: NoRun}}})
		}
		e := &list[index[id]]
		if isUpdate || e.Line > 0 {
			e.Notes, e.updates = append(e.Notes, sectionNote(s)), append(e.updates, s)
		} else {
			e.Entry, e.Text = f.newEntry(s), joinText(passages(s.body))
			if title := strings.Trim(rest, "-|: "); e.Date == "" && status == "" && title != "" {
				e.Text = strings.TrimSpace(title + "\n" + e.Text)
			}
			if e.Date == "" {
				e.Stamp = parseStamp(markdown.Fold(joinText(labelled(passages(s.body), "opened", "date"))))
			}
		}
		e.Notes = append(e.Notes, commentNotes(s.body)...)
		if status != "" || !isUpdate {
			e.Open = status != "closed" && status != "resolved" && !isClosedTitle(s.under)
		}
	}
	list = slices.DeleteFunc(list, func(e Feeling) bool {
		if e.Line == 0 {
			f.problem(Warning, "orphan-note", e.Notes[0].Line, "this note is on %s, which the file does not have", e.ID)
		}
		return e.Line == 0
	})
	return part(f, list, "### M-001 — 2026-03-04 — OPEN")
}

// Source returns the feeling and its notes as they were written.
func (e Feeling) Source() string {
	parts := []string{e.Entry.Source()}
	for _, s := range e.updates {
		parts = append(parts, s.source())
	}
	return strings.Join(parts, "\n\n")
}

// fullText is the feeling with its notes.
func (e Feeling) fullText() string { return withNotes(e.Text, e.Notes) }

func withNotes(text string, notes []Note) string {
	parts := []string{text}
	for _, n := range notes {
		parts = append(parts, n.Text)
	}
	return strings.Join(parts, "\n")
}

func (a *Agent) openFeelings() []Feeling {
	return slices.DeleteFunc(slices.Clone(a.Mull.Entries), func(e Feeling) bool { return !e.Open })
}

func parseIncubator(f File) Part[Seed] {
	var list []Seed
	index := map[string]int{}
	for _, s := range f.outline(idGrammar("INC")) {
		id, rest, _ := cutID(s.title, "INC")
		own, developments := cutDevelopments(s.body)
		developments = append(commentNotes(s.body), developments...)
		if i, seen := index[id]; seen {
			f.problem(Warning, "repeated-id", s.head.Number, "%s is also at line %d; this entry was read as a development of it", id, list[i].Line)
			list[i].Developments, list[i].Developed = append(list[i].Developments, sectionNote(s)), true
			continue
		}
		index[id] = len(list)
		list = append(list, Seed{
			Entry: f.newEntry(s), ID: id, Text: joinText(passages(own)), Developments: developments,
			Developed: titleStatus(rest) == "developed" || len(developments) > 0,
		})
	}
	return part(f, list, "### INC-001 — 2026-03-04")
}

// cutDevelopments parts a seed's own lines from the second dialect's development subsections.
func cutDevelopments(body []markdown.Line) (own []markdown.Line, notes []Note) {
	for i, l := range slices.Backward(body) {
		if title := markdown.Fold(l.Text); l.Kind == markdown.Heading && strings.HasPrefix(strings.ToLower(title), "development") {
			if note := sectionNote(section{head: l, title: title, body: body[i+1:]}); note.Text != "" {
				notes = append(notes, note)
			}
			body = body[:i]
		}
	}
	slices.Reverse(notes)
	return body, notes
}
