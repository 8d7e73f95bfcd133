package continuity

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANameMayHoldADateOrARunNumber(t *testing.T) {
	for _, name := range []string{"model-2024-08-06", "run1", "dry run 7"} {
		h := newHome(t)
		for _, text := range []string{"One.", "Two."} {
			h.shutdown(Closing{Agent: name, Did: []string{text}, Shared: text})
		}
		a := h.load()
		last := a.Shared.Entries[1]
		assert.Equal(t, name, last.Author)
		assert.Equal(t, Stamp{Run: 2, Date: "2026-03-06"}, last.Stamp)
		assert.Zero(t, a.Preflight("").VerdictCode, name)
	}
}

func TestAFeelingsStatusNeedNotEndItsHeading(t *testing.T) {
	for title, open := range map[string]bool{
		"CLOSED — 2026-03-04":              false,
		"CLOSED — 2026-03-04 (Run 3)":      false,
		"2026-03-04 — CLOSED by the world": false,
		"2026-03-04 — CLOSED ✅":            false,
		"2026-03-04 — CLOSED, 2026-03-06":  false,
		"2026-03-04 — Resolved.":           false,
		"2026-03-04 — OPEN (was: closed)":  true,
		"closed doors":                     true,
		"the ticket: closed?":              true,
	} {
		mull := parseMull(decodeFile("", []byte("### M-001 — "+title+"\nText.")))
		assert.Equal(t, open, mull.Entries[0].Open, title)
	}
}

func TestRunsWithoutNumbersGoByDate(t *testing.T) {
	h := newHome(t)
	h.write("log.md", "## 2026-03-05\nNewer.\n## 2026-03-04\nOlder.\n")
	latest, _ := h.load().LatestRun()
	assert.Equal(t, "2026-03-05", latest.Date)
}

func TestAWantWithoutItsBulletIsReported(t *testing.T) {
	for text, reported := range map[string]bool{
		"\nOPEN — to swim": true, "\n[ ] to swim": true, "-[ ] OPEN — to swim": true,
		"  open: as in a door": false, "\nOpen ones come first.": false,
	} {
		h := newHome(t)
		h.add("wants.md", "- [ ] OPEN — to fly\n"+text)
		found := strings.Join(codes(h.health(HealthOptions{})), ",")
		assert.Equal(t, reported, strings.Contains(found, "warning unrecognised-entry"), text)
	}
}

func TestAWrappedLeakMarkerIsFound(t *testing.T) {
	for _, text := range []string{"about Blue\nHeron", "> about blue\n> heron", "about blue\u00a0 heron"} {
		h := sample(t, "dialect-b")
		h.write("runs/run_2026-03-05_0002.md", "First line.\n\n"+text)
		r := h.health(HealthOptions{LeakMarkers: []string{"blue heron"}})
		require.Equal(t, "critical leak-marker", codes(r)[0], text)
		assert.Equal(t, 3, r.Findings[0].Line)
	}
}

func TestAnEmptiedLogIsNotANewOne(t *testing.T) {
	h := newHome(t)
	h.write("runs/run_2026-03-05_0007.md", "Output.")
	assert.Equal(t, "critical", h.health(HealthOptions{}).Status)

	h = newHome(t)
	h.shutdown(did("Something."))
	h.remove(standardLayout.snapshots)
	h.write("log.md", "# Log\n")
	assert.Equal(t, "critical", h.health(HealthOptions{}).Status)
}

func TestAFieldRepeatedInAnotherCaseIsRefused(t *testing.T) {
	_, err := ReadClosing(strings.NewReader(`{"did": ["one"], "Did": ["two"]}`))
	assert.ErrorContains(t, err, `"Did" is repeated`)
}
