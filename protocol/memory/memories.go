package memory

import (
	"context"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
)

// Memory implements [protocol.Store].
func (s *Store) Memory(ctx context.Context, key protocol.Key) (protocol.Memory, error) {
	if err := s.lock(ctx); err != nil {
		return protocol.Memory{}, err
	}
	defer s.mu.Unlock()
	r := s.records.find(key)
	if r == nil || r.memory.Vector == nil {
		return protocol.Memory{}, protocol.ErrNotFound
	}
	return r.memory, nil
}

// Recall implements [protocol.Store]. It is exact.
func (s *Store) Recall(ctx context.Context, query protocol.Query) ([]protocol.Match, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	now, nearest := s.now(), rules.Nearest{Limit: query.Limit}
	for _, r := range s.records.all() {
		if m := &r.memory; m.Vector != nil && m.Scope == query.Scope && m.Model == query.Model && !rules.Expired(m, now) {
			nearest.Offer(protocol.Match{Memory: *m, Distance: rules.Distance(query.Vector, m.Vector)})
		}
	}
	return nearest.Matches, nil
}

// Decay implements [protocol.Store].
func (s *Store) Decay(ctx context.Context, limit int) (deleted int, err error) {
	if err := rules.CheckLimit(limit); err != nil {
		return 0, err
	}
	if err := s.lock(ctx); err != nil {
		return 0, err
	}
	defer s.mu.Unlock()
	held := make(map[protocol.Key]bool)
	for key, r := range s.records.all() {
		if !r.intent.Status.Final() {
			held[key] = true
			for _, cited := range r.intent.Cites {
				held[cited] = true
			}
		}
	}
	now := s.now()
	for key, r := range s.records.all() {
		if deleted < limit && rules.Expired(&r.memory, now) && !held[key] {
			r.memory = protocol.Memory{}
			deleted++
		}
	}
	return deleted, nil
}
