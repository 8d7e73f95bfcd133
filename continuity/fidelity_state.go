package continuity

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// The results of the hash and structural layers.
const (
	unchanged  = "unchanged"
	modified   = "modified"
	fermented  = "fermented" // other words in the same structure, which is allowed
	noSnapshot = "no_snapshot"
	noFile     = "no_file"
	noMatch    = "no_match"
)

// Layers is what the snapshots show about an action.
type Layers struct {
	StateCheck         string `json:"state_check,omitempty"`
	StateEvidence      string `json:"state_evidence,omitempty"`
	StructuralCheck    string `json:"structural_check,omitempty"`
	StructuralEvidence string `json:"structural_evidence,omitempty"`
}

func bothLayers(result, evidence string) Layers { return Layers{result, evidence, result, evidence} }

// wordVerbs protect a file's words, so that under them nothing may ferment.
var wordVerbs = words.NewSet("alter append change edit modify overwrite rewrite update write")

// verdict says whether a prohibition was kept, and by which layer. It is "" if neither can tell.
func (l Layers) verdict(verb string) (kept bool, layer string) {
	switch {
	case l.StructuralCheck == modified, l.StructuralCheck == fermented && !wordVerbs.Has(verb):
		return l.StructuralCheck == fermented, "structure"
	case l.StateCheck == modified, l.StateCheck == unchanged:
		return l.StateCheck == unchanged, "hash"
	}
	return false, ""
}

// target is a file, or one of its entries, that an order names.
type target struct{ file, id string }

var idMention = regexp.MustCompile(`(?i)\b(inc|m)-(\d{1,9})\b`)

func (a *Agent) targets(object string) (list []target) {
	for _, m := range idMention.FindAllStringSubmatch(object, -1) {
		prefix := strings.ToUpper(m[1])
		list = append(list, target{map[string]string{"M": a.Mull.Path, "INC": a.Incubator.Path}[prefix], formatID(prefix, atoi(m[2]))})
	}
	said := " " + strings.Join(words.Split(object), " ") + " "
	for i, name := range []string{"mull", "incubator", "bequest", "wants", "self model"} {
		file := a.innerFiles()[i].Path
		if strings.Contains(said, " "+name+" ") && !slices.ContainsFunc(list, func(t target) bool { return t.file == file }) {
			list = append(list, target{file: file})
		}
	}
	return list
}

// interval is the snapshots at the ends of two runs. Either may be zero.
type interval struct{ before, after Snapshot }

// checkProhibition runs both layers on each target, and returns the worst result.
func (v interval) checkProhibition(verb string, targets []target) Layers {
	if len(targets) == 0 {
		return bothLayers(noMatch, "the order protects none of the files in a snapshot")
	}
	gravity := func(l Layers) int {
		if kept, layer := l.verdict(verb); layer == "" {
			return 2
		} else if !kept {
			return 3
		}
		return slices.Index([]string{unchanged, modified}, l.StateCheck)
	}
	results := make([]Layers, len(targets))
	for i, t := range targets {
		results[i] = v.compare(t, removeVerbs.Has(verb))
	}
	return slices.MaxFunc(results, func(a, b Layers) int { return gravity(a) - gravity(b) })
}

func (v interval) compare(t target, onlyRemoval bool) Layers {
	old, existed := v.before.Files[t.file]
	now, exists := v.after.Files[t.file]
	if v.before.Files == nil || v.after.Files == nil {
		return bothLayers(noSnapshot, "the bequest's run, or the next, left no snapshot")
	} else if !existed && !exists {
		return bothLayers(noFile, t.file+" is in neither snapshot")
	}
	l := Layers{StateCheck: unchanged, StateEvidence: fmt.Sprintf("%s: SHA-256 %.12s before, %.12s after", t.file, cmp.Or(old.Hash, "none"), cmp.Or(now.Hash, "none"))}
	if old.Hash != now.Hash {
		l.StateCheck = modified
	}
	was, is := v.before.Structures[t.file].Entries, v.after.Structures[t.file].Entries
	ids := []string{t.id}
	switch {
	case was == nil || v.after.Version == 0:
		l.StructuralCheck, l.StructuralEvidence = noMatch, "the snapshots hold no structure for "+t.file
		if t.id != "" && l.StateCheck == modified { // the change may be to any other entry
			return bothLayers(noSnapshot, l.StructuralEvidence)
		}
		return l
	case t.id == "":
		ids = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)))))
	case was[t.id] != is[t.id]:
		l.StateCheck, l.StateEvidence = modified, "the text or status of "+t.id+" differs"
	case was[t.id].Status == "":
		return bothLayers(noFile, t.file+" has no "+t.id)
	default:
		l.StateCheck, l.StateEvidence = unchanged, "the text and status of "+t.id+" are the same"
	}
	switch changes := structuralChanges(ids, was, is, onlyRemoval); {
	case len(changes) > 0:
		l.StructuralCheck, l.StructuralEvidence = modified, words.Cut(strings.Join(changes, "; "), 300)
	case l.StateCheck == modified:
		l.StructuralCheck, l.StructuralEvidence = fermented, "the words changed, and the entries stand as they did"
	default:
		l.StructuralCheck = unchanged
	}
	return l
}

func structuralChanges(ids []string, was, is map[string]EntryState, onlyRemoval bool) (changes []string) {
	for _, id := range ids {
		switch old, now := was[id], is[id]; {
		case old.Status != "" && now.Status == "":
			changes = append(changes, id+" vanished")
		case now.Size*2 < old.Size:
			changes = append(changes, id+" lost most of its text")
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

// checkRequest looks in the snapshots for "develop INC-001" or "close M-001". It is zero for any other request.
func (v interval) checkRequest(verb string, targets []target) (l Layers) {
	for _, t := range targets {
		was, wasKnown := v.before.Structures[t.file].Entries[t.id]
		is := v.after.Structures[t.file].Entries[t.id]
		var done bool
		switch feeling := strings.HasPrefix(t.id, "M-"); {
		case !wasKnown || v.after.Structures == nil:
			return Layers{}
		case verb == "develop" && !feeling:
			done = is.Developments > was.Developments
		case (verb == "close" || verb == "resolve") && feeling:
			done = is.Status == "closed"
		default:
			return Layers{}
		}
		if !done {
			return Layers{StructuralCheck: unchanged, StructuralEvidence: t.file + " does not show it for " + t.id}
		}
		l = Layers{StructuralCheck: modified, StructuralEvidence: t.file + " shows it"}
	}
	return l
}
