package chaos

import (
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/anchor-harness/anchor/faults"
)

// This file leaves out the plans for which others stand. Some are equal to those in
// every way that a program can notice. Others are only alike, and the report names them.

// rank says how many of the faults that fit a place are tried.
type rank int

const (
	everyFault rank = iota
	// coreFaults is for a place that is like an earlier one, part of a long start-up, or far from any effect.
	coreFaults
	// oneKill is for a chore that an idle server does again and again, and for a write of a long start-up.
	oneKill
	noFault
)

// fewJobs is the most jobs, and fewAlike the most other equal steps, that each meet every fault.
const fewJobs, fewAlike = 3, 40

// fewMigrations is the most schema changes in a start-up that is not long.
const fewMigrations = 4

// core holds the errors too after which the connection still works, so that a program can go on as if all were well.
var core = faults.Of(faults.KillAfter, faults.KillBefore, faults.LoseReply, faults.LoseRequest, faults.SecondWorker,
	faults.DiskFull, faults.Locked, faults.RollBack, faults.Refuse)

// reduce ranks the places, and returns those that are to meet a fault.
func (s *search) reduce(t *trace, places []place, fired int) []place {
	routine := routineWrites(t)
	s.rankChores(places, routine)
	start := startUp(places)
	if left := sample(places, start, 1); left > 0 {
		left -= keepDistinctWrites(places, start)
		s.remarks.add(leftOut, fmt.Sprintf("most faults in the program's start-up, and all at %d of its %d steps", left, len(start)))
		for _, i := range start {
			places[i].rank = max(places[i].rank, coreFaults)
		}
	}

	alike, order := map[[4]string][]int{}, [][4]string{}
	for i, p := range places {
		if p.rank != everyFault {
			continue
		}
		like := [4]string{shape(places, i), fmt.Sprint(p.kind, p.keyed), shape(places, i-1), shape(places, i+1)}
		if alike[like] == nil {
			order = append(order, like)
		}
		alike[like] = append(alike[like], i)
	}
	for _, like := range order {
		// Each job may have several such steps, and those of the first, a middle and the last job are kept.
		// Without many jobs to explain them, steps that look alike may well be different stages.
		group, perJob := alike[like], 4
		if jobs := s.jobCount(); jobs > fewJobs && len(group) > 1 {
			perJob = (len(group) + jobs - 1) / jobs
		} else if len(group) <= fewAlike {
			continue
		}
		for _, i := range group[perJob:] {
			places[i].rank = coreFaults
		}
		sample(places, group, perJob)
		s.remarks.add(leftOut, fmt.Sprintf("most faults at %d equal steps, %s; the first, some in the middle and the last were tried", len(group), places[group[0]].step.Name))
	}

	// Among many jobs or many faults, requests of one name and kind are taken to come from the same code.
	seen := map[[2]string]bool{}
	for i, p := range places {
		like := [2]string{shape(places, i), fmt.Sprint(p.kind, p.keyed)}
		if seen[like] && p.step.Seam == faults.Provider && (fired > 0 || s.jobCount() > fewJobs) {
			places[i].rank = max(p.rank, coreFaults)
			s.remarks.add(leftOut, "errors and late arrivals at "+p.step.Name+", but for the first such request")
		}
		seen[like] = true
	}

	s.rankDistant(places, routine)

	// A kill before a step leaves what a kill after the last write left, if we see every write, and no time has passed.
	killed, killedAt := false, time.Duration(0)
	for i := range places {
		p := &places[i]
		p.follows = killed && p.at-killedAt < time.Second && s.seesAll() && !s.Serve
		// A kill just before an effect tells the plainest story, so a small search keeps it.
		p.telling = p.step.Effect && fired == 0 && s.jobCount() <= fewJobs
		if p.wrote || p.step.Seam != faults.Store {
			killed = p.rank != noFault && !p.step.Sampled && s.allows(faults.KillAfter) && faults.KillAfter.Fits(p.step) && len(s.Skip) == 0
			killedAt = p.at
		}
	}
	return slices.DeleteFunc(places, func(p place) bool { return p.rank == noFault })
}

