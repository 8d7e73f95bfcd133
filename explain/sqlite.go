package explain

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// SQLite plans one statement, with any driver. It does not run it.
func SQLite(ctx context.Context, db *sql.DB, statement string, args ...any) (Plan, error) {
	// Drivers run each statement of a list, and only the first would be explained.
	if strings.Contains(strings.TrimRight(literal.ReplaceAllString(statement, ""), "; \t\r\n"), ";") {
		return Plan{}, errors.New("explain: give one statement, with no semicolon outside its strings")
	}
	rows, err := db.QueryContext(ctx, "EXPLAIN QUERY PLAN "+statement, args...)
	if err != nil {
		return Plan{}, fmt.Errorf("explain: %w", err)
	}
	defer rows.Close()
	var (
		plan    Plan
		depths  = make(map[int]int)
		derived = map[string]bool{"CONSTANT ROW": true}
	)
	for rows.Next() {
		var (
			id, parent, unused int
			detail             string
		)
		if err := rows.Scan(&id, &parent, &unused, &detail); err != nil {
			return Plan{}, fmt.Errorf("explain: %w", err)
		}
		plan.Text += strings.Repeat("  ", depths[parent]) + detail + "\n"
		depths[id] = depths[parent] + 1
		plan.addSQLite(detail, derived)
	}
	if err := rows.Err(); err != nil {
		return Plan{}, fmt.Errorf("explain: %w", err)
	}
	return plan, nil
}

var (
	sqliteDerived = regexp.MustCompile(`^(?:CO-ROUTINE|MATERIALIZE) (.+)`)
	sqliteAccess  = regexp.MustCompile(`^(SCAN|SEARCH) (.+?)(?: EXISTS)?(?: USING (.+?)(?: \((.*)\))?)?(?: LEFT-JOIN)?$`)
	sqliteIndex   = regexp.MustCompile(`^(?:(?:COVERING )?INDEX (.+)|(?:INTEGER )?(PRIMARY KEY))$`)
	// A skip-scan starts with ANY(column), and so does not match.
	sqliteColumn = regexp.MustCompile(`^\(?(<expr>|[^(<>=,]+)[<>=,]`)
)

// addSQLite reads one line. Derived holds the names of subqueries, which are no tables.
func (p *Plan) addSQLite(detail string, derived map[string]bool) {
	if detail == "USE TEMP B-TREE FOR ORDER BY" {
		p.Sorts = true
	}
	if match := sqliteDerived.FindStringSubmatch(detail); match != nil {
		derived[match[1]] = true
	}
	match := sqliteAccess.FindStringSubmatch(detail)
	if match == nil || derived[match[2]] {
		return
	}
	access := Access{Table: match[2]}
	// An automatic index is built by a scan on every run, and so does not match.
	if index := sqliteIndex.FindStringSubmatch(match[3]); index != nil {
		access.Index = index[1] + index[2]
		if column := sqliteColumn.FindStringSubmatch(match[4]); column != nil && match[1] == "SEARCH" {
			access.Method, access.Column = Seek, column[1]
		}
	}
	p.Accesses = append(p.Accesses, access)
}
