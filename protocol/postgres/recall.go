package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

const vectorIndex = "anchor_memories_nearest"

type recaller struct{}

// Recall implements [protocol.Store].
func (s *Store) Recall(ctx context.Context, query protocol.Query) ([]protocol.Match, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	schema, err := sqlstore.First(ctx, s.shared, sqlstore.Single[string], sqlstore.Call{SQL: selectVectorSchema})
	if errors.Is(err, protocol.ErrNotFound) {
		return nil, fmt.Errorf("%w: recall needs pgvector: install it and run CREATE EXTENSION vector", errors.ErrUnsupported)
	} else if err != nil {
		return nil, err
	}
	sql := fmt.Sprintf(`SELECT key, text, created_at, expires_at, embedding::%[1]s.vector OPERATOR(%[1]s.<=>) $3::%[1]s.vector AS distance
		FROM anchor_memories WHERE scope = $1 AND model = $2 AND (expires_at IS NULL OR expires_at > now()) ORDER BY distance, key LIMIT $4`, schema)
	return sqlstore.Collect(ctx, s.shared, func(row protocol.Row) (m protocol.Match, err error) {
		m.Scope, m.Model = query.Scope, query.Model
		err = row.Scan(sqlstore.KeyInto(&m.Key), &m.Text, sqlstore.TimeInto(&m.CreatedAt), sqlstore.TimeInto(&m.ExpiresAt), &m.Distance)
		return m, err
	}, sqlstore.Call{SQL: sql, Args: []any{query.Scope, query.Model, vectorText(query.Vector), int64(query.Limit)}})
}
