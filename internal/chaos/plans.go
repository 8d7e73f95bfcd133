package chaos

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// attempt is a plan to be run, and the place of its last fault.
type attempt struct {
	plan faults.Plan
	at   place
}

// extend returns the plan with each fault at each place, the places nearest an effect first.
func (s *search) extend(plan faults.Plan, places []place) (attempts []attempt) {
	for _, kind := range Kinds() {
		for _, p := range places {
			for _, f := range s.faultsAt(p, kind) {
				attempts = append(attempts, attempt{append(slices.Clip(plan), f), p})
			}
		}
	}
	slices.SortStableFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.at.distance, b.at.distance) })
	return attempts
}

// faultsAt returns the faults of this kind that the place is to meet.
func (s *search) faultsAt(p place, kind faults.Kind) []faults.Fault {
	f := faults.Fault{Kind: kind, Step: p.step.Name, Skip: p.nth}
	switch {
	case !s.allows(kind) || !kind.Fits(p.step) || s.needless(p, kind):
		return nil
	case kind != faults.Overtake:
		return []faults.Fault{f}
	}
	if p.step.Job != "" && slices.ContainsFunc(s.expected, func(j job) bool { return j.name == p.step.Job && !j.random }) {
		f.Step, f.Skip = forJob(p.step), p.nthOfJob
	}
	var forms []faults.Fault
	add := func(applies bool, params faults.Params) {
		if applies {
			f.Params = params
			forms = append(forms, f)
		}
	}
	add(!p.delivered || p.morePending || p.step.Effect, faults.Params{})
	add(p.delivered, faults.Params{Twice: true})
	add(p.owesDelivery && s.Serve, faults.Params{AtReply: true})
	return forms
}

// inShard reports whether the plan is this search's to run.
func (s *search) inShard(a attempt) bool {
	return s.Shard.Of == 0 || int(crc32.ChecksumIEEE([]byte(a.plan.String()))%uint32(s.Shard.Of)) == s.Shard.Index-1
}

// findLeading notes the requests of a clean run that are the first of their name and kind
// of effect. The others most likely come from the same code, for other jobs.
func (s *search) findLeading(clean *outcome) {
	seen := map[[2]string]bool{}
	s.leading = map[placeKey]bool{}
	for _, c := range clean.trace.calls {
		like := [2]string{c.step.Name, c.kind}
		switch {
		case !c.step.Effect:
		case seen[like] && s.Reduce:
			s.remarks.add(leftOut, "late restarts, timeouts and other statuses at "+c.step.Name+", but for the first request for each kind of effect")
		default:
			seen[like], s.leading[placeKey{c.step.Name, c.nth}] = true, true
		}
	}
}

