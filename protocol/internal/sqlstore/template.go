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
	// Many, if set, does the same for many rows, with arrays of these types as its parameters.
	Many   string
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
// @name. In the form for many rows, {FROM rows} brings them all in at once.
func (d *Dialect) overRows(template string, columns ...column) Statement {
	statement := d.overRow(template, columns...)
	hasVector := slices.ContainsFunc(columns, func(c column) bool { return c.kind == Vector })
	if !d.Arrays || hasVector && d.Vectors == "" {
		return statement
	}
	var params, names []string
	for i, c := range columns {
		params, names = append(params, d.param(i+1, c.kind, true)), append(names, "new_"+c.name)
		statement.arrays = append(statement.arrays, c.kind)
	}
	from := "FROM unnest(" + strings.Join(params, ", ") + ") AS given (" + strings.Join(names, ", ") + ")"
	statement.Many = d.expand(strings.NewReplacer("{FROM rows}", from, "@", "new_").Replace(template)).SQL
	return statement
}

// overRow is like overRows for a statement that is always run row by row.
func (d *Dialect) overRow(template string, columns ...column) Statement {
	sql := columnReference.ReplaceAllStringFunc(template, func(reference string) string {
		i := slices.IndexFunc(columns, func(c column) bool { return c.name == reference[1:] })
		return d.param(i+1, columns[i].kind, false)
	})
	return d.expand(strings.ReplaceAll(sql, "{FROM rows}", ""))
}

func (d *Dialect) param(number int, kind Type, array bool) string {
	param := "$" + strconv.Itoa(number)
	switch {
	case d.Types == nil:
		return param
	case kind == Vector && d.Vectors != "" && !array:
		return "(" + param + "::" + d.Vectors + ")[1]"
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
	if s.Many == "" || len(rows) < 2 {
		for _, row := range rows {
			calls = append(calls, s.call(each, row...))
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
	return append(calls, Call{SQL: s.Many, Args: args, Each: each})
}

func (s Statement) call(each rowFunc, args ...any) Call {
	return Call{SQL: s.SQL, Args: args, Each: each}
}
