package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// maxSteps is the most rows of a timeline, not counting those that stand for a gap.
const maxSteps = 80

// step is one row of a timeline: an event, or something that happened at the
// provider while nobody was calling it.
type step struct {
	history.Event
	// Text is the rest of a sentence that begins with the actor, if there is one.
	Text string
	// Effect is the change that the step made or undid.
	Effect *provider.Effect
	// Marks are the violations that show here.
	Marks []check.Violation
	// Others are the actors that made the same step straight after.
	Others []string
	// Times counts the same step made again and again.
	Times int
	// Hidden steps only change the state of their actor's lane.
	Hidden bool
	// Cut ones are hidden only for want of room.
	Cut bool
}

// Types of step that no history has.
const (
	landed history.Type = "landed"
	undone history.Type = "undone"
)

// stepsOf merges a run's history with its ledger, leaves out what explains
// nothing, and marks where each finding shows.
func stepsOf(run *check.Run, findings []check.Finding) []step {
	steps := fold(withEffects(run))
	for _, f := range findings[:min(len(findings), maxPageFindings)] {
		mark(steps, run, f)
	}
	gather(steps)
	shorten(steps)
	return steps
}

// gather gives one row to a crowd that makes the same uneventful call, one after another.
func gather(steps []step) {
	var alike []*step
	flush := func() {
		if len(alike) >= crowd {
			for _, s := range alike[1:] {
				s.Hidden, alike[0].Others = true, append(alike[0].Others, s.Actor)
			}
		}
		alike = nil
	}
	for i := range steps {
		s := &steps[i]
		if s.Hidden {
			continue
		}
		if len(alike) > 0 && (s.Text != alike[0].Text || s.Fault != "") {
			flush()
		}
		if s.Type == history.Called && s.Fault == "" && s.Effect == nil {
			alike = append(alike, s)
		}
	}
	flush()
}

// withEffects gives each effect to the call that made it, or else a step of its own.
func withEffects(run *check.Run) []step {
	made, loose := attribute(run)
	steps := make([]step, 0, len(run.History)+len(loose))
	// Virtual time stands still between steps, so order needs causes as well as times.
	delayed := false
	for i, e := range run.History {
		kind := faults.Kind(e.Fault)
		caused := func(s step) bool {
			return s.Type == undone || s.Effect.Foreign && kind == faults.Rival || !s.Effect.Foreign && delayed
		}
		for len(loose) > 0 && (loose[0].At < e.At || loose[0].At == e.At && caused(loose[0])) {
			steps, loose = append(steps, loose[0]), loose[1:]
		}
		steps = append(steps, step{Event: e, Effect: made[i], Times: 1})
		delayed = delayed || kind == faults.Delay || kind == faults.ErrorBefore
	}
	return append(steps, loose...)
}

// attribute returns the effects that calls made, by the call's place in the
// history, and a step for everything else in the ledger, in order of time.
func attribute(run *check.Run) (made map[int]*provider.Effect, loose []step) {
	made = map[int]*provider.Effect{}
	unclaimed := map[string]*provider.Effect{}
	for i := range run.Ledger {
		unclaimed[run.Ledger[i].ID] = &run.Ledger[i]
	}
	claim := func(i int, id string) { made[i] = unclaimed[id]; delete(unclaimed, id) }
	for i, e := range run.History {
		if e.Type == history.Called && e.Count > 0 && unclaimed[e.Detail] != nil {
			claim(i, e.Detail)
		}
	}
	// A server error names no effect, so its own is the latest that no reply named.
	for i, e := range run.History {
		if e.Type != history.Called || faults.Kind(e.Fault) != faults.ErrorAfter || sideOf(e.Step) != providerSide || made[i] != nil {
			continue
		}
		var own *provider.Effect
		for j := range run.Ledger {
			if f := unclaimed[run.Ledger[j].ID]; f != nil && !f.Foreign && !f.Late && f.At <= e.At && (own == nil || f.At > own.At) {
				own = f
			}
		}
		if own != nil {
			claim(i, own.ID)
		}
	}

	for i := range run.Ledger {
		f := &run.Ledger[i]
		if unclaimed[f.ID] != nil {
			text := "an earlier request takes effect now, as " + f.ID
			if f.Foreign {
				text = "someone else does the same action, as " + f.ID
			}
			loose = append(loose, step{Event: history.Event{At: f.At, Type: landed, Job: f.Job}, Text: text, Effect: f})
		}
		if f.State == provider.Reversed {
			loose = append(loose, step{Event: history.Event{At: max(f.EndedAt, f.At+1), Type: undone, Job: f.Job}, Text: "the provider undoes " + f.ID, Effect: f})
		}
	}
	slices.SortStableFunc(loose, func(a, b step) int { return cmp.Compare(a.At, b.At) })
	return made, loose
}

