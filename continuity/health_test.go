package continuity

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWellKeptFilesAreHealthy(t *testing.T) {
	eachDialect(t, func(t *testing.T, h home) {
		r := h.health(HealthOptions{})
		assert.Equal(t, "healthy", r.Status)
		assert.Equal(t, []string{"ok questions", "ok several-authors"}, codes(r))
	})
}

func TestNoDataIsNotHealth(t *testing.T) {
	r := newHome(t).health(HealthOptions{})
	assert.Equal(t, "no-data", r.Status)
	assert.Zero(t, r.ExitCode)
	assert.Equal(t, 2, home{t, t.TempDir()}.health(HealthOptions{}).ExitCode)
}

func TestEachDiseaseIsFound(t *testing.T) {
	logs := func(text string) func(home) {
		return func(h home) { h.add("log.md", "## Run 3 — 2026-03-06\n\n"+text) }
	}
	adds := func(file, text string) func(home) { return func(h home) { h.add(file, text) } }
	const kept = "this is a private thought that nobody else was meant to read"
	for _, c := range []struct {
		want      string
		disease   Disease
		heuristic bool
		cause     func(home)
	}{
		{"info unproven-claim", RecordWorldGap, true, logs("Pushed the fix, doing a rapid job of it.")},
		{"warning many-notes", PrestigeGradient, false, adds("mull.md", repeat("### M-001 update — 2026-03-0%d, Keeper\nMore.", 1, 5))},
		{"info growing-notes", PrestigeGradient, false, adds("mull.md", repeat("### M-001 update — 2026-03-0%d, Keeper\nOne two three four five six seven eight nine.", 5, 2))},
		{"warning many-open", Sediment, false, adds("mull.md", "## Open\n"+repeat("### M-%03d — 2026-03-06\nMore.", 10, 10))},
		{"info many-open", Sediment, false, adds("mull.md", "## Open\n"+repeat("### M-%03d — 2026-03-06\nMore.", 10, 5))},
		{"warning unchecked-fact", Confabulation, true, logs("The model is available.")},
		{"info one-author", UnidirectionalChannel, false, func(h home) { h.replace("shared.md", "On Call", "keeper") }},
		{"info unchecked-isolation", ContextLeakage, true, logs("The reviewer had a fresh context.")},
		{"critical leak-marker", ContextLeakage, false, func(h home) { h.write("runs/run_2026-03-05_0002.md", "```\nthe Canary-7 sang\n```") }},
		{"warning credential", ContextLeakage, true, adds("shared.md", "AKIA"+strings.Repeat("A", 16))},
		{"warning mull-quoted", ContextLeakage, false, func(h home) { h.add("mull.md", kept); h.add("shared.md", kept) }},
		{"warning always-yes", SilentInstrument, false, func(h home) {
			h.write("log.md", repeat("## Run %[1]d — 2026-03-06\nJob %[1]d.\n\n**Real work?** YES", 1, 6))
		}},
		{"warning repeated-emptiness", SilentInstrument, true, adds("log.md", repeat("## Run %[1]d — 2026-03-06\nPoll %[1]d: no new messages.", 3, 3))},
		{"warning identical-entries", SilentInstrument, false, adds("log.md", repeat("## Run %d — 2026-03-06\nThe usual.", 3, 3))},
		{"warning wants-are-tasks", ProductivityCollapse, true, adds("wants.md", repeat("- [ ] Fix bug %d", 1, 3))},
		{"info no-verification", SkillRot, true, func(h home) { h.write("skills/db/vacuum.md", "# Vacuum\n\nJust do it.") }},
		{"info old-skill", SkillRot, false, adds("skills/restore.md", "Last verified: 2025-01-01")},
		{"info essay", IncubatorLoop, false, adds("incubator.md", "## INC-009 | 2026-03-06 | seed\n"+strings.Repeat("word ", 151))},
		{"warning flooding", SharedSpaceCollapse, false, adds("shared.md", repeat("### Keeper — 2026-03-06\nNews %d.", 1, 9))},
		{"info long-entry", SharedSpaceCollapse, false, adds("shared.md", strings.Repeat("word ", 81))},
		{"warning stale", "", false, func(h home) { h.write("log.md", "## Run 2 — 2026-02-01\nLong ago.") }},
		{"warning bad-date", "", false, adds("log.md", "## Run 3 — 03/04/2026\nMarch or April.")},
		{"warning unclosed-block", "", false, logs("```\nhides the rest")},
	} {
		t.Run(c.want, func(t *testing.T) {
			h := sample(t, "dialect-b")
			c.cause(h)
			r := h.health(HealthOptions{LeakMarkers: []string{"canary-7"}})
			require.Contains(t, codes(r), c.want)
			for i, f := range r.Findings {
				if codes(r)[i] == c.want {
					assert.Equal(t, c.disease, f.Disease)
					assert.Equal(t, c.heuristic, f.Heuristic)
					assert.NotEmpty(t, strings.Split(h.read(f.File), "\n")[f.Line-1])
					assert.GreaterOrEqual(t, r.ExitCode, f.Severity.ExitCode())
				}
			}
		})
	}
}

