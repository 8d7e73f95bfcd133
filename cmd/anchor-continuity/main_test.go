package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/continuity"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// asMain makes the test binary behave as the real program.
const asMain = "ANCHOR_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
	}
	_ = os.Unsetenv(dbVariable)
	os.Exit(m.Run())
}

// call runs a command line, requires an exit code, and returns standard output followed by standard error.
func call(t *testing.T, code int, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	require.Equal(t, code, run(t.Context(), args, strings.NewReader(""), &stdout, &stderr), "%v\n%s%s", args, &stdout, &stderr)
	return stdout.String() + stderr.String()
}

func newAgent(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "keeper")
	call(t, 0, "init", dir)
	return dir
}

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func TestEveryCommandGivesTheSameAnswerFromAnyDirectory(t *testing.T) {
	dir := newAgent(t)
	call(t, 0, "shutdown", dir, "--did", "Woke\x1b[2J up, at last", "--want", "I want\x1b[2J rest", "--seed", "Why?", "--feeling", "Tired", "--bequest", "Read the log.", "--bequest", "Rest.")
	call(t, 0, "shutdown", dir, "--did", "Read the log", "--real-work", "NO", "--develop", "INC-001=a=b",
		"--skill", "nap="+write(t, filepath.Join(t.TempDir(), "nap"), "# Nap\n\nCheck the clock."), "--output", write(t, filepath.Join(t.TempDir(), "out"), "bytes \x00\xff"))
	write(t, filepath.Join(dir, "capabilities", "1.json"), `{"run": 1, "capabilities": {"tools": [{"name": "a", "v": 1}, {"name": "b"}]}}`)
	write(t, filepath.Join(dir, "capabilities", "2.json"), `{"run": 2, "capabilities": {"tools": [{"name": "a", "v": 2}]}}`)
	call(t, 0, "snapshot", dir)
	for command, want := range map[string]string{
		"init": "created: none", "bootstrap": "Read the log.\n\nRest.", "health": "healthy", "preflight": "OUT-OK", "snapshot": "recorded 4 files",
		"fidelity": "HIGH: 1 of 1", "delta": "~ tools/a v: 1 → 2\n- tools/b\nCONTRACTING", "handoff": "INC-001, developed", "couple": "keyword heuristic", "prescribe": "age 1",
	} {
		t.Chdir(t.TempDir())
		text := call(t, 0, command, dir)
		assert.Contains(t, text, want)
		assert.NotContains(t, text, "\x1b")
		t.Chdir(dir)
		assert.Equal(t, strings.ReplaceAll(text, dir+string(os.PathSeparator), ""), call(t, 0, command, "."), command)

		var result struct{ Version json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(call(t, 0, command, dir, "--json")), &result), command)
		assert.NotEmpty(t, result.Version, command)
	}
	pack := write(t, filepath.Join(t.TempDir(), "pack.json"), call(t, 0, "handoff", dir, "--json"))
	call(t, 0, "handoff", "--validate", pack)
	assert.Contains(t, call(t, 1, "delta", "--validate", pack), "capabilities: is required")
}