// fold puts the steps into words, and drops routine ones and repeats.
func fold(steps []step) []step {
	var (
		kept    = steps[:0]
		records = map[string]history.Status{}
		// repeats finds the steps made since anything changed.
		repeats = map[[3]string]int{}
	)
	for _, s := range steps {
		switch s.Type {
		case history.Calm:
			continue
		case history.Observed:
			if records[s.Job] == s.Status {
				continue
			}
			records[s.Job] = s.Status
			s.Text = fmt.Sprintf("the record of %s is now %s", s.Job, statusName(s.Status))
		case history.Returned:
			if s.Err != "" {
				s.Text = "gives up: " + s.Err
			}
		case history.Called:
			if idle(s.Event) {
				continue
			}
			s.Text = describe(s.Event)
		case landed, undone:
		default:
			s.Text = describe(s.Event)
		}
		s.Hidden = s.Text == ""

		key := [3]string{s.Actor, s.Job, s.Text}
		if i, seen := repeats[key]; seen && s.Type == history.Called && s.Effect == nil {
			kept[i].Times++
			continue
		}
		if !s.Hidden && !isPoll(s.Event) {
			clear(repeats)
		}
		repeats[key] = len(kept)
		kept = append(kept, s)
	}
	return kept
}

func isPoll(e history.Event) bool {
	return e.Type == history.Called && e.Fault == "" && (e.Step == "store.get" || e.Step == provider.ListStep)
}

func statusName(s history.Status) string { return cmp.Or(string(s), "missing") }

// mark points at the steps where a finding shows. One that is about something
// missing may have none; the timeline's last row lists them all.
func mark(steps []step, run *check.Run, f check.Finding) {
	var last *step
	var before history.Status
	// standing holds, for each kind, when each effect so far stops standing.
	standing := map[string][]time.Duration{}
	for i := range steps {
		s := &steps[i]
		if f.Job != "" && s.Job != f.Job && (s.Effect == nil || s.Effect.Job != f.Job) {
			continue
		}
		ours := s.Effect != nil && s.Type != undone && !s.Effect.Foreign && s.Effect.State != provider.Cancelled
		switch f.Violation {
		case check.Duplicate:
			if ours {
				ends := slices.DeleteFunc(standing[s.Effect.Kind], func(end time.Duration) bool { return end <= s.Effect.At })
				if len(ends) >= wanted(run, f.Job) {
					s.mark(f.Violation)
				}
				standing[s.Effect.Kind] = append(ends, cmp.Or(s.Effect.EndedAt, 1<<62))
			}
		case check.Forgotten:
			if ours && s.Effect.State == provider.Standing {
				last = s
			}
		case check.Stuck:
			if s.Type == history.Stuck {
				s.mark(f.Violation)
			}
		case check.Regressed:
			if s.Type == history.Observed {
				if last == nil && strings.Contains(f.Detail, fmt.Sprintf("from %s to %s ", before, statusName(s.Status))) {
					last = s
				}
				before = s.Status
			}
		case check.Phantom, check.Denied, check.Torn:
			failedWrite := f.Violation == check.Torn && s.Fault != "" && sideOf(s.Step) == storeSide
			if f.Job != "" && (s.Type == history.Observed || failedWrite) {
				last = s
			}
		}
	}
	if last != nil {
		last.mark(f.Violation)
	}
}

func (s *step) mark(v check.Violation) {
	if !slices.Contains(s.Marks, v) {
		s.Marks = append(s.Marks, v)
	}
}

func wanted(run *check.Run, job string) int {
	if n, declared := run.Want[job]; declared {
		return n
	}
	for _, j := range run.Jobs {
		if j.ID == job {
			return 1
		}
	}
	return 0
}

// shorten hides steps until maxSteps are left. Violations and faults go last,
// and within each rank the earliest stay.
func shorten(steps []step) {
	var shown []int
	for i := range steps {
		if !steps[i].Hidden {
			shown = append(shown, i)
		}
	}
	if len(shown) <= maxSteps {
		return
	}
	marks := 0
	ranks := make(map[int]int, len(shown))
	for _, i := range shown {
		switch s := &steps[i]; {
		case len(s.Marks) > 0 && marks < maxSteps/2:
			marks++
		case s.Fault != "":
			ranks[i] = 1
		case s.Effect != nil:
			ranks[i] = 2
		case s.Type == history.Observed:
			ranks[i] = 3
		default:
			ranks[i] = 4
		}
	}
	byRank := slices.Clone(shown)
	slices.SortStableFunc(byRank, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	for _, i := range byRank[maxSteps:] {
		steps[i].Hidden, steps[i].Cut = true, true
	}
}
