package chaos

import (
	"slices"

	"github.com/anchor-harness/anchor/faults"
)

// place is a step at which to aim faults.
type place struct {
	call
	// work says that the step is one that withWork names.
	work bool
	// chore says that it comes when the server's work is done, and that nothing of that time is judged.
	chore bool
	// rank says how many of the faults that fit it are tried.
	rank rank
	// follows says that a kill before it leaves the same state as one after an earlier place.
	// telling says that it is tried all the same, though no further fault need follow it.
	follows, telling bool
	// beforeEffects says that the run asks for an effect later, and has not yet.
	beforeEffects bool
	// afterEffect says that it comes right after a request for an effect, and distance is how far it is from the nearest.
	afterEffect bool
	distance    int
}

type placeKey struct {
	name string
	nth  int
}

func (p place) key() placeKey { return placeKey{p.step.Name, p.nth} }

// polls reports whether the run's calls of this step come with time, and not with the work.
func (s *search) polls(t *trace, step faults.Step) bool {
	c := t.count(step.Name)
	if step.Effect || step.Seam == faults.Queue {
		return false
	}
	return s.varying[step.Name] || s.Serve && c.idle > 0 && s.jobCount() > len(s.Deliveries) || c.longestStreak > max(2, s.jobCount())
}

func (s *search) jobCount() int { return max(len(s.expected), len(s.Deliveries)) }

// places returns those that a run came to after so many faults had struck.
// A poll is one place, and one more each time that it found work.
func (s *search) places(t *trace, fired int) (found []place) {
	most := 2*s.jobCount() + 1
	taken := map[string]int{}
	take := func(p place, limit int) {
		taken[p.step.Name]++
		if taken[p.step.Name] <= limit {
			found = append(found, p)
		}
	}
	onlyHousekeeping := !s.judgesData() && len(s.Checks) == 0 &&
		!slices.ContainsFunc(t.calls, func(c call) bool { return c.watching && c.step.Effect })
	for _, c := range t.calls {
		after := c.fired == fired && c.fault == faults.None
		p := place{call: c, chore: c.watching && onlyHousekeeping}
		switch {
		case c.watching && !c.wrote && !c.step.Effect, s.skips(c.step):
		case !s.polls(t, c.step):
			if after {
				found = append(found, p)
			}
		case t.count(c.step.Name).idle == 0: // such as a heartbeat
			if after {
				take(p, most)
			}
		default:
			if after {
				take(p, 1)
			}
			if c.worked && c.firedAtWork == fired {
				p.step, p.nth, p.work = withWork(c.step), c.nthWork, true
				take(p, most)
			}
		}
	}
	measureDistances(found)
	if s.Reduce {
		found = s.reduce(t, found, fired)
	}
	return found
}

func (s *search) skips(step faults.Step) bool {
	i := slices.IndexFunc(s.Skip, step.Matches)
	if i >= 0 {
		s.remarks.add(skipped, s.Skip[i])
	}
	return i >= 0
}

func measureDistances(places []place) {
	distance := len(places)
	step := func(p *place) {
		distance++
		if p.step.Effect {
			distance = 0
		}
	}
	for i := range places {
		step(&places[i])
		places[i].distance, places[i].afterEffect = distance, distance == 1
	}
	for i := range slices.IndexFunc(places, func(p place) bool { return p.step.Effect }) {
		places[i].beforeEffects = true
	}
	distance = len(places)
	for i := range slices.Backward(places) {
		step(&places[i])
		places[i].distance = min(places[i].distance, distance)
	}
}
