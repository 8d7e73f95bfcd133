package continuity

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// understood is what the parser took from the files, in lower case.
func understood(a *Agent) string {
	var b strings.Builder
	for _, r := range a.Log.Entries {
		yes, stated := r.RealWork()
		fmt.Fprintln(&b, r.Stamp, r.Date, r.Clock, yes, stated, labelled(r.Passages(), "what i did")[0].Text)
	}
	for _, w := range a.Wants.Entries {
		fmt.Fprintln(&b, w.Status, w.Updated, w.Text)
	}
	for _, e := range a.Mull.Entries {
		fmt.Fprintf(&b, "%s %s %v %d %q\n", e.ID, e.Date, e.Open, len(e.Notes), e.fullText())
	}
	for _, s := range a.Incubator.Entries {
		fmt.Fprintln(&b, s.ID, s.Date, s.status(), len(s.Developments), s.Text)
	}
	for _, u := range a.Shared.Entries {
		fmt.Fprintln(&b, u.Author, u.Stamp)
	}
	for _, q := range a.Bequest.Entries {
		fmt.Fprintln(&b, q.Stamp, q.Signer, len(q.Text))
	}
	for _, s := range a.Skills.Entries {
		fmt.Fprintln(&b, s.Name, s.Summary)
	}
	for _, f := range a.Files() {
		for _, p := range f.problems {
			fmt.Fprintln(&b, p)
		}
	}
	return strings.ToLower(b.String())
}

const theSample = `run 1 2026-03-04 09:00 false true read the backup runbook.
run 2 2026-03-05 10:00 true true tried a restore of the orders database, which took an hour.
open 2026-03-04 i want to hear from a reader
satisfied 2026-03-05 i wanted to understand the backups
abandoned 2026-03-05 i wanted a café of my own
m-001 2026-03-04 true 1 "the backups were never restored.\nuneasy, and afraid of a loss.\nstill here, though smaller."
m-002 2026-03-05 false 0 "glad that it worked."
inc-001 2026-03-04 developed 1 is an untested backup evidence of anything?
inc-002 2026-03-05 seed 0 what does memory cost?
on call the run of 2026-03-04
keeper run 2
run 1 keeper 1
run 2 keeper 3
restore bring back a database from its backup.
`

func TestBothDialectsReadTheSameHoweverTheyAreSaved(t *testing.T) {
	swap := func(old, text string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, old, text) }
	}
	for name, change := range map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"CRLF":             swap("\n", "\r\n"),
		"CR":               swap("\n", "\r"),
		"BOM":              func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"trailing spaces":  swap("\n", "  \n"),
		"en dash":          swap("—", "–"),
		"hyphen":           swap("—", "-"),
		"two hyphens":      swap("—", "--"),
		"minus":            swap("—", "−"),
		"no-break space":   swap(" — ", "\u00a0—\u00a0"),
		"star bullets":     swap("\n- ", "\n* "),
		"lower case":       strings.ToLower,
		"upper case":       strings.ToUpper,
		"tight headings":   func(s string) string { return regexp.MustCompile(`(?m)^(##+) `).ReplaceAllString(s, "$1") },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachDialect(t, func(t *testing.T, h home) {
				clean := codes(h.health(HealthOptions{}))
				for file, text := range h.contents() {
					h.write(file, change(text))
				}
				a := h.load()
				assert.Equal(t, theSample, understood(a))
				assert.Equal(t, clean, codes(h.health(HealthOptions{})))
				assert.Zero(t, a.Preflight("").VerdictCode)
				r, err := a.Fidelity(NoRun)
				require.NoError(t, err)
				assert.Equal(t, 2, r.Matched)
			})
		})
	}
}

func TestTheStatesOfAFileAreToldApart(t *testing.T) {
	for _, name := range []string{"log.md", "wants.md", "mull.md", "shared.md", "incubator.md", "bequest.md"} {
		h := newHome(t)
		state := func() State {
			for _, f := range h.load().Files() {
				if f.Path == name {
					return f.State
				}
			}
			return ""
		}
		assert.Equal(t, Empty, state(), name)
		h.add(name, "## Tuesday\n\nIt was a long day.")
		assert.Equal(t, Unrecognised, state(), name)
		h.write(name, "It was a long day.\n")
		assert.Equal(t, Unrecognised, state(), name)
		h.write(name, "")
		assert.Equal(t, Empty, state(), name)
		h.write(name, "PK\x03\x04\x00\x00")
		assert.Equal(t, Unreadable, state(), name)
		h.write(name, strings.Repeat("\n", maxLines+1))
		assert.Equal(t, Unreadable, state(), name)
		require.NoError(t, os.Truncate(h.path(name), MaxFileBytes+1))
		assert.Equal(t, Unreadable, state(), name)
		h.remove(name)
		assert.Equal(t, Missing, state(), name)
		require.NoError(t, os.Mkdir(h.path(name), 0o777))
		assert.Equal(t, Unreadable, state(), name)
	}
}

