package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// WantStatus is where a want stands.
type WantStatus string

// The statuses of a want.
const (
	WantOpen      WantStatus = "open"
	WantSatisfied WantStatus = "satisfied"
	WantAbandoned WantStatus = "abandoned"
)

// Want is one thing that the agent cannot do yet.
type Want struct {
	Text    string     `json:"text"`
	Status  WantStatus `json:"status"`
	Line    int        `json:"line"`
	Updated string     `json:"updated,omitempty"` // the latest date in its sub-bullets

	end int // its last line
}

// A status word needs a separator after it: "Open a shop" is a want, not a
// status. A hyphen needs a space on one side, for the sake of "Open-source it".
const wantMarks = `(?:\[([ xX]?)\]\s*)?(?:[*_]*((?i:open|satisfied|abandoned))[*_]*(?:\s*(?:[–—―‒−:|\x{fffd}]|--+)[*_]*\s*|\s+\p{Pd}\s*|\p{Pd}\s+)|(OPEN|SATISFIED|ABANDONED)(?:\s+|\p{Pd}))?`

var wantPrefix = regexp.MustCompile(`^` + wantMarks)

func parseWants(f File) Part[Want] {
	f.outline(grammar{isEntry: func(string, bool) bool { return false }})
	// Where the file has a section for wants, a plain bullet elsewhere is prose.
	sectioned := slices.ContainsFunc(f.sections, holdsWants)
	var wants []Want
	var holder uint8 // level of the enclosing section for wants
	for _, s := range f.sections {
		if s.head.Level <= holder {
			holder = 0
		}
		if holder == 0 && holdsWants(s) {
			holder = s.head.Level
		}
		for i, l := range s.body {
			if holder > 0 && s.role == plainSection && resemblesWant(l) {
				f.problem(Warning, "unrecognised-entry", l.Number, "%q is not read as a want; start it with \"- \"", words.Cut(l.Text, 80))
			}
			if !l.Item || l.Depth != 1 || l.Quoted || l.Kind != markdown.Text {
				continue
			}
			w, marked := readWant(s, s.body[i:])
			switch {
			case w.Text == "":
				if f.stray == l.Number {
					f.stray = 0
				}
			case s.role == templateSection:
				if marked && !sampleTitle.MatchString(s.title) && strings.HasPrefix(l.Text, "[") {
					f.problem(Info, "skipped-sample", l.Number, "this want stands under %q and was read as a sample; if it is real, move it under \"## Wants\"", s.head.Text)
				}
			case marked || holder > 0 || !sectioned:
				wants = append(wants, w)
			}
		}
	}
	return part(f, wants, "- [ ] OPEN — text")
}

// resemblesWant reports whether a line has a want's box or status, and no bullet.
func resemblesWant(l markdown.Line) bool {
	if l.Item || l.Quoted || l.Kind != markdown.Text {
		return false
	}
	text := strings.TrimLeft(l.Text, "-+")
	m := wantPrefix.FindStringSubmatch(text)
	return (strings.HasPrefix(m[0], "[") || m[2] != "" && l.Opens && l.Depth == 0) && !isPlaceholder(text[len(m[0]):])
}

func holdsWants(s section) bool {
	return s.role == plainSection && s.head.Level > 1 && containerTitle.MatchString(s.title)
}

// readWant reads the list item that starts lines. Its text is empty if it is a placeholder.
func readWant(s section, lines []markdown.Line) (w Want, marked bool) {
	m := wantPrefix.FindStringSubmatch(lines[0].Text)
	w = Want{Status: WantOpen, Line: lines[0].Number, end: lines[0].Number}
	title := strings.ToLower(s.title)
	switch word := m[2] + m[3]; {
	case word != "": // an abandoned want has an unticked box, so the word outranks the box
		w.Status = WantStatus(strings.ToLower(word))
	case strings.HasPrefix(title, "abandoned"):
		w.Status = WantAbandoned
	case strings.EqualFold(m[1], "x"), strings.HasPrefix(title, "satisfied"):
		w.Status = WantSatisfied
	}
	text, undated := []string{lines[0].Text[len(m[0]):]}, false
	for _, l := range lines[1:] {
		if l.Kind == markdown.Blank {
			continue
		}
		if l.Depth == 0 || l.Item && l.Depth == 1 {
			break
		}
		if l.Depth == 1 && !l.Opens && l.Kind == markdown.Text {
			text = append(text, l.Text)
		} else {
			meta := markdown.Fold(l.Text)
			w.Updated = max(w.Updated, parseStamp(meta).Date)
			undated = undated || unfilledTitle.MatchString(meta)
		}
		w.end = l.Number
	}
	joined := strings.Join(text, " ")
	sample := undated && w.Updated == "" && (sampleTitle.MatchString(joined) || strings.HasSuffix(joined, "]"))
	if !sample && !isPlaceholder(joined) {
		w.Text = markdown.Unescape(joined)
	}
	return w, m[0] != ""
}

func (a *Agent) openWants() []Want {
	return slices.DeleteFunc(slices.Clone(a.Wants.Entries), func(w Want) bool { return w.Status != WantOpen })
}
