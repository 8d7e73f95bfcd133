package chaos

import (
	"math"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// A run has a clock of its own. Whenever the program sleeps, and every goroutine of the
// harness that works for the run is waiting too, the clock jumps to the next deadline.
// So each such goroutine counts as work (see spawn), and waits only through await.

const forever = time.Duration(math.MaxInt64 / 2)

// waiter is a goroutine of the run that waits.
type waiter struct {
	// until ends the wait at this time on the run's clock, and so does ready, which is called under the lock.
	until time.Duration
	ready func() bool
	// idle ends it once the program sleeps and nothing has happened for quiet.
	idle  bool
	quiet time.Duration
	// timer says that the wait is a server's timeout, over which the clock may leap as it does over the program's.
	timer bool
	// hurry, if set, is asked under the lock whether the clock may jump although a server keeps its own.
	hurry func() bool

	since time.Duration
	began time.Time
	// met gets false if the wait ran out.
	met chan bool
}

func (r *run) now() time.Duration {
	if r.tracer == nil {
		return time.Since(r.began)
	}
	return time.Since(r.began) + r.tracer.Offset() - r.offset
}

// spawn runs a task beside the others.
func (r *run) spawn(task func()) {
	done := r.activity.Busy()
	r.tasks.Go(func() {
		defer r.poke()
		defer done()
		task()
	})
}

// await reports whether the wait ended before its time, or the run, ran out.
func (r *run) await(w waiter) bool {
	r.mu.Lock()
	if w.ready != nil && w.ready() {
		r.mu.Unlock()
		return true
	}
	w.since, w.began, w.met = r.now(), time.Now(), make(chan bool, 1)
	r.waiters = append(r.waiters, &w)
	r.mu.Unlock()
	r.poke()
	select {
	case met := <-w.met:
		return met
	case <-r.ctx.Done():
		return false
	}
}

// wait reports whether ready came true within the limit.
func (r *run) wait(limit time.Duration, ready func() bool) bool {
	return r.await(waiter{until: r.now() + limit, ready: ready})
}

func (r *run) sleep(d time.Duration) {
	if d > 0 {
		r.wait(d, nil)
	}
}

// settle waits, within the limit, until ready is true or the program has been idle for so long.
func (r *run) settle(quiet, limit time.Duration, ready func() bool) {
	r.await(waiter{until: r.now() + limit, ready: ready, idle: true, quiet: quiet, hurry: r.mayHurry()})
}

// mayHurry returns the rule for a wait in which the harness only watches whether anything more happens.
// A server that may lag gets its time first.
func (r *run) mayHurry() func() bool {
	began := time.Now()
	return func() bool { return !r.search.mayLag() || time.Since(began) > r.spell() }
}

// signal wakes the waiters that are ready or due. The lock is held.
func (r *run) signal() {
	if len(r.waiters) == 0 {
		return
	}
	now := r.now()
	r.waiters = slices.DeleteFunc(r.waiters, func(w *waiter) bool {
		met := w.ready != nil && w.ready()
		if met || w.until <= now {
			w.met <- met
			return true
		}
		return false
	})
}

// poke has the clock look again.
func (r *run) poke() {
	select {
	case r.poked <- struct{}{}:
	default:
	}
}

// keepTime serves the waiters until the run ends.
func (r *run) keepTime() {
	const shortest, longest = 200 * time.Microsecond, 5 * time.Millisecond
	var changed <-chan struct{}
	if r.tracer != nil {
		changed = r.tracer.Changed()
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	for pause, steps := shortest, 0; r.ctx.Err() == nil; {
		before := steps
		r.locked(func() { steps = len(r.trace.calls) })
		// A program that is making steps sleeps a thousand times a second, and is not worth a look each time.
		busy := steps > before
		if r.tick(!busy) || busy {
			pause = shortest
		}
		if busy {
			time.Sleep(time.Millisecond)
			continue
		}
		timer.Reset(pause)
		select {
		case <-timer.C:
			pause = min(2*pause, longest)
		case <-changed:
			pause = shortest
		case <-r.poked:
			pause = shortest
		case <-r.ctx.Done():
		}
	}
}

// tick wakes a waiter or moves the clock, and reports whether it did either. Only with look can it see the program sleep.
func (r *run) tick(look bool) bool {
	var (
		sleep  tracer.Sleep
		asleep bool
	)
	if look && r.tracer != nil && r.worthALook() {
		sleep, asleep = r.tracer.Asleep()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := len(r.waiters)
	r.signal()
	if len(r.waiters) < waiting || waiting == 0 {
		return waiting > 0
	}
	now, next, hurry := r.now(), forever, r.free()
	if !hurry && r.backsOff(now) {
		next, hurry = r.backoffUntil, true
	}
	timers := forever
	if sleep.Timed {
		timers = sleep.Next
	}
	var due *waiter
	for _, w := range r.waiters {
		if w.timer {
			timers = min(timers, w.until-now)
			continue
		}
		next = min(next, w.until)
		hurry = hurry || w.hurry != nil && w.hurry()
		if !w.idle {
			continue
		}
		at := r.quietAt(w)
		next = min(next, at)
		if at <= now && (due == nil || w.quiet < due.quiet) && (asleep || r.takenForIdle(w)) {
			due = w
		}
	}
	switch {
	case due == nil && (!asleep || !hurry || next <= now), !r.quiet():
		return false
	case due == nil:
		return r.jump(sleep, min(next-now, max(timers, r.leap(now))))
	case asleep && !r.tracer.Jump(sleep, 0):
		return false
	}
	r.waiters = slices.DeleteFunc(r.waiters, func(w *waiter) bool { return w == due })
	due.met <- true
	return true
}

// jump moves the clock on, unless the program has woken. The lock is held.
func (r *run) jump(sleep tracer.Sleep, by time.Duration) bool {
	if by > forever/2 {
		return false // everyone waits for something that takes real time
	}
	defer r.signal()
	r.jumps++
	return r.tracer.Jump(sleep, by)
}

// worthALook reports whether anything would follow from the program's being asleep.
func (r *run) worthALook() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return (r.free() || r.backsOff(r.now()) || slices.ContainsFunc(r.waiters, func(w *waiter) bool { return w.idle || w.hurry != nil })) && r.quiet()
}

// quiet reports whether the harness owes the program nothing. The lock is held.
func (r *run) quiet() bool { return r.activity.Quiet(len(r.waiters) + r.inbox.connections) }

// free reports whether the clock may jump whenever the program sleeps. The lock is held.
func (r *run) free() bool { return r.search.sharesClock() || r.skewed }

// allowBackoff lets the clock jump for a while, although a server keeps its own, as the process backs off from a
// lasting fault or a lock at its store. The program ends up some seconds ahead of that server, which could mislead it
// only about another fault or another worker. A server that may lag gets its time first. The lock is held.
func (r *run) allowBackoff(step faults.Step, kind faults.Kind) {
	if !kind.Lasting() && kind != faults.Locked || step.Seam != faults.Store || len(r.plan) > 1 || r.Workers > 1 || r.search.unowned.Load() {
		return
	}
	r.backoffFrom, r.backoffUntil = r.now(), r.now()+2*r.search.lasting()
	if kind == faults.Locked {
		r.backoffUntil += time.Minute // the longest that a lock is held
	}
	if r.search.mayLag() {
		r.backoffFrom += serverLag
	}
}

func (r *run) backsOff(now time.Duration) bool { return r.backoffFrom <= now && now < r.backoffUntil }

// duringLease is a leap that gives a queue the dozen more polls which it may need to notice that a lease has run out.
const duringLease = longLease / 24

// stride is a pace for a time in which no job is under way that long leaps could disturb.
type stride struct {
	// growth is the factor by which each leap multiplies the idle time.
	growth  int
	longest time.Duration
}

// leap is the least by which the clock jumps. It grows with the time for which nothing has happened,
// so that a worker which polls gets through a day in a few hundred polls.
func (r *run) leap(now time.Duration) time.Duration {
	const (
		growth = 6
		// Each long leap costs a leader its lease, and with it the chores that would finish a job. So the last
		// minutes of the time to recover pass in short steps, before a job is called lost.
		lastStretch, shortStep = 5 * time.Minute, 2 * time.Second
		// Some clients count ticks to time a request out: Node's fetch, one each half second for five minutes.
		usualTimeouts, tick = 6 * time.Minute, 500 * time.Millisecond
	)
	idle := now - r.progressAt
	leap := min(max(idle/growth, time.Millisecond), max(shortStep, r.disturbedAt+r.RecoverWithin-lastStretch-now))
	switch {
	case r.holds == 0 && r.stride.longest > 0:
		return min(max(idle*time.Duration(r.stride.growth-1), time.Millisecond), r.stride.longest)
	case r.holds == 0 && r.mayBeAtWork(idle):
		return min(leap, time.Second)
	case r.holds > 0 && r.injector.Last().Params.Silent > 0 && now-r.disturbedAt < usualTimeouts:
		return min(leap, tick)
	case r.holds > 0 && idle >= longLease: // the time to recover has not begun
		return idle / growth
	case r.injector.Last().Kind == faults.Locked && now-r.disturbedAt < time.Minute:
		return min(leap, time.Second) // a longer nap would end the lockout before the program's busy timeout
	case idle < longLease:
		return min(leap, duringLease)
	}
	return leap
}

// mayBeAtWork reports whether a program that has been idle for so long may only be doing a slow job, in
// which a leap would cost it a lock that it renews, or a deadline. The lock is held.
func (r *run) mayBeAtWork(idle time.Duration) bool {
	const mostJumps = 1500
	return r.jumps < mostJumps && r.free() && (r.search.clean == nil || idle < 2*r.search.workTime)
}

// quietAt is when the waiter's quiet time ends. The lock is held.
func (r *run) quietAt(w *waiter) time.Duration {
	const blind, mostRepeats = 50 * time.Millisecond, 30
	quiet := w.quiet
	if r.tracer == nil || r.search.unowned.Load() {
		quiet = max(quiet, blind) // we cannot see what the program waits for
	}
	from := max(w.since, r.progressAt)
	if r.free() {
		// A write that repeats may be a heartbeat, or the next row of a slow batch.
		from = max(from, min(r.wroteAt, from+mostRepeats*quiet))
	}
	return from + quiet
}

// takenForIdle reports whether a program that is not seen to sleep counts as idle all the same:
// it is not traced and has got going, or it spins. The lock is held.
func (r *run) takenForIdle(w *waiter) bool {
	starting := slices.ContainsFunc(r.workers[:], func(w *worker) bool { return w.process != nil && !w.heard && (w.starts > 1 || w.number > 0) })
	if r.tracer == nil && !starting {
		return true
	}
	return min(time.Since(w.began), time.Since(r.progressReal)) > r.search.patience()
}

// patience is ample real time for a worker to do all the jobs, on a machine that is busy with other runs.
func (s *search) patience() time.Duration {
	if s.cleanTime == 0 {
		return s.spell()
	}
	return time.Second + 4*s.cleanTime
}

// progress notes that something happened which is no mere poll or heartbeat. The lock is held.
func (r *run) progress() {
	r.progressAt, r.progressReal = r.now(), time.Now()
	r.progressCount++
	r.jumps = 0
}

// startOffset is how far ahead a run's clock must start for a late restart to change the date in every
// zone. Days begin on a quarter of an hour, and 23 h 59 m after a day's first minute is the same day.
func startOffset(now time.Time) time.Duration {
	const quarter, margin = 15 * time.Minute, 30 * time.Second
	past := now.Add(margin).Sub(now.Add(margin).Truncate(quarter))
	return max(0, time.Minute+margin-past)
}
