package sqlstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
)

// write is a protocol.Write with its JSON encoded and its vector sketched, which each caller does for itself.
type write struct {
	protocol.Write
	// key is boxed once, for all the rows that have it.
	key      any
	progress []byte
	event    string
	sketch   Sketch
}

// Write implements [protocol.Store].
func (s *Store) Write(ctx context.Context, given protocol.Write) (protocol.Intent, error) {
	switch w, err := newWrite(given); {
	case err != nil:
		return protocol.Intent{}, err
	case w.Join != nil:
		return s.writeAlone(ctx, w)
	case w.Intent.Version == 0:
		return s.creations.write(ctx, w)
	default:
		return s.updates.write(ctx, w)
	}
}

func newWrite(given protocol.Write) (*write, error) {
	w := &write{Write: given}
	w.key = w.Intent.Key[:]
	return w, w.encode()
}

func (w *write) encode() (err error) {
	if err := rules.CheckWrite(&w.Write); err != nil {
		return err
	}
	if w.progress, err = marshal(&w.Intent.Progress); err != nil {
		return fmt.Errorf("%w: progress: %w", protocol.ErrInvalid, err)
	}
	if w.Memory != nil {
		w.sketch = sketchOf(w.Memory.Vector)
	}
	w.Event.Version, w.Event.Status = w.Intent.Version+1, w.Intent.Status
	event, err := marshal(storedEvent{Event: &w.Event})
	w.event = " " + string(event)
	return err
}

// size is roughly how many bytes the write sends.
func (w *write) size() int {
	const fixed = 500 // keys, times, lengths and the sketch
	size := fixed + len(w.Intent.ID) + len(w.progress) + len(w.event) + len(w.Intent.Request) + 100*(len(w.Deltas)+len(w.Intent.Cites))
	for _, a := range w.Assignments {
		size += len(a.Resource) + len(a.Value)
	}
	if w.Memory != nil {
		size += len(w.Memory.Text) + 4*len(w.Memory.Vector)
	}
	return size
}

func (s *Store) writeAlone(ctx context.Context, w *write) (protocol.Intent, error) {
	b := s.newBatch([]*write{w})
	t := Transaction{Calls: b.calls, Size: b.size}
	if w.Join != nil {
		t.Join = s.strictly(func(ctx context.Context, tx protocol.Tx) error {
			if _, err := b.result(w); err != nil {
				return err
			}
			if err := w.Join(ctx, tx); err != nil {
				return fmt.Errorf("join: %w", err)
			}
			return nil
		})
	}
	if err := s.commit(ctx, t, b.reset); err != nil {
		return protocol.Intent{}, err
	}
	return b.result(w)
}

// batch is the statements for writes to different intents, and their results.
type batch struct {
	calls []Call
	size  int
	// times holds what the database set, for each write that was not stale.
	times map[protocol.Key]*times
}

type times struct {
	key                             protocol.Key
	created, updated, deadline, due time.Time
}

func (s *Store) newBatch(writes []*write) *batch {
	// One order for all processes keeps them from locking rows crosswise.
	slices.SortFunc(writes, func(a, b *write) int { return compareKeys(a.Intent.Key, b.Intent.Key) })
	r := rows{id: rand.Int64()}
	b := &batch{times: make(map[protocol.Key]*times, len(writes))}
	for _, w := range writes {
		b.size += w.size()
		r.addTransition(w)
		r.addState(w)
		r.addMemory(w)
	}

	if s.sql.Commit.Many != "" && r.chainable() {
		b.calls = append(b.calls, s.sql.Commit.callMany(b.scanTimes, r.update, r.add, r.remember))
		r.update, r.add, r.remember = nil, nil, nil
	}
	b.calls = s.sql.Create.appendCalls(b.calls, r.create, b.scanTimes)
	b.calls = s.sql.Update.appendCalls(b.calls, r.update, b.scanTimes)
	b.calls = s.sql.Hold.appendCalls(b.calls, r.hold, nil)
	b.calls = s.sql.Release.appendCalls(b.calls, r.release, nil)
	b.calls = s.sql.Remember.appendCalls(b.calls, r.remember, nil)
	b.calls = s.sql.Retime.appendCalls(b.calls, r.retime, nil)
	// State goes last: its rows are the contended ones, and so are locked for least time.
	b.calls = s.sql.Add.appendCalls(b.calls, r.add, nil)
	for _, round := range r.assign {
		b.calls = s.sql.Assign.appendCalls(b.calls, round, nil)
	}
	return b
}

