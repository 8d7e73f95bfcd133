package continuity

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/jsonfile"
	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
)

const handoffVersion = "1.0.0"

// Handoff is an agent's inner state, packed to travel beside a handoff in AHP.
type Handoff struct {
	Protocol    string    `json:"protocol"`
	Version     string    `json:"version"`
	Timestamp   time.Time `json:"timestamp"`
	Bridge      string    `json:"bridge"`
	Description string    `json:"description"`
	InnerLife   struct {
		Motivational struct {
			Origin
			Wants []Want `json:"wants"`
		} `json:"motivational"`
		Affective struct {
			Origin
			State AffectiveState `json:"state"`
		} `json:"affective"`
		Creative struct {
			Origin
			OpenThoughts []Thought `json:"open_thoughts"`
		} `json:"creative"`
		SelfContinuity struct {
			Origin
			Identity Identity `json:"identity"`
		} `json:"self_continuity"`
	} `json:"inner_life"`
	AHP struct {
		Objective          string   `json:"objective"`    // the latest run's next steps
		Conversation       []string `json:"conversation"` // the latest log entries
		Resources          []string `json:"resources"`    // the skills' files
		ThreadID           string   `json:"thread_id"`
		InnerLifeExtension bool     `json:"inner_life_extension"`
	} `json:"ahp_compatibility"`
	Metadata struct {
		Files    int `json:"q_mind_files"`
		LogLines int `json:"research_log_lines"`
	} `json:"metadata"`
}

// Origin says where one part of a Handoff comes from.
type Origin struct {
	Source      string `json:"source"`
	SourceState State  `json:"source_state"`
	Description string `json:"description"`
	Omitted     int    `json:"omitted,omitempty"` // entries past the cap
}

// AffectiveState sums up the open feelings.
type AffectiveState struct {
	BufferStatus    string   `json:"buffer_status"`
	DominantAffects []Affect `json:"dominant_affects"`
	TotalMarkers    int      `json:"total_markers"`
	ContentLength   int      `json:"content_length"`
	Heuristic       bool     `json:"heuristic"`
}

// Affect is how often a word of emotion occurs.
type Affect struct {
	Affect string `json:"affect"`
	Count  int    `json:"count"`
}

// Thought is a seed in brief.
type Thought struct {
	ID      string `json:"id"`
	Status  string `json:"status"` // open or developed
	Preview string `json:"preview"`
}

// Identity is who the agent says that it is.
type Identity struct {
	Agent           string    `json:"agent"`
	Substrate       string    `json:"substrate"`
	RunCount        int       `json:"run_count"`
	LatestRun       RunNumber `json:"latest_run"`
	ContinuityFiles []string  `json:"continuity_files"`
	Summary         string    `json:"identity_summary"`
}

var (
	affectWords = []string{
		"afraid", "angry", "anxious", "ashamed", "calm", "confused", "content", "curious", "disappointed", "eager", "excited",
		"frustrated", "glad", "grateful", "guilty", "happy", "hopeful", "lonely", "proud", "relieved", "restless", "sad", "tired", "uneasy", "worried",
	}
	substrateNote = regexp.MustCompile(`(?im)\bsubstrate:[ \t]*([^\n,;)]*[^\s,;).])`)
)

// Handoff packs the agent's state. Open entries come first, and then the newest.
// An empty name means a.Name().
func (a *Agent) Handoff(name string, now time.Time) (Handoff, error) {
	if err := a.need(a.Log.File, a.Wants.File, a.Mull.File, a.Incubator.File); err != nil {
		return Handoff{}, err
	}
	h := Handoff{Protocol: "continuity-protocol", Version: handoffVersion, Timestamp: now.UTC().Truncate(time.Second), Bridge: "cp-to-ahp",
		Description: "An agent's wants, feelings, ideas and identity, as its own files report them."}
	life := &h.InnerLife
	wants := foremost(a.Wants.Entries, 20, func(w Want) bool { return w.Status == WantOpen })
	for i := range wants {
		wants[i].Text = words.Cut(wants[i].Text, 200)
	}
	life.Motivational.Origin = Origin{a.Wants.Path, a.Wants.State, "What the agent wants to be able to do.", a.Wants.Count - len(wants)}
	life.Motivational.Wants = wants
	life.Affective.Origin = Origin{a.Mull.Path, a.Mull.State, "Words of emotion in the open feelings (keyword heuristic).", 0}
	life.Affective.State = affectiveState(a.openFeelings())
	life.Creative.OpenThoughts = []Thought{}
	for _, s := range foremost(a.Incubator.Entries, 15, func(s Seed) bool { return !s.Developed }) {
		t := Thought{s.ID, "open", words.Cut(s.Text, 150)}
		if s.Developed {
			t.Status = s.status()
		}
		life.Creative.OpenThoughts = append(life.Creative.OpenThoughts, t)
	}
	life.Creative.Origin = Origin{a.Incubator.Path, a.Incubator.State, "Half-formed ideas.", a.Incubator.Count - len(life.Creative.OpenThoughts)}
	life.SelfContinuity.Origin = Origin{a.Log.Path, a.Log.State, "Who the agent is, by its own unverified records.", 0}
	identity := a.identity(cmp.Or(name, a.Name()))
	life.SelfContinuity.Identity = identity

	h.AHP.Conversation, h.AHP.Resources, h.AHP.InnerLifeExtension = []string{}, []string{}, true
	for _, r := range tail(inOrder(a.Log.Entries), recentRuns) {
		h.AHP.Conversation = append(h.AHP.Conversation, fmt.Sprintf("%s: %s", r.Stamp, words.Cut(joinText(r.account()), 500)))
		h.AHP.Objective = joinText(labelled(r.Passages(), nextLabels...))
	}
	for _, s := range a.Skills.Entries {
		h.AHP.Resources = append(h.AHP.Resources, s.Path)
	}
	h.AHP.ThreadID = fmt.Sprintf("cp-%s-%.16s", h.Timestamp.Format("20060102"), hashOf(fmt.Sprint(identity.Agent, now.UnixNano(), h.AHP.Conversation)))
	h.Metadata.Files, h.Metadata.LogLines = count(a.innerFiles(), File.exists), len(a.Log.doc.Lines)
	return h, nil
}

