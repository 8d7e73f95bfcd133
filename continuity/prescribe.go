package continuity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// DefaultHalfLife is how many runs it takes for advice to lose half its weight.
const DefaultHalfLife = 3

// PrescribeOptions configure Prescribe.
type PrescribeOptions struct {
	HalfLife float64 // in runs; zero means DefaultHalfLife
	RunAge   *int    // nil means the age that the log shows
	Now      time.Time
}

// Advice is the result of Prescribe. All but the damping is keyword heuristics.
type Advice struct {
	Dir       string `json:"dir"`
	Heuristic bool   `json:"heuristic"`
	State     struct {
		Strength           float64  `json:"coupling_strength"`
		Label              string   `json:"coupling_label"`
		EmergentThemes     []string `json:"emergent_themes"`
		AffectiveValence   float64  `json:"affective_valence"`
		AffectiveLabel     string   `json:"affective_label"`
		MotivationalThemes []string `json:"motivational_themes"`
		CreativeThemes     []string `json:"creative_themes"`
	} `json:"coupling_state"`
	Damping       Damping        `json:"damping"`
	SeedRankings  []SeedRanking  `json:"seed_rankings"`
	Prescriptions []Prescription `json:"prescriptions"`
	Notes         []string       `json:"notes,omitempty"` // why advice or seeds were left out
}

// Damping fades advice as the mood behind it ages, so that the two cannot feed each other for ever.
type Damping struct {
	Factor         float64 `json:"factor"`
	HalfLife       float64 `json:"half_life"`
	RunAge         int     `json:"run_age"`
	AgeSource      string  `json:"age_source"`
	StrengthPct    float64 `json:"strength_pct"`
	Interpretation string  `json:"interpretation"`
}

// SeedRanking is how well a seed suits the present state.
type SeedRanking struct {
	ID     string  `json:"inc_id"`
	Line   int     `json:"line"`
	Score  float64 `json:"score"`
	Reason string  `json:"reason"`

	amplified, developed bool
}

// Prescription is one piece of advice.
type Prescription struct {
	Category    string  `json:"category"`
	Priority    string  `json:"priority"`
	Title       string  `json:"title"`
	Description string  `json:"description"`
	Actionable  string  `json:"actionable"`
	Confidence  float64 `json:"confidence"`
}

// Prescribe turns the coupling into advice for this run.
func (a *Agent) Prescribe(o PrescribeOptions) (Advice, error) {
	c, err := a.Couple()
	if err != nil {
		return Advice{}, err
	}
	advice := Advice{Dir: a.Dir, Heuristic: true, Prescriptions: []Prescription{}, Notes: c.Notes}
	if advice.Damping, err = a.damping(o); err != nil {
		return Advice{}, err
	}
	s, mood := &advice.State, c.Dimensions.Affective
	s.Strength, s.Label, s.EmergentThemes, s.AffectiveValence, s.AffectiveLabel = c.Strength, c.Label, c.EmergentThemes, mood.Valence, mood.ValenceLabel
	s.MotivationalThemes, s.CreativeThemes = c.Dimensions.Motivational.themeNames(), c.Dimensions.Creative.themeNames()
	advice.rankSeeds(a, slices.Concat(s.CreativeThemes, amplifies[s.AffectiveLabel], amplifies[c.Direction]), orNow(o.Now))
	advice.prescribe()
	advice.SeedRankings = advice.SeedRankings[:min(10, len(advice.SeedRankings))]
	return advice, nil
}

func (a *Agent) damping(o PrescribeOptions) (Damping, error) {
	d := Damping{HalfLife: cmp.Or(o.HalfLife, DefaultHalfLife), AgeSource: "given"}
	if !(d.HalfLife > 0) || math.IsInf(d.HalfLife, 0) {
		return d, fmt.Errorf("the half-life must be a positive number of runs, not %v", d.HalfLife)
	}
	if o.RunAge == nil {
		if err := a.need(a.Log.File); err != nil {
			return d, fmt.Errorf("the mood's age comes from the log: %w", err)
		}
		d.RunAge, d.AgeSource = a.moodAge()
	} else if d.RunAge = *o.RunAge; d.RunAge < 0 {
		return d, fmt.Errorf("the run age must not be negative, and is %d", d.RunAge)
	}
	d.Factor = round(math.Pow(0.5, float64(d.RunAge)/d.HalfLife), 4)
	d.StrengthPct = round(100*d.Factor, 1)
	d.Interpretation = [...]string{"weak (advisory only)", "moderate", "strong", "full strength"}[min(3, int(d.Factor*4))]
	return d, nil
}

