package explain

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Cockroach plans the statement for these arguments. It does not run it.
func Cockroach(ctx context.Context, conn *pgx.Conn, sql string, args ...any) (Plan, error) {
	text, err := lines(ctx, conn, "EXPLAIN "+sql, args)
	if err != nil {
		return Plan{}, fmt.Errorf("explain: %w", err)
	}
	return parseCockroach(strings.Join(text, "\n"), func(table, index string) ([]string, error) {
		return lines(ctx, conn, `SELECT column_name FROM information_schema.statistics
			WHERE table_schema = current_schema() AND table_name = $1 AND index_name = $2 ORDER BY seq_in_index`, []any{table, index})
	})
}

// ParseCockroach reads the output of a plain EXPLAIN, from a driver or from the SQL
// shell. That text does not name the columns of a scan, so its Column stays empty.
func ParseCockroach(text string) (Plan, error) {
	return parseCockroach(text, func(string, string) ([]string, error) { return nil, nil })
}

type cockroachNode struct {
	name       string
	attributes map[string]string
}

func parseCockroach(text string, columnsOf func(table, index string) ([]string, error)) (Plan, error) {
	nodes := cockroachNodes(text)
	if len(nodes) == 0 {
		return Plan{}, errors.New("explain: the text holds no CockroachDB plan")
	}
	plan := Plan{Text: text}
	for _, node := range nodes {
		// A sort of rows that are already ordered by a prefix can stop early.
		if (node.name == "sort" || node.name == "top-k") && node.attributes["already ordered"] == "" {
			plan.Sorts = true
		}
		table, index, reads := strings.Cut(strings.TrimSuffix(node.attributes["table"], " (partial index)"), "@")
		if node.name == "delete range" { // it has no scan below it, and names no index
			table, reads = node.attributes["from"], true
		}
		if !reads || node.name == "vector mutation search" {
			continue
		}
		columns, err := columnsOf(table, index)
		if err != nil {
			return Plan{}, fmt.Errorf("explain: look up index %s: %w", index, err)
		}
		plan.Accesses = append(plan.Accesses, node.access(table, index, columns))
	}
	return plan, nil
}

func cockroachNodes(text string) (nodes []cockroachNode) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(strings.TrimLeft(line, " \t│├└─"))
		key, value, _ := strings.Cut(line, ": ")
		name, isNode := strings.CutPrefix(line, "• ")
		switch {
		case key == "index recommendations":
			return nodes
		case isNode:
			name, _, _ = strings.Cut(name, " (") // the kind of a join
			nodes = append(nodes, cockroachNode{name, make(map[string]string)})
		case len(nodes) > 0:
			nodes[len(nodes)-1].attributes[key] = value
		}
	}
	return nodes
}

// access takes a node that it does not know for a Scan, which errs towards failing.
func (n cockroachNode) access(table, index string, columns []string) Access {
	access := Access{Table: table, Index: index}
	sharded := len(columns) > 0 && strings.HasPrefix(columns[0], "crdb_internal_")
	if sharded {
		columns = columns[1:]
	}
	switch n.name {
	case "vector search":
		access.Method = VectorSearch
	case "lookup join", "index join":
		access.Method = Seek
	case "scan", "revscan", "delete range":
		spans := n.attributes["spans"]
		from, to, ranged := strings.Cut(spans, " - ")
		to, _, _ = strings.Cut(to, " ")
		// A span that fixes only the shard covers that whole shard, and IS NOT NULL the whole index.
		if ranged && spans != "(/NULL - ]" && (!sharded || max(strings.Count(from, "/"), strings.Count(to, "/")) > 1) {
			access.Method = Seek
		}
	}
	if access.Method == Seek && len(columns) > 0 {
		access.Column = columns[0]
	}
	return access
}
