package protocol_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// This file sorts first, so that an engine on the wrong clock fails here, and does not sleep through a later test.
func TestTheEngineUsesTheClockThatItIsGiven(t *testing.T) {
	r := newRig(t, provable)
	r.action.Execute = func(ctx context.Context, _ call) (effect, error) {
		assert.Equal(t, timeout, ctx.Value(timeoutKey{}))
		return r.land(), nil
	}
	r.mustDo()
}

func TestWhatIsExactlyAtALimitIsKeptWhole(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.action.Recheck = 10 * 365 * day
	_, op := r.start()
	evidence := strings.Repeat("e", 4096)
	r.script = []behaviour{func(*rig, call) (effect, error) { return effect{Evidence: evidence}, nil }}
	result, err := op.Do(t.Context(), "shop", "big", order{Trace: strings.Repeat("t", 1<<20-len(`{"Cents":0,"Trace":""}`))})
	require.NoError(t, err)
	assert.Len(t, result.Intent.Request, 1<<20)
	assert.Equal(t, evidence, result.Intent.Effects[0].Evidence)

	r.requireEscalated("attempt 1", loseRequest)
	_, err = r.resolve(protocol.RulingApplied, `"`+strings.Repeat("r", 1<<20-1)+`"`)
	require.ErrorIs(t, err, protocol.ErrInvalid)
	r.mustResolve(protocol.RulingApplied, `"`+strings.Repeat("r", 1<<20-2)+`"`)
}

func TestAQueryAsksForOneToAThousand(t *testing.T) {
	vector := make(protocol.Vector, protocol.Dimensions)
	vector[protocol.Dimensions-1] = 1
	for limit, valid := range map[int]bool{0: false, 1: true, protocol.MaxRecall: true, protocol.MaxRecall + 1: false} {
		assert.Equal(t, valid, protocol.Query{Vector: vector, Limit: limit}.Validate() == nil, limit)
	}
}

func TestAbsenceNeedsAllThreeBounds(t *testing.T) {
	for g, proves := range map[protocol.Guarantees]bool{
		{Landing: 1, Lag: 1, Retention: day}: true,
		{Lag: 1, Retention: day}:             false,
		{Landing: 1, Retention: day}:         false,
		{Landing: 1, Lag: 1}:                 false,
	} {
		assert.Equal(t, proves, g.ProvesAbsence(time.Hour, time.Hour), g)
	}
}

func TestAStoredResultOfAnotherTypeIsAnError(t *testing.T) {
	r := newRig(t, provable)
	r.mustDo()
	engine, err := protocol.New(r.config)
	require.NoError(t, err)
	op, err := protocol.Register(engine, protocol.Action[order, int]{Kind: "pay", Execute: func(context.Context, call) (protocol.Effect[int], error) {
		return protocol.Effect[int]{}, errDown
	}})
	require.NoError(t, err)
	result, err := op.Do(t.Context(), "shop", "order-1", order{Cents: 100})
	require.ErrorContains(t, err, "does not fit")
	assert.Equal(t, protocol.Applied, result.Verdict)
}