// moodAge counts the runs logged since an open feeling was last written about.
// With none open, it counts from the newest want or seed.
func (a *Agent) moodAge() (runs int, source string) {
	var newest Stamp
	consider := func(s Stamp, file string, line int) {
		if s.Date != "" && (source == "" || s.after(newest)) {
			newest, source = s, fmt.Sprintf("runs logged since %s (%s:%d)", s.Date, file, line)
		}
	}
	for _, e := range a.openFeelings() {
		consider(e.Stamp, a.Mull.Path, e.Line)
		for _, n := range e.Notes {
			consider(n.Stamp, a.Mull.Path, n.Line)
		}
	}
	if source == "" {
		for _, w := range a.Wants.Entries {
			consider(Stamp{Run: NoRun, Date: w.Updated}, a.Wants.Path, w.Line)
		}
		for _, s := range a.Incubator.Entries {
			consider(s.Stamp, a.Incubator.Path, s.Line)
		}
	}
	if source == "" {
		return 0, "unknown: no feeling, want or seed has a date"
	}
	return count(a.Log.Entries, func(r Run) bool { return r.after(newest) }), source
}

// plantedNow reports whether a seed may come from the run that is under way, which has no log entry yet.
func plantedNow(s Seed, last Run, now time.Time) bool {
	if s.Run != NoRun && last.Run != NoRun {
		return s.Run > last.Run
	}
	logged := s.Date < last.Date || s.Date == last.Date && s.Clock != "" && s.Clock <= last.Clock
	return !logged && s.Date >= stampAt(NoRun, now).Date || s.after(last.Stamp)
}

func (v *Advice) rankSeeds(a *Agent, amplified []string, now time.Time) {
	v.SeedRankings = []SeedRanking{}
	last, _ := a.LatestRun()
	for _, s := range a.Incubator.Entries {
		if plantedNow(s, last, now) {
			v.Notes = append(v.Notes, s.ID+" is left out: it may have been planted in this run")
			continue
		}
		all := tags(words.Split(s.Text), tagThemes)
		raised := common(all, amplified)
		base, reason := 0.5, "undeveloped"
		if len(s.Developments) > 0 {
			base, reason = 0.1, "already developed"
		}
		if len(raised) > 0 {
			reason += "; amplified: " + strings.Join(raised, ", ")
		}
		score := (base + 0.5*float64(len(raised))/float64(max(len(all), 1))) * v.Damping.Factor
		v.SeedRankings = append(v.SeedRankings, SeedRanking{s.ID, s.Line, round(score, 4), reason, len(raised) > 0, len(s.Developments) > 0})
	}
	slices.SortStableFunc(v.SeedRankings, func(a, b SeedRanking) int { return cmp.Compare(b.Score, a.Score) })
}

func (v *Advice) prescribe() {
	d, mood, priority := v.Damping.Factor, v.State.AffectiveLabel, "medium"
	if d > 0.5 {
		priority = "high"
	}
	add := func(p Prescription) { v.Prescriptions = append(v.Prescriptions, p) }
	if v.State.Strength > 0.05 {
		if i := slices.IndexFunc(v.SeedRankings, func(s SeedRanking) bool { return s.amplified && !s.developed }); i >= 0 {
			s := v.SeedRankings[i]
			add(Prescription{"seed_priority", priority, "develop " + s.ID, s.Reason, "Add a development to " + s.ID + ".", d})
		} else if slices.ContainsFunc(v.SeedRankings, func(s SeedRanking) bool { return s.amplified }) {
			add(Prescription{"seed_priority", "low", "plant a seed", "every seed that suits this state is developed", "Plant a new question.", round(d/2, 4)})
		}
		purpose := map[string]string{heavy: "grounding", light: "growth", neutral: "building and understanding"}[mood]
		add(Prescription{"reading_order", "medium", "read for " + purpose, "the open feelings are " + mood, "Read the last 5 log entries for " + purpose + ".", d})
		course := disposition(mood, v.State.MotivationalThemes)
		add(Prescription{"disposition", priority, course, "from the mood and the wants' themes", "In choosing this run's work, " + course + ".", d})
	} else {
		v.Notes = append(v.Notes, fmt.Sprintf("no advice: the coupling strength is %.3f and advice needs more than 0.05; strength grows with the entries, up to 20 a file, and with their words of mood", v.State.Strength))
	}
	if v.Damping.RunAge > 0 {
		add(Prescription{"damping", "low", fmt.Sprintf("%.0f%% of the strength remains", v.Damping.StrengthPct),
			fmt.Sprintf("the mood is %d runs old", v.Damping.RunAge), "Weigh the advice as " + v.Damping.Interpretation + ".", 1})
	}
	if mood == heavy && v.State.Strength > 0.2 {
		add(Prescription{"ratchet_warning", priority, "see whether the mood has lifted", "a heavy mood can keep itself going", "Reread the open feelings, and close any that have passed.", d})
	}
}

func disposition(mood string, wanted []string) string {
	switch first := common(wanted, []string{"exploration", "connection", "understanding"}); {
	case mood == heavy && slices.Contains(wanted, "connection"):
		return "seek grounding"
	case mood == heavy:
		return "seek structure"
	case mood == light && slices.Contains(wanted, "exploration"):
		return "seek expansion"
	case mood == neutral && len(first) > 0:
		return map[string]string{"exploration": "seek expansion", "connection": "seek connection", "understanding": "seek depth"}[first[0]]
	}
	return "maintain course"
}
