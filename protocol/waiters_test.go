package protocol_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
)

func TestTheLosersOfARaceHearAsSoonAsTheWinner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const takes = 5*time.Second + time.Microsecond
		engine, err := protocol.New(protocol.Config{Store: memory.New(nil)})
		require.NoError(t, err)
		op, err := protocol.Register(engine, protocol.Action[string, string]{
			Kind: "echo",
			Execute: func(_ context.Context, call protocol.Call[string]) (protocol.Effect[string], error) {
				time.Sleep(takes * time.Duration(len(call.Request)))
				return protocol.Effect[string]{Result: call.Request}, nil
			},
		})
		require.NoError(t, err)

		began := time.Now()
		for i := range 24 {
			id := []string{"a", "bb"}[i%2]
			go func() {
				result, err := op.Do(t.Context(), "scope", id, id)
				assert.NoError(t, err)
				assert.Equal(t, id, result.Value)
				assert.Equal(t, takes*time.Duration(len(id)), time.Since(began))
			}()
		}
		time.Sleep(time.Second)
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = op.Do(brief, "scope", "a", "a")
		require.ErrorIs(t, err, protocol.ErrPending, "one caller leaves early, and the others must still hear")
		time.Sleep(time.Minute)
		assert.Zero(t, protocol.KeysWaitedFor(engine), "the last waiter to leave takes its key along")
	})
}
