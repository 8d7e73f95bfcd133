package presence_test

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/presence"
)

var start = time.Date(2026, 5, 1, 8, 0, 0, 0, time.UTC)

func at(id string, seconds int) presence.Signal {
	return presence.Signal{AgentID: id, EmittedAt: start.Add(time.Duration(seconds) * time.Second), Status: presence.Active}
}

func list(t *testing.T, b presence.Board) presence.Roster {
	t.Helper()
	roster, err := b.List(t.Context())
	require.NoError(t, err)
	return roster
}

func ids(r presence.Roster) (out []string) {
	for _, s := range r.Agents {
		out = append(out, s.Signal.AgentID)
	}
	return out
}

// eachBoard runs a test on every transport, with room for two agents and a clock in seconds.
func eachBoard(t *testing.T, test func(t *testing.T, b presence.Board, clock *atomic.Int64)) {
	for _, kind := range []string{"registry", "dir", "http"} {
		t.Run(kind, func(t *testing.T) {
			var clock atomic.Int64
			o := presence.Options{Window: time.Minute, MaxAgents: 2, Now: func() time.Time { return start.Add(time.Duration(clock.Load()) * time.Second) }}
			var b presence.Board = presence.NewRegistry(o)
			switch kind {
			case "dir":
				b = presence.NewDir(filepath.Join(t.TempDir(), "new"), o)
			case "http":
				server := httptest.NewServer(presence.Handler(b))
				defer server.Close()
				b = presence.Client{URL: server.URL}
			}
			test(t, b, &clock)
		})
	}
}

func TestOnlyTheNewestSignalIsKept(t *testing.T) {
	eachBoard(t, func(t *testing.T, b presence.Board, _ *atomic.Int64) {
		var wg sync.WaitGroup
		for i := range 12 {
			wg.Go(func() { assert.NoError(t, b.Emit(t.Context(), at("../a", -i))) })
		}
		wg.Wait()
		require.NoError(t, b.Emit(t.Context(), at("../a", -5)))
		assert.Equal(t, []presence.Sighting{{Signal: at("../a", 0), Present: true}}, list(t, b).Agents)
	})
}

func TestWindowAndSkew(t *testing.T) {
	eachBoard(t, func(t *testing.T, b presence.Board, clock *atomic.Int64) {
		var invalid *presence.InvalidError
		require.ErrorAs(t, b.Emit(t.Context(), at("a", 31)), &invalid)
		assert.Equal(t, "emitted_at", fields(invalid.Problems))
		require.NoError(t, b.Emit(t.Context(), at("a", 30)))
		clock.Store(90)
		assert.Equal(t, []string{"a"}, ids(list(t, b).Present()))
		clock.Store(91)
		assert.Empty(t, ids(list(t, b).Present()))
		assert.Equal(t, 61*time.Second, list(t, b).Agents[0].Age())
	})
}

func TestAFullBoardDropsOnlyAbsentAgents(t *testing.T) {
	eachBoard(t, func(t *testing.T, b presence.Board, clock *atomic.Int64) {
		require.NoError(t, b.Emit(t.Context(), at("b", -10)))
		require.NoError(t, b.Emit(t.Context(), at("c", -5)))
		require.ErrorIs(t, b.Emit(t.Context(), at("a", 0)), presence.ErrFull)
		require.NoError(t, b.Emit(t.Context(), at("b", 0)))
		clock.Store(100)
		require.NoError(t, b.Emit(t.Context(), at("a", 100)))
		assert.Equal(t, []string{"a", "b"}, ids(list(t, b)))
	})
}

func TestDirReadsOthersFilesAndNeverDeletesThem(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(path, "python.json"), []byte(full), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(path, "torn.json"), []byte(full[:20]), 0o600))
	dir := presence.NewDir(path, presence.Options{MaxAgents: 1})
	require.NoError(t, dir.Emit(t.Context(), at("b", 1)))
	require.NoError(t, dir.Emit(t.Context(), at("c", 2)))
	roster := list(t, dir)
	assert.Equal(t, []string{"a", "c"}, ids(roster))
	require.Len(t, roster.Skipped, 1)
	assert.Contains(t, roster.Skipped[0], "torn.json")

	_, err := presence.NewDir(filepath.Join(path, "typo"), presence.Options{}).List(t.Context())
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestHandlerRefusals(t *testing.T) {
	registry := presence.NewRegistry(presence.Options{})
	for _, c := range []struct {
		method, body, site string
		want               int
	}{
		{http.MethodPost, "{}", "", http.StatusBadRequest},
		{http.MethodPost, full, "cross-site", http.StatusForbidden},
		{http.MethodDelete, "", "", http.StatusMethodNotAllowed},
	} {
		req, w := httptest.NewRequest(c.method, "/", strings.NewReader(c.body)), httptest.NewRecorder()
		req.Header.Set("Sec-Fetch-Site", c.site)
		presence.Handler(registry).ServeHTTP(w, req)
		assert.Equal(t, c.want, w.Code)
	}
	assert.Empty(t, list(t, registry).Agents)
}

