package continuity

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// Entry is what the entries of every file have in common.
type Entry struct {
	Stamp
	Line int `json:"line"`

	section section
}

func (e Entry) entry() Entry { return e }

// Source returns the entry as it was written.
func (e Entry) Source() string { return e.section.source() }

func (f *File) newEntry(s section) Entry { return Entry{f.stamp(s), s.head.Number, s} }

// Run is an entry of the log.
type Run struct{ Entry }

// Passages returns the entry's paragraphs and bullets.
func (r Run) Passages() []Passage { return passages(r.section.body) }

var (
	nextLabels = []string{"what's next", "whats next", "what is next", "next"}
	// planLabels stand over what has not happened yet.
	planLabels = append([]string{"what i want"}, nextLabels...)
)

func (p Passage) isPlan() bool {
	return slices.ContainsFunc(planLabels, func(prefix string) bool { return strings.HasPrefix(p.label, prefix) })
}

// account is what the entry says happened: its prose without its plans.
func (r Run) account() []Passage {
	return slices.DeleteFunc(r.Passages(), func(p Passage) bool { return p.code || p.isPlan() })
}

var realWorkFlag = regexp.MustCompile(`(?i)^(?:binary\b[^?]*\?|binary|real work\??)[\s:_-]*(?:(yes|no)\b(\s*[/|]\s*(?:yes|no))?|$)`)

// RealWork returns the entry's YES or NO flag, if it has one.
func (r Run) RealWork() (yes, stated bool) {
	body := r.section.body
	for i, l := range slices.Backward(body) {
		text := strings.TrimLeft(l.Text, "*_ ")
		if l.Kind != markdown.Text || text == "" || text[0]|0x20 != 'b' && text[0]|0x20 != 'r' {
			continue
		}
		m := realWorkFlag.FindStringSubmatch(markdown.Fold(text))
		if m != nil && m[1] == "" { // the answer may stand on the next line
			if next := slices.IndexFunc(body[i+1:min(i+3, len(body))], isContent); next >= 0 {
				m = realWorkFlag.FindStringSubmatch("binary: " + markdown.Fold(body[i+1+next].Text))
			}
		}
		if m != nil && m[1] != "" && m[2] == "" {
			return strings.EqualFold(m[1], "yes"), true
		}
	}
	return false, false
}

var backfillNote = regexp.MustCompile(`(?i)\bbackfilled\b`)

// Backfilled reports whether the entry says that it was rebuilt afterwards.
func (r Run) Backfilled() bool { return backfillNote.MatchString(r.Source()) }

var runTitle = regexp.MustCompile(`(?i)^run\s*#?\d{1,9}(\s*$|\s*[^\w\s]|\s+\d{4})`)

var bareRunTitle = regexp.MustCompile(`(?i)^run\s*#?\d+\W+\d{4}-\d\d-\d\d(\s*\(.*\))?$`)

func resemblesRun(l markdown.Line, level uint8) bool {
	if l.Kind == markdown.Heading {
		stamp := parseStamp(markdown.Fold(l.Text))
		return l.Level > 1 && l.Level <= level && (stamp.Date != "" || stamp.Run != NoRun)
	}
	text := strings.TrimLeft(l.Text, "*_")
	return l.Kind == markdown.Text && l.Depth == 0 && len(text) > 3 && strings.EqualFold(text[:3], "run") && bareRunTitle.MatchString(markdown.Fold(text))
}

// runSections returns the entries of the log or the bequest.
func (f *File) runSections() []section {
	entries := f.outline(runGrammar)
	filled := func(s section) bool { return slices.ContainsFunc(s.body, isContent) }
	if n := len(entries); n > 0 && !filled(entries[n-1]) && (n == 1 || filled(entries[n-2])) {
		f.problem(Warning, "cut-short", entries[n-1].head.Number, "the last entry has a heading and no text, as if its writer died")
	}
	return entries
}

var runGrammar = grammar{greedy: true, resembles: resemblesRun, isEntry: func(title string, nested bool) bool {
	if nested { // "### Run 3: results" inside an entry is a subheading
		return runTitle.MatchString(title) && datePattern.MatchString(title)
	}
	return runTitle.MatchString(title) || startsAsDate.MatchString(title)
}}

const runShape = "## Run 1 — 2026-03-04"

func parseLog(f File) Part[Run] {
	var runs []Run
	for _, s := range f.runSections() {
		runs = append(runs, Run{f.newEntry(s)})
	}
	return part(f, runs, runShape)
}

// inOrder sorts entries by run, since a backfilled one may stand anywhere. An
// entry without a number stays behind the highest one above it, and a file that
// has only dates goes by those.
func inOrder[E interface{ entry() Entry }](entries []E) []E {
	order, keys, highest := make([]int, len(entries)), make([]RunNumber, len(entries)), NoRun
	for i, e := range entries {
		order[i], keys[i] = i, e.entry().Run
		if keys[i] == NoRun {
			keys[i] = highest
		}
		highest = max(highest, keys[i])
	}
	byDate := highest == NoRun && !slices.ContainsFunc(entries, func(e E) bool { return e.entry().Date == "" })
	slices.SortStableFunc(order, func(a, b int) int {
		if byDate {
			return cmp.Compare(entries[a].entry().Date, entries[b].entry().Date)
		}
		return cmp.Compare(keys[a], keys[b])
	})
	sorted := make([]E, len(entries))
	for i, from := range order {
		sorted[i] = entries[from]
	}
	return sorted
}

func tail[E any](list []E, n int) []E { return list[max(0, len(list)-n):] }

func highestRun[E interface{ entry() Entry }](entries []E) RunNumber {
	highest := NoRun
	for _, e := range entries {
		highest = max(highest, e.entry().Run)
	}
	return highest
}

// LatestRun returns the log's newest entry.
func (a *Agent) LatestRun() (Run, bool) {
	if len(a.Log.Entries) == 0 {
		return Run{}, false
	}
	return tail(inOrder(a.Log.Entries), 1)[0], true
}
