//go:build linux && (amd64 || arm64)

package tracer

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// instant is a reading of the run's monotonic clock.
type instant = time.Duration

// never is the deadline of what has none.
const never instant = math.MaxInt64

// Offset returns the run's wall clock minus the real one.
func (t *Tracer) Offset() time.Duration { return t.offsetOf(unix.CLOCK_REALTIME) }

func (t *Tracer) offsetOf(clock int32) time.Duration {
	switch jumped := time.Duration(t.jumped.Load()); {
	case !moves(clock):
		return 0
	case clock == unix.CLOCK_REALTIME, clock == unix.CLOCK_REALTIME_COARSE, clock == unix.CLOCK_REALTIME_ALARM, clock == unix.CLOCK_TAI:
		return t.config.Offset + jumped
	default:
		return jumped
	}
}

// moves reports whether a clock jumps with the run's. Those that count CPU time do not.
func moves(clock int32) bool {
	return clock >= 0 && clock < clocks && clock != unix.CLOCK_PROCESS_CPUTIME_ID && clock != unix.CLOCK_THREAD_CPUTIME_ID
}

// read returns what a traced program would read from a clock.
func (t *Tracer) read(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // the program's own call fails for a bad clock
	return time.Duration(now.Nano()) + t.offsetOf(clock)
}

func (t *Tracer) now() instant { return t.read(unix.CLOCK_MONOTONIC) }

// after returns the deadline that is d away.
func (t *Tracer) after(d time.Duration) instant {
	if d == never {
		return never
	}
	return t.now() + d
}

// at returns the deadline at which a clock will show this reading.
func (t *Tracer) at(clock int32, reading time.Duration) instant {
	if reading == never {
		return never
	}
	return t.after(reading - t.read(clock))
}

// duration reads the two fields of a timespec or timeval, whose second has this unit.
func duration(fields []int64, unit time.Duration) (d time.Duration, valid bool) {
	const forever = 200 * 365 * 24 * 60 * 60
	switch {
	case len(fields) < 2, fields[0] < 0, fields[1] < 0, fields[1] >= int64(time.Second/unit):
		return 0, false
	case fields[0] > forever:
		return never, true
	}
	return time.Duration(fields[0])*time.Second + time.Duration(fields[1])*unit, true
}

// split is the reverse of duration.
func split(d, unit time.Duration) []int64 {
	return []int64{int64(d / time.Second), int64(d % time.Second / unit)}
}

// readClock corrects clock_gettime for a program that does without the vDSO.
func (t *Tracer) readClock(th *thread) {
	if th.fellBack() {
		return
	}
	t.correctReading(th, th.call.args[1], t.offsetOf(int32(th.call.args[0])), time.Nanosecond)
}

func (t *Tracer) readTimeOfDay(th *thread) {
	t.correctReading(th, th.call.args[0], t.Offset(), time.Microsecond)
}

func (*Tracer) correctReading(th *thread, address uint64, offset, unit time.Duration) {
	if offset == 0 {
		return
	}
	th.onExit = func(result int64) {
		if reading, valid := duration(th.proc.words(address, 2), unit); valid && result == 0 {
			th.proc.setWords(address, split(reading+offset, unit)...)
		}
	}
}

// Advance moves all clocks on by d, and ends the waits that are then due.
func (t *Tracer) Advance(d time.Duration) { t.do(func() { t.advance(d) }) }

func (t *Tracer) advance(d time.Duration) {
	if d <= 0 {
		return
	}
	t.epoch++
	t.jumped.Add(int64(d))
	for _, p := range t.procs {
		t.publishClock(p)
		for _, tm := range p.timers {
			tm.late = true
		}
	}
	for _, th := range t.threads {
		if th.wait != nil {
			th.wait.late = true
		}
	}
	t.expire()
}

// expire ends the waits and fires the timers that are due and that the kernel would be late for.
// The kernel is never early, since the run's clock is never behind.
func (t *Tracer) expire() {
	t.alarm.stop()
	now, next := t.now(), never
	for _, p := range t.procs {
		next = min(next, t.fireTimers(p, now))
	}
	for _, th := range t.threads {
		switch w := th.wait; {
		case w == nil || !w.late:
		case w.deadline > now:
			next = min(next, w.deadline)
		case th.mayBeWaiting():
			t.epoch++
			th.interrupt()
		}
	}
	t.expireAt(next)
}

// alarm calls expire when time passes for real.
type alarm struct {
	timer *time.Timer
	at    instant
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// expireAt sees to it that expire is called by the deadline.
func (t *Tracer) expireAt(deadline instant) {
	if deadline == never || t.alarm.timer != nil && t.alarm.at <= deadline {
		return
	}
	t.alarm.stop()
	t.alarm = alarm{at: deadline, timer: time.AfterFunc(deadline-t.now(), func() { t.do(t.expire) })}
}