// foremost returns up to limit entries: the newest open ones, then the newest of the rest.
func foremost[E any](entries []E, limit int, open func(E) bool) []E {
	list := []E{}
	for _, wanted := range []bool{true, false} {
		for _, e := range slices.Backward(entries) {
			if open(e) == wanted && len(list) < limit {
				list = append(list, e)
			}
		}
	}
	return list
}

func affectiveState(open []Feeling) AffectiveState {
	state, counts := AffectiveState{BufferStatus: "closed", DominantAffects: []Affect{}, Heuristic: true}, map[string]int{}
	for _, e := range open {
		state.BufferStatus = "open"
		state.ContentLength += len([]rune(e.fullText()))
		for _, w := range words.Affirmed(e.fullText()) {
			counts[w]++
		}
	}
	for _, w := range affectWords {
		if counts[w] > 0 {
			state.DominantAffects = append(state.DominantAffects, Affect{w, counts[w]})
			state.TotalMarkers += counts[w]
		}
	}
	slices.SortStableFunc(state.DominantAffects, func(a, b Affect) int { return b.Count - a.Count })
	state.DominantAffects = state.DominantAffects[:min(5, len(state.DominantAffects))]
	return state
}

func (a *Agent) identity(name string) Identity {
	id := Identity{Agent: name, Substrate: "unknown", RunCount: a.runCount(), LatestRun: highestRun(a.Log.Entries)}
	for _, r := range tail(inOrder(a.Log.Entries), 100) {
		if m := substrateNote.FindStringSubmatch(markdown.Fold(r.Source())); m != nil && !isPlaceholder(m[1]) {
			id.Substrate = words.Cut(m[1], 80)
		}
	}
	for _, f := range append(a.Files(), a.selfModel) {
		if f.exists() {
			id.ContinuityFiles = append(id.ContinuityFiles, f.Path)
		}
	}
	model := a.selfModel
	model.parse()
	id.Summary = cmp.Or(words.Cut(joinText(passages(model.doc.Lines)), 300),
		fmt.Sprintf("%s: runs %d, open wants %d, open feelings %d, seeds %d", name, id.RunCount, len(a.openWants()), len(a.openFeelings()), a.Incubator.Count))
	return id
}

// ReadHandoff reads a package and checks that it has its four parts.
func ReadHandoff(r io.Reader) (Handoff, error) {
	var h Handoff
	if err := jsonfile.Read(r, &h, jsonfile.AnyFields); err != nil {
		return h, err
	}
	var errs []error
	if h.Protocol != "continuity-protocol" {
		errs = append(errs, fmt.Errorf(`protocol: is %q, not "continuity-protocol"`, h.Protocol))
	}
	if h.Version != handoffVersion {
		errs = append(errs, fmt.Errorf("version: is %q, and this release reads only %q", h.Version, handoffVersion))
	}
	life := h.InnerLife
	for i, o := range []Origin{life.Motivational.Origin, life.Affective.Origin, life.Creative.Origin, life.SelfContinuity.Origin} {
		if o.Description == "" {
			errs = append(errs, fmt.Errorf("inner_life.%s.description: is missing", [...]string{"motivational", "affective", "creative", "self_continuity"}[i]))
		}
	}
	return h, errors.Join(errs...)
}
