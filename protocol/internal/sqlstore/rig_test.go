package sqlstore_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/internal/sqlstore"
)

func onEachEngine(t *testing.T, test func(t *testing.T, target string)) {
	enginetest.Each(t, func(t *testing.T, server string) { test(t, dbtest.Scratch(t, server)) })
}

type commitFunc func(context.Context, sqlstore.Transaction) error

// spy is a real driver with a test's code around its calls.
type spy struct {
	sqlstore.Driver
	read   func([]sqlstore.Call)
	commit func(ctx context.Context, t sqlstore.Transaction, commit commitFunc) error
}

func (s spy) on(store protocol.Store) {
	sqlstore.Intercept(store, func(d sqlstore.Driver) sqlstore.Driver { s.Driver = d; return s })
}

func (s spy) Read(ctx context.Context, calls []sqlstore.Call) error {
	if s.read != nil {
		s.read(calls)
	}
	return s.Driver.Read(ctx, calls)
}

func (s spy) Commit(ctx context.Context, t sqlstore.Transaction) error {
	return s.commit(ctx, t, s.Driver.Commit)
}

func intent(i int) protocol.Intent {
	id := strconv.Itoa(i)
	return protocol.Intent{Key: protocol.NewKey("shop", "refund", id), Scope: "shop", Kind: "refund", ID: id, Status: protocol.StatusPending}
}

// adding creates intent i, and adds to the resource "account".
func adding(i int, amount int64) protocol.Write {
	return protocol.Write{Intent: intent(i), Deltas: []protocol.Delta{{Resource: "account", Amount: amount}}}
}

func total(t *testing.T, store protocol.Store) int64 {
	t.Helper()
	state, err := store.State(t.Context(), "shop", "account")
	require.NoError(t, err)
	return state.Total
}
