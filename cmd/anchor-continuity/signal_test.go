package main

import (
	"bufio"
	"context"
	"io"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/presence"
)

func TestSignalsTravelByDirectoryAndHTTP(t *testing.T) {
	server := httptest.NewServer(presence.Handler(presence.NewRegistry(presence.Options{})))
	defer server.Close()
	for _, board := range []string{filepath.Join(t.TempDir(), "board"), server.URL} {
		dir := newAgent(t)
		call(t, 0, "signal", "emit", dir, "--to", board)
		assert.Regexp(t, `^"keeper": present, active .* ago; no context\n$`, call(t, 0, "signal", "list", board))
		call(t, 0, "shutdown", dir, "--did", "Woke", "--date", "2026-03-04")
		call(t, 0, "signal", "emit", dir, "--to", board, "--status", "idle", "--session-id", "s")
		assert.Regexp(t, `unverified.*\n- "keeper": present, idle .* claims context, session "s", depth 1, last active 2026-03-04T00:00:00Z\n$`,
			call(t, 0, "signal", "list", board, "--prompt"))
	}
}

func TestCheckAndListAFileWrittenByHand(t *testing.T) {
	const signal = `{"anchor_version": "0", "agent_id": "w", "emitted_at": "2020-03-04T10:00:00Z", "presence": {"status": "idle"}}`
	board := t.TempDir()
	file := func(name, old, text string) string {
		return write(t, filepath.Join(board, name), strings.Replace(signal, old, text, 1))
	}
	call(t, 0, "signal", "check", file("good.json", "", "\ufeff"))
	assert.Contains(t, call(t, 0, "signal", "check", file("early.json", "2020", "9020")), "in the future")
	assert.Contains(t, call(t, 1, "signal", "check", file("bad.json", `"0"`, "0"), "--json"), `"field": "anchor_version"`)
	call(t, 2, "signal", "check", filepath.Join(board, "absent.json"))
	assert.Regexp(t, `(?s)^"w": absent.*skipped "bad.json".*skipped "early.json"`, call(t, 0, "signal", "list", board))
	assert.Contains(t, call(t, 0, "signal", "list", board, "--present"), "no signals")
}

func TestAHeartbeatFollowsTheLog(t *testing.T) {
	dir := newAgent(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		run(ctx, []string{"signal", "emit", dir, "--every", "20ms"}, nil, w, io.Discard)
	}()
	beats := bufio.NewScanner(r)
	require.True(t, beats.Scan())
	assert.Contains(t, beats.Text(), `"has_context":false`)
	call(t, 0, "shutdown", dir, "--did", "Woke")
	seen := false
	for i := 0; beats.Scan(); i++ {
		if seen = seen || strings.Contains(beats.Text(), `"context_depth":1`); seen || i == 100 {
			stop()
		}
	}
	assert.True(t, seen)
}
