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
	// Many, if set, does the same for many rows, which it takes column by column.
	Many    string
	sources []source
}

// source says which column of which template's rows a parameter of Many holds.
type source struct {
	template, position int
	column
}

// template is SQL that is run for rows of these columns, which it calls @name. In
// the form for many rows, {FROM rows} brings them all in at once.
type template struct {
	sql     string
	columns []column
}

type column struct {
	name string
	kind Type
	// uniform says that all rows of a batch have the same value.
	uniform bool
}

var columnReference = regexp.MustCompile(`@\w+`)

// expand fills in the dialect's own words, and joins the lines.
func (d *Dialect) expand(sql string) Statement {
	sql = strings.NewReplacer("{now}", d.Now, "{now micros}", d.NowMicros, "{embedding}", d.ReadVector).Replace(sql)
	return Statement{SQL: strings.Join(strings.Fields(sql), " ")}
}

// overRow returns a statement that is always run row by row.
func (d *Dialect) overRow(t template) Statement {
	sql := t.replace(func(i int) string { return d.param(i+1, t.columns[i].kind, false) })
	return d.expand(strings.ReplaceAll(sql, "{FROM rows}", ""))
}

// overRows is like overRow, and adds the form for many rows if the dialect has one.
func (d *Dialect) overRows(t template) Statement {
	statement := d.overRow(t)
	if d.takesMany(t) {
		statement.Many = d.many(t, 0, &statement.sources)
	}
	return statement
}

// chain returns one statement for many rows of each template, if the dialect takes
// many of each. The others act on just the intents that the first returns, and do not see its changes.
func (d *Dialect) chain(first template, others ...template) (statement Statement) {
	if slices.ContainsFunc(others, func(t template) bool { return !d.takesMany(t) }) {
		return statement
	}
	var rest string
	for i, t := range slices.Backward(others) {
		// IS TRUE keeps it from becoming a join, which would be a nested loop.
		t.sql = strings.ReplaceAll(t.sql, isWritten, "(@key IN (SELECT key FROM written)) IS TRUE ")
		rest = ", also_" + strconv.Itoa(i+1) + " AS (" + d.many(t, i+1, &statement.sources) + ")" + rest
	}
	statement.Many = "WITH written AS (" + d.many(first, 0, &statement.sources) + ")" + rest + " SELECT * FROM written"
	return statement
}

func (d *Dialect) takesMany(t template) bool {
	return d.Arrays && (d.Vectors != "" || !slices.ContainsFunc(t.columns, func(c column) bool { return c.kind == Vector }))
}

// many writes the template for many rows, and adds the parameters that it uses to sources.
// Parameters are numbered from the end, where vectors are: the others are then encoded into their buffer.
func (d *Dialect) many(t template, number int, sources *[]source) string {
	var arrays []string
	names, used := make([]string, len(t.columns)), columnReference.FindAllString(t.sql, -1)
	for i, c := range slices.Backward(t.columns) {
		if !slices.Contains(used, "@"+c.name) {
			continue
		}
		*sources = append(*sources, source{number, i, c})
		if names[i] = d.param(len(*sources), c.kind, !c.uniform); !c.uniform {
			arrays = append(arrays, "unnest("+names[i]+") AS new_"+c.name)
			names[i] = "new_" + c.name
		}
	}
	// In FROM, PostgreSQL would copy each array to a table of its own first.
	from := "FROM (SELECT " + strings.Join(arrays, ", ") + ") AS given"
	return d.expand(strings.ReplaceAll(t.replace(func(i int) string { return names[i] }), "{FROM rows}", from)).SQL
}

// replace fills in each reference to a column, given the column's position.
func (t template) replace(with func(position int) string) string {
	return columnReference.ReplaceAllStringFunc(t.sql, func(reference string) string {
		return with(slices.IndexFunc(t.columns, func(c column) bool { return c.name == reference[1:] }))
	})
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
	if s.Many != "" && len(rows) > 1 {
		return append(calls, s.callMany(each, rows))
	}
	for _, row := range rows {
		calls = append(calls, s.call(each, row...))
	}
	return calls
}

// callMany takes the rows of each template, none of them empty.
func (s Statement) callMany(each rowFunc, rows ...[][]any) Call {
	args := make([]any, len(s.sources))
	for i, from := range s.sources {
		if args[i] = rows[from.template][0][from.position]; !from.uniform {
			args[i] = Array{Type: from.kind, Rows: rows[from.template], Column: from.position}
		}
	}
	return Call{SQL: s.Many, Args: args, Each: each}
}

func (s Statement) call(each rowFunc, args ...any) Call {
	return Call{SQL: s.SQL, Args: args, Each: each}
}
