package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/scenarios/check"
)

// A finding shows so many differences, and so many bytes of a value or a row.
const (
	maxDifferences = 10
	maxValue       = 120
	maxRow         = 240
)

// divergence is how one sheet differs.
type divergence struct {
	name           string
	missing, extra bool
	// rows counts those of the clean run, and of this one.
	rows [2]int
	// count is the number of differences, of which the significant ones are not bookkeeping.
	count, significant int
	shown, excused     []check.Difference
}

func (d *divergence) add(excused bool, describe func() check.Difference) {
	d.count++
	list := &d.excused
	if !excused {
		d.significant++
		list = &d.shown
	}
	if len(*list) < maxDifferences {
		*list = append(*list, describe())
	}
}

func (d *divergence) finding() check.Finding {
	differences := slices.Concat(d.shown, d.excused)[:min(d.count, maxDifferences)]
	first := differences[0]
	extra := slices.IndexFunc(differences, func(d check.Difference) bool { return d.Want == "" })
	more := d.count - 1
	var detail string
	switch {
	case d.missing:
		detail = "it is missing, and holds " + first.Want + " in a clean run"
	case d.extra:
		detail = "it holds " + first.Got + ", and is not there in a clean run"
	case first.Column != "":
		detail = fmt.Sprintf("%s is %s, and %s in a clean run", first.Column, first.Got, first.Want)
	case first.Got == "" && extra >= 0 && d.rows[0] == d.rows[1]:
		detail = fmt.Sprintf("it has %s, and %s in a clean run", differences[extra].Got, first.Want)
		more--
	case first.Got == "":
		detail = d.counts() + "it lacks " + first.Want
	default:
		detail = d.counts() + "it also has " + first.Got
	}
	switch {
	case more == 1:
		detail += " (and 1 more difference)"
	case more > 1:
		detail += fmt.Sprintf(" (and %d more differences)", more)
	}
	return check.Finding{Violation: check.Diverged, Name: d.name, Detail: clip(d.name, maxRow) + ": " + detail, Differences: differences}
}

func (d *divergence) counts() string {
	switch want, got := d.rows[0], d.rows[1]; got {
	case want:
		return "compared with a clean run, "
	case 1:
		return fmt.Sprintf("1 row, and %d in a clean run; ", want)
	default:
		return fmt.Sprintf("%d rows, and %d in a clean run; ", got, want)
	}
}

func rowDifference(p *pairing, both pair) check.Difference {
	if both.got == nil {
		return check.Difference{Row: label(p, both.want), Want: describe(both.want)}
	}
	return check.Difference{Row: label(p, both.got), Got: describe(both.got)}
}

// label says which row it is.
func label(p *pairing, r *row) string {
	var keys []cell
	for _, c := range r.cells {
		if p.field(c.field, p.sheet).column.Key {
			keys = append(keys, c)
		}
	}
	if keys == nil && len(r.cells) > 1 {
		keys = r.cells[:1]
	}
	return clip(assignments(keys), maxValue)
}

// describe shows what is compared of a row, or all of it if nothing is.
func describe(r *row) string {
	cells := slices.DeleteFunc(slices.Clone(r.cells), func(c cell) bool { return c.pattern == wildcard })
	if len(cells) == 0 {
		cells = r.cells
	}
	if len(cells) == 1 && cells[0].field == lineField {
		return clip(`"`+cells[0].text+`"`, maxRow)
	}
	return clip(cmp.Or(assignments(cells), "an empty row"), maxRow)
}

func assignments(cells []cell) string {
	var parts []string
	for _, c := range cells[:min(len(cells), maxRow)] {
		parts = append(parts, c.field+"="+clip(c.text, maxValue))
	}
	return strings.Join(parts, ", ")
}

// clip makes a text fit for one line of a report.
func clip(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return utf8.RuneError
		}
		return r
	}, text)
}
