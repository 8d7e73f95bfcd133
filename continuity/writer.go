package continuity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// writer makes the edits of one shutdown, each in the dialect that its file already uses.
type writer struct {
	Stamp
	agent string
}

func (w writer) when() string {
	if w.Clock == "" {
		return w.Date
	}
	return fmt.Sprintf("%s (UTC %s)", w.Date, w.Clock)
}

// during names the run too, so that the age of a mood can be counted in runs.
func (w writer) during() string { return fmt.Sprintf("%s (Run %d)", w.Date, w.Run) }

// marks returns the heading marks of the last entry, or else those of level.
func marks[E interface{ entry() Entry }](entries []E, level int) string {
	if len(entries) > 0 {
		level = int(entries[len(entries)-1].entry().section.head.Level)
	}
	return strings.Repeat("#", level)
}

func (w writer) logRun(c Closing, backfill bool) edit {
	return appended(parseLog, func(e *editor, log Part[Run]) {
		blocks := []string{fmt.Sprintf("%s Run %d — %s", marks(log.Entries, 2), w.Run, w.when())}
		if backfill {
			blocks = append(blocks, "BACKFILLED after later runs.")
		}
		list := func(label string, items []string) {
			for _, item := range items {
				label += "\n" + asBullet(item)
			}
			if len(items) > 0 {
				blocks = append(blocks, label)
			}
		}
		list("**What I did:**", c.Did)
		list("**What I found:**", c.Found)
		list("**What's next:**", c.Next)
		if c.RealWork != nil {
			label, answer := "**Real work?**", "NO"
			if long := "**Binary: did this run do real work?**"; strings.Contains(log.text, long) {
				label = long
			}
			if *c.RealWork {
				answer = "YES"
			}
			blocks = append(blocks, label+" "+answer)
		}
		e.insertBlock(len(e.lines), strings.Join(blocks, "\n\n"))
	})
}

func (w writer) bequeath(text string) edit {
	return appended(parseBequest, func(e *editor, p Part[Bequest]) {
		e.insertBlock(len(e.lines), fmt.Sprintf("%s Run %d — %s\n\n%s\n\n— %s, Run %d", marks(p.Entries, 2), w.Run, w.when(), asProse(text), w.agent, w.Run))
	})
}

func (w writer) share(text string) edit {
	return appended(parseShared, func(e *editor, p Part[Update]) {
		entry := fmt.Sprintf("%s %s — %s\n\n%s", marks(p.Entries, 3), w.agent, w.during(), asProse(text))
		switch _, _, first := container(p.File, "updates"); {
		case len(p.Entries) > 0:
			e.insertBlock(len(e.lines), entry)
		case first:
			e.addUnder(p.File, "Updates", entry)
		default:
			e.addUnder(p.File, "Entries", entry)
		}
	})
}

func (w writer) addWant(text string) change[Want] {
	return change[Want]{countEntries[Want], func(e *editor, p Part[Want]) error {
		item := fmt.Sprintf("- [ ] OPEN — %s\n  - First added: %s", asLine(text), w.Date)
		_, last, ok := container(p.File, "wants", "current", "active", "now", "open")
		switch {
		case ok && slices.ContainsFunc(p.Entries, func(w Want) bool { return w.end == last }):
			e.insert(last, item)
		case ok:
			e.insertBlock(last, item)
		case len(p.Entries) > 0:
			e.insert(p.Entries[len(p.Entries)-1].end, item)
		default:
			e.addUnder(p.File, "Wants", item)
		}
		return nil
	}}
}

func (w writer) satisfyWant(r Remark) change[Want] {
	return w.endWant(r, "[x] SATISFIED", "Satisfied", "How")
}

func (w writer) abandonWant(r Remark) change[Want] {
	return w.endWant(r, "[ ] ABANDONED", "Abandoned", "Why")
}

var wantLine = regexp.MustCompile(`^(\x{feff}?[\s\x{a0}]*(?:[-*+\p{Pd}•−]|\d+[.)])[ \t\x{a0}]+)` + wantMarks)