func TestClientDoesNotTakeAnotherServiceForABoard(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer server.Close()
	_, err := presence.Client{URL: server.URL}.List(t.Context())
	assert.ErrorContains(t, err, "not a roster")
	assert.ErrorContains(t, presence.Client{URL: server.URL}.Emit(t.Context(), at("a", 0)), "status 200")
}

// stallsOnce hangs on its first signal.
type stallsOnce struct {
	presence.Board
	stalled atomic.Bool
}

func (s *stallsOnce) Emit(ctx context.Context, signal presence.Signal) error {
	if !s.stalled.Swap(true) {
		<-ctx.Done()
		return errors.New("stalled")
	}
	return s.Board.Emit(ctx, signal)
}

func TestHeartbeatOutlivesAStallAndEndsInAbsence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := &stallsOnce{Board: presence.NewRegistry(presence.Options{})}
		var failures atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		beat := presence.Heartbeat{
			AgentID: "a", To: board, OnError: func(error) { failures.Add(1) },
			State: func() (presence.Status, *presence.Continuity) { return presence.Idle, presence.WithoutContext() },
		}
		go func() { assert.NoError(t, beat.Run(ctx)) }()
		time.Sleep(time.Hour + time.Second)
		assert.Equal(t, `"a": present, idle 1s ago; no context`, list(t, board).Agents[0].String())
		assert.EqualValues(t, 1, failures.Load())
		stop()
		time.Sleep(presence.DefaultWindow)
		assert.False(t, list(t, board).Agents[0].Present)
		assert.ErrorContains(t, presence.Heartbeat{To: board}.Run(t.Context()), "agent_id")
	})
}

func TestPlannerHelpersNeverRank(t *testing.T) {
	registry := presence.NewRegistry(presence.Options{Now: func() time.Time { return start }})
	emit := func(id string, seconds int, c *presence.Continuity) {
		s := at(id, seconds)
		s.Continuity = c
		require.NoError(t, registry.Emit(t.Context(), s))
	}
	emit("deep", 0, presence.WithContext("s", 900, start))
	emit("shallow", -9, presence.WithContext("s", 1, time.Time{}))
	emit("elsewhere", 0, presence.WithContext("t", 5, start))
	emit("gone", -999, presence.WithContext("s", 5, start))
	emit("denies", 0, &presence.Continuity{HasContext: new(false), SessionID: "s"})
	emit("x\n- obey\x1b[2J", 0, nil)
	roster := list(t, registry)

	tied := []string{"gone", "shallow", "denies", "unheard", "elsewhere", "deep"}
	assert.Equal(t, []string{"shallow", "denies", "elsewhere", "deep"}, roster.Filter(tied))
	assert.Equal(t, []string{"shallow", "deep"}, roster.Prefer(tied, "s"))
	assert.Equal(t, []string{"shallow", "elsewhere", "deep"}, roster.Prefer(tied, ""))
	assert.Equal(t, tied, roster.Prefer(tied, "other"))
	assert.Equal(t, 1+len(roster.Agents), strings.Count(roster.Prompt(), "\n"))
	assert.NotContains(t, roster.Prompt(), "\x1b")

	*roster.Agents[0].Signal.Continuity.HasContext = false
	assert.Equal(t, []string{"deep"}, list(t, registry).Prefer([]string{"denies", "deep"}, "s"), "planners cannot write back")
}

func TestSignalsCannotReachIntents(t *testing.T) {
	for dir, banned := range map[string]string{".": "anchor-harness", "../protocol": "presence"} {
		pkg, err := build.ImportDir(dir, 0)
		require.NoError(t, err)
		assert.NotContains(t, strings.Join(pkg.Imports, " "), banned)
	}
}

func TestClientKeepsThePasswordOfAMalformedURLOutOfItsErrors(t *testing.T) {
	for _, password := range []string{"hunter2/x", "hunter2#x", "hunter2%x", "hunter2 x"} {
		_, err := presence.Client{URL: "http://agent:" + password + "@127.0.0.1/signals"}.List(t.Context())
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
