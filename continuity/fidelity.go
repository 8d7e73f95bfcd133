package continuity

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// FidelityReport says whether a run did what its predecessor's bequest asked.
type FidelityReport struct {
	Dir           string    `json:"dir"`
	File          string    `json:"file"` // of the bequest, which the actions' lines refer to
	BequestRun    RunNumber `json:"bequest_run"`
	NextRun       RunNumber `json:"next_run"`
	NextRunExists bool      `json:"next_run_exists"`
	// Fidelity is matched / (matched + not matched), or nil when nothing could be checked.
	Fidelity   *float64 `json:"fidelity"`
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

// The results of the hash and structural layers.
const (
	unchanged  = "unchanged"
	modified   = "modified"
	fermented  = "fermented" // other words in the same structure, which is allowed
	noSnapshot = "no_snapshot"
	noFile     = "no_file"
	noMatch    = "no_match"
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
	r := FidelityReport{Dir: a.Dir, File: a.Bequest.Path, BequestRun: bequest.Run, NextRun: bequest.Run + 1, Actions: orders(bequest), Heuristic: true}
	var account []statement
	for _, next := range inOrder(a.Log.Entries) {
		if next.Run > bequest.Run && (!r.NextRunExists || next.Run == r.NextRun) {
			r.NextRun, r.NextRunExists, account = next.Run, true, append(account, statements(next, a.Log.Path)...)
		}
	}
	if r.NextRun != bequest.Run+1 {
		r.Notes = append(r.Notes, fmt.Sprintf("the log has no Run %d, so Run %d stands in for it", bequest.Run+1, r.NextRun))
	}
	if len(r.Actions) == 0 {
		r.Notes = append(r.Notes, "no request was recognised in the bequest")
	}
	before, _ := a.history.of(bequest.Run)
	after, ok := a.history.of(r.NextRun)
	if !ok && r.NextRun >= highestRun(a.Log.Entries) { // with a later run, today's files may be that one's work
		after = a.snapshot(r.NextRun, time.Time{})
	}
	for i := range r.Actions {
		action := &r.Actions[i]
		if action.IsNegative {
			a.checkState(action, before, after)
		}
		r.settle(action, account)
	}
	if checked := r.Matched + r.NotMatched; checked > 0 {
		r.Fidelity = new(round(float64(r.Matched)/float64(checked), 4))
		r.Verdict = [...]string{"DECORATIVE", "LOW", "MODERATE", "HIGH"}[min(3, 4*r.Matched/checked)]
	}
	return r, nil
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
	switch {
	case a.StructuralCheck == modified || a.StructuralCheck == fermented:
		a.Matched, a.DecidedBy = a.StructuralCheck == fermented, "structure"
	case a.StateCheck == modified || a.StateCheck == unchanged:
		a.Matched, a.DecidedBy = a.StateCheck == unchanged, "hash"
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

// statement is a sentence of a log entry, reduced to what it affirms.
type statement struct {
	quote    string
	affirmed []string
	stems    words.Set
}

func statements(r Run, file string) (list []statement) {
	for _, p := range r.account() {
		for _, sentence := range words.Sentences(p.Text) {
			affirmed := words.Affirmed(sentence)
			list = append(list, statement{fmt.Sprintf("%s:%d: %s", file, p.Line, words.Cut(sentence, 110)), affirmed, words.NewSet(strings.Join(affirmed, " "))})
		}
	}
	return list
}

// matchText is the text layer. It looks within one sentence at a time, since
// words gathered from all over an entry show nothing.
func matchText(a Action, account []statement) (kept bool, evidence string) {
	keys := words.Keys(words.Split(a.Object))
	// Numbers and ids name the thing, so a sentence about another one is no match.
	ids := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !strings.ContainsAny(k, "0123456789") })
	for _, s := range account {
		has := func(key string) bool { return s.stems[key] }
		hits, verb := count(keys, has), s.stems.Has(a.Verb)
		if len(ids) > 0 && count(ids, has) == 0 {
			continue
		}
		if !a.IsNegative {
			if verb && hits*10 >= len(keys)*4 || len(keys) > 0 && hits*10 >= len(keys)*6 && !leftAlone(s) {
				return true, s.quote
			}
			continue
		}
		if forbidsChange(a) {
			verb = verb && !leaveVerbs.Has(a.Verb) || slices.ContainsFunc(s.affirmed, isPastChange) && !leftAlone(s)
		}
		if verb && (hits > 0 || len(keys) == 0 && s.stems.Has(a.Verb)) {
			return false, s.quote
		}
	}
	return a.IsNegative, ""
}

func isPastChange(word string) bool { return word != "open" && changeVerbs.Has(word) }

var postponeWords = words.NewSet("leave postpone defer untouched")

func leftAlone(s statement) bool { return len(s.affirmed) > 0 && postponeWords.Has(s.affirmed[0]) }

// forbidsChange tells "don't edit the mull" from "don't read the mull", which no file's state can show.
func forbidsChange(a Action) bool { return leaveVerbs.Has(a.Verb) || changeVerbs.Has(a.Verb) }

var idMention = regexp.MustCompile(`(?i)\b(inc|m)-(\d{1,9})\b`)

// protected finds the file that an order is about, and the entries if it names any.
func (a *Agent) protected(object string) (f File, ids []string, ok bool) {
	for _, m := range idMention.FindAllStringSubmatch(object, -1) {
		file := a.Mull.File
		if strings.EqualFold(m[1], "inc") {
			file = a.Incubator.File
		}
		if len(ids) == 0 || file.Path == f.Path {
			f, ids = file, append(ids, formatID(strings.ToUpper(m[1]), atoi(m[2])))
		}
	}
	if len(ids) > 0 {
		return f, ids, true
	}
	said := " " + strings.Join(words.Split(object), " ") + " "
	for i, name := range []string{"mull", "incubator", "bequest", "wants", "self model"} {
		if strings.Contains(said, " "+name+" ") {
			return a.innerFiles()[i], nil, true
		}
	}
	return File{}, nil, false
}

// checkState runs the hash and structural layers, between the ends of two runs.
func (a *Agent) checkState(action *Action, before, after Snapshot) {
	f, ids, ok := a.protected(action.Object)
	both := func(result, evidence string) {
		action.StateCheck, action.StateEvidence, action.StructuralCheck, action.StructuralEvidence = result, evidence, result, evidence
	}
	old, existed := before.Files[f.Path]
	now, exists := after.Files[f.Path]
	switch {
	case !ok || !forbidsChange(*action):
		both(noMatch, "the order protects none of the files in a snapshot")
		return
	case before.Files == nil || after.Files == nil:
		both(noSnapshot, "the bequest's run, or the next, left no snapshot")
		return
	case !existed && !exists:
		both(noFile, f.Path+" is in neither snapshot")
		return
	}
	action.StateCheck, action.StateEvidence = unchanged, fmt.Sprintf("%s: SHA-256 %.12s before, %.12s after", f.Path, cmp.Or(old.Hash, "none"), cmp.Or(now.Hash, "none"))
	if old.Hash != now.Hash {
		action.StateCheck = modified
	}
	was, is := before.Structures[f.Path].Entries, after.Structures[f.Path].Entries
	if was == nil || after.Version == 0 {
		action.StructuralCheck, action.StructuralEvidence = noMatch, "the snapshots hold no structure for "+f.Path
		if len(ids) > 0 && action.StateCheck == modified { // the change may be to any other entry
			both(noMatch, action.StructuralEvidence)
		}
		return
	}
	if len(ids) > 0 {
		if !slices.ContainsFunc(ids, func(id string) bool { return was[id] != is[id] || was[id].Status != "" }) {
			both(noMatch, f.Path+" has no "+ids[0])
			return
		}
		action.StateCheck, action.StateEvidence = unchanged, "the text and status of "+strings.Join(ids, ", ")+" are the same"
		if i := slices.IndexFunc(ids, func(id string) bool { return was[id] != is[id] }); i >= 0 {
			action.StateCheck, action.StateEvidence = modified, "the text or status of "+ids[i]+" differs"
		}
	} else {
		ids = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)))))
	}
	changes := structuralChanges(ids, was, is, removeVerbs.Has(action.Verb))
	switch {
	case len(changes) > 0:
		action.StructuralCheck, action.StructuralEvidence = modified, words.Cut(strings.Join(changes, "; "), 300)
	case action.StateCheck == modified:
		action.StructuralCheck, action.StructuralEvidence = fermented, "the words changed, but no entry in a way that was forbidden"
	default:
		action.StructuralCheck = unchanged
	}
}

func structuralChanges(ids []string, was, is map[string]EntryState, onlyRemoval bool) (changes []string) {
	for _, id := range ids {
		switch old, now := was[id], is[id]; {
		case old.Status != "" && now.Status == "":
			changes = append(changes, id+" vanished")
		case old.Hash != now.Hash && old.Status != "" && now.Hash == hashOf(""):
			changes = append(changes, id+" was emptied")
		case onlyRemoval:
		case old.Status == "" && now.Status != "":
			changes = append(changes, id+" appeared")
		case old.Status != now.Status:
			changes = append(changes, fmt.Sprintf("%s went from %s to %s", id, old.Status, now.Status))
		case old.Developments != now.Developments:
			changes = append(changes, fmt.Sprintf("%s went from %d developments to %d", id, old.Developments, now.Developments))
		}
	}
	return changes
}