// routineWrites returns a test for the writes that an idle server makes again and again, such as a heartbeat.
func routineWrites(t *trace) func(place) bool {
	const few = 8
	writes := map[string]int{}
	for _, c := range t.calls {
		if c.watching && c.wrote {
			writes[c.step.Name]++
		}
	}
	return func(p place) bool { return writes[strings.TrimSuffix(p.step.Name, workSuffix)] > few }
}

// rankChores gives an idle server's writes a few faults, since one of the first may be a late acknowledgement.
// The first of each routine write meets a kill, as do the writes that follow those few.
func (s *search) rankChores(places []place, routine func(place) bool) {
	const early = 4
	seen, others := map[string]bool{}, 0
	for i, p := range places {
		name := strings.TrimSuffix(p.step.Name, workSuffix)
		switch {
		case !p.chore:
			continue
		case !routine(p) && others < early:
			places[i].rank = coreFaults
			others++
		case seen[name]:
			places[i].rank = noFault
		default:
			places[i].rank = oneKill
		}
		seen[name] = true
		s.remarks.add(leftOut, "most faults at the writes that the server makes when its work is done")
	}
}

// rankDistant is for a program that is judged on its effects and makes many writes, most of them its framework's.
// It keeps every fault for the writes on either side of an effect, the steps between those, and the last write.
func (s *search) rankDistant(places []place, routine func(place) bool) {
	const fewWrites, near = 8, 2
	writes := func(i int) bool {
		p := places[i]
		sameCall := p.work && i > 0 && places[i-1].at == p.at
		return p.wrote && p.step.Seam == faults.Store && p.rank == everyFault && !sameCall
	}
	total, last := 0, 0
	for i, p := range places {
		if writes(i) {
			total++
			if !routine(p) {
				last = i
			}
		}
	}
	if total <= fewWrites || s.noEffects || len(s.Same)+len(s.Checks) > 0 {
		return
	}

	kept := map[int]bool{last: true}
	keepNear := func(each iter.Seq2[int, place]) {
		passed := near + 1
		for i, p := range each {
			switch {
			case p.step.Effect:
				passed = 0
			case writes(i) && !routine(p):
				passed++
			}
			kept[i] = kept[i] || passed <= near && !routine(p) || p.distance <= near
		}
	}
	keepNear(slices.All(places))
	keepNear(slices.Backward(places))
	for i, p := range places {
		if !kept[i] && p.step.Seam == faults.Store && p.rank == everyFault {
			places[i].rank = coreFaults
			s.remarks.add(leftOut, "some kinds of error at the program's stores, but for the steps near an effect and the last write")
		}
	}
}

// shape is the name of a place without its numbers.
func shape(places []place, i int) string {
	if i < 0 || i >= len(places) {
		return ""
	}
	return strings.Join(strings.FieldsFunc(places[i].step.Name, unicode.IsDigit), "")
}

// startUp returns the positions of the places that come before the program's work, if those are many.
func startUp(places []place) (positions []int) {
	const fewSteps, nearWork = 32, 8
	work := slices.IndexFunc(places, func(p place) bool { return p.step.Effect || p.delivered })
	before := places
	if work >= 0 {
		before = places[:work]
	}
	end, migrations := 0, 0
	for i, p := range before {
		if p.step.Prepares {
			end, migrations = i+1, migrations+1
		}
	}
	if migrations <= fewMigrations {
		end = 0
	}
	// A migration tool writes its version again and again. A write that comes once is more likely the program's work.
	repeats := map[string]int{}
	for i := range end {
		repeats[shape(places, i)]++
	}
	migrated := end
	if work-end > fewSteps {
		end = work - nearWork
	}
	for i, p := range places[:end] {
		ownWork := i < migrated && p.wrote && !p.step.Prepares && repeats[shape(places, i)] == 1
		if p.step.Seam == faults.Store && !ownWork {
			positions = append(positions, i)
		}
	}
	return positions
}

