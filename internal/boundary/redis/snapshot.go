package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/faults"
)

var databaseLine = regexp.MustCompile(`(?m)^db(\d+):`)

// Snapshot gives a table for each key, named as the key is. One outside database 0 says which it is within.
func (i *instance) Snapshot(ctx context.Context) ([]faults.Table, error) {
	defer i.run.Busy()()
	c, err := i.server.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	info, err := c.ask(encode("INFO", "keyspace"))
	if err != nil {
		return nil, err
	}
	var tables []faults.Table
	for _, match := range databaseLine.FindAllStringSubmatch(info[0].text(), -1) {
		found, err := c.snapshot(match[1])
		if err != nil {
			return nil, err
		}
		tables = append(tables, found...)
	}
	return tables, nil
}

func (c *client) snapshot(database string) ([]faults.Table, error) {
	listed, err := c.ask(encode("SELECT", database), encode("KEYS", "*"))
	if err != nil {
		return nil, err
	}
	keys := listed[1].texts()
	slices.Sort(keys)
	questions := make([]frame, len(keys))
	for i, key := range keys {
		questions[i] = encode("TYPE", key)
	}
	types, err := c.ask(questions...)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		read := layoutOf(types[i]).read
		questions[i] = encode(slices.Concat(read[:1], []string{key}, read[1:])...)
	}
	values, err := c.ask(questions...)
	if err != nil {
		return nil, err
	}

	for i, key := range keys {
		questions[i] = encode("PTTL", key)
	}
	lifetimes, err := c.ask(questions...)
	if err != nil {
		return nil, err
	}

	var tables []faults.Table
	for i, key := range keys {
		if values[i].isNull() { // it has just expired
			continue
		}
		table := layoutOf(types[i]).table(values[i])
		table.Name = asText(key)
		if lifetimes[i].text() != "-1" {
			table.Columns = append(table.Columns, faults.Column{Name: "expires"})
			for row, cells := range table.Rows {
				table.Rows[row] = append(cells, "yes")
			}
		}
		if database != "0" {
			table.Within = "Redis database " + database
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// layout says how a type of value is read, and how it is shown.
type layout struct {
	// read is a command, without the key that follows its first word.
	read    []string
	columns []faults.Column
	ordered bool
	// cells returns the values of all rows, one after another.
	cells func(frame) []string
}

var valueColumn = faults.Column{Name: "value"}

func oneCell(value frame) []string { return []string{value.text()} }

var layouts = map[string]layout{
	"string":    {read: []string{"GET"}, columns: []faults.Column{valueColumn}, cells: oneCell},
	"ReJSON-RL": {read: []string{"JSON.GET"}, columns: []faults.Column{valueColumn}, cells: oneCell},
	"list":      {read: []string{"LRANGE", "0", "-1"}, columns: []faults.Column{valueColumn}, ordered: true, cells: frame.texts},
	"set":       {read: []string{"SMEMBERS"}, columns: []faults.Column{{Name: "member", Key: true}}, cells: frame.texts},
	"hash":      {read: []string{"HGETALL"}, columns: []faults.Column{{Name: "field", Key: true}, valueColumn}, cells: frame.texts},
	"zset": {
		read:    []string{"ZRANGE", "0", "-1", "WITHSCORES"},
		columns: []faults.Column{{Name: "member", Key: true}, {Name: "score"}}, cells: frame.texts,
	},
	"stream": {
		read:    []string{"XRANGE", "-", "+"},
		columns: []faults.Column{{Name: "id", Time: true}, {Name: "fields"}}, ordered: true, cells: streamCells,
	},
}

// opaque is for the types of modules.
var opaque = layout{read: []string{"DUMP"}, columns: []faults.Column{{Name: "checksum"}}, cells: func(dump frame) []string {
	return []string{fmt.Sprintf("%x", sha256.Sum256([]byte(dump.text())))}
}}

func layoutOf(typeName frame) layout {
	if known, ok := layouts[typeName.text()]; ok {
		return known
	}
	return opaque
}

func (l layout) table(value frame) faults.Table {
	cells := l.cells(value)
	for i, cell := range cells {
		cells[i] = asText(cell)
	}
	rows := slices.Collect(slices.Chunk(cells, len(l.columns)))
	if !l.ordered {
		slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	}
	return faults.Table{Columns: slices.Clone(l.columns), Rows: rows}
}

func streamCells(entries frame) (cells []string) {
	for entry := range entries.each {
		parts := entry.items()
		var fields []string
		for pair := range slices.Chunk(parts[1].texts(), 2) {
			fields = append(fields, asText(pair[0])+"="+asText(pair[1]))
		}
		cells = append(cells, parts[0].text(), strings.Join(fields, " "))
	}
	return cells
}

// asText quotes bytes that are no text.
func asText(value string) string {
	if utf8.ValidString(value) {
		return value
	}
	return strconv.Quote(value)
}