func (b *batch) reset() { clear(b.times) }

func (b *batch) scanTimes(row protocol.Row) error {
	t := new(times)
	err := row.Scan(KeyInto(&t.key), timeInto(&t.created), timeInto(&t.updated), timeInto(&t.deadline), timeInto(&t.due))
	b.times[t.key] = t
	return err
}

func (b *batch) result(w *write) (protocol.Intent, error) {
	in := w.Intent
	t, written := b.times[in.Key]
	if !written {
		return protocol.Intent{}, protocol.ErrStale
	}
	in.Version++
	in.CreatedAt, in.UpdatedAt, in.ReadAt, in.Deadline, in.Due = t.created, t.updated, t.updated, t.deadline, t.due
	return in, nil
}

// rows holds a batch's input to each statement, in the order of that statement's columns.
type rows struct {
	// id marks the intents that this batch writes.
	id                                                   any
	create, update, add, remember, hold, release, retime [][]any
	// assign has rounds, because one statement cannot change a row twice.
	assign  [][][]any
	rounds  map[[2]string]int
	retimed map[protocol.Key]bool
	// expiring says that a memory has a TTL.
	expiring bool
}

// chainable reports whether Statements.Commit is right for the batch, and worth its arrays.
func (r *rows) chainable() bool {
	return len(r.create) == 0 && len(r.update) > 1 && len(r.add) > 0 && len(r.remember) > 0 && !r.expiring
}

func (r *rows) addTransition(w *write) {
	in := &w.Intent
	row := append(make([]any, 0, len(create.columns)), w.key, r.id, in.Version, string(in.Status), w.progress,
		w.event, span(w.Lease, w.Renew), in.Deadline, in.Due)
	if in.Version == 0 {
		r.create = append(r.create, append(row, in.Scope, in.Kind, in.ID, []byte(in.Request), packKeys(in.Cites)))
	} else {
		r.update = append(r.update, row)
	}
}

func (r *rows) addState(w *write) {
	for _, d := range w.Deltas {
		r.add = append(r.add, []any{w.key, r.id, w.Intent.Scope, d.Resource, d.Amount})
	}
	for _, a := range w.Assignments {
		if r.rounds == nil {
			r.rounds = make(map[[2]string]int)
		}
		resource := [2]string{w.Intent.Scope, a.Resource}
		round := r.rounds[resource]
		r.rounds[resource]++
		if round == len(r.assign) {
			r.assign = append(r.assign, nil)
		}
		r.assign[round] = append(r.assign[round], []any{w.key, r.id, w.Intent.Scope, a.Resource, a.Value, a.Order})
	}
}

func (r *rows) addMemory(w *write) {
	in := &w.Intent
	if m := w.Memory; m != nil {
		r.expiring = r.expiring || m.TTL != 0
		r.remember = append(r.remember, []any{w.key, r.id, in.Scope, m.Model, m.Text, span(m.TTL, m.TTL != 0), w.sketch, m.Vector})
	} else if in.Version > 0 {
		r.addRetime(in.Key)
	}
	for _, cited := range in.Cites {
		if row := []any{w.key, r.id, cited[:]}; in.Status.Final() {
			r.release = append(r.release, row)
		} else {
			r.hold = append(r.hold, row)
		}
		r.addRetime(cited)
	}
}

func (r *rows) addRetime(key protocol.Key) {
	if r.retimed == nil {
		r.retimed = make(map[protocol.Key]bool)
	}
	if !r.retimed[key] {
		r.retimed[key] = true
		r.retime = append(r.retime, []any{key[:]})
	}
}
