package continuity

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// everything changes each file of a sample.
var everything = Closing{
	Did: []string{"Halved the restore."}, Found: []string{"Indexes were the cost."}, Next: []string{"Rest."}, RealWork: new(true),
	Wants: []string{"I want a second region"}, Satisfy: []Remark{{"a reader", "one wrote"}},
	Feelings: []string{"Proud."}, Notes: []Remark{{"m-1", "Nearly gone."}}, Resolve: []Remark{{"M-001", "The drill passed."}},
	Seeds: []string{"Who restores the restorer?"}, Develop: []Remark{{"INC-002", "Attention."}},
	Shared: "Half an hour now.", Skills: map[string]string{"restore": "# Restore\n\nCheck the indexes.\n"},
	Output: "The whole transcript.", Bequest: "Repeat the drill.",
}

func TestShutdownWritesEachFileInItsOwnDialect(t *testing.T) {
	eachDialect(t, func(t *testing.T, h home) {
		before := h.contents()
		for name, text := range before {
			h.write(name, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
		}
		r := h.shutdown(everything)
		assert.Equal(t, []string{"log.md", "wants.md", "mull.md", "incubator.md", "shared.md", "skills/restore.md",
			"runs/run_2026-03-06_0003.md", "bequest.md", "inheritance_state.json"}, r.Files)
		assert.Subset(t, strings.Split(understood(h.load()), "\n"), []string{
			"run 3 2026-03-06 12:00 true true halved the restore.",
			"satisfied 2026-03-06 i want to hear from a reader", "open 2026-03-06 i want a second region",
			`m-003 2026-03-06 true 0 "proud."`, "inc-002 2026-03-05 developed 1 what does memory cost?",
			"inc-003 2026-03-06 seed 0 who restores the restorer?", "keeper run 3", "run 3 keeper 1",
		})
		first, err := findFeeling(h.load().Mull, "M-001")
		require.NoError(t, err)
		assert.False(t, first.Open)
		assert.Len(t, first.Notes, 2)
		assert.Contains(t, first.Source(), "by the world: The drill passed.")

		all := ""
		for _, text := range h.contents() {
			all += text
		}
		for name, old := range before {
			if now := h.read(name); !strings.HasPrefix(name, skillsDir) {
				assert.True(t, strings.HasPrefix(now, "\ufeff"), name)
				assert.Equal(t, strings.Count(now, "\n"), strings.Count(now, "\r\n"), name)
			}
			for line := range strings.SplitSeq(old, "\n") { // only a status may change
				if !strings.Contains(line, "reader") && !strings.Contains(line, "M-001") && !strings.Contains(line, "INC-002") {
					assert.Contains(t, all, line+"\r\n")
				}
			}
		}
		h.requirePreflight(0, "OK OUT-OK")
	})
}

func TestARefusedShutdownChangesNothing(t *testing.T) {
	for want, change := range map[string]func(*Closing, home){
		"say what this run did":    func(c *Closing, _ home) { c.Did = nil },
		"found: a value is blank":  func(c *Closing, _ home) { c.Found = []string{" "} },
		"a template's placeholder": func(c *Closing, _ home) { c.Wants = []string{"YYYY-MM-DD"} },
		"already has Run 2":        func(c *Closing, _ home) { c.Run = 2 },
		"not a real YYYY-MM-DD":    func(c *Closing, _ home) { c.Date = "2026-02-30" },
		"no open want contains":    func(c *Closing, _ home) { c.Abandon = []Remark{{"café", "again"}} },
		"M-002 is already closed":  func(c *Closing, _ home) { c.Close = []Remark{{"M-002", "again"}} },
		`no entry "INC-003"`:       func(c *Closing, _ home) { c.Develop = []Remark{{"INC-003", "planted just now"}} },
		`name "../log"`:            func(c *Closing, _ home) { c.Skills = map[string]string{"../log": "x"} },
		"more than the limit":      func(c *Closing, _ home) { c.Seeds = make([]string, maxChanges) },
		"never closes":             func(_ *Closing, h home) { h.add("bequest.md", "<!-- a comment") },
		"only UTF-8 files":         func(_ *Closing, h home) { h.write("shared.md", "\xff\xfe#\x00") },
		"the file is read-only":    func(_ *Closing, h home) { require.NoError(t, os.Chmod(h.path("shared.md"), 0o444)) },
		"without commas, brackets": func(c *Closing, _ home) { c.Agent = "a\n## Run 9" },
	} {
		h, c := sample(t, "dialect-a"), everything
		change(&c, h)
		before := h.contents()
		_, err := Shutdown(t.Context(), h.dir, c, today)
		require.ErrorContains(t, err, want)
		h.load()
		assert.Equal(t, before, h.contents(), want)
	}
}

func TestRetriesAndBackfills(t *testing.T) {
	h := sample(t, "dialect-b")
	assert.False(t, h.shutdown(did("The usual.")).Repeated)
	assert.True(t, h.shutdown(did("The usual.")).Repeated)
	h.replace(receiptsFile, `"finished": "2`, `"finished": "1`) // long ago
	assert.Equal(t, RunNumber(4), h.shutdown(did("The usual.")).Run)

	h.replace("log.md", "## Run 4", "## Run 1 — 2026-03-04\nBACKFILLED") // the log loses Run 4
	assert.Equal(t, RunNumber(5), h.shutdown(did("More.")).Run)
	h.requirePreflight(1, "WARN L-GAP")
	h.shutdown(Closing{Run: 4, Date: "2026-03-05", Did: []string{"From memory."}})
	h.requirePreflight(0, "OK L-OK")
	assert.True(t, tail(h.load().Log.Entries, 1)[0].Backfilled())
}

func TestShutdownKeepsLinksAndPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such permissions")
	}
	h, elsewhere := sample(t, "dialect-b"), sample(t, "dialect-b")
	h.remove("shared.md")
	require.NoError(t, os.Symlink(elsewhere.path("shared.md"), h.path("shared.md")))
	require.NoError(t, os.Chmod(h.path("mull.md"), 0o600))
	h.shutdown(everything)
	assert.Contains(t, elsewhere.read("shared.md"), everything.Shared)
	info, err := os.Stat(h.path("mull.md"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}

// Whatever Markdown the user's text looks like, it is kept, and adds one entry and no more.
func TestUsersTextStaysText(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"word", "é", " ", "    ", "\t", "\n", "\n\n", "\r\n", "## Run 9 — 2026-03-09", "### M-009 — x", "## Closed", "## INC-009", "```", "~~~", "<!--", "-->",
		"- ", "• ", "1. ", "> ", "---", "[x]", "[slot]", "YYYY-MM-DD", "YES / NO", "Run N", "**Real work?**", "**Label:**", "_(none)_", "…", "— Someone, Run 9", "SATISFIED — ", "\u00a0", "\\",
	})
	samples := []map[string]string{sample(t, dialects[0]).contents(), sample(t, dialects[1]).contents()}
	letters := func(s string) string {
		return strings.Join(strings.FieldsFunc(strings.NewReplacer("&lt;", "", "&gt;", "").Replace(s), func(r rune) bool { return !unicode.IsLetter(r) }), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(piece, 0, 4)
		text := strings.Join(pieces.Draw(t, "before"), "") + "real text" + strings.Join(pieces.Draw(t, "after"), "")
		files, w := samples[rapid.IntRange(0, 1).Draw(t, "dialect")], writer{stampAt(3, today), "Keeper"}
		for name, edits := range map[string][]edit{
			"log.md": {w.logRun(did(text), false)}, "wants.md": apart(parseWants, w.addWant(text), w.satisfyWant(Remark{"reader", text})),
			"mull.md":      apart(parseMull, w.addFeeling(text), w.noteFeeling(Remark{"M-001", text}), w.closeFeeling("me")(Remark{"M-001", text})),
			"incubator.md": apart(parseIncubator, w.plantSeed(text), w.developSeed(Remark{"INC-002", text})), "shared.md": {w.share(text)}, "bequest.md": {w.bequeath(text)},
		} {
			for i, e := range edits { // each edit checks that it reads back as one more entry or note
				after, err := applyEdit(name, []byte(files[name]), name, e)
				if err != nil && unfilledSpan.MatchString(text) { // a placeholder may be refused, and nothing else
					continue
				}
				require.NoError(t, err, "edit %d of %s", i, name)
				require.Contains(t, letters(string(after)), letters(text))
			}
		}
	})
}

func TestABulletThatBeginsWithBareMarkersHoldsItsText(t *testing.T) {
	log, w := sample(t, dialects[0]).contents()["log.md"], writer{stampAt(3, today), "Keeper"}
	for _, first := range []string{"- \n", "1. \n", "--"} {
		_, err := applyEdit("log.md", []byte(log), "log.md", w.logRun(did(first+"\nreal text\n## Run 9 — 2026-03-09"), false))
		require.NoError(t, err, "%q", first)
	}
}
