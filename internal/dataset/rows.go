package dataset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
)

// cell is a value that is not null. Its field is its column's name, or a path into the JSON there.
type cell struct {
	field, text string
	// pattern is the text as it is compared.
	pattern string
}

// row holds its cells in the order of its columns. A field occurs more than once if it is in a list.
type row struct {
	cells []cell
	// serial is its number from the table's counter, if there is one.
	serial string
	// place counts from 1.
	place int
}

// sheet is one run's table, or all of its tables whose names differ only in what is random.
type sheet struct {
	name, within string
	columns      []faults.Column
	rows         []*row
}

// lineField is that of a line of text.
const lineField = "line"

func (s *sheet) add(t faults.Table) {
	s.within, s.columns = t.Within, t.Columns
	serial := slices.IndexFunc(t.Columns, func(c faults.Column) bool { return c.Serial })
	// In a table of keys and values, such as a hash, each key is a field of its own.
	pairs := len(t.Columns) >= 2 && t.Columns[0].Key && t.Columns[1].Name == "value"
	for _, values := range t.Rows {
		r := &row{place: len(s.rows) + 1, cells: make([]cell, 0, len(values))}
		for i, text := range values {
			field := t.Columns[i].Name
			if pairs && i == 1 && !isData(values[0]) {
				field = values[0]
			}
			switch {
			case text == Null:
			case isDocument(text):
				r.cells = flatten(r.cells, field, gjson.Parse(text), 0)
			default:
				r.cells = append(r.cells, cell{field: cmp.Or(field, lineField), text: text})
			}
		}
		if serial >= 0 {
			r.serial = values[serial]
		}
		s.rows = append(s.rows, r)
	}
	if serial >= 0 {
		slices.SortStableFunc(s.rows, func(a, b *row) int {
			return cmp.Or(cmp.Compare(len(a.serial), len(b.serial)), strings.Compare(a.serial, b.serial))
		})
	}
}

// gather sorts one run's tables into sheets.
func gather(tables []faults.Table, nameOf func(faults.Table) string) map[string]*sheet {
	sheets := map[string]*sheet{}
	for _, t := range tables {
		name := nameOf(t)
		if sheets[name] == nil {
			sheets[name] = &sheet{name: name}
		}
		sheets[name].add(t)
	}
	return sheets
}

func (s *sheet) lastSerial() string { return s.rows[len(s.rows)-1].serial }

func (s *sheet) allRows() []*row {
	if s == nil {
		return nil
	}
	return s.rows
}
