package services

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
)

// entry is an effect, or an undoing, that an upstream's reply has shown.
type entry struct {
	effect faults.Effect
	// reply is a checksum of the first reply that named it.
	reply  uint32
	undone bool
}

// ledger holds what an upstream's replies have shown in one run.
type ledger struct {
	mu sync.Mutex
	// named holds the entries by their kind and the upstream's id.
	named map[[2]string]*entry
	// byID and byJob hold the effects, oldest first.
	byID, byJob map[string][]*entry
	count       int
	// answered holds the requests and the keys that have had an effect, and declined the requests that never will.
	answered, declined map[string]bool
}

func newLedger() ledger {
	return ledger{
		named: map[[2]string]*entry{}, byID: map[string][]*entry{}, byJob: map[string][]*entry{},
		answered: map[string]bool{}, declined: map[string]bool{},
	}
}

// declines reports whether the request was declined before, or is to be now. One whose effect exists cannot be.
func (l *ledger) declines(asked []faults.Effect, now bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	exists := func(e faults.Effect) bool {
		return l.answered[e.Request] || e.Key != "" && l.answered[e.Key] ||
			!e.Guessed && slices.ContainsFunc(l.byJob[e.Job], func(other *entry) bool { return other.effect.Kind == e.Kind && !other.undone })
	}
	if now && !slices.ContainsFunc(asked, exists) {
		l.declined[asked[0].Request] = true
	}
	return l.declined[asked[0].Request]
}

// add takes in a new effect, under the upstream's id if that is its own. The lock is held.
func (l *ledger) add(e *entry, id string) {
	const longestID = 64
	l.count++
	e.effect.ID = id
	if id == "" || len(id) > longestID || len(l.byID[id]) > 0 {
		e.effect.ID = fmt.Sprint("#", l.count)
	}
	if id != "" {
		l.byID[id] = append(l.byID[id], e)
	}
	l.byJob[e.effect.Job] = append(l.byJob[e.effect.Job], e)
	l.answered[e.effect.Request], l.answered[e.effect.Key] = true, true
}

// identity is what a reply says of one effect.
type identity struct {
	// id is the upstream's name for it, and name tells it from the others of its kind. Without a name it is new.
	id, name string
	// sure says that the name is the effect's own, and not perhaps an account's.
	sure bool
}

// identify returns an identity for each effect that was asked for.
func (u *upstream) identify(r *request, role role, asked []faults.Effect, got answer) []identity {
	found := got.id
	if u.ID != "" {
		found = field(u.ID, got.header, got.body)
	} else if gjson.GetBytes(got.body, "0.id").Exists() && u.jobPath(r) == "#.job" {
		found = gjson.GetBytes(got.body, "#.id")
	}
	identities := make([]identity, len(asked))
	if ids := found.Array(); found.IsArray() && len(ids) == len(asked) {
		for i, id := range ids {
			identities[i] = identity{id: id.String(), name: id.String(), sure: true}
		}
		return identities
	}

	all := identity{id: found.String(), name: found.String(), sure: u.ID != "" || r.same != "" || got.sure}
	switch {
	case found.IsArray() && len(asked) > 1:
		u.tell(faults.Doubt, "%s names %d jobs, and its reply has %d ids, so its effects are not known", r.name, len(asked), len(found.Array()))
		return identities
	case all.id != "":
	case u.ID != "" && role == acts:
		u.tell(faults.Doubt, "the reply to %s has no field %s, which should name its effect", r.name, u.ID)
	case r.same != "":
		all.name = r.same
	default:
		u.run.Tell(faults.Note, r.noID)
	}
	for i := range identities {
		identities[i] = all
		if len(asked) > 1 && all.name != "" {
			identities[i].name += " " + asked[i].Job
		}
	}
	return identities
}

