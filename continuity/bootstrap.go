package continuity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/words"
	"github.com/anchor-harness/anchor/presence"
)

// BootstrapOptions configure Bootstrap.
type BootstrapOptions struct {
	Runs int // how many log entries; zero means three
	// Topic picks the skills to give in full, by their words. The others are only listed.
	Topic string
}

// Briefing is what a new instance should read, in order.
type Briefing struct {
	Dir      string    `json:"dir"`
	Readings []Reading `json:"readings"`
	Question string    `json:"question"`
}

// Reading is one step of a Briefing.
type Reading struct {
	Title string `json:"title"`
	File
	Notes    []string  `json:"notes,omitempty"` // what is absent, doubtful or left out
	Excerpts []Excerpt `json:"excerpts"`
}

// Excerpt is an entry as it was written.
type Excerpt struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

const briefedEntries = 10

// Bootstrap gathers the reading that starts a run, without the templates' text.
func (a *Agent) Bootstrap(o BootstrapOptions) (Briefing, error) {
	if err := a.need(); err != nil {
		return Briefing{}, err
	}
	wants := newReading("Wants", a.Wants.File, nil)
	for _, w := range a.Wants.Entries {
		wants.Excerpts = append(wants.Excerpts, Excerpt{a.Wants.Path, w.Line, fmt.Sprintf("- %s — %s", strings.ToUpper(string(w.Status)), w.Text)})
	}
	open := a.openFeelings()
	mull := readingOf("Open feelings", a.Mull.File, open, len(open))
	if a.Mull.State == Read && len(open) == 0 {
		mull.Notes = append(mull.Notes, "every entry is closed")
	}
	return Briefing{a.Dir, []Reading{
		readingOf("Latest runs", a.Log.File, inOrder(a.Log.Entries), cmp.Or(max(o.Runs, 0), recentRuns)),
		a.sharedReading(),
		wants,
		mull,
		readingOf("Incubator, if there is time", a.Incubator.File, a.Incubator.Entries, briefedEntries),
		readingOf("Bequest", a.Bequest.File, inOrder(a.Bequest.Entries), 1),
		a.skillReading(o.Topic),
	}, "What do you want to do that you cannot do yet?"}, nil
}

func newReading(title string, f File, excerpts []Excerpt) Reading {
	r := Reading{Title: title, File: f, Excerpts: append([]Excerpt{}, excerpts...)}
	if f.State != Read {
		r.Notes = append(r.Notes, f.Path+" "+f.condition())
	}
	if f.State == Unrecognised { // the agent can read what the parser cannot
		r.Excerpts = append(r.Excerpts, Excerpt{f.Path, 1, strings.TrimSpace(f.text)})
	}
	r.Notes = append(r.Notes, f.problemNotes()...)
	return r
}

func readingOf[E interface {
	entry() Entry
	Source() string
}](title string, f File, entries []E, limit int) Reading {
	var excerpts []Excerpt
	for _, e := range tail(entries, limit) {
		excerpts = append(excerpts, Excerpt{f.Path, e.entry().Line, e.Source()})
	}
	r := newReading(title, f, excerpts)
	if len(entries) > limit {
		r.Notes = append(r.Notes, fmt.Sprintf("the latest %d of %d entries", limit, len(entries)))
	}
	return r
}

// sharedReading includes letters, which are sections that are not entries.
func (a *Agent) sharedReading() Reading {
	var entries []Entry
	for _, s := range a.Shared.sections {
		if a.Shared.State == Read && s.head.Level > 1 && (s.role == entrySection || s.role == plainSection && len(passages(s.body)) > 0) {
			entries = append(entries, Entry{Line: s.head.Number, section: s})
		}
	}
	return readingOf("Shared", a.Shared.File, entries, briefedEntries)
}

func (a *Agent) skillReading(topic string) Reading {
	r, wanted := newReading("Skills", a.Skills.File, nil), words.Keys(words.Split(topic))
	for _, s := range a.Skills.Entries {
		text := "- " + s.Name
		if about := cmp.Or(s.Summary, s.Triggers); about != "" {
			text += ": " + words.Cut(about, 200)
		}
		keys := words.Keys(words.Split(s.Name + " " + s.Summary + " " + s.Triggers))
		if s.State != Read {
			text += " " + s.condition()
		} else if slices.ContainsFunc(wanted, func(w string) bool { return slices.Contains(keys, w) }) {
			text = strings.TrimSpace(s.File.text)
		}
		r.Excerpts = append(r.Excerpts, Excerpt{s.Path, 1, text})
	}
	if topic != "" {
		r.Notes = append(r.Notes, "skills that share a word with the topic are given in full (keyword heuristic)")
	}
	return r
}

// Continuity describes the log for a presence signal: its number of runs is the
// depth. It fails on a log that cannot be read, which is no proof of having no context.
func (a *Agent) Continuity() (*presence.Continuity, error) {
	if err := a.need(a.Log.File); err != nil {
		return nil, err
	}
	last, ok := a.LatestRun()
	if !ok {
		return presence.WithoutContext(), nil
	}
	return presence.WithContext("", a.runCount(), last.Time()), nil
}

// runCount counts a repeated run number once.
func (a *Agent) runCount() int {
	seen := map[RunNumber]bool{}
	return count(a.Log.Entries, func(r Run) bool {
		first := r.Run == NoRun || !seen[r.Run]
		seen[r.Run] = true
		return first
	})
}
