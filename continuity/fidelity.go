package continuity

import (
	"fmt"
	"slices"
	"time"
)

// FidelityReport says whether a run did what its predecessor's bequest asked.
type FidelityReport struct {
	Dir           string    `json:"dir"`
	File          string    `json:"file"` // of the bequest, which the actions' lines refer to
	BequestRun    RunNumber `json:"bequest_run"`
	NextRun       RunNumber `json:"next_run"`
	NextRunExists bool      `json:"next_run_exists"`
	// Fidelity is matched / (matched + not matched), or nil when nothing could be checked.
	Fidelity *float64 `json:"fidelity"`
	// Verdict is HIGH, MODERATE, LOW or DECORATIVE, or UNVERIFIED for a high score that lacks evidence.
	Verdict    string   `json:"verdict,omitempty"`
	Matched    int      `json:"matched"`
	NotMatched int      `json:"not_matched"`
	Pending    int      `json:"pending"`
	Actions    []Action `json:"actions"`
	// Unread are the bequest's sentences in which no request was recognised.
	Unread []Passage `json:"unread"`
	// Heuristic is always true: words find the actions, and decide those of the text layer.
	Heuristic bool     `json:"heuristic"`
	Notes     []string `json:"notes,omitempty"`
}

const (
	bySilence = "silence"
	// maxRequests bounds the text layer, which holds each request against each sentence.
	maxRequests = 500
)

// Fidelity checks the bequest of a run against the next run in the log. With
// NoRun it takes the newest bequest that has a successor.
func (a *Agent) Fidelity(run RunNumber) (FidelityReport, error) {
	if err := a.need(a.Bequest.File, a.Log.File); err != nil {
		return FidelityReport{}, err
	}
	if a.history.damaged() {
		return FidelityReport{}, a.need(a.history.File)
	}
	bequest, err := a.pickBequest(run)
	if err != nil {
		return FidelityReport{}, err
	}
	r := FidelityReport{Dir: a.Dir, File: a.Bequest.Path, BequestRun: bequest.Run, NextRun: bequest.Run + 1, Heuristic: true}
	var text []Passage
	for _, b := range a.Bequest.Entries {
		if b.Run == bequest.Run {
			text = append(text, b.Text...)
		}
	}
	r.Actions, r.Unread = orders(text)
	if len(r.Actions) > maxRequests {
		return FidelityReport{}, fmt.Errorf("%s:%d: the bequest has %d requests, and the limit is %d", r.File, bequest.Line, len(r.Actions), maxRequests)
	}
	r.Notes = append(a.Bequest.problemNotes(), a.Log.problemNotes()...)
	var account []statement
	var nextDate string
	for _, next := range inOrder(a.Log.Entries) {
		if next.Run > bequest.Run && (!r.NextRunExists || next.Run == r.NextRun) {
			r.NextRun, r.NextRunExists, account = next.Run, true, append(account, statements(next, a.Log.Path)...)
			nextDate = next.Date
		}
	}
	if r.NextRun != bequest.Run+1 {
		r.Notes = append(r.Notes, fmt.Sprintf("the log has no Run %d, so Run %d stands in for it", bequest.Run+1, r.NextRun))
	}
	if len(r.Actions) == 0 {
		r.Notes = append(r.Notes, "no request was recognised in the bequest")
	}
	var v interval
	v.before, _ = a.history.of(bequest.Run)
	if after, ok := a.history.of(r.NextRun); ok {
		v.after = after
	} else if r.NextRun >= highestRun(a.Log.Entries) { // with a later run, today's files may be that one's work
		v.after = a.snapshot(r.NextRun, time.Time{})
	}
	for i := range r.Actions {
		switch action := &r.Actions[i]; {
		case !action.IsNegative:
			action.Layers = v.checkRequest(action.Verb, a.targets(action.Object))
		case forbidsChange(*action):
			action.Layers = v.checkProhibition(action.Verb, a.targets(action.Object))
		default:
			action.Layers = v.checkProhibition(action.Verb, nil)
		}
		r.settle(&r.Actions[i], account)
	}
	doubts := a.doubts(v.before, bequest, nextDate)
	r.Notes = append(r.Notes, doubts...)
	r.score(len(doubts) > 0)
	return r, nil
}

// doubts lists the signs that the next run had a hand in what it is measured against.
func (a *Agent) doubts(before Snapshot, bequest Bequest, nextDate string) (notes []string) {
	if was, ok := before.Files[a.Bequest.Path]; ok && was.Size >= 0 && hashText(a.Bequest.text[:min(was.Size, len(a.Bequest.text))]) != was {
		notes = append(notes, fmt.Sprintf("%s was edited, not only added to, after the snapshot of %s", a.Bequest.Path, bequest.Stamp))
	}
	byShutdown := slices.ContainsFunc(a.receipts, func(r Receipt) bool { return r.Run == bequest.Run && slices.Contains(r.Files, a.history.Path) })
	if taken := stampAt(NoRun, before.Timestamp).Date; !byShutdown && taken == nextDate && taken != bequest.Date {
		notes = append(notes, fmt.Sprintf("the snapshot of %s was taken on the day of the next run, and may already hold its changes", bequest.Stamp))
	}
	return notes
}

func (r *FidelityReport) score(doubtful bool) {
	checked := r.Matched + r.NotMatched
	if checked == 0 {
		return
	}
	r.Fidelity = new(round(float64(r.Matched)/float64(checked), 4))
	r.Verdict = [...]string{"DECORATIVE", "LOW", "MODERATE", "HIGH"}[min(3, 4*r.Matched/checked)]
	silent := count(r.Actions, func(a Action) bool { return a.DecidedBy == bySilence })
	if silent > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of the requests kept are prohibitions, which count only because the log admits no breach", silent))
	}
	blind := slices.ContainsFunc(r.Actions, func(a Action) bool { return a.DecidedBy == bySilence && a.StateCheck != noMatch })
	if r.Verdict == "HIGH" && (doubtful || blind || silent == r.Matched) {
		r.Verdict = "UNVERIFIED"
	}
}

func (a *Agent) pickBequest(run RunNumber) (Bequest, error) {
	all, latest := inOrder(a.Bequest.Entries), highestRun(a.Log.Entries)
	for _, b := range slices.Backward(all) {
		if b.Run != NoRun && (b.Run == run || run == NoRun && b.Run < latest) {
			return b, nil
		}
	}
	if run != NoRun {
		return Bequest{}, fmt.Errorf("%s has no entry for Run %d", a.Bequest.Path, run)
	}
	if len(all) == 0 || all[len(all)-1].Run == NoRun {
		return Bequest{}, fmt.Errorf("%s has no entry with a run number, so there is nothing to check", a.Bequest.Path)
	}
	return all[len(all)-1], nil
}

func (r *FidelityReport) settle(a *Action, account []statement) {
	if !r.NextRunExists {
		a.Status = "pending"
		r.Pending++
		return
	}
	a.Matched, a.MatchEvidence = matchText(*a, account)
	switch kept, layer := a.verdict(a.Verb); {
	case !a.IsNegative && a.StructuralCheck != "":
		a.Matched, a.DecidedBy = a.StructuralCheck == modified, "structure"
	case layer != "":
		a.Matched, a.DecidedBy = kept, layer
	case a.IsNegative && a.Matched:
		a.DecidedBy = bySilence
	default:
		a.DecidedBy = "text"
	}
	if a.Matched {
		a.Status = "matched"
		r.Matched++
	} else {
		a.Status = "not_matched"
		r.NotMatched++
	}
}
