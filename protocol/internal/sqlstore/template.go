package sqlstore

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Statement is SQL for one dialect.
type Statement struct {
	SQL string
	// arrays holds the column types of a statement that takes many rows at once.
	arrays []Type
}

type column struct {
	name string
	kind Type
}

var columnReference = regexp.MustCompile(`@\w+`)

// expand fills in the dialect's own words, and joins the lines.
func (d *Dialect) expand(template string) Statement {
	sql := strings.NewReplacer("{now}", d.Now, "{now micros}", d.NowMicros, "{embedding}", d.ReadVector).Replace(template)
	return Statement{SQL: strings.Join(strings.Fields(sql), " ")}
}

// overRows expands a template that is run for rows of these columns, which it calls
// @name. Where the dialect has arrays, {FROM rows} and {rows,} bring all the rows in
// at once. Elsewhere they vanish, and the statement is run once for each row.
func (d *Dialect) overRows(template string, columns ...column) Statement {
	hasVector := slices.ContainsFunc(columns, func(c column) bool { return c.kind == Vector })
	many := d.Arrays && (!hasVector || d.Vectors != "")
	var (
		params, names []string
		types         []Type
		references    = make(map[string]string)
		from, first   string
	)
	for i, c := range columns {
		param := d.param(i+1, c.kind, many)
		references["@"+c.name] = param
		if many {
			references["@"+c.name] = "new_" + c.name
			params, names, types = append(params, param), append(names, "new_"+c.name), append(types, c.kind)
		}
	}
	if many {
		rows := "unnest(" + strings.Join(params, ", ") + ") AS given (" + strings.Join(names, ", ") + ")"
		from, first = "FROM "+rows, rows+","
	}
	sql := columnReference.ReplaceAllStringFunc(template, func(name string) string { return references[name] })
	statement := d.expand(strings.NewReplacer("{FROM rows}", from, "{rows,}", first).Replace(sql))
	statement.arrays = types
	return statement
}

func (d *Dialect) param(number int, kind Type, array bool) string {
	param := "$" + strconv.Itoa(number)
	switch {
	case d.Types == nil:
		return param
	case !array:
		return param + "::" + d.Types[kind]
	case kind == Vector:
		return param + "::" + d.Vectors
	default:
		return param + "::" + d.Types[kind] + "[]"
	}
}

// appendCalls appends the calls that run the statement for these rows.
func (s Statement) appendCalls(calls []Call, rows [][]any, each rowFunc) []Call {
	if s.arrays == nil || len(rows) == 0 {
		for _, row := range rows {
			calls = append(calls, Call{SQL: s.SQL, Args: row, Each: each})
		}
		return calls
	}
	args := make([]any, len(s.arrays))
	for c, kind := range s.arrays {
		values := make([]any, len(rows))
		for r, row := range rows {
			values[r] = row[c]
		}
		args[c] = Array{Type: kind, Values: values}
	}
	return append(calls, Call{SQL: s.SQL, Args: args, Each: each})
}

func (s Statement) call(each rowFunc, args ...any) Call {
	return Call{SQL: s.SQL, Args: args, Each: each}
}