func (w writer) endWant(r Remark, status, dateLabel, textLabel string) change[Want] {
	ended := func(p Part[Want]) int { return count(p.Entries, func(w Want) bool { return w.Status != WantOpen }) }
	return change[Want]{ended, func(e *editor, p Part[Want]) error {
		want, err := findWant(p.Entries, r.On)
		if err != nil {
			return err
		}
		line := e.lines[want.Line-1]
		m := wantLine.FindStringSubmatch(strings.TrimRight(line, "\r\n"))
		if m == nil {
			return fmt.Errorf("the want at line %d is not a plain bullet; change it by hand", want.Line)
		}
		e.lines[want.Line-1] = m[1] + status + " — " + line[len(m[0]):]
		indent := strings.Repeat(" ", len([]rune(strings.ReplaceAll(m[1], "\t", "   "))))
		e.insert(want.end, fmt.Sprintf("%s- %s: %s\n%s- %s: %s", indent, dateLabel, w.Date, indent, textLabel, asLine(r.Text)))
		return nil
	}}
}

func findWant(wants []Want, part string) (Want, error) {
	fold := func(s string) string { return strings.ToLower(strings.Join(strings.Fields(markdown.Fold(s)), " ")) }
	var found []Want
	for _, w := range wants {
		if w.Status == WantOpen && fold(w.Text) == fold(part) {
			return w, nil
		} else if w.Status == WantOpen && strings.Contains(fold(w.Text), fold(part)) {
			found = append(found, w)
		}
	}
	switch len(found) {
	case 0:
		return Want{}, fmt.Errorf("no open want contains %q", part)
	case 1:
		return found[0], nil
	}
	return Want{}, fmt.Errorf("%q is in the open wants at lines %d and %d; quote more of the one that you mean", part, found[0].Line, found[1].Line)
}

func nextID(f File, prefix string) string {
	highest := 0
	for _, s := range f.sections {
		if id, _, ok := cutID(s.title, prefix); ok && s.role == entrySection {
			highest = max(highest, atoi(id[len(prefix)+1:]))
		}
	}
	return formatID(prefix, highest+1)
}

func findID[E any](entries []E, idOf func(E) string, on, prefix string) (found E, err error) {
	id, _, _ := cutID(markdown.Fold(on), prefix)
	if i := slices.IndexFunc(entries, func(e E) bool { return idOf(e) == id }); i >= 0 {
		return entries[i], nil
	}
	return found, fmt.Errorf("it has no entry %q from an earlier run", on)
}

func findFeeling(p Part[Feeling], on string) (Feeling, error) {
	return findID(p.Entries, func(e Feeling) string { return e.ID }, on, "M")
}

// bySection reports whether the mull is in the dialect whose sections give the status.
func bySection(mull File) bool {
	_, _, ok := container(mull, "open")
	return ok
}

func (w writer) addFeeling(text string) change[Feeling] {
	return change[Feeling]{countEntries[Feeling], func(e *editor, p Part[Feeling]) error {
		id := nextID(p.File, "M")
		if bySection(p.File) {
			e.addUnder(p.File, "Open", fmt.Sprintf("### %s — %s\n\n%s", id, w.during(), asProse(text)))
		} else {
			e.addUnder(p.File, "Entries", fmt.Sprintf("### %s — %s — OPEN\n\n**Feeling:** %s", id, w.during(), asProse(text)))
		}
		return nil
	}}
}

func (w writer) noteFeeling(r Remark) change[Feeling] {
	return change[Feeling]{sum(func(e Feeling) int { return len(e.Notes) }), func(e *editor, p Part[Feeling]) error {
		feeling, err := findFeeling(p, r.On)
		if err != nil {
			return err
		}
		if bySection(p.File) {
			last := tail(append([]section{feeling.section}, feeling.updates...), 1)[0].last()
			e.insertBlock(last, fmt.Sprintf("### %s update — %s, %s\n\n%s", feeling.ID, w.during(), w.agent, asProse(r.Text)))
		} else {
			e.addToComment(feeling.section, "Notes", fmt.Sprintf("- %s: %s", w.during(), asLine(r.Text)))
		}
		return nil
	}}
}

// addToComment adds a bullet to the comment in which the first dialect keeps notes.
func (e *editor) addToComment(s section, title, bullet string) {
	inside := false
	for _, l := range s.body {
		if l.Kind == markdown.Comment && l.Opens {
			inside = noteComment.MatchString(l.Text)
		}
		if inside && l.Text == "-->" {
			e.insert(l.Number-1, bullet)
			return
		}
	}
	e.insertBlock(s.last(), "<!-- "+title+":\n"+bullet+"\n-->")
}

