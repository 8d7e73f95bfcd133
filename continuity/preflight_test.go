package continuity

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPreflight(t *testing.T) {
	type files map[string]string
	const run3, run4 = "## Run 3 — 2026-03-06\nMore.\n", "## Run 4 — 2026-03-07\nMore.\n"
	const shared3 = "### Keeper — 2026-03-06 (Run 3)\nNews.\n"
	for _, c := range []struct {
		name, want   string
		exit         int
		added, whole files
	}{
		{"a complete run", "OK B-OK", 0, files{"log.md": run3, "bequest.md": run3, "shared.md": shared3}, nil},
		{"died before the bequest", "WARN B-BEHIND-1", 1, files{"log.md": run3, "shared.md": shared3}, nil},
		{"died before sharing", "WARN S-BEHIND-1", 1, files{"log.md": run3, "bequest.md": run3}, nil},
		{"two runs died", "FAIL B-BEHIND-MANY", 2, files{"log.md": run3 + run4}, nil},
		{"died before the log", "FAIL L-BEHIND", 2, files{"bequest.md": run3}, nil},
		{"two runs missed the log", "FAIL L-BEHIND-SEVERE", 2, files{"bequest.md": run4}, nil},
		{"shared but not logged", "WARN S-AHEAD", 1, files{"shared.md": shared3}, nil},
		{"output but not logged", "FAIL L-BEHIND", 2, nil, files{"runs/run_2026-03-05.md": "x", "runs/run_2026-03-06.md": "x"}},
		{"a gap", "WARN L-GAP", 1, files{"log.md": run4, "bequest.md": run4, "shared.md": "### Keeper — 2026-03-07\nNews."}, nil},
		{"a repeat", "WARN L-DUPLICATE", 1, files{"log.md": "## Run 2 — 2026-03-05\nAgain."}, nil},
		{"a backfilled repeat", "OK L-OK", 0, files{"log.md": "## Run 1 — 2026-03-04\nBACKFILLED"}, nil},
		{"no runs", "FAIL NO-LOG", 2, nil, files{"log.md": "# Log\n"}},
		{"an empty bequest", "WARN B-MISSING", 1, nil, files{"bequest.md": "# Bequest\n"}},
		{"an empty shared file", "FAIL S-MISSING", 2, nil, files{"shared.md": "# Shared\n"}},
		{"another agent's run number", "WARN S-BEHIND-1", 1, files{"log.md": run3, "bequest.md": run3, "shared.md": "### Scout — 2026-03-06 (Run 3)\nMine."}, nil},
		{"only someone else writes", "FAIL S-MISSING", 2, nil, files{"shared.md": "### On Call — 2026-03-05\nAnyone there?"}},
		{"unsigned, with one author", "OK S-OK", 0, nil, files{"bequest.md": "## Run 2\nBye.", "shared.md": "### Night Owl — 2026-03-05\nNews."}},
		{"unsigned, with two authors", "WARN S-WHOSE", 1, nil, files{"bequest.md": "## Run 2\nBye.", "shared.md": "### A — 2026-03-05\nNews.\n### B — 2026-03-04\nNews."}},
		{"a day's second run died", "WARN S-BEHIND-1", 1, files{"log.md": "## Run 3 — 2026-03-05\nMore.", "bequest.md": run3}, files{"shared.md": "### Keeper — 2026-03-05\nNews."}},
		{"dates against numbers", "WARN S-UNKNOWN", 1, nil, files{"log.md": "## Run 2\nUndated.", "shared.md": "### Keeper — 2020-01-01\nNews."}},
		{"output kept", "OK OUT-OK", 0, nil, files{"runs/run_2026-03-05_0002.md": "x"}},
		{"output missed", "WARN OUT-MISSING", 1, nil, files{"runs/run_2026-03-04_0001.md": "x"}},
		{"a current digest", "OK ST-OK", 0, nil, files{"digest.md": "> **Last updated:** Run 2, 2026-03-05"}},
		{"a stale digest", "WARN ST-STALE", 1, nil, files{"digest.md": "> **Last updated:** Run 1, 2026-03-04"}},
		{"two digests", "WARN ST-DIVERGED", 1, nil, files{"digest.md": "Last updated: Run 2", "builder_state.md": "Last updated: Run 1"}},
		{"a stale snapshot", "WARN SNAP-STALE", 1, nil, files{"inheritance_state.json": `{"run": null, "timestamp": "2026-03-05T09:59:00+00:00", "files": {}}`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := sample(t, "dialect-b")
			for name, text := range c.added {
				h.add(name, text)
			}
			for name, text := range c.whole {
				h.write(name, text)
			}
			h.requirePreflight(c.exit, c.want)
		})
	}
}

func (h home) requirePreflight(exit int, want string) {
	h.t.Helper()
	r := h.load().Preflight("")
	var rows []string
	for _, c := range r.Findings {
		rows = append(rows, fmt.Sprint(c.Level, " ", c.Code))
	}
	assert.Contains(h.t, rows, want)
	require.Equal(h.t, exit, r.VerdictCode, r.Findings)
}

func TestPreflightSeesARunThatNeverReachedItsShutdown(t *testing.T) {
	h := sample(t, "dialect-b")
	later := time.Now().Add(time.Hour)
	require.NoError(t, os.Chtimes(h.path("mull.md"), later, later))
	h.requirePreflight(1, "WARN QM-AFTER-BEQ")
	h.snapshot() // from here on, contents count and file times do not
	h.requirePreflight(0, "OK QM-OK")
	h.add("wants.md", "- [ ] I want to finish")
	h.requirePreflight(1, "WARN QM-AFTER-BEQ")
}

func TestPreflightDemandsNothingOptional(t *testing.T) {
	h := newHome(t)
	h.remove("bequest.md")
	h.shutdown(Closing{Did: []string{"One."}, Agent: "Night Owl", Shared: "Hello."})
	h.requirePreflight(0, "SKIP B-UNUSED")
	h.shutdown(did("Two."))
	h.requirePreflight(0, "SKIP S-LEFT-OUT")
	assert.Equal(t, "Night Owl", h.load().Name())
}