// earlier returns the entry that a reply only repeats, or else takes in the new one. The lock is held.
func (u *upstream) earlier(r *request, e *entry, is identity) *entry {
	key := [2]string{e.effect.Kind, is.name}
	first := u.ledger.named[key]
	if first == nil && is.name != "" {
		u.ledger.named[key] = e
	}
	if first == nil || is.sure {
		return first
	}

	// That "id" names the effect is only a guess. In a reply to POST /accounts/7/credit
	// it may be the account's, and would hide a second credit.
	path, texts, numbers := r.values()
	inPath, sameReply := slices.Contains(path, is.id), first.reply == e.reply
	echoed := inPath || slices.Contains(texts, is.id) || slices.Contains(numbers, is.id)
	cancelsAgain := first.effect.Change == faults.Undone && len(u.ledger.byID[is.id]) > 0
	switch {
	case sameReply && (!echoed || cancelsAgain):
		return first
	case echoed && !sameReply, inPath && r.key == "":
		u.run.Tell(faults.Note, r.noID)
		return nil
	}
	why := "differ in other ways"
	if echoed {
		why = "the request holds it too"
	}
	u.tell(faults.Doubt, `two replies to %s have the id %.40q, but %s, so they may be of one effect or two; `+
		`name the field that is the effect's own in anchor.toml, as in [[upstream]] env = %q, id = "id"`, r.name, is.id, why, u.Env)
	return first
}

func repeatOf(first *entry, asked faults.Effect) faults.Effect {
	asked.Change, asked.ID, asked.KeyHonoured = faults.Repeated, first.effect.ID, asked.Key != ""
	return asked
}

// made returns what came of a request for effects that has succeeded.
func (u *upstream) made(r *request, asked []faults.Effect, got answer) []faults.Effect {
	identities, reply := u.identify(r, acts, asked, got), crc32.ChecksumIEEE(got.body)
	u.ledger.mu.Lock()
	defer u.ledger.mu.Unlock()
	for i, is := range identities {
		e := &entry{effect: asked[i], reply: reply}
		if first := u.earlier(r, e, is); first != nil {
			if r.Method == http.MethodPut && asked[i].Request != first.effect.Request {
				u.tell(faults.Gap, "which of several different requests %s came last (--check)", r.name)
			}
			asked[i] = repeatOf(first, asked[i])
			continue
		}
		u.ledger.add(e, is.id)
		asked[i] = e.effect
	}
	return asked
}

// undone returns what came of an undo that has succeeded.
func (u *upstream) undone(r *request, asked []faults.Effect, got answer) []faults.Effect {
	u.ledger.mu.Lock()
	defer u.ledger.mu.Unlock()
	asked, targets := u.ledger.targets(r, asked)
	reply := crc32.ChecksumIEEE(got.body)
	for i, is := range u.identify(r, undoes, asked, got) {
		e := &entry{effect: asked[i], reply: reply}
		e.effect.Change = faults.Undone
		if first := u.earlier(r, e, is); first != nil {
			asked[i] = repeatOf(first, first.effect)
			continue
		}
		if target := targets[i]; target != nil && !target.undone {
			target.undone = true
			e.effect.ID, e.effect.Kind = target.effect.ID, target.effect.Kind
		}
		asked[i] = e.effect
	}
	return asked
}

// targets returns the effect at which an undo aims for each of its jobs: the one whose id the request holds,
// or else the job's newest that stands. An undo that names no job takes those of its targets. The lock is held.
func (l *ledger) targets(r *request, asked []faults.Effect) ([]faults.Effect, []*entry) {
	// The path is believed first and a number last, since an amount can equal an id by chance.
	path, texts, numbers := r.values()
	named := map[string]*entry{}
	var jobs []string
	for _, values := range [][]string{path, texts, numbers} {
		if asked[0].Guessed && len(jobs) > 0 {
			break
		}
		for _, value := range values {
			for _, e := range l.byID[value] {
				other := named[e.effect.Job]
				if other == nil {
					jobs = append(jobs, e.effect.Job)
				}
				if other == nil || other.undone && !e.undone {
					named[e.effect.Job] = e
				}
			}
		}
	}
	if asked[0].Guessed && len(jobs) > 0 {
		asked = slices.Repeat(asked, len(jobs))
		for i, job := range jobs {
			asked[i].Job, asked[i].Guessed = job, named[job].effect.Guessed
		}
	}
	targets := make([]*entry, len(asked))
	for i, undo := range asked {
		targets[i] = named[undo.Job]
		for _, e := range slices.Backward(l.byJob[undo.Job]) {
			if targets[i] == nil && !e.undone {
				targets[i] = e
			}
		}
	}
	return asked, targets
}
