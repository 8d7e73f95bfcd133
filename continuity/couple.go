package continuity

import (
	"fmt"
	"math"
	"slices"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// CouplingReport is the result of Couple. All of it is keyword heuristics.
type CouplingReport struct {
	Dir        string `json:"dir"`
	Heuristic  bool   `json:"heuristic"`
	Dimensions struct {
		Motivational Dimension `json:"motivational"`
		Affective    Dimension `json:"affective"`
		Creative     Dimension `json:"creative"`
	} `json:"dimensions"`
	Direction string     `json:"direction"` // of the wants: outward, inward or neutral
	Couplings []Coupling `json:"couplings"`
	// EmergentThemes are the protocol's fixed labels for the cases that apply.
	EmergentThemes []string `json:"emergent_themes"`
	// SharedTerms are words that the live entries of two or more files really have in common.
	SharedTerms []string `json:"shared_terms"`
	Strength    float64  `json:"coupling_strength"`
	Label       string   `json:"coupling_label"` // strong, moderate, weak or no-data
	Notes       []string `json:"notes,omitempty"`
}

// Dimension is the tone and themes of one file.
type Dimension struct {
	File
	OpenCount    int     `json:"open_count"`
	Words        int     `json:"words"`
	Valence      float64 `json:"valence"`
	ValenceLabel string  `json:"valence_label"`
	// HistoricalValence is that of closed feelings. It biases nothing.
	HistoricalValence *float64     `json:"historical_valence,omitempty"`
	DominantThemes    []ThemeCount `json:"dominant_themes"`

	live   []item
	themes []theme
}

// ThemeCount is how many words of a theme were found.
type ThemeCount struct {
	Theme string `json:"theme"`
	Count int    `json:"count"`
}

// Coupling is the influence of one dimension on another.
type Coupling struct {
	Source          string   `json:"source"`
	Target          string   `json:"target"`
	Mechanism       string   `json:"mechanism"`
	Bias            string   `json:"bias"`
	BoostedThemes   []string `json:"boosted_themes"`
	AffectedEntries []string `json:"affected_entries"` // as file:line
	EmergentThemes  []string `json:"emergent_themes"`
}

// item is the affirmed words of one entry.
type item struct {
	line  int
	words []string
}

func round(x float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.Round(x*scale)/scale + 0 // adding zero turns -0 into 0
}

// valence divides by at least 7, so that one word alone is no mood.
func valence(items []item) float64 {
	l, h := 0, 0
	for _, it := range items {
		l, h = l+lightWords.Count(it.words), h+heavyWords.Count(it.words)
	}
	return round(float64(l-h)/float64(max(l+h, 7)), 3)
}

func measure(f File, live []item, themes []theme) Dimension {
	d := Dimension{File: f, OpenCount: len(live), Valence: valence(live), ValenceLabel: neutral, DominantThemes: []ThemeCount{}, live: live, themes: themes}
	if d.Valence < -0.15 {
		d.ValenceLabel = heavy
	} else if d.Valence > 0.15 {
		d.ValenceLabel = light
	}
	var all []string
	for _, it := range live {
		all = append(all, it.words...)
	}
	for _, t := range themes {
		if n := t.words.Count(all); n > 0 {
			d.DominantThemes = append(d.DominantThemes, ThemeCount{t.name, n})
		}
	}
	slices.SortStableFunc(d.DominantThemes, func(a, b ThemeCount) int { return b.Count - a.Count })
	d.Words, d.DominantThemes = len(all), d.DominantThemes[:min(5, len(d.DominantThemes))]
	return d
}

// weight is how many words the named themes have among the dominant ones.
func (d Dimension) weight(names ...string) (n int) {
	for _, t := range d.DominantThemes {
		if slices.Contains(names, t.Theme) {
			n += t.Count
		}
	}
	return n
}

func (d Dimension) themeNames() []string {
	names := []string{}
	for _, t := range d.DominantThemes {
		names = append(names, t.Theme)
	}
	return names
}

func tags(list []string, themes []theme) (names []string) {
	for _, t := range themes {
		if t.words.Any(list) {
			names = append(names, t.name)
		}
	}
	return names
}

func common(list, with []string) []string {
	return slices.DeleteFunc(append([]string{}, list...), func(s string) bool { return !slices.Contains(with, s) })
}

// Couple estimates how the wants, the mull and the incubator colour each other.
func (a *Agent) Couple() (CouplingReport, error) {
	if err := a.need(a.Wants.File, a.Mull.File, a.Incubator.File); err != nil {
		return CouplingReport{}, err
	}
	var wants, open, closed, seeds []item
	for _, w := range a.openWants() {
		wants = append(wants, item{w.Line, words.Split(w.Text)}) // "I cannot hear" is a want to hear
	}
	for _, e := range a.Mull.Entries {
		if it := (item{e.Line, words.Affirmed(e.fullText())}); e.Open {
			open = append(open, it)
		} else {
			closed = append(closed, it)
		}
	}
	for _, s := range a.Incubator.Entries {
		seeds = append(seeds, item{s.Line, words.Split(s.Text)})
	}
	m, f, c := measure(a.Wants.File, wants, wantThemes), measure(a.Mull.File, open, mullThemes), measure(a.Incubator.File, seeds, seedThemes)
	f.HistoricalValence, c.OpenCount = new(valence(closed)), count(a.Incubator.Entries, func(s Seed) bool { return !s.Developed })

	r := CouplingReport{Dir: a.Dir, Heuristic: true, Direction: neutral, Couplings: []Coupling{}, EmergentThemes: []string{}, SharedTerms: sharedTerms(wants, open, seeds)}
	r.Dimensions.Motivational, r.Dimensions.Affective, r.Dimensions.Creative = m, f, c
	if out, in := m.weight(outwardThemes...), m.weight(inwardThemes...); out > in {
		r.Direction = outward
	} else if in > out {
		r.Direction = inward
	}
	lens := neutral
	if structural, kinetic := c.weight("affect", "epistemology"), c.weight("dynamics", "agency"); kinetic > structural {
		lens = "kinetic"
	} else if structural > 0 {
		lens = "structural"
	}
	r.couple(Coupling{Source: "affective", Target: "motivational", Mechanism: "valence-gated salience", Bias: f.ValenceLabel}, f, m, salience)
	r.couple(Coupling{Source: "motivational", Target: "creative", Mechanism: "direction-gated seed selection", Bias: r.Direction}, m, c, selection)
	r.couple(Coupling{Source: "creative", Target: "affective", Mechanism: "thematic lensing", Bias: lens}, c, f, lensing)
	r.couple(Coupling{Source: "affective", Target: "creative", Mechanism: "valence-gated resonance", Bias: f.ValenceLabel}, f, c, resonance)
	for _, d := range []Dimension{m, f, c} {
		if len(d.live) == 0 {
			r.Notes = append(r.Notes, d.Path+" has no live entries, so it gives no evidence of a mood")
		}
	}
	entries := float64(m.Count+f.Count+c.Count) / 3
	r.Strength = round((math.Abs(m.Valence)+math.Abs(f.Valence)+math.Abs(c.Valence))/3*min(entries/20, 1), 3)
	switch {
	case len(wants)+len(open)+len(seeds) == 0:
		r.Label = "no-data"
	case r.Strength > 0.15:
		r.Label = "strong"
	case r.Strength > 0.05:
		r.Label = "moderate"
	default:
		r.Label = "weak"
	}
	return r, nil
}

func (r *CouplingReport) couple(c Coupling, source, target Dimension, cases map[string]effect) {
	c.BoostedThemes, c.AffectedEntries, c.EmergentThemes = common(cases[c.Bias].boosts, target.themeNames()), []string{}, []string{}
	for _, it := range target.live {
		if len(common(tags(it.words, target.themes), c.BoostedThemes)) > 0 {
			c.AffectedEntries = append(c.AffectedEntries, fmt.Sprintf("%s:%d", target.Path, it.line))
		}
	}
	if len(source.live) > 0 && len(target.live) > 0 { // nothing emerges from an empty file
		c.EmergentThemes = append(c.EmergentThemes, cases[c.Bias].labels...)
	}
	r.Couplings, r.EmergentThemes = append(r.Couplings, c), append(r.EmergentThemes, c.EmergentThemes...)
}

// sharedTerms returns up to ten words that occur in more than one dimension, the most widespread first.
func sharedTerms(dimensions ...[]item) []string {
	spread, spelling := map[string]int{}, map[string]string{}
	var stems []string
	for _, items := range dimensions {
		var all []string
		for _, it := range items {
			all = append(all, it.words...)
		}
		for _, w := range all {
			if stem := words.Stem(w); spelling[stem] == "" {
				spelling[stem] = w
			}
		}
		for _, stem := range words.Keys(all) {
			if spread[stem]++; spread[stem] == 2 {
				stems = append(stems, stem)
			}
		}
	}
	slices.SortStableFunc(stems, func(a, b string) int { return spread[b] - spread[a] })
	terms := []string{}
	for _, stem := range stems[:min(10, len(stems))] {
		terms = append(terms, spelling[stem])
	}
	return terms
}