func TestScaffoldsThatWereNeverFilledInAreEmpty(t *testing.T) {
	realEntry := regexp.MustCompile(`(?m)^(#.*2026-03.*\n((?:[^#<\n]|<!-- (?:Notes|Dev)).*\n|\n)*|- \[.\] .*(reader|backups|café).*\n(  .*\n)*)`)
	eachDialect(t, func(t *testing.T, h home) {
		h.remove("skills/restore.md")
		for name, text := range h.contents() {
			h.write(name, realEntry.ReplaceAllString(text, ""))
		}
		for _, f := range h.load().Files() {
			assert.Equal(t, Empty, f.State, f)
		}
		assert.Equal(t, "no-data", h.health(HealthOptions{}).Status)
		first := everything
		first.Satisfy, first.Notes, first.Resolve, first.Develop = nil, nil, nil, nil
		h.shutdown(first)
		for _, f := range h.load().Files() {
			assert.Equal(t, 1, f.Count, f.Path)
		}
		assert.Equal(t, "healthy", h.health(HealthOptions{}).Status)
		h.requirePreflight(0, "OK S-OK")
	})
}

func TestRunHeadings(t *testing.T) {
	log := parseLog(decodeFile("log.md", []byte(`## Run 3
Right below the heading.
### 1. A numbered subheading
### Run 2: what it missed
## 2026-03-05
A day.
### Run 5 — 2026-03-06
Deeper.
## Run 4 — 2026-03-06
BACKFILLED
`)))
	var order []RunNumber
	for _, r := range inOrder(log.Entries) {
		order = append(order, r.Run)
	}
	assert.Equal(t, []RunNumber{3, NoRun, 4, 5}, order)
	assert.Equal(t, "Right below the heading.", log.Entries[0].Passages()[0].Text)
	assert.Empty(t, log.problems)
}

func TestTheAuthorsLayout(t *testing.T) {
	from, h := sample(t, "dialect-b"), home{t, t.TempDir()}
	for name, text := range from.contents() {
		h.write(map[string]string{
			"log.md": splitLayout.log, "wants.md": splitLayout.wants, "mull.md": splitLayout.mull, "shared.md": splitLayout.shared,
			"incubator.md": splitLayout.incubator, "bequest.md": splitLayout.bequest, "skills/restore.md": name,
		}[name], text)
	}
	assert.Equal(t, theSample, understood(h.load()))
	r := h.shutdown(Closing{Did: []string{"More."}, Output: "All of it."})
	assert.Equal(t, []string{splitLayout.log, "quintlets/builder_2026-03-06_0003.md", splitLayout.snapshots}, r.Files)
}

func TestInitAddsOnlyWhatIsMissing(t *testing.T) {
	h := sample(t, "dialect-a")
	h.remove("bequest.md")
	h.write("mull.md", "")
	before := h.contents()
	r, err := Init(t.Context(), h.dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"bequest.md", "skills/_template.md", "BOOTSTRAP.md", "SHUTDOWN.md"}, r.Created)
	assert.Subset(t, h.contents(), before)
}

// FuzzTools gives every tool the same text as each of its files.
func FuzzTools(f *testing.F) {
	for _, dialect := range dialects {
		for _, text := range sample(f, dialect).contents() {
			f.Add(text)
		}
	}
	dir := newHome(f).dir
	f.Fuzz(func(t *testing.T, text string) {
		file := func(name string) File { return decodeFile(name, []byte(text)) }
		a := &Agent{
			Dir: dir, layout: standardLayout, Log: parseLog(file("log.md")), Wants: parseWants(file("wants.md")), Mull: parseMull(file("mull.md")),
			Incubator: parseIncubator(file("incubator.md")), Shared: parseShared(file("shared.md")), Bequest: parseBequest(file("bequest.md")),
		}
		health, preflight := a.Health(t.Context(), HealthOptions{Now: today}), a.Preflight("")
		if a.Log.State != Read {
			assert.NotEqual(t, "healthy", health.Status)
			assert.Equal(t, 2, preflight.VerdictCode)
		}
		_, _ = a.Bootstrap(BootstrapOptions{})
		_, _ = a.Fidelity(NoRun)
		_, _ = a.Prescribe(PrescribeOptions{})
		_, _ = a.Handoff("", today)
		w, r := writer{stampAt(3, today), "me"}, Remark{"M-001", "text"}
		for _, e := range slices.Concat(
			apart(parseWants, w.addWant("x"), w.satisfyWant(Remark{"want", "x"})),
			apart(parseMull, w.noteFeeling(r), w.closeFeeling("me")(r), w.addFeeling("x")),
			apart(parseIncubator, w.plantSeed("x"), w.developSeed(Remark{"INC-001", "x"})),
			[]edit{w.share("x"), w.bequeath("x")},
		) {
			_, _ = applyEdit("file", []byte(text), "log.md", e)
		}
	})
}
