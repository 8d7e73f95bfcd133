package explain

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// SQLite plans one statement, with any driver. It does not run it.
func SQLite(ctx context.Context, db *sql.DB, statement string, args ...any) (Plan, error) {
	// Drivers run each statement of a list, and only the first would be explained.
	code, rest, _ := strings.Cut(sqliteText.ReplaceAllStringFunc(statement, blank), ";")
	if strings.Trim(rest, "; \t\r\n") != "" {
		return Plan{}, errors.New("explain: give one statement, not a list")
	}
	rows, err := db.QueryContext(ctx, "EXPLAIN QUERY PLAN "+statement[:len(code)], args...)
	if err != nil {
		return Plan{}, fmt.Errorf("explain: %w", err)
	}
	defer rows.Close()
	plan := sqlitePlan{
		code: code, orders: sqliteOrderBy.MatchString(code),
		paths: map[int][]string{}, details: map[string]bool{}, lines: map[sqliteLine]bool{}, notNull: map[string]bool{},
	}
	for rows.Next() {
		var (
			id, parent, unused int
			detail             string
		)
		if err := rows.Scan(&id, &parent, &unused, &detail); err != nil {
			return Plan{}, fmt.Errorf("explain: %w", err)
		}
		plan.add(id, parent, detail)
	}
	if err := rows.Err(); err != nil {
		return Plan{}, fmt.Errorf("explain: %w", err)
	}
	plan.Text = plan.text.String()
	return plan.Plan, nil
}

// blank overwrites a string or a comment with spaces. A quoted name keeps all but its semicolons.
func blank(text string) string {
	if strings.ContainsAny(text[:1], "'-/") {
		return strings.Repeat(" ", len(text))
	}
	return strings.ReplaceAll(text, ";", " ")
}

var (
	// sqliteText matches strings, quoted names and comments.
	sqliteText    = regexp.MustCompile(`'[^']*'|"[^"]*"|\x60[^\x60]*\x60|\[[^\]]*\]|--.*|/\*(?s:.*?)(?:\*/|$)`)
	sqliteSort    = regexp.MustCompile(`^USE TEMP B-TREE FOR (?:ORDER|GROUP) BY$`)
	sqliteOrderBy = regexp.MustCompile(`(?i)\bORDER\s+BY\b`)
	sqliteAccess  = regexp.MustCompile(`^(SCAN|SEARCH) (.+?)(?: EXISTS)?(?: USING (.+?)(?: \((.*)\))?)?(?: LEFT-JOIN)?$`)
	sqliteIndex   = regexp.MustCompile(`^(?:(?:COVERING )?INDEX (.+)|(?:INTEGER )?(PRIMARY KEY))$`)
	// A skip-scan starts with ANY(column), and so does not match.
	sqliteColumn = regexp.MustCompile(`^\(?(<expr>|[^(<>=,]+)[<>=,]`)
)

// sqlitePlan is a plan that is being read, line by line.
type sqlitePlan struct {
	Plan
	text strings.Builder
	// code is the statement without its strings and comments, and orders says that it has an ORDER BY.
	code   string
	orders bool
	// paths leads from the top of the plan to each line, by its id.
	paths map[int][]string
	// lines holds those read so far, and details their texts.
	lines   map[sqliteLine]bool
	details map[string]bool
	// notNull remembers, by column, whether code tests it with IS NOT NULL.
	notNull map[string]bool
}

type sqliteLine struct {
	parent int
	detail string
}

func (p *sqlitePlan) add(id, parent int, detail string) {
	p.text.WriteString(strings.Repeat("  ", len(p.paths[parent])) + detail + "\n")
	p.paths[id] = append(slices.Clone(p.paths[parent]), detail)
	p.lines[sqliteLine{parent, detail}], p.details[detail] = true, true
	// One sort that serves both DISTINCT and ORDER BY is printed as for DISTINCT alone.
	if sqliteSort.MatchString(detail) || detail == "USE TEMP B-TREE FOR DISTINCT" && p.orders {
		p.Sorts = true
	}
	match := sqliteAccess.FindStringSubmatch(detail)
	if match == nil || p.derived(match[2], parent) {
		return
	}
	access := Access{Table: match[2]}
	// An automatic index is built by a scan on every run, and so does not match.
	if index := sqliteIndex.FindStringSubmatch(match[3]); index != nil {
		access.Index = index[1] + index[2]
		column := sqliteColumn.FindStringSubmatch(match[4])
		if column != nil && match[1] == "SEARCH" && !p.onlyNotNull(column[1], match[4]) {
			access.Method, access.Column = Seek, column[1]
		}
	}
	p.Accesses = append(p.Accesses, access)
}

// derived reports whether the name, read under this line, is a subquery's and not a
// table's. Inside a subquery, its own name is a table's, unless it recurses.
func (p *sqlitePlan) derived(name string, parent int) bool {
	path, streamed, stored := p.paths[parent], "CO-ROUTINE "+name, "MATERIALIZE "+name
	if at := slices.IndexFunc(path, func(above string) bool { return above == streamed || above == stored }); at >= 0 {
		return slices.Contains(path[at:], "RECURSIVE STEP")
	}
	// json_each reads its argument.
	return name == "CONSTANT ROW" || strings.HasPrefix(name, "json_each VIRTUAL TABLE ") || p.details[stored] || p.lines[sqliteLine{parent, streamed}]
}

// onlyNotNull recognises IS NOT NULL, which reads the whole index but is printed as a range.
func (p *sqlitePlan) onlyNotNull(column, condition string) bool {
	if condition != column+">?" {
		return false
	}
	if _, known := p.notNull[column]; !known {
		p.notNull[column] = regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(column) + `\W+(?:IS\s+)?NOT\s*NULL\b`).MatchString(p.code)
	}
	return p.notNull[column]
}
