package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

const (
	unexpired = `(expires_at IS NULL OR expires_at > now())`

	// %[1]s is the schema that holds pgvector, which need not be on the search path.
	bits            = `sketch OPERATOR(%[1]s.<~>) $3`
	selectSketches  = `SELECT key, ` + bits + ` AS bits FROM anchor_memories WHERE scope = $1 AND model = $2 AND ` + unexpired
	selectShortlist = selectSketches + ` ORDER BY bits LIMIT $4`
	// Sorting a row costs as much as reading it, so this leaves out the rows that are
	// further than all but the nearest $5 of a sample.
	selectQuickShortlist = selectSketches + ` AND ` + bits + ` <= COALESCE(
		(SELECT bits FROM (` + selectSketches + ` LIMIT 4096) AS sample ORDER BY bits OFFSET $5 LIMIT 1), 'infinity') ORDER BY bits LIMIT $4`
	// No index serves IS NOT DISTINCT FROM, which leaves the planner only the key's.
	// Outside a subquery, a generic plan would cast the vector anew for each row.
	selectMeasured = `SELECT ` + sqlstore.MatchColumns + `, embedding::%[1]s.vector OPERATOR(%[1]s.<=>) (SELECT $3::REAL[]::%[1]s.vector) AS distance
		FROM anchor_memories WHERE key = ANY($1::BYTEA[]) AND model IS NOT DISTINCT FROM $2 AND ` + unexpired + `
		ORDER BY distance, key LIMIT $4`

	quickShortlist = 2048
)

var errNoPgvector = fmt.Errorf("%w: recall needs pgvector 0.7 or later: install it, and run CREATE EXTENSION vector", errors.ErrUnsupported)

// Recall implements [protocol.Store]. On PostgreSQL without pgvector, its error
// wraps [errors.ErrUnsupported].
func (s *Store) Recall(ctx context.Context, query protocol.Query) ([]protocol.Match, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	if s.driver.cockroach {
		return s.recallByIndex(ctx, query)
	}
	schema, err := s.driver.vectorSchema(ctx)
	if err != nil {
		return nil, err
	}
	shortlist := func(sql string, limits ...any) sqlstore.Shortlist {
		return func(sketch sqlstore.Sketch) ([]sqlstore.Candidate, error) {
			return sqlstore.Collect(ctx, s.shared, scanCandidate,
				sqlstore.Call{SQL: fmt.Sprintf(sql, schema), Args: append([]any{query.Scope, query.Model, sketch}, limits...)})
		}
	}
	matches, err := sqlstore.Search{
		Shortlists: []sqlstore.Shortlist{
			shortlist(selectQuickShortlist, int64(quickShortlist), int64(sqlstore.FirstMeasured)),
			shortlist(selectShortlist, int64(sqlstore.MaxMeasured)),
		},
		Measure: func(keys [][]byte) ([]protocol.Match, error) {
			return s.matches(ctx, query,
				sqlstore.Call{SQL: fmt.Sprintf(selectMeasured, schema), Args: []any{keys, query.Model, []float32(query.Vector), int64(query.Limit)}})
		},
	}.Run(query)
	if sqlState(err) == undefinedFunction {
		return nil, fmt.Errorf("%w (%w)", errNoPgvector, err)
	}
	return matches, err
}

func scanCandidate(row protocol.Row) (c sqlstore.Candidate, err error) {
	var differing float64
	err = row.Scan(sqlstore.KeyInto(&c.Key), &differing)
	c.Bits = int(differing)
	return c, err
}

// matches runs a query for sqlstore.MatchColumns and a distance.
func (s *Store) matches(ctx context.Context, query protocol.Query, call sqlstore.Call) ([]protocol.Match, error) {
	return sqlstore.Collect(ctx, s.shared, func(row protocol.Row) (protocol.Match, error) {
		var distance float64
		match, err := sqlstore.ScanMatch(row, query, &distance)
		match.Distance = min(2, max(0, distance))
		return match, err
	}, call)
}

// vectorSchema looks for pgvector until it is there, so installing it needs no restart.
func (d *driver) vectorSchema(ctx context.Context) (string, error) {
	if known := d.pgvector.Load(); known != nil {
		return *known, nil
	}
	var schema *string
	if err := d.pool.QueryRow(ctx, "SELECT ("+selectVectorSchema+")").Scan(&schema); err != nil {
		return "", err
	}
	if schema == nil {
		return "", errNoPgvector
	}
	d.pgvector.Store(schema)
	return *schema, nil
}