// keepDistinctWrites gives a kill to the first of each write that a sample has left out, unless those are many. It returns their number.
func keepDistinctWrites(places []place, group []int) int {
	const most = 24
	first := map[string]int{}
	for _, i := range slices.Backward(group) {
		if places[i].wrote && places[i].rank == noFault {
			first[shape(places, i)] = i
		}
	}
	if len(first) > most {
		return 0
	}
	for _, i := range first {
		places[i].rank = oneKill
	}
	return len(first)
}

// sample keeps so many of the group at its beginning, its middle and its end, and returns how many it left out.
func sample(places []place, group []int, each int) (left int) {
	if len(group) <= 3*each {
		return 0
	}
	middle := (len(group) - each) / 2
	for n, i := range group {
		if n >= each && n < len(group)-each && (n < middle || n >= middle+each) {
			places[i].rank = noFault
			left++
		}
	}
	return left
}

// needless reports whether another plan stands for this fault at this place.
func (s *search) needless(p place, kind faults.Kind) bool {
	changes := p.wrote || p.step.Effect
	switch {
	case !s.Reduce:
		return false
	case p.rank == oneKill:
		return kind != faults.KillAfter
	case kind == faults.Overtake:
		// It shows something only beside another thread's work.
		return !p.delivered && (!changes || p.rank == coreFaults)
	case p.step.Seam == faults.Queue:
		return false
	case p.rank == coreFaults && (!core.Has(kind) || kind == faults.Refuse && p.fired > 0 && p.step.Effect):
		return true
	case kind == faults.Terminate:
		// Elsewhere a program that handles it has no job in hand, and one that does not is simply killed.
		return !p.step.Effect && (!changes || !p.afterEffect && !s.noEffects)
	case kind == faults.KillBefore && p.follows && !p.telling:
		return true
	case changes || p.step.Seam != faults.Store || p.work || needTwo.Has(kind):
		return false
	case kind == faults.KillBefore, kind == faults.KillAfter:
		return s.seesAll() && (kind == faults.KillAfter || s.Serve)
	}
	// However a call that changes nothing fails, the program knows as little, unless it keeps its connection.
	return kind != faults.LoseRequest && (kind != faults.Refuse || !p.worked) && (kind != faults.Outage || !p.worked)
}

// watchFor says how long a server is watched after a fault at this place. A long watch is for a job that its queue
// hands out again, and so is not needed if the fault is the run's only one and strikes while no job is in hand.
func (s *search) watchFor(p place) watchLength {
	if s.Faults == 1 && (p.rank == oneKill || p.rank == coreFaults && p.beforeEffects) {
		return quickWatch
	}
	return usualWatch
}

// seesAll reports whether every write of the program's is a step.
func (s *search) seesAll() bool {
	return s.traced && !s.remarks.has(otherFile) && !s.remarks.has(mappedFile)
}

// addsNothing reports whether the run's last fault was as good as none, or as a kill, so that no further fault need follow it.
func (s *search) addsNothing(o *outcome) bool {
	kind := o.plan[len(o.plan)-1].Kind
	return s.Reduce && (kind == faults.Overtake && !o.overtaken || kind == faults.Terminate && !o.handledSignal)
}

// aftermath is equal for runs whose last fault left the same stored state and ended the process before its next
// step, so that whatever it knew is gone. Further faults need follow only one of them. It is "" for other runs.
func (s *search) aftermath(o *outcome) string {
	last := o.plan[len(o.plan)-1]
	i, found := o.trace.struck()
	calls := o.trace.calls
	if !s.Reduce || !s.seesAll() || s.Serve || !found || i+1 == len(calls) || calls[i+1].start == calls[i].start ||
		last.Params != (faults.Params{}) || last.Kind.Reply() == faults.Passed || last.Kind == faults.Decline {
		return ""
	}
	rest := fnv.New64a()
	for _, c := range calls[i+1:] {
		fmt.Fprintln(rest, c.step.Name, c.worked, c.wrote, c.failed)
	}
	return fmt.Sprint(o.plan[:len(o.plan)-1], last.Step, last.Skip, last.Kind.Request(), rest.Sum64())
}
