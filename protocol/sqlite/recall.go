package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

const (
	unexpired      = `(expires_at IS NULL OR expires_at > :now)`
	selectSketches = `SELECT key, sketch FROM anchor_memories WHERE scope = $1 AND model = $2 AND ` + unexpired
	// $1 is a JSON array of keys in hexadecimal.
	selectVectors = `SELECT ` + sqlstore.MatchColumns + `, embedding FROM anchor_memories
		WHERE key IN (SELECT unhex(value) FROM json_each($1)) AND model = $2 AND ` + unexpired
)

// Recall implements [protocol.Store].
func (s *Store) Recall(ctx context.Context, query protocol.Query) ([]protocol.Match, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	return sqlstore.Search{
		Shortlists: []sqlstore.Shortlist{
			func(sketch sqlstore.Sketch) ([]sqlstore.Candidate, error) { return s.shortlist(ctx, query, &sketch) },
		},
		Measure: func(keys [][]byte) ([]protocol.Match, error) { return s.measure(ctx, query, keys) },
	}.Run(query)
}

func (s *Store) shortlist(ctx context.Context, query protocol.Query, sketch *sqlstore.Sketch) ([]sqlstore.Candidate, error) {
	var raw sql.RawBytes
	list, err := sqlstore.Collect(ctx, s.shared, func(row protocol.Row) (c sqlstore.Candidate, err error) {
		if err := row.Scan(sqlstore.KeyInto(&c.Key), &raw); err != nil {
			return c, err
		}
		if len(raw) != len(sketch) {
			return c, fmt.Errorf("a stored sketch has %d bytes, not %d", len(raw), len(sketch))
		}
		c.Bits = sketch.Differs((*sqlstore.Sketch)(raw))
		return c, nil
	}, sqlstore.Call{SQL: selectSketches, Args: []any{query.Scope, query.Model}})
	slices.SortFunc(list, func(a, b sqlstore.Candidate) int { return a.Bits - b.Bits })
	return list[:min(sqlstore.MaxMeasured, len(list))], err
}

func (s *Store) measure(ctx context.Context, query protocol.Query, keys [][]byte) ([]protocol.Match, error) {
	inHex := make([]string, len(keys))
	for i, key := range keys {
		inHex[i] = hex.EncodeToString(key)
	}
	list, err := json.Marshal(inHex)
	if err != nil {
		return nil, err
	}
	var raw sql.RawBytes
	vector := make(protocol.Vector, protocol.Dimensions)
	return sqlstore.Collect(ctx, s.shared, func(row protocol.Row) (protocol.Match, error) {
		match, err := sqlstore.ScanMatch(row, query, &raw)
		if err == nil {
			err = decodeVector(vector, raw)
		}
		match.Distance = rules.Distance(query.Vector, vector)
		return match, err
	}, sqlstore.Call{SQL: selectVectors, Args: []any{string(list), query.Model}})
}

// A vector is stored as little-endian float32 values.
func encodeVector(vector protocol.Vector) []byte {
	raw := make([]byte, 4*len(vector))
	for i, value := range vector {
		binary.LittleEndian.PutUint32(raw[4*i:], math.Float32bits(value))
	}
	return raw
}

func decodeVector(into protocol.Vector, raw []byte) error {
	if len(raw) != 4*len(into) {
		return fmt.Errorf("a stored vector has %d bytes, not %d", len(raw), 4*len(into))
	}
	for i := range into {
		into[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return nil
}

func (*driver) DecodeVector(raw []byte) (protocol.Vector, error) {
	vector := make(protocol.Vector, protocol.Dimensions)
	return vector, decodeVector(vector, raw)
}