// followUps returns the plans that come after a single fault which passed or is accepted: the same
// fault in forms that a program may handle in another way.
func (s *search) followUps(o *outcome) (plans []faults.Plan) {
	i, found := o.trace.struck()
	if len(o.plan) != 1 || len(o.missed) > 0 || !found {
		return nil
	}
	f, at := o.plan[0], o.trace.calls[i]
	with := func(applies bool, params faults.Params) {
		if applies {
			plans = append(plans, faults.Plan{{Kind: f.Kind, Params: params, Step: f.Step, Skip: f.Skip}})
		}
	}
	// A program may take half an answer for all of it, or an error for "not found".
	asks := at.step.Seam == faults.Provider && !at.step.Writes && at.step.Faults.Has(faults.LoseReply)
	switch usual := f.Params == (faults.Params{}); {
	case f.Kind == faults.Overtake:
		params := f.Params
		params.Kill = true
		with(o.overtaken && !f.Params.Kill, params)
	case !usual:
	case f.Kind == faults.Redeliver:
		// What keeps a repeat harmless may expire, or be made from the date.
		with(s.traced && s.Serve && s.slowRestart() > 0, faults.Params{Down: s.slowRestart()})
	case f.Kind == faults.Delay && at.step.Seam == faults.Queue:
		// The deliveries now come in another order, in which they can overlap too.
		for _, p := range s.places(&o.trace, 1) {
			if p.morePending && p.step.Seam != faults.Queue && s.allows(faults.Overtake) && faults.Overtake.Fits(p.step) {
				plans = append(plans, faults.Plan{f, {Kind: faults.Overtake, Step: p.step.Name, Skip: p.nth}})
			}
		}
	case f.Kind == faults.Terminate:
		with(at.step.Effect && faults.LoseRequest.Fits(at.step), faults.Params{Lose: true})
	case f.Kind == faults.LoseReply && asks:
		with(!at.failed, faults.Params{Cut: true})
	case f.Kind == faults.Refuse && asks:
		with(true, faults.Params{Status: http.StatusServiceUnavailable})
	case f.Kind == faults.KillAfter && s.idleTomorrow:
		with(at.wrote, faults.Params{Down: s.slowRestart()})
	case !s.leading[placeKey{at.step.Name, at.nth}]:
	case f.Kind == faults.KillAfter:
		// A key that is made from the clock looks stable to a quick restart.
		with(s.slowRestart() > s.downtime(), faults.Params{Down: s.slowRestart()})
	case f.Kind == faults.LoseReply, f.Kind == faults.Delay:
		with(s.silence() > 0, faults.Params{Silent: s.silence()})
	case f.Kind == faults.ErrorAfter, f.Kind == faults.ErrorBefore:
		for _, status := range []int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
			with(at.step.Seam == faults.Provider, faults.Params{Status: status})
		}
	}
	return plans
}

// uncovered returns the requests for an effect that the clean run lacks and that follow a decline, such as a saga's compensations.
// A decline is in the ordinary course of business, so those meet a fault too. After other faults they are only named.
func (s *search) uncovered(o *outcome) (places []place) {
	for _, c := range o.trace.calls {
		if !c.step.Effect || c.fired == 0 || s.clean[0].trace.count(c.step.Name).calls > 0 || s.skips(c.step) {
			continue
		}
		s.remarks.add(afterFault, c.step.Name)
		if o.plan[0].Kind == faults.Decline {
			places = append(places, place{call: c})
		}
	}
	return places
}

// tries is how often a plan is run before one of its faults counts as missed.
const tries = 3

// playUntilStruck runs a plan until all its faults strike. It returns the last run, and the others.
func (s *search) playUntilStruck(ctx context.Context, plan faults.Plan, from start) (last *outcome, others []*outcome, err error) {
	for {
		last, err = s.playInAnyOrder(ctx, plan, from)
		if err != nil || len(last.missed) == 0 || last.Verdict != check.Pass || len(others) == tries-1 {
			return last, others, err
		}
		others, from.migrated = append(others, last), nil
	}
}

// try runs a plan and its follow-ups, until one goes wrong. It returns the run that decides, and the others.
func (s *search) try(ctx context.Context, plan faults.Plan, from start) (decisive *outcome, others []*outcome, err error) {
	decisive, others, err = s.playUntilStruck(ctx, plan, from)
	if err != nil || !s.tolerates(decisive) {
		return decisive, others, err
	}
	for _, next := range s.followUps(decisive) {
		o, missed, err := s.playUntilStruck(ctx, next, from)
		others = append(others, missed...)
		if err != nil || !s.tolerates(o) {
			return o, append(others, decisive), err
		}
		if len(o.missed) > 0 {
			s.remarks.add(untested, describe(next)+", which never fired")
		}
		if o.Verdict != check.Pass && decisive.Verdict == check.Pass {
			decisive, o = o, decisive // an accepted finding is still shown
		}
		others = append(others, o)
	}
	return decisive, others, nil
}

func placeOf(f faults.Fault) string {
	if f.Skip == 0 {
		return f.Step
	}
	return fmt.Sprintf("%s #%d", f.Step, f.Skip+1)
}
