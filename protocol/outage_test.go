package protocol_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// failFor makes the provider give this answer for so long, and starts the intent.
func (r *rig) failFor(d time.Duration, err error) {
	until := r.now.Add(d)
	r.config.Patience = time.Nanosecond
	r.action.Execute = func(ctx context.Context, c call) (effect, error) {
		if r.now.Before(until) {
			r.script = []behaviour{answer(err)}
		}
		return r.execute(ctx, c)
	}
	_, err = r.do()
	require.ErrorIs(r, err, protocol.ErrPending)
}

func TestAnOutageNeedsNoPerson(t *testing.T) {
	for name, tc := range map[string]struct {
		declared protocol.Guarantees
		answer   error
		lasts    time.Duration
	}{
		"a minute of 503s":             {keyed, errDown, time.Minute},
		"503s almost to the key's end": {keyed, errDown, 59 * time.Minute},
		"a minute of 429s":             {protocol.Guarantees{}, errBusy, time.Minute},
		"two days of 429s":             {protocol.Guarantees{}, errBusy, 2 * day},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tc.declared)
			r.failFor(tc.lasts, tc.answer)
			r.sweepFor(2 * tc.lasts)
			r.requirePaidOnce()
			assert.NotContains(t, r.transitions(), protocol.TransitionEscalated)
			assert.Less(t, len(r.sent), 70)
		})
	}
}

func TestAnOutageThatDoesNotEndReachesAPerson(t *testing.T) {
	r := newRig(t, protocol.Guarantees{})
	r.failFor(4*day+time.Minute, errBusy)
	r.sweepFor(4 * day)
	require.Equal(t, protocol.StatusEscalated, r.intent().Status)
	assert.Contains(t, r.intent().Reason, "busy")

	r.mustResolve(protocol.RulingRetry, "")
	r.sweepFor(day)
	r.requirePaidOnce()
}

func TestAStoredRefusalProvesEarlierAttemptsUnderItsKey(t *testing.T) {
	declined := &protocol.Refusal{Err: errors.New("declined"), Stored: true}
	r := newRig(t, keyed)
	r.action.Verify = nil
	_, err := r.do(loseRequest, answer(declined))
	require.ErrorIs(t, err, protocol.ErrNotApplied)

	r = newRig(t, keyed)
	r.mustDo(loseRequest, answer(errStoredBusy))
	assert.Equal(t, []string{"-0", "-0", "-1"}, r.providerKeys())

	r = newRig(t, protocol.Guarantees{UniqueName: true}) // no key, so no proof
	r.requireEscalated("declined", loseRequest, answer(declined))

	r = newRig(t, keyed) // the answer came from a key that may have expired
	r.config.Patience = day
	r.requireEscalated("declined", loseRequest, func(r *rig, _ call) (effect, error) {
		r.pass(time.Hour)
		return effect{}, declined
	})
}

func TestRetryAfterIsHonouredInDoubtToo(t *testing.T) {
	r := newRig(t, keyed)
	r.mustDo(answer(&protocol.Doubt{Err: errDown, RetryAfter: time.Minute}))
	assert.Equal(t, time.Minute, r.sentAt[1].Sub(r.sentAt[0]))
	assert.Equal(t, protocol.GroundDeduplication, r.grounds()[1])

	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		" 120": 2 * time.Minute, "Tue, 01 Jan 2030 00:01:00 GMT": time.Minute,
		"Tuesday, 01-Jan-30 00:01:00 GMT": time.Minute, "Tue Jan  1 00:01:00 2030": time.Minute,
		"Mon, 31 Dec 2029 00:00:00 GMT": 0, "": 0, "-1": 0, "soon": 0, "99999999999999999999": 0,
	} {
		assert.Equal(t, want, protocol.ParseRetryAfter(value, now), value)
	}
}

func TestARedeliveredJobLearnsTheRefusalsCode(t *testing.T) {
	r := newRig(t, keyed)
	_, _ = r.do(answer(&protocol.Refusal{Err: errors.New("declined"), Code: "card_declined"}))
	_, err := r.do()
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	require.True(t, ok)
	assert.Equal(t, "card_declined", refusal.Code)
	assert.EqualError(t, refusal, "refused: declined")
}

func TestAttemptsThatKillTheirProcessBackOffToo(t *testing.T) {
	r := newRig(t, protocol.Guarantees{KeyLifetime: protocol.Forever})
	r.config.Patience = day
	for range 12 {
		r.crash(crashBefore)
	}
	assert.Equal(t, 100*time.Millisecond<<10, r.sentAt[11].Sub(r.sentAt[10]))
}

func TestAPauseLongerThanTheRetriesReachesAPersonAtOnce(t *testing.T) {
	r := newRig(t, keyed)
	r.requireEscalated("within 72h", answer(&protocol.Refusal{Temporary: true, RetryAfter: 365 * day}))
}
