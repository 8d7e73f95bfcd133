package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// Bequest is what one run asks of the next.
type Bequest struct {
	Entry
	Signer string
	Text   []Passage
}

var signature = regexp.MustCompile(`(?i)^[\s*_]*[\p{Pd}−]+\s*([^,]{1,60}), run (\d+|n)(, \w+)?[.*_]*$`)

func parseBequest(f File) Part[Bequest] {
	var list []Bequest
	for _, s := range f.runSections() {
		b := Bequest{Entry: f.newEntry(s)}
		body := slices.Clone(s.body)
		for i, l := range body {
			if m := signature.FindStringSubmatch(strings.TrimSpace(l.Raw)); m != nil && l.Kind == markdown.Text {
				body[i].Kind = markdown.Blank
				if !isPlaceholder(m[1]) {
					b.Signer = m[1]
				}
			} else if l.Text != "" && l.Text[0] >= 'A' && l.Text[0] <= 'Z' && !strings.HasPrefix(l.Text, "INC-") && !strings.HasPrefix(l.Text, "M-") {
				body[i].Opens = true // orders are often written one to a line, without full stops
			}
		}
		b.Text = slices.DeleteFunc(passages(body), func(p Passage) bool { return p.code })
		list = append(list, b)
	}
	return part(f, list, runShape)
}
