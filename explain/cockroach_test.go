package explain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// TestPublishedCockroachPlans reads the plans printed in CockroachDB's documentation,
// from the directory that ANCHOR_COCKROACH_PLANS names.
func TestPublishedCockroachPlans(t *testing.T) {
	dir := os.Getenv("ANCHOR_COCKROACH_PLANS")
	if dir == "" {
		dbtest.Unavailable(t, "cockroach-plans", "ANCHOR_COCKROACH_PLANS names no directory")
	}
	read := func(method Method, name string) Access {
		table, index, _ := strings.Cut(name, "@")
		return Access{Method: method, Table: table, Index: index}
	}
	for name, want := range map[string]Plan{
		"constrained-scan":                   {Accesses: []Access{read(Seek, "rides@rides_revenue_idx")}},
		"constrained-scan-with-limit":        {Accesses: []Access{read(Seek, "rides@rides_revenue_idx")}},
		"full-scan-both-sides-of-hash-join":  {Accesses: []Access{read(Scan, "rides@rides_pkey"), read(Scan, "users@users_pkey")}},
		"full-scan-filter":                   {Accesses: []Access{read(Scan, "users@users_pkey")}},
		"full-scan-of-partial-index":         {Accesses: []Access{read(Seek, "rides@rides_pkey"), read(Scan, "rides@rides_city_revenue_idx")}},
		"full-scan-sort-with-recommendation": {Accesses: []Access{read(Scan, "rides@rides_pkey")}, Sorts: true},
		"full-scan-under-lookup-join":        {Accesses: []Access{read(Seek, "vehicles@vehicles_pkey"), read(Scan, "rides@rides_pkey")}},
		"index-join-over-constrained-scan":   {Accesses: []Access{read(Seek, "users@users_pkey"), read(Seek, "users@users_name_idx")}},
		"limited-scan-with-offset":           {Accesses: []Access{read(Scan, "employees@idx_17110_primary")}},
		"update-with-locking-point-scan":     {Accesses: []Access{read(Seek, "kv@kv_pkey")}},
		"vector-search-with-prefix":          {Accesses: []Access{read(Seek, "items@items_pkey"), read(VectorSearch, "items@items_customer_id_embedding_idx")}, Sorts: true},
	} {
		text, err := os.ReadFile(filepath.Join(dir, name+".txt"))
		require.NoError(t, err)
		for _, want.Text = range []string{string(text), "\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
			got, err := ParseCockroach(want.Text)
			require.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}
}

// The plans below are written in the documented format; no server printed them.
func TestCockroachVectorPlans(t *testing.T) {
	const above = "distribution: local\n\n• top-k\n│ k: 5\n│\n└── • render\n    │\n    └── "
	for name, c := range map[string]struct{ below, want string }{
		"search":           {"• lookup join (inner)\n│ table: notes@notes_pkey\n│\n└── • vector search\n  table: notes@near\n  prefix spans: [/1 - /1]", ""},
		"another index":    {"• vector search\n  table: notes@nearer\n", "is not used"},
		"full scan":        {"• scan\n  table: notes@notes_pkey\n  spans: FULL SCAN (SOFT LIMIT)", "scanned through index notes_pkey"},
		"prefix scan only": {"• filter\n│ filter: score > 5\n└── • scan\n  table: notes@by_shop\n  spans: [/1 - /1]", "is not used"},
		"a write":          {"• vector mutation search\n  table: notes@near", "is not used"},
		"a recommendation": {"• norows\n\nindex recommendations: 1\n• vector search\n  table: notes@near", "is not used"},
		"an unknown node":  {"• new kind of read\n  table: notes@near", "scanned through index near"},
	} {
		plan, err := ParseCockroach(above + c.below)
		require.NoError(t, err, name)
		if err = plan.Check(Nearest("near"), NoFullScan()); c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
	}
	for _, text := range []string{"", "Seq Scan on notes", "ERROR: relation does not exist"} {
		_, err := ParseCockroach(text)
		assert.ErrorContains(t, err, "no CockroachDB plan")
	}
}

func TestCockroachScansInDisguise(t *testing.T) {
	for text, scans := range map[string]bool{
		"• scan\n  table: t@by_kind\n  spans: (/NULL - ]":   true,
		"• scan\n  table: t@by_kind\n  spans: (/NULL - /4]": false,
		"• delete range\n  from: t\n  spans: FULL SCAN":     true,
		"• delete range\n  from: t\n  spans: [ - /50]":      false,
	} {
		plan, err := ParseCockroach(text)
		require.NoError(t, err)
		assert.Equal(t, scans, plan.Check(NoFullScan()) != nil, text)
	}
}

func TestCockroachHashShardedIndex(t *testing.T) {
	for spans, narrowed := range map[string]bool{
		"[/0/'a' - /0/'a'] [/1/'a' - /1/'a'] … (14 more)": true,
		"[/0 - /0/'a'] [/1 - /1/'a']":                     true,
		"[/0 - /0] [/1 - /1] … (14 more)":                 false,
		"FULL SCAN":                                       false,
	} {
		plan, err := parseCockroach("• revscan\n  table: t@by_kind (partial index)\n  spans: "+spans, func(string, string) ([]string, error) {
			return []string{"crdb_internal_due_kind_shard_16", "kind", "due"}, nil
		})
		require.NoError(t, err)
		assert.Equal(t, narrowed, plan.Check(Seeks("by_kind", "kind")) == nil, spans)
	}
}
