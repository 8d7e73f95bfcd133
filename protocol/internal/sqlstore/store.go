package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
)

// Store is a [protocol.Store] but for Recall, which each engine does in its own way.
type Store struct {
	driver Driver
	sql    Statements
	// Creations and updates seldom conflict with each other, so where the engine
	// allows it they have a lane each, and one runs while the other waits for the disk.
	creations, updates *lane
	// crowded says that the latest batch had several writes.
	crowded  atomic.Bool
	readings readings
	// turns is nil if the engine makes writers take turns itself.
	turns *semaphore.Weighted
	// stallAfter is when a caller stops waiting for a batch or a read, whose connection may have gone silent.
	stallAfter time.Duration
}

// New returns a store over a database that has the schema.
func New(driver Driver, dialect Dialect) *Store {
	s := &Store{driver: driver, sql: NewStatements(&dialect), stallAfter: time.Second}
	s.readings.byKey = map[protocol.Key]*reading{}
	s.creations = &lane{store: s, limit: dialect.MaxBatch}
	s.updates = s.creations
	if !dialect.OneWriter {
		s.updates = &lane{store: s, limit: dialect.MaxBatch}
		s.turns = semaphore.NewWeighted(everyTurn)
	}
	return s
}

// Collect runs queries, and returns what scan makes of their rows.
func Collect[T any](ctx context.Context, s *Store, scan func(protocol.Row) (T, error), calls ...Call) ([]T, error) {
	var results []T
	for i := range calls {
		calls[i].Each = func(row protocol.Row) error {
			result, err := scan(row)
			results = append(results, result)
			return err
		}
	}
	err := Retry(ctx, s.driver, func(int) error {
		results = nil
		return s.driver.Read(ctx, calls)
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// firstRow returns the first row of a query, or protocol.ErrNotFound.
func firstRow[T any](ctx context.Context, s *Store, scan func(protocol.Row) (T, error), call Call) (first T, err error) {
	results, err := Collect(ctx, s, scan, call)
	if len(results) == 0 {
		return first, cmp.Or(err, protocol.ErrNotFound)
	}
	return results[0], nil
}

// Single scans a row of one column.
func Single[T any](row protocol.Row) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// Due implements [protocol.Store].
func (s *Store) Due(ctx context.Context, kinds []string, limit int) ([]protocol.Intent, error) {
	if err := rules.CheckLimit(limit); err != nil {
		return nil, err
	}
	// One index range for each kind, so that a backlog of other kinds costs nothing.
	var calls []Call
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(kinds))) {
		calls = append(calls, s.sql.Due.call(nil, kind, int64(limit)))
	}
	due, err := Collect(ctx, s, scanIntent, calls...)
	slices.SortStableFunc(due, func(a, b protocol.Intent) int { return a.Due.Compare(b.Due) })
	return due[:min(limit, len(due))], err
}

// Lease implements [protocol.Leaser].
func (s *Store) Lease(ctx context.Context, l protocol.Lease) (leased []protocol.Intent, err error) {
	if err := rules.CheckLimit(l.Limit); err != nil {
		return nil, err
	}
	call := s.sql.Lease.call(func(row protocol.Row) error {
		in, err := scanIntent(row)
		leased = append(leased, in)
		return err
	}, l.Kind, l.DueBy, span(l.For, true), int64(l.Limit))
	if err := s.commit(ctx, Transaction{Calls: []Call{call}, Advisory: true}, func() { leased = nil }); err != nil {
		return nil, err
	}
	return leased, nil
}

// Prune implements [protocol.Pruner].
func (s *Store) Prune(ctx context.Context, intents []protocol.Intent) (pruned int, err error) {
	var rows [][]any
	for _, in := range intents {
		w, err := newWrite(*rules.Pruning(in))
		if err != nil {
			return 0, err
		}
		rows = append(rows, []any{w.key, in.Version, w.progress, w.event})
	}
	calls := s.sql.Prune.appendCalls(nil, rows, func(protocol.Row) error { pruned++; return nil })
	if err := s.commit(ctx, Transaction{Calls: calls}, func() { pruned = 0 }); err != nil {
		return 0, err
	}
	return pruned, nil
}

// Reschedule implements [protocol.Store].
func (s *Store) Reschedule(ctx context.Context, key protocol.Key, version int64, due time.Time) error {
	return s.commit(ctx, Transaction{Calls: []Call{s.sql.Reschedule.call(nil, key[:], version, due)}}, nil)
}

// List implements [protocol.Store].
func (s *Store) List(ctx context.Context, filter protocol.Filter) ([]protocol.Intent, error) {
	if err := rules.CheckLimit(filter.Limit); err != nil {
		return nil, err
	}
	statement, back := s.sql.List, s.sql.ListBack
	switch {
	case filter.Status != "" && filter.Status != protocol.StatusApplied:
		statement, back = s.sql.ListUnapplied, s.sql.ListUnappliedBack
	case filter.Scope != "":
		statement, back = s.sql.ListScope, s.sql.ListScopeBack
	}
	after := protocol.Intent{CreatedAt: time.Unix(0, 0)}
	if filter.NewestFirst {
		statement, after.CreatedAt = back, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	if filter.After != (protocol.Key{}) {
		var err error
		if after, err = s.Get(ctx, filter.After); err != nil {
			return nil, err
		}
	}
	return Collect(ctx, s, scanIntent, statement.call(nil, after.CreatedAt, after.Key[:],
		filter.Kind, filter.Scope, string(filter.Status), int64(cmp.Or(filter.Limit, protocol.DefaultLimit))))
}

// Count implements [protocol.Store].
func (s *Store) Count(ctx context.Context, status protocol.Status) (int, error) {
	if status == protocol.StatusApplied {
		return firstRow(ctx, s, Single[int], s.sql.CountApplied.call(nil))
	}
	return firstRow(ctx, s, Single[int], s.sql.CountUnapplied.call(nil, string(status)))
}

// History implements [protocol.Store].
func (s *Store) History(ctx context.Context, key protocol.Key) ([]protocol.Event, error) {
	history, err := firstRow(ctx, s, Single[string], s.sql.History.call(nil, key[:]))
	if err != nil {
		return nil, err
	}
	return parseHistory(history)
}

// State implements [protocol.Store].
func (s *Store) State(ctx context.Context, scope, resource string) (protocol.State, error) {
	states, err := Collect(ctx, s, func(row protocol.Row) (state protocol.State, err error) {
		err = row.Scan(&state.Total, &state.Value, KeyInto(&state.SetBy))
		return state, err
	}, s.sql.State.call(nil, scope, resource))
	if len(states) == 0 {
		return protocol.State{}, err
	}
	return states[0], nil
}

// Memory implements [protocol.Store].
func (s *Store) Memory(ctx context.Context, key protocol.Key) (protocol.Memory, error) {
	return firstRow(ctx, s, func(row protocol.Row) (protocol.Memory, error) {
		var raw []byte
		m := protocol.Memory{Key: key}
		err := row.Scan(&m.Scope, &m.Model, &m.Text, &raw, timeInto(&m.CreatedAt), timeInto(&m.ExpiresAt))
		if err == nil {
			m.Vector, err = s.driver.DecodeVector(raw)
		}
		return m, err
	}, s.sql.Memory.call(nil, key[:]))
}

// Decay implements [protocol.Store].
func (s *Store) Decay(ctx context.Context, limit int) (int, error) {
	if err := rules.CheckLimit(limit); err != nil {
		return 0, err
	}
	var deleted int
	call := s.sql.Decay.call(func(protocol.Row) error { deleted++; return nil }, int64(limit))
	if err := s.commit(ctx, Transaction{Calls: []Call{call}}, func() { deleted = 0 }); err != nil {
		return 0, err
	}
	return deleted, nil
}

// Transact runs fn in a serializable, durable transaction, and again whenever the
// database reports a conflict. An error or a panic in fn undoes it, as does a
// statement that fails. If the commit itself fails, it may still have happened.
func (s *Store) Transact(ctx context.Context, fn func(ctx context.Context, tx protocol.Tx) error) error {
	return s.commit(ctx, Transaction{Join: s.strictly(fn)}, nil)
}

func compareKeys(a, b protocol.Key) int { return bytes.Compare(a[:], b[:]) }
