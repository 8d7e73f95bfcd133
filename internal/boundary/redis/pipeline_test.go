package redis

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
)

func TestAFaultComesBetweenTheCommandsOfAPipeline(t *testing.T) {
	t.Parallel()
	for kind, want := range map[faults.Kind]string{faults.LoseReply: "1", faults.KillAfter: "1", faults.KillBefore: ""} {
		rig := open(t)
		rig.Host.Strike(boundarytest.Strike{Step: "INCR b", Kind: kind})
		w := dial(t, rig.Env)
		w.send("INCR a", "INCR b", "INCR c")
		assert.Equal(t, []frame{":1\r\n", ""}, []frame{w.read(), w.read()})
		assert.Equal(t, []string{"1", want, ""}, dial(t, rig.Env).do("MGET a b c").texts(), kind)
	}
}

func TestAHeldCommandFindsThoseBeforeItDoneAndThoseAfterItUnsent(t *testing.T) {
	t.Parallel()
	rig := open(t)
	reached, release := make(chan bool, 2), make(chan bool)
	defer close(release)
	hold := func() error {
		reached <- true
		<-release
		return nil
	}
	rig.Host.Strike(boundarytest.Strike{Step: "INCR b", InEnter: hold, InLeave: hold})
	w, other := dial(t, rig.Env), dial(t, rig.Env)
	w.send("INCR a", "INCR b", "INCR c")
	for _, want := range []string{"", "1"} {
		<-reached
		assert.Equal(t, []string{"1", want, ""}, other.do("MGET a b c").texts())
		_, err := io.WriteString(w.conn, string(encode("ECHO", strings.Repeat("x", 16<<20))))
		require.NoError(t, err, "the client is read meanwhile")
		rig.AwaitQuiet(1)
		release <- true
	}
}

// sparing promises to spare every step, and notes the most calls that were open at once.
type sparing struct {
	boundarytest.Host
	mu         sync.Mutex
	open, most int
}

func (*sparing) Spares(faults.Step) bool { return true }

func (h *sparing) add(calls int) (most int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open += calls
	h.most = max(h.most, h.open)
	return h.most
}

func (h *sparing) Enter(step faults.Step) (faults.Kind, error) {
	h.add(1)
	return h.Host.Enter(step)
}

func (h *sparing) Leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	h.add(-1)
	return h.Host.Leave(step, fault, outcome)
}

func dialSparing(t *testing.T) (*sparing, wire) {
	host := &sparing{}
	env, err := open(t).Instance.Attach(host)
	require.NoError(t, err)
	return host, dial(t, env)
}

func TestSparedCommandsGoTogetherAndEachIsAStep(t *testing.T) {
	t.Parallel()
	host, w := dialSparing(t)
	assert.Equal(t, "1", w.do("SET a 1", "SET a:x 1 XX", "PING", "INCR b", "GET b").text())
	assert.Equal(t, 4, host.add(0))
	var steps []string
	for _, call := range host.Calls() {
		steps = append(steps, fmt.Sprint(call.Step.Name, " ", !call.Outcome.Unchanged))
	}
	assert.Equal(t, []string{"SET a true", "SET a:x false", "INCR b true", "GET b false"}, steps)
}

func TestABatchIsBounded(t *testing.T) {
	t.Parallel()
	host, w := dialSparing(t)
	w.do(slices.Repeat([]string{"GET k"}, 2*maxBatchCalls)...)
	assert.Equal(t, maxBatchCalls, host.add(0))

	// With its questions, each of these is over 1 KiB.
	host, w = dialSparing(t)
	w.do(slices.Repeat([]string{"SETNX k " + strings.Repeat("x", 950)}, 16)...)
	assert.Less(t, host.add(0), 16)
}

func TestAFaultThatBeganElsewhereKeepsItsPlaceInABatch(t *testing.T) {
	t.Parallel()
	host, w := dialSparing(t)
	host.Strike(boundarytest.Strike{Step: "INCR b", Kind: faults.Outage})
	w.send("INCR a", "INCR b", "MGET a b")
	assert.Equal(t, []frame{":1\r\n", refusals[faults.Outage]}, []frame{w.read(), w.read()})
	assert.Equal(t, []string{"1", ""}, w.read().texts())
}

func TestNoReplyFollowsOneThatIsDropped(t *testing.T) {
	t.Parallel()
	host, w := dialSparing(t)
	host.Strike(boundarytest.Strike{Step: "INCR b", InLeave: func() error { return faults.ErrKilled }})
	host.Strike(boundarytest.Strike{Step: "INCR d", Kind: faults.Outage})
	w.send("INCR a", "INCR b", "INCR c", "INCR d")
	assert.Equal(t, []frame{":1\r\n", ""}, []frame{w.read(), w.read()})
}

func TestAScriptIsAWriteOnlyWhereItMayWrite(t *testing.T) {
	t.Parallel()
	rig := open(t)
	if dial(t, rig.Env).do(`EVAL "return 1" 0`, `EVAL_RO "return 1" 0`).isError() {
		t.Skip("EVAL_RO needs Redis 7")
	}
	assert.False(t, last(rig.Host).Step.Writes)
}

func TestAPipelineMayBeWrittenWholeBeforeItIsRead(t *testing.T) {
	t.Parallel()
	w, value := dial(t, open(t).Env), strings.Repeat("x", 1<<20)
	replies, err := w.ask(slices.Repeat([]frame{encode("ECHO", value)}, 24)...)
	require.NoError(t, err)
	assert.True(t, replies[23].text() == value)
}
