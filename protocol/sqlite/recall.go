package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

const selectScope = `SELECT key, text, created_at, expires_at, embedding FROM anchor_memories
	WHERE scope = $1 AND model = $2 AND (expires_at IS NULL OR expires_at > :now)`

// Recall implements [protocol.Store]. It is exact: it reads every memory of the scope.
func (s *Store) Recall(ctx context.Context, query protocol.Query) ([]protocol.Match, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	var (
		nearest rules.Nearest
		raw     sql.RawBytes
		vector  = make(protocol.Vector, protocol.Dimensions)
		m       = protocol.Memory{Scope: query.Scope, Model: query.Model}
	)
	offer := func(row protocol.Row) error {
		if err := row.Scan(sqlstore.KeyInto(&m.Key), &m.Text, sqlstore.TimeInto(&m.CreatedAt), sqlstore.TimeInto(&m.ExpiresAt), &raw); err != nil {
			return err
		}
		if err := decodeVector(vector, raw); err != nil {
			return err
		}
		nearest.Offer(protocol.Match{Memory: m, Distance: rules.Distance(query.Vector, vector)})
		return nil
	}
	err := sqlstore.Retry(ctx, s.driver, func(int) error {
		nearest = rules.Nearest{Limit: query.Limit}
		return s.driver.Read(ctx, []sqlstore.Call{{SQL: selectScope, Args: []any{query.Scope, query.Model}, Each: offer}})
	})
	if err != nil {
		return nil, err
	}
	return nearest.Matches, nil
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
