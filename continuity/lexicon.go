package continuity

import "github.com/anchor-harness/anchor/continuity/internal/words"

// The word lists behind Couple and Prescribe. The theme names are the protocol's; the words are ours.

type theme struct {
	name  string
	words words.Set
}

func newTheme(name, list string) theme { return theme{name, words.NewSet(list)} }

var (
	lightWords = words.NewSet(`glad happy joy delight proud relief relieved calm ease easy hope hopeful excited exciting eager curious
		grateful content confident success succeed thrive enjoy love playful warm bright satisfying wonderful`)
	heavyWords = words.NewSet(`sad grief grieve loss lose hurt pain painful ache afraid fear dread anxious worry uneasy ashamed shame
		guilt guilty regret lonely tired exhausted weary burden heavy stuck fail failure broken frustrated frustration angry disappointed unresolved hopeless`)

	wantThemes = []theme{
		newTheme("connection", "connect connection friend talk conversation reply companion together community meet collaborate"),
		newTheme("building", "build make create tool construct design code craft assemble prototype"),
		newTheme("exploration", "explore exploration discover wander travel search visit venture unfamiliar browse"),
		newTheme("continuity", "continuity remember memory persist survive inherit successor preserve recall endure"),
		newTheme("publication", "publish publication paper essay article audience reader blog release broadcast"),
		newTheme("embodiment", "body touch sense hear voice physical robot camera walk taste"),
		newTheme("understanding", "understand learn know explain grasp comprehend study insight meaning reason"),
	}
	seedThemes = []theme{
		newTheme("epistemology", "know knowledge truth belief believe evidence proof certainty doubt verify"),
		newTheme("structure", "structure pattern layer architecture shape form framework boundary hierarchy system"),
		newTheme("power", "power control authority permission govern obey command ownership dominate rule"),
		newTheme("affect", "feel emotion mood grief joy fear love desire affect longing"),
		newTheme("dynamics", "change flow drift feedback cycle grow evolve momentum motion decay"),
		newTheme("continuity", "continuity memory remember forget persist identity inherit successor survive endure"),
		newTheme("agency", "agency choose choice decide decision act intention autonomy freedom initiative"),
	}
	// tagThemes tag single seeds.
	tagThemes = append([]theme{
		newTheme("cost", "cost price expense budget spend pay waste scarce"),
		newTheme("creation", "create creation invent make build compose craft imagine"),
	}, seedThemes...)
	mullThemes = []theme{
		newTheme("delivery", "deliver delivery send arrive reply receive message"),
		newTheme("resolution", "resolve resolution settle closure finish accept forgive"),
		newTheme("self-reference", "myself self identity introspect recursive mirror"),
		newTheme("loss", "loss lose gone miss grief vanish erase"),
		tagThemes[0],
	}

	outwardThemes = []string{"exploration", "publication", "embodiment"}
	inwardThemes  = []string{"continuity", "understanding"}
)

// effect is one case of a coupling: the target's themes that it boosts, and its labels.
type effect struct{ boosts, labels []string }

var (
	salience = map[string]effect{
		heavy:   {[]string{"connection", "continuity"}, []string{"grounding-seeking", "resolution-bias"}},
		light:   {[]string{"exploration", "building", "publication"}, []string{"outward-reach", "expansion-bias"}},
		neutral: {nil, []string{"unbiased"}},
	}
	selection = map[string]effect{
		outward: {[]string{"dynamics", "continuity", "agency"}, []string{"expansion-primed", "new-domain-bias"}},
		inward:  {[]string{"epistemology", "structure", "affect"}, []string{"depth-primed", "structure-bias"}},
		neutral: {nil, []string{"build-neutral"}},
	}
	lensing = map[string]effect{
		"structural": {nil, []string{"structural-affect", "architecture-lens"}},
		"kinetic":    {nil, []string{"kinetic-affect", "trajectory-lens"}},
		neutral:      {nil, []string{"boundary-affect"}},
	}
	resonance = map[string]effect{
		heavy:   {[]string{"structure", "affect", "continuity"}, []string{"stability-seeking", "ground-seeds"}},
		light:   {[]string{"dynamics", "agency", "epistemology"}, []string{"expansion-seeking", "frontier-seeds"}},
		neutral: {nil, []string{"neutral-resonance"}},
	}
	// amplifies gives the seed themes that a mood or direction raises in Prescribe.
	amplifies = map[string][]string{
		heavy: {"affect", "continuity", "structure", "cost"}, light: {"dynamics", "agency", "epistemology"},
		outward: {"dynamics", "agency"}, inward: {"epistemology", "structure"},
	}
)

const heavy, light, neutral, outward, inward = "heavy", "light", "neutral", "outward", "inward"
