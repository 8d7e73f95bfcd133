package stores_test

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/memory"
)

// TestAgainstMemory gives random calls to a real store and to the memory store, on
// which the explorer's verdicts rest, and requires the same answers.
func TestAgainstMemory(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		db := enginetest.Open(t, dbtest.Scratch(t, server))
		rapid.Check(t, func(t *rapid.T) {
			// Each run has scopes and kinds of its own in the one database.
			run := rand.Text()
			m := &machine{real: db, scopes: []string{run + "a", run + "b"}, kinds: []string{run + "k", run + "l"}, latest: make(map[protocol.Key]protocol.Intent)}
			m.model = memory.New(func() time.Time { return m.now })
			defer m.retire(t)
			t.Repeat(map[string]func(*rapid.T){
				"create": m.write, "update": m.write, "update again": m.write, "reschedule": m.reschedule, "decay": m.decay,
				"read": m.read, "list": m.list, "due": m.due, "recall": m.recall,
			})
			for id := range intents {
				m.compare(t, m.intent(id).Key)
			}
		})
	})
}

const intents = 4

var (
	statuses  = rapid.SampledFrom([]protocol.Status{protocol.StatusApplied, protocol.StatusPending, protocol.StatusNotApplied, protocol.StatusEscalated})
	resources = []string{"x", "y"}
	models    = rapid.SampledFrom([]string{"m", "m", "n"})
	ids       = rapid.IntRange(0, intents-1)
	// Nothing falls due or expires while a run lasts, other than at once.
	spans = rapid.SampledFrom([]time.Duration{0, time.Microsecond, time.Hour})
	dues  = rapid.SampledFrom([]time.Time{{}, time.Unix(1e9, 0).UTC(), time.Unix(1e9, 5000).UTC(), time.Unix(1e10, 0).UTC()})

	errJoin = errors.New("join failed")
)

type machine struct {
	real, model   protocol.Store
	scopes, kinds []string
	// now is the model's clock, which follows the real store's.
	now    time.Time
	latest map[protocol.Key]protocol.Intent
}

func (m *machine) intent(id int) protocol.Intent {
	in := protocol.Intent{Scope: m.scopes[id/3], Kind: m.kinds[id%2], ID: strconv.Itoa(id), Request: []byte(`{}`)}
	in.Key = protocol.NewKey(in.Scope, in.Kind, in.ID)
	if latest, ok := m.latest[in.Key]; ok {
		return latest
	}
	return in
}

func (m *machine) drawWrite(t *rapid.T) protocol.Write {
	in := m.intent(ids.Draw(t, "intent"))
	if in.Version == 0 {
		for _, id := range rapid.SliceOfN(ids, 0, 2).Draw(t, "cites") {
			in.Cites = append(in.Cites, m.intent(id).Key)
		}
	}
	in.Status, in.Due, in.Reason = statuses.Draw(t, "status"), dues.Draw(t, "due"), rapid.StringN(0, 4, -1).Draw(t, "reason")
	in.Version = max(0, in.Version+rapid.SampledFrom([]int64{0, 0, 0, 0, -1, 1}).Draw(t, "version off by"))
	w := protocol.Write{Intent: in, Event: protocol.Event{Detail: in.Reason}, Renew: rapid.Bool().Draw(t, "renew"), Lease: spans.Draw(t, "lease")}
	for _, resource := range resources {
		if amount := rapid.SampledFrom([]int64{0, 1, -5, math.MaxInt64}).Draw(t, "delta"); amount != 0 {
			w.Deltas = append(w.Deltas, protocol.Delta{Resource: resource, Amount: amount})
		}
		if order := rapid.Int64Range(-1, 2).Draw(t, "order"); order >= 0 {
			w.Assignments = append(w.Assignments, protocol.Assignment{Resource: resource, Value: strconv.FormatInt(in.Version, 10), Order: order})
		}
	}
	if rapid.Bool().Draw(t, "memory") {
		// Each intent has vectors of its own, so there are no ties.
		seed := 10*int(in.ID[0]) + rapid.IntRange(0, 2).Draw(t, "vector")
		w.Memory = &protocol.NewMemory{Text: strconv.Itoa(seed), Model: models.Draw(t, "model"), Vector: gaussian(seed), TTL: spans.Draw(t, "ttl")}
	}
	if join := rapid.IntRange(0, 4).Draw(t, "join"); join > 2 {
		w.Join = func(context.Context, protocol.Tx) error { return []error{nil, errJoin}[join-3] }
	}
	return w
}

func (m *machine) write(t *rapid.T) {
	w := m.drawWrite(t)
	got, err := m.real.Write(t.Context(), w)
	if err == nil {
		m.now, m.latest[got.Key] = got.UpdatedAt, got
	}
	want, wantErr := m.model.Write(t.Context(), w)
	same(t, want, wantErr)(got, err)
	// Both clocks move past the shortest span.
	for err == nil && !m.now.After(got.UpdatedAt.Add(time.Microsecond)) {
		in, err := m.real.Get(t.Context(), got.Key)
		require.NoError(t, err)
		m.now = in.ReadAt
	}
}