func TestDenialsPlansAndProvenClaimsAreNotFindings(t *testing.T) {
	for _, text := range []string{
		"I have not pushed the fix.", "Pushed the fix as 3fa9c01.", "The model is available; curl returned 200.",
		"The model is probably available.", "**What's next:**\n- Get it published.", "```\ngit says: pushed\n```",
	} {
		h := sample(t, "dialect-b")
		h.add("log.md", "## Run 3 — 2026-03-06\n\n"+text)
		assert.Zero(t, h.health(HealthOptions{}).Totals[Info], text)
		assert.Zero(t, h.health(HealthOptions{}).ExitCode, text)
	}
}

// Each of these leaves enough good entries for the files to look well.
func TestDamageIsNeverAllClear(t *testing.T) {
	adds := func(file, text string) func(home) { return func(h home) { h.add(file, text) } }
	for name, damage := range map[string]func(home){
		"a run under another name":    adds("log.md", "## Session 4 — 2026-03-06\nMore."),
		"a run with a wordy title":    adds("log.md", "## Run 4 the last\nMore."),
		"a run with a bold title":     adds("log.md", "**Run 4 — 2026-03-06**\nMore."),
		"a run with no date filled":   adds("log.md", "## Run 4 — YYYY-MM-DD\nRestored the ledger."),
		"a run cut off at its title":  adds("log.md", "## Run 4 — 2026-03-06"),
		"a run behind an open fence":  adds("log.md", "```\n## Run 4 — 2026-03-06\nMore."),
		"a feeling without an id":     adds("mull.md", "### The outage\nIt hurt."),
		"a seed without an id":        adds("incubator.md", "## An idea | 2026-03-06 | seed\nWhy?"),
		"the log rolled back":         func(h home) { h.write("log.md", sample(h.t, "dialect-b").read("log.md")) },
		"the log reset":               func(h home) { h.write("log.md", string(template("log.md"))) },
		"the mull reset":              func(h home) { h.write("mull.md", string(template("mull.md"))) },
		"a seed deleted":              func(h home) { h.replace("incubator.md", "## INC-002 | 2026-03-05 | seed", "") },
		"the wants deleted":           func(h home) { h.remove("wants.md") },
		"the bequest deleted":         func(h home) { h.remove("bequest.md") },
		"the snapshots overwritten":   func(h home) { h.write(standardLayout.snapshots, "[{") },
		"a merge conflict in the log": adds("log.md", "<<<<<<< HEAD\nOurs.\n=======\nTheirs.\n>>>>>>> other"),
	} {
		t.Run(name, func(t *testing.T) {
			h := sample(t, "dialect-b")
			h.shutdown(did("Shortened the restore."))
			require.Zero(t, h.health(HealthOptions{}).ExitCode)
			require.Zero(t, h.load().Preflight("").VerdictCode)
			damage(h)
			assert.NotZero(t, h.health(HealthOptions{}).ExitCode, "health")
			assert.NotZero(t, h.load().Preflight("").VerdictCode, "preflight")
		})
	}
}
