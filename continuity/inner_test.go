package continuity

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// troubled has twenty entries in each inner file, and a heavy mood from Run 2.
func troubled(t *testing.T) home {
	h := sample(t, "dialect-b")
	h.write("wants.md", repeat("- [ ] I want to talk with friend %d", 1, 20))
	h.write("mull.md", "## Open\n"+repeat("### M-%03d — 2026-03-05\nTired and lonely, not happy.", 1, 19)+"## Closed\n### M-020 — x\nGlad, proud.")
	h.write("incubator.md", repeat("## INC-%03d | 2026-03-04 | seed\nWhy?", 1, 18)+
		"## INC-019 | 2026-03-04 | seed\nWhat does it cost?\n## INC-020 | 2026-03-06 11:00 UTC | seed\nWhat is the price?")
	return h
}

func TestCoupling(t *testing.T) {
	r, err := troubled(t).load().Couple()
	require.NoError(t, err)
	mood := r.Dimensions.Affective
	assert.InDelta(t, -1, mood.Valence, 0, "closed and denied feelings are not current")
	assert.Positive(t, *mood.HistoricalValence)
	assert.InDelta(t, 0.333, r.Strength, 0)
	assert.Equal(t, "strong", r.Label)
	assert.Equal(t, []string{"connection"}, r.Couplings[0].BoostedThemes)
	assert.Len(t, r.Couplings[0].AffectedEntries, 20)
	assert.Contains(t, r.EmergentThemes, "grounding-seeking")

	h := newHome(t)
	r, err = h.load().Couple()
	require.NoError(t, err)
	assert.Equal(t, "no-data", r.Label)
	assert.Empty(t, r.EmergentThemes)
	h.replace("mull.md", "_(no open entries)_", "### M-001 — x\nSad, in a clover field.")
	r, err = h.load().Couple()
	require.NoError(t, err)
	assert.InDelta(t, -0.143, r.Dimensions.Affective.Valence, 0, `one word is no mood, and "clover" is not "love"`)
	h.remove("mull.md")
	_, err = h.load().Couple()
	assert.ErrorContains(t, err, "mull.md is missing")
}

func TestAdviceFadesAsTheLogGrows(t *testing.T) {
	h := troubled(t)
	advise := func(o PrescribeOptions) (Advice, map[string]Prescription) {
		o.Now = today
		advice, err := h.load().Prescribe(o)
		require.NoError(t, err)
		byCategory := map[string]Prescription{}
		for _, p := range advice.Prescriptions {
			byCategory[p.Category] = p
		}
		return advice, byCategory
	}
	fresh, says := advise(PrescribeOptions{})
	assert.InDelta(t, 1, fresh.Damping.Factor, 0)
	assert.Equal(t, "develop INC-019", says["seed_priority"].Title)
	assert.Equal(t, "INC-019", fresh.SeedRankings[0].ID)
	assert.Contains(t, fresh.Notes, "INC-020 is left out: it may have been planted in this run")
	assert.Equal(t, "seek grounding", says["disposition"].Title)
	assert.Equal(t, "high", says["ratchet_warning"].Priority)
	assert.NotContains(t, says, "damping")

	h.add("log.md", repeat("## Run %d — 2026-03-06\nMore.", 3, 3))
	old, says := advise(PrescribeOptions{})
	assert.Equal(t, 3, old.Damping.RunAge)
	assert.InDelta(t, 0.5, says["disposition"].Confidence, 0)
	assert.Equal(t, "medium", says["ratchet_warning"].Priority)
	given, _ := advise(PrescribeOptions{HalfLife: 1, RunAge: new(2)})
	assert.InDelta(t, 0.25, given.Damping.Factor, 0)
	_, err := h.load().Prescribe(PrescribeOptions{HalfLife: -1})
	require.ErrorContains(t, err, "half-life")

	h = sample(t, "dialect-a")
	small, says := advise(PrescribeOptions{})
	assert.Empty(t, says)
	assert.Contains(t, strings.Join(small.Notes, "\n"), "no advice: the coupling strength")
}

func TestHandoff(t *testing.T) {
	eachDialect(t, func(t *testing.T, h home) {
		h.add("wants.md", repeat("- [ ] Want %d", 1, 20))
		pack, err := h.load().Handoff("", today)
		require.NoError(t, err)
		life := pack.InnerLife
		assert.Equal(t, "Want 20", life.Motivational.Wants[0].Text)
		assert.Equal(t, 3, life.Motivational.Omitted)
		assert.Equal(t, []Affect{{"afraid", 1}, {"uneasy", 1}}, life.Affective.State.DominantAffects)
		assert.Equal(t, Thought{"INC-002", "open", "What does memory cost?"}, life.Creative.OpenThoughts[0])
		assert.Equal(t, "Keeper", life.SelfContinuity.Identity.Agent)
		assert.Equal(t, "small-model", life.SelfContinuity.Identity.Substrate)
		assert.Equal(t, "Shorten the restore.", pack.AHP.Objective)
		again, err := h.load().Handoff("", today.Add(time.Millisecond))
		require.NoError(t, err)
		assert.NotEqual(t, pack.AHP.ThreadID, again.AHP.ThreadID)

		data, err := json.Marshal(pack)
		require.NoError(t, err)
		_, err = ReadHandoff(bytes.NewReader(data))
		require.NoError(t, err)
		_, err = ReadHandoff(bytes.NewReader(bytes.Replace(data, []byte(`"creative"`), []byte(`"other"`), 1)))
		require.ErrorContains(t, err, "inner_life.creative.description")
		h.remove("log.md")
		_, err = h.load().Handoff("", today)
		require.ErrorContains(t, err, "log.md is missing")
	})
}

func TestBootstrap(t *testing.T) {
	eachDialect(t, func(t *testing.T, h home) {
		h.add("shared.md", "## A letter\n\nDear Keeper.")
		b, err := h.load().Bootstrap(BootstrapOptions{Runs: 1, Topic: "databases"})
		require.NoError(t, err)
		var text strings.Builder
		for _, r := range b.Readings {
			for _, e := range r.Excerpts {
				text.WriteString(e.Text + "\n")
			}
		}
		assert.Regexp(t, `(?s)^## Run 2.*On Call.*Dear Keeper.*a reader.*M-001.*though smaller.*INC-002.*Document the restore.*Row counts`, text.String())
		assert.NotRegexp(t, `Run 1|M-002|INC-003|\[Author`, text.String())
	})
}