// setStatus replaces the word old where it ends an entry's heading.
func (e *editor) setStatus(s section, old, status string) bool {
	_, rest, _ := strings.Cut(s.title, " ")
	if titleStatus(rest) != old {
		return false
	}
	line := e.lines[s.head.Number-1]
	all := regexp.MustCompile(`(?i)`+old).FindAllStringIndex(line, -1)
	if len(all) == 0 {
		return false
	}
	at := all[len(all)-1]
	e.lines[s.head.Number-1] = line[:at[0]] + status + line[at[1]:]
	return true
}

func (w writer) closeFeeling(by string) func(Remark) change[Feeling] {
	closed := func(p Part[Feeling]) int { return count(p.Entries, func(e Feeling) bool { return !e.Open }) }
	return func(r Remark) change[Feeling] {
		return change[Feeling]{closed, func(e *editor, p Part[Feeling]) error {
			feeling, err := findFeeling(p, r.On)
			if err != nil {
				return err
			}
			if !feeling.Open {
				return fmt.Errorf("%s is already closed", feeling.ID)
			}
			sections := append([]section{feeling.section}, feeling.updates...)
			marked := false
			for _, s := range sections {
				marked = e.setStatus(s, "open", "CLOSED") || marked
			}
			closing := fmt.Sprintf("**Closed:** %s, by %s: %s", w.Date, by, asLine(r.Text))
			if bySection(p.File) {
				e.moveToClosed(sections, closing)
				return nil
			}
			if head := &e.lines[feeling.Line-1]; !marked {
				*head = strings.TrimRight(*head, "\r\n") + " — CLOSED" + e.newline
			}
			e.insertBlock(feeling.section.last(), closing)
			return nil
		}}
	}
}

func (e *editor) moveToClosed(sections []section, closing string) {
	blocks := []string{closing}
	for _, s := range slices.Backward(sections) {
		from, to := s.head.Number-1, s.last()
		blocks = append(blocks, strings.TrimRight(strings.Join(e.lines[from:to], ""), "\r\n"))
		if to < len(e.lines) && e.blank(to+1) {
			to++
		}
		e.lines = slices.Delete(e.lines, from, to)
	}
	slices.Reverse(blocks)
	mull := parseMull(e.file()).File
	title := "Closed"
	if _, _, ok := container(mull, "resolved"); ok {
		title = "Resolved"
	} else if _, _, ok := container(mull, "closed"); !ok {
		e.insertBlock(len(e.lines), "## Closed")
		mull = parseMull(e.file()).File
	}
	e.addUnder(mull, title, strings.Join(blocks, "\n\n"))
}

func (w writer) plantSeed(text string) change[Seed] {
	return change[Seed]{countEntries[Seed], func(e *editor, p Part[Seed]) error {
		id := nextID(p.File, "INC")
		_, _, sectioned := container(p.File, "seeds")
		if level := marks(p.Entries, 3); level == "###" && (sectioned || len(p.Entries) > 0) {
			e.addUnder(p.File, "Seeds", fmt.Sprintf("### %s — %s\n\n%s", id, w.when(), asProse(text)))
			return nil
		}
		when := w.Date
		if w.Clock != "" {
			when += " " + w.Clock + " UTC"
		}
		e.insertBlock(len(e.lines), fmt.Sprintf("## %s | %s | seed\n\n**Seed:** %s", id, when, asProse(text)))
		return nil
	}}
}

func (w writer) developSeed(r Remark) change[Seed] {
	return change[Seed]{sum(func(s Seed) int { return len(s.Developments) }), func(e *editor, p Part[Seed]) error {
		seed, err := findID(p.Entries, func(s Seed) string { return s.ID }, r.On, "INC")
		if err != nil {
			return err
		}
		e.setStatus(seed.section, "seed", "developed")
		if seed.section.head.Level > 2 {
			e.addToComment(seed.section, "Developments", fmt.Sprintf("- %s: %s", w.during(), asLine(r.Text)))
		} else {
			e.insertBlock(seed.section.last(), fmt.Sprintf("### Development %d (%s, Run %d)\n\n%s", len(seed.Developments)+1, w.Date, w.Run, asQuote(r.Text)))
		}
		return nil
	}}
}