// same returns a check that another answer is this one, or the same kind of error.
func same[T any](t *rapid.T, want T, wantErr error) func(T, error) {
	return func(got T, err error) {
		require.Equal(t, wantErr == nil, err == nil, "want error %v, got %v", wantErr, err)
		for _, kind := range []error{protocol.ErrStale, protocol.ErrNotFound, protocol.ErrInvalid, errJoin} {
			require.Equal(t, errors.Is(wantErr, kind), errors.Is(err, kind), "want error %v, got %v", wantErr, err)
		}
		require.Equal(t, want, got)
	}
}

// ask puts one question to both stores.
func ask[T any](t *rapid.T, m *machine, question func(protocol.Store) (T, error)) {
	want, err := question(m.model)
	same(t, want, err)(question(m.real))
}

func unread(intents []protocol.Intent, err error) ([]protocol.Intent, error) {
	for i := range intents {
		intents[i].ReadAt = time.Time{}
	}
	return append([]protocol.Intent{}, intents...), err
}

func (m *machine) read(t *rapid.T) { m.compare(t, m.intent(ids.Draw(t, "intent")).Key) }

func (m *machine) compare(t *rapid.T, key protocol.Key) {
	ask(t, m, func(s protocol.Store) ([]protocol.Intent, error) {
		in, err := s.Get(t.Context(), key)
		return unread([]protocol.Intent{in}, err)
	})
	ask(t, m, func(s protocol.Store) ([]protocol.Event, error) { return s.History(t.Context(), key) })
	ask(t, m, func(s protocol.Store) (protocol.Memory, error) { return s.Memory(t.Context(), key) })
	for _, resource := range resources {
		ask(t, m, func(s protocol.Store) (protocol.State, error) {
			return s.State(t.Context(), m.latest[key].Scope, resource)
		})
	}
}

func (m *machine) reschedule(t *rapid.T) {
	in, due := m.intent(ids.Draw(t, "intent")), dues.Draw(t, "due")
	in.Version -= rapid.Int64Range(0, 1).Draw(t, "versions behind")
	ask(t, m, func(s protocol.Store) (bool, error) { return true, s.Reschedule(t.Context(), in.Key, in.Version, due) })
}

func (m *machine) decay(t *rapid.T) {
	ask(t, m, func(s protocol.Store) (int, error) { return s.Decay(t.Context(), intents) })
}

// retire leaves nothing for the next run's decay.
func (m *machine) retire(t *rapid.T) {
	_, err := m.real.Decay(context.Background(), intents)
	require.NoError(t, err)
}

func (m *machine) list(t *rapid.T) {
	filter := protocol.Filter{NewestFirst: rapid.Bool().Draw(t, "newest first"), Limit: rapid.IntRange(0, 2).Draw(t, "limit")}
	if rapid.Bool().Draw(t, "by scope") {
		filter.Scope = rapid.SampledFrom(m.scopes).Draw(t, "scope")
	} else {
		filter.Kind = rapid.SampledFrom(m.kinds).Draw(t, "kind")
	}
	if rapid.Bool().Draw(t, "by status") {
		filter.Status = statuses.Draw(t, "status")
	}
	if rapid.Bool().Draw(t, "continued") {
		filter.After = m.intent(ids.Draw(t, "after")).Key
	}
	ask(t, m, func(s protocol.Store) ([]protocol.Intent, error) { return unread(s.List(t.Context(), filter)) })
}

func (m *machine) due(t *rapid.T) {
	kinds, limit := rapid.SliceOfN(rapid.SampledFrom(m.kinds), 0, 3).Draw(t, "kinds"), rapid.IntRange(0, intents).Draw(t, "limit")
	// Intents that are due at the same time may come in any order.
	ask(t, m, func(s protocol.Store) ([]time.Time, error) {
		due, err := s.Due(t.Context(), kinds, limit)
		times := []time.Time{}
		for _, in := range due {
			require.True(t, slices.Contains(kinds, in.Kind))
			times = append(times, in.Due)
		}
		return times, err
	})
}

func (m *machine) recall(t *rapid.T) {
	query := protocol.Query{Scope: rapid.SampledFrom(m.scopes).Draw(t, "scope"), Model: models.Draw(t, "model"),
		Vector: gaussian(rapid.IntRange(0, 3).Draw(t, "vector")), Limit: rapid.IntRange(0, 3).Draw(t, "limit")}
	ask(t, m, func(s protocol.Store) ([]protocol.Memory, error) {
		matches, err := s.Recall(t.Context(), query)
		memories := []protocol.Memory{}
		for _, match := range matches {
			memories = append(memories, match.Memory)
		}
		return memories, err
	})
}
