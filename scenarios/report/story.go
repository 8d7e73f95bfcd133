package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

const (
	// crowd is the number of actors from which those that do the same share a line.
	crowd = 5
	// maxStory is the most lines of a story. A longer one loses its middle.
	maxStory = 40
)

// line is one sentence of a story, and who it is true of.
type line struct {
	actors []string
	text   string
	times  int
}

// Story retells a history in sentences, without the polling and the bookkeeping.
func Story(h history.History) []string {
	actors := map[string]bool{}
	for _, e := range h {
		if e.Type == history.Started {
			actors[e.Actor] = true
		}
	}
	t := teller{crowded: len(actors) >= crowd, told: map[string]int{}, polls: map[[2]string]bool{}, records: map[string]history.Event{}}
	for _, e := range h {
		t.tell(e)
	}

	story := make([]string, len(t.lines))
	for i, l := range t.lines {
		story[i] = l.String()
	}
	if cut := len(story) - maxStory; cut > 0 {
		story = slices.Replace(story, maxStory/2, maxStory/2+cut+1, fmt.Sprintf("(%d more steps)", cut+1))
	}
	return story
}

// aside is an event that only a story has: its Detail is the sentence.
const aside history.Type = "aside"

// withProvider adds to the history what the provider did between calls.
func withProvider(run check.Run) history.History {
	var asides history.History
	for _, e := range run.Ledger {
		if e.Late {
			asides = append(asides, history.Event{At: e.At, Type: aside, Detail: "the provider acts on an earlier request after all, and applies it as " + e.ID})
		}
		if e.State == provider.Reversed {
			asides = append(asides, history.Event{At: e.EndedAt, Type: aside, Detail: "the provider undoes " + e.ID})
		}
	}
	if asides == nil {
		return run.History
	}
	all := slices.Concat(asides, run.History)
	slices.SortStableFunc(all, func(a, b history.Event) int { return cmp.Compare(a.At, b.At) })
	return all
}

func (l line) String() string {
	text := l.text
	switch {
	case len(l.actors) > 1:
		text = fmt.Sprintf("each of %d workers %s", len(l.actors), text)
	case len(l.actors) == 1:
		text = l.actors[0] + " " + text
	}
	if l.times > 1 {
		text += fmt.Sprintf(" (%d times)", l.times)
	}
	return text
}

type teller struct {
	crowded bool
	lines   []line
	// told finds a crowd's line by its text.
	told map[string]int
	// polls holds the reads that each actor has been seen to make since anything else happened.
	polls   map[[2]string]bool
	records map[string]history.Event
}

func (t *teller) tell(e history.Event) {
	if t.crowded && e.Type == history.Called {
		e.Detail, e.Count = "", min(e.Count, 1)
	}
	switch e.Type {
	case history.Observed:
		before := t.records[e.Job].Status
		if t.records[e.Job] = e; before != e.Status && (before == history.Done || before == history.Failed) {
			t.add("", fmt.Sprintf("the record of %s changes from %s to %s", e.Job, before, cmp.Or(string(e.Status), "missing")))
		}
	case history.Called:
		if !idle(e) {
			t.called(e)
		}
	case history.Returned:
		if e.Err != "" {
			t.add(e.Actor, "gives up: "+e.Err)
			if record, ok := t.records[e.Job]; ok && len(t.records) == 1 {
				t.add("", "of outcome, state and memory, the database holds: "+cmp.Or(record.Detail, "none"))
			}
		}
	default:
		if text := happening(e); text != "" {
			t.add(e.Actor, text)
		}
	}
}

func (t *teller) called(e history.Event) {
	text := describe(e)
	if e.Fault == "" && (e.Step == "store.get" || e.Step == provider.ListStep) {
		if key := [2]string{e.Actor, text}; !t.polls[key] {
			polls := t.polls // which add forgets
			t.add(e.Actor, text)
			polls[key] = true
			t.polls = polls
		}
		return
	}
	t.add(e.Actor, text)
}

func (t *teller) add(actor, text string) {
	t.polls = map[[2]string]bool{}
	var actors []string
	if actor != "" {
		actors = []string{actor}
	}
	if i, ok := t.told[text]; ok && t.crowded && actor != "" {
		if !slices.Contains(t.lines[i].actors, actor) {
			t.lines[i].actors = append(t.lines[i].actors, actor)
		}
		return
	}
	// A retry may have a read in between.
	for i := len(t.lines) - 1; i >= max(0, len(t.lines)-2); i-- {
		if l := &t.lines[i]; l.text == text && slices.Equal(l.actors, actors) && (i == len(t.lines)-1 || strings.HasPrefix(t.lines[i+1].text, "reads ")) {
			l.times++
			t.lines = t.lines[:i+1]
			return
		}
	}
	t.told[text] = len(t.lines)
	t.lines = append(t.lines, line{actors, text, 1})
}