func TestNoCommandAnswersForADirectoryThatIsNoAgents(t *testing.T) {
	empty := t.TempDir()
	for _, command := range []string{"bootstrap", "health", "preflight", "snapshot", "fidelity", "delta", "handoff", "couple", "prescribe", "signal emit", "shutdown --did x"} {
		call(t, 2, append(strings.Fields(command), empty)...)
		assert.Contains(t, call(t, 2, append(strings.Fields(command), filepath.Join(empty, "absent"), "--json")...), `"error": "agent directory`)
	}
	left, err := os.ReadDir(empty)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// Windows PowerShell's ">" writes UTF-16.
func TestAnOutputSavedAsUTF16IsKept(t *testing.T) {
	dir := newAgent(t)
	call(t, 0, "shutdown", dir, "--did", "x", "--date", "2026-03-04", "--output", write(t, filepath.Join(t.TempDir(), "out"), "\xff\xfeh\x00\xe9\x00"))
	kept, err := os.ReadFile(filepath.Join(dir, "runs", "run_2026-03-04_0001.md"))
	require.NoError(t, err)
	assert.Equal(t, "hé", string(kept))
}

func TestMistakesAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	dir := newAgent(t)
	typo := write(t, filepath.Join(t.TempDir(), "closing.json"), `{"did": ["x"], "beqest": "y"}`)
	const url = "postgres://me:hunter2@127.0.0.1:1/db"
	for want, args := range map[string][]string{
		"give one agent directory":    {"health"},
		"--db is empty":               {"health", dir, "--db", ""},
		"--leak-marker is empty":      {"health", dir, "--leak-marker", " "},
		"there is no Anchor store":    {"health", dir, "--db", filepath.Join(dir, "typo.db")},
		"agent directory: ":           {"health", url},
		"unknown command":             {url},
		"--did TEXT":                  {"shutdown", dir},
		`unknown field "beqest"`:      {"shutdown", dir, "--from", typo},
		"put --did in the file too":   {"shutdown", dir, "--from", typo, "--did", "x"},
		"--from once":                 {"shutdown", dir, "--from", typo, "--from", typo},
		"write http://127.0.0.1:1":    {"signal", "emit", "--agent-id", "a", "--to", "127.0.0.1:1"},
		`with "=" between`:            {"shutdown", dir, "--did", "x", "--close", "M-001"},
		"say yes or no":               {"shutdown", dir, "--did", "x", "--real-work", "maybe"},
		"half-life must be":           {"prescribe", dir, "--half-life", "0"},
		"no entry for Run 7":          {"fidelity", dir, "--run", "7"},
		"name the agent":              {"signal", "emit"},
		`must be "active" or "idle"`:  {"signal", "emit", dir, "--status", "busy", "--every", "1s"},
		"is a directory; give a file": {"signal", "check", dir},
	} {
		text := call(t, 2, args...)
		assert.Contains(t, text, want)
		assert.NotContains(t, text, "hunter2")
	}
	assert.NoFileExists(t, filepath.Join(dir, "typo.db"))
}

// refunds runs one refund that succeeds and one whose reply is lost, and returns their keys.
func refunds(t *testing.T, target string) (applied, escalated protocol.Key) {
	db, err := stores.Open(t.Context(), target)
	require.NoError(t, err)
	defer db.Close()
	engine, err := protocol.New(protocol.Config{Store: db, ClockMargin: time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	var outcome error
	refund, err := protocol.Register(engine, protocol.Action[int, string]{
		Kind: "refund",
		Execute: func(context.Context, protocol.Call[int]) (protocol.Effect[string], error) {
			return protocol.Effect[string]{Result: "sent"}, outcome
		},
	})
	require.NoError(t, err)
	first, err := refund.Do(t.Context(), "shop", "order-16", 500)
	require.NoError(t, err)
	outcome = errors.New("connection reset")
	second, err := refund.Do(t.Context(), "shop", "order-17", 500)
	require.ErrorIs(t, err, protocol.ErrEscalated)
	return first.Intent.Key, second.Intent.Key
}

func TestHealthAgainstARealStore(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { healthAgainst(t, filepath.Join(t.TempDir(), "app.db")) })
	t.Run("postgres", func(t *testing.T) { healthAgainst(t, dbtest.Scratch(t, dbtest.Postgres(t))) })
}

func healthAgainst(t *testing.T, target string) {
	dir := newAgent(t)
	call(t, 2, "health", dir, "--db", target)
	applied, escalated := refunds(t, target)
	call(t, 0, "shutdown", dir, "--did", "Refunded order 16, intent "+applied.String()+": done")
	assert.Contains(t, call(t, 0, "health", dir, "--db", target), "1 of 1 cited intents agree")

	call(t, 0, "shutdown", dir, "--did", "Refunded order 17 ("+escalated.Marker()+")", "--did", "intent "+protocol.Key{1}.String()+": done")
	call(t, 0, "health", dir)
	t.Setenv(dbVariable, target)
	var r continuity.HealthReport
	require.NoError(t, json.Unmarshal([]byte(call(t, 2, "health", dir, "--json")), &r))
	require.Equal(t, 2, r.Totals[continuity.Critical])
	gap, absent := r.Findings[0], r.Findings[1]
	assert.Equal(t, []string{"intent-not-done", "intent-absent"}, []string{gap.Code, absent.Code})
	assert.Contains(t, gap.Evidence, `refund "order-17": status escalated, verdict unknown`)
	assert.False(t, gap.Heuristic)
	log, err := os.ReadFile(filepath.Join(dir, gap.File))
	require.NoError(t, err)
	assert.Contains(t, strings.Split(string(log), "\n")[gap.Line-1], "order 17")
}
