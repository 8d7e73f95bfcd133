package continuity

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// edit is all that one shutdown does to a Markdown file.
type edit func(e *editor) error

// editor changes whole lines of a file and leaves every other byte as it was.
type editor struct {
	name    string
	lines   []string // with their own line ends
	newline string
}

func applyEdit(name string, old []byte, templateName string, apply edit) ([]byte, error) {
	if len(old) == 0 {
		old = template(templateName)
	}
	if bytes.IndexByte(old, 0) >= 0 {
		return nil, errors.New("only UTF-8 files can be updated; save it as UTF-8")
	}
	e := &editor{name: name, newline: "\n"}
	for rest := string(old); rest != ""; {
		end := len(rest)
		if i := strings.IndexAny(rest, "\r\n"); i >= 0 {
			if end = i + 1; strings.HasPrefix(rest[i:], "\r\n") {
				end++
			}
			e.newline = rest[i:end]
		} else {
			rest, end = rest+e.newline, end+len(e.newline)
		}
		if e.lines, rest = append(e.lines, rest[:end]), rest[end:]; len(e.lines) > maxLines {
			return nil, errTooManyLines
		}
	}
	if err := apply(e); err != nil {
		return nil, err
	}
	if len(e.lines) > maxLines {
		return nil, errTooManyLines
	}
	return e.bytes(), nil
}

func (e *editor) bytes() []byte { return []byte(strings.Join(e.lines, "")) }

func (e *editor) file() File { return decodeFile(e.name, e.bytes()) }

// insert puts text below line number after.
func (e *editor) insert(after int, text string) {
	lines := strings.Split(lineEnds.Replace(text), "\n")
	for i := range lines {
		lines[i] += e.newline
	}
	e.lines = slices.Insert(e.lines, after, lines...)
}

func (e *editor) blank(number int) bool {
	return number < 1 || number > len(e.lines) || strings.TrimSpace(e.lines[number-1]) == ""
}

// insertBlock is insert with a blank line on each side.
func (e *editor) insertBlock(after int, text string) {
	if !e.blank(after) {
		text = "\n" + text
	}
	if !e.blank(after + 1) {
		text += "\n"
	}
	e.insert(after, text)
}

// container finds the last section, outside the instructions, whose title
// starts with one of the names, and returns it with its last line.
func container(f File, names ...string) (found section, last int, ok bool) {
	inside := false
	for _, s := range f.sections {
		title := strings.ToLower(s.title)
		if s.role == plainSection && s.head.Level > 1 && slices.ContainsFunc(names, func(n string) bool { return strings.HasPrefix(title, n) }) {
			found, ok, inside = s, true, true
		} else if s.head.Level <= found.head.Level {
			inside = false
		}
		if inside {
			last = s.last()
		}
	}
	return found, last, ok
}

// addUnder adds an entry at the bottom of the named section, in place of its
// "none yet" line. Without such a section it adds it at the end of the file,
// under title unless the file ends in an entry.
func (e *editor) addUnder(f File, title, text string) {
	s, last, ok := container(f, strings.ToLower(title))
	if !ok {
		if f.sections[len(f.sections)-1].role != entrySection {
			text = "## " + title + "\n\n" + text
		}
		e.insertBlock(len(e.lines), text)
		return
	}
	if l := f.doc.Lines[last-1]; last == s.last() && l.Kind == markdown.Text && italicAside.MatchString(l.Text) && strings.HasPrefix(strings.ToLower(l.Text[2:]), "no") {
		e.lines = slices.Delete(e.lines, last-1, last)
		last--
	}
	e.insertBlock(last, text)
}

// change adds or alters one entry, which must make measure grow by one.
type change[E any] struct {
	measure func(Part[E]) int
	apply   func(*editor, Part[E]) error
}

// checked makes the changes in turn, each with the proof that readers will see it:
// its measure grows, and no fence or comment hides part of the file. It is nil for no changes.
func checked[E any](parse func(File) Part[E], lists ...[]change[E]) edit {
	changes := slices.Concat(lists...)
	if len(changes) == 0 {
		return nil
	}
	return func(e *editor) error {
		p := parse(e.file())
		if err := p.requireClosed(); err != nil {
			return err
		}
		for _, c := range changes {
			before := c.measure(p)
			if err := c.apply(e, p); err != nil {
				return err
			}
			p = parse(e.file())
			if err := readsBack(p.File, c.measure(p)-before); err != nil {
				return err
			}
		}
		return nil
	}
}

// appended is checked for a new last entry. These files grow with every run, so it rereads only their ends.
func appended[E interface{ entry() Entry }](parse func(File) Part[E], add func(*editor, Part[E])) edit {
	return func(e *editor) error {
		before := parse(e.file())
		if err := before.requireClosed(); err != nil {
			return err
		}
		from := 0
		for _, last := range tail(before.Entries, 1) {
			from = last.entry().Line - 1
		}
		end := func() Part[E] { return parse(decodeFile(e.name, []byte(strings.Join(e.lines[from:], "")))) }
		had := end().Count
		add(e, before)
		after := end()
		return readsBack(after.File, after.Count-had)
	}
}

func (f File) requireClosed() error {
	if n := f.doc.Unclosed; n > 0 {
		return fmt.Errorf("a code fence or comment opens at line %d and never closes, so it would hide new text; close it", n)
	}
	return nil
}

func readsBack(after File, gained int) error {
	if gained != 1 || after.doc.Unclosed > 0 {
		return errors.New("the new text would not read back as an entry; it may look like a template's placeholder")
	}
	return nil
}

func countEntries[E any](p Part[E]) int { return len(p.Entries) }

func sum[E any](weight func(E) int) func(Part[E]) int {
	return func(p Part[E]) (n int) {
		for _, e := range p.Entries {
			n += weight(e)
		}
		return n
	}
}

func count[E any](list []E, matches func(E) bool) (n int) {
	for _, e := range list {
		if matches(e) {
			n++
		}
	}
	return n
}

// The user's text goes through one of these four, so that it stays text.

func asProse(text string) string { return markdown.Escape(lineEnds.Replace(strings.TrimSpace(text))) }

func asLine(text string) string {
	return strings.NewReplacer("-->", "--&gt;", "<!--", "&lt;!--").Replace(markdown.Escape(strings.Join(strings.Fields(text), " ")))
}

// onlyMarkers matches a line that would make its bullet a rule, or an empty item that a blank line ends.
var onlyMarkers = regexp.MustCompile(`^(?:[-*+\p{Pd}•−\s\x{a0}]|\d+[.)])+$`)

// asBullet needs no escapes below its first line, since a list item ends any block that opens inside it.
func asBullet(text string) string {
	first, rest, more := strings.Cut(lineEnds.Replace(strings.TrimSpace(text)), "\n")
	if onlyMarkers.MatchString(first) {
		first = `\` + first
	}
	if !more {
		return "- " + markdown.Escape(first)
	}
	if strings.HasPrefix(first, "```") {
		return "- " + first + "\n  " + strings.ReplaceAll(rest, "\n", "\n  ")
	}
	return "- " + markdown.Escape(first) + "\n  " + strings.ReplaceAll(rest, "\n", "\n  ")
}

func asQuote(text string) string { return "> " + strings.ReplaceAll(asProse(text), "\n", "\n> ") }