// idle reports whether a call is routine that explains nothing.
func idle(e history.Event) bool {
	return e.Fault == "" && e.Err == "" && (e.Step == "embedder.embed" || e.Step == "store.reschedule" || e.Step == "store.due")
}

// describe says what an event's actor did, as the rest of a sentence.
func describe(e history.Event) string {
	if e.Type != history.Called {
		return happening(e)
	}
	text := doing(e.Step)
	switch faults.Kind(e.Fault) {
	case faults.LoseRequest:
		return text + ", but the call is lost on the way"
	case faults.Delay:
		return text + ", but it times out while still on its way"
	case faults.Conflict:
		return text + ", but the database undoes that, to run it again"
	case faults.Outage:
		return text + ", but the other side is down"
	case faults.ReadOnly:
		return text + ", but the store is read-only"
	case faults.RollBack:
		return text + ", but the write fails and is rolled back"
	case faults.LoseReply, faults.LoseReplies:
		return text + answer(e) + ", but the reply is lost"
	case faults.ErrorAfter:
		return text + "; it takes effect, but the reply is a server error"
	case faults.ErrorBefore:
		return text + "; the reply is a server error, but the provider will act on it later"
	case faults.Reverse:
		return text + answer(e) + ", and will undo it later"
	case faults.Rival:
		return text + " just after someone else has done the same action" + answer(e)
	case faults.SecondWorker:
		return text + " as a second worker gets the same job" + answer(e)
	}
	return text + answer(e)
}

func happening(e history.Event) string {
	signal := ""
	if e.Detail != "" {
		signal = " (" + e.Detail + ")"
	}
	switch fault := faults.Kind(e.Fault); {
	case e.Type == history.Started && fault == faults.Redeliver:
		return "is given the same job again"
	case e.Type == history.Started && fault == faults.SecondWorker:
		return "starts on the same jobs"
	case e.Type == history.Started && e.Count > 1:
		return "is started again" + signal
	case e.Type == history.Killed && fault == faults.KillBefore:
		return "is killed" + signal + " just before it " + doing(e.Step)
	case e.Type == history.Killed:
		return "is killed" + signal + " before it hears the reply"
	case e.Type == history.Frozen && fault == faults.FreezeBefore:
		return "is frozen" + signal + " past its deadline, just as it " + doing(e.Step)
	case e.Type == history.Frozen:
		return "is frozen" + signal + " past its deadline"
	case e.Type == history.Database:
		return "the database " + e.Detail
	case e.Type == aside:
		return e.Detail
	case e.Type == history.Thawed:
		return "wakes up"
	case e.Type == history.Delivered:
		return "has its held " + e.Step + " arrive at last"
	case e.Type == history.Stuck:
		return "never finishes: " + e.Detail
	}
	return ""
}

var phrases = map[string]string{
	provider.ActStep:    "sends the request",
	provider.ListStep:   "reads the audit log",
	provider.CancelStep: "cancels an effect",
	"embedder.embed":    "embeds the memory",
	"store.check":       "looks for a record of the job",
	"store.claim":       "claims the job",
	"store.commit":      "records the outcome",
	"store.remember":    "writes the memory",
	"store.get":         "reads the intent",
	"store.update":      "updates the intent",
	"store.due":         "looks for due intents",
}

func doing(step string) string {
	if sql, ok := strings.CutPrefix(step, "store."); ok && strings.Contains(sql, " ") {
		return "runs `" + sql + "`"
	}
	return cmp.Or(phrases[step], "calls "+step)
}

// answer says what the other side made of a call.
func answer(e history.Event) string {
	switch {
	case e.Err != "":
		return "; the answer is \"" + strings.TrimPrefix(e.Err, "provider: ") + "\""
	case strings.Contains(e.Step, " /") && e.Job != "": // an HTTP request that had an effect
		return "; it takes effect for " + e.Job + " as " + e.Detail
	case e.Step == provider.ActStep && e.Count == 0:
		return "; the provider knows the key, and only repeats its answer"
	case e.Step == provider.ActStep && e.Detail != "":
		return "; the provider applies it as " + e.Detail
	case e.Step == provider.ActStep:
		return "; the provider applies it"
	case e.Step == provider.ListStep && e.Count == 0:
		return ", which shows nothing"
	case e.Step == provider.ListStep:
		return ", which shows " + count(e.Count, "entry", "entries")
	case e.Step == "store.claim" && e.Count > 1:
		return fmt.Sprintf(" for attempt %d, on the ground of %s", e.Count, e.Detail)
	case e.Step != "store.claim" && e.Detail != "":
		return " (" + e.Detail + ")"
	}
	return ""
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
