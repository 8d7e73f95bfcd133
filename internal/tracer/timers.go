//go:build linux && (amd64 || arm64)

package tracer

import (
	"encoding/binary"
	"maps"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The tracer keeps the timers that send signals by itself, and the kernel's stay unarmed. A timer
// file stays the kernel's, and a thread of the program is made to set it again when it is late.

type timerKind int

const (
	realTimer  timerKind = iota // that of setitimer and alarm
	posixTimer                  // one from timer_create
	timerFile                   // one from timerfd_create
)

type timerID struct {
	kind   timerKind
	number int32
}

type timer struct {
	timerID
	clock    int32
	deadline instant
	interval time.Duration
	// late says of a timer file that the kernel would fire it after the deadline.
	late  bool
	event sigevent
}

// sigevent is the start of the kernel's struct of that name.
type sigevent struct {
	Value               uint64
	Signal, Notify, TID int32
}

const (
	sigevNone     = 1
	sigevThreadID = 4
)

// next returns when the timer fires next. The kernel has seen to a timer file that is not late.
func (tm *timer) next(now instant) instant {
	if tm.kind == timerFile && !tm.late {
		tm.skipPast(now)
	}
	return tm.deadline
}

// skipPast moves the deadline beyond now, and returns how many were passed.
func (tm *timer) skipPast(now instant) int64 {
	switch {
	case tm.deadline > now:
		return 0
	case tm.interval == 0 || tm.interval == never:
		tm.deadline = never
		return 1
	}
	passed := (now-tm.deadline)/tm.interval + 1
	tm.deadline += passed * tm.interval
	return int64(passed)
}

// left returns the time until the timer fires, or 0 if it is not armed.
func (tm *timer) left(now instant) time.Duration {
	if tm.next(now) == never {
		return 0
	}
	return max(tm.deadline-now, time.Microsecond)
}

func (t *Tracer) arm(tm *timer, value, interval time.Duration) {
	tm.deadline, tm.interval = never, 0
	if value > 0 {
		tm.deadline, tm.interval = t.after(value), interval
	}
	if tm.kind != timerFile || tm.late {
		t.expireAt(tm.deadline)
	}
}

// setting reads an itimerspec or itimerval. A value that is a reading of the timer's clock is made relative.
func (t *Tracer) setting(p *proc, tm *timer, address uint64, unit time.Duration, absolute bool) (value, interval time.Duration, valid bool) {
	fields := p.words(address, 4)
	if interval, valid = duration(fields, unit); valid {
		value, valid = duration(fields[2:], unit)
	}
	if absolute && value != 0 && value != never {
		value = max(value-t.read(tm.clock), 1)
	}
	return value, interval, valid
}

// report writes a timer's setting, and returns the result of the call that asked for it.
func (t *Tracer) report(p *proc, tm *timer, address uint64, unit time.Duration) int64 {
	if !p.setWords(address, append(split(tm.interval, unit), split(tm.left(t.now()), unit)...)...) {
		return failure(unix.EFAULT)
	}
	return 0
}

func (p *proc) realTimer() *timer {
	id := timerID{kind: realTimer}
	if p.timers[id] == nil {
		p.timers[id] = &timer{timerID: id, deadline: never}
	}
	return p.timers[id]
}

func (t *Tracer) setRealTimer(th *thread) {
	p, a, tm := th.proc, th.call.args, th.proc.realTimer()
	if value, interval, valid := t.setting(p, tm, a[1], time.Microsecond, false); valid || a[1] == 0 {
		th.skip(t.report(p, tm, a[2], time.Microsecond))
		t.arm(tm, value, interval)
	}
}

func (t *Tracer) getRealTimer(th *thread) {
	th.skip(t.report(th.proc, th.proc.realTimer(), th.call.args[1], time.Microsecond))
}

func (t *Tracer) createTimer(th *thread) {
	p, a := th.proc, th.call.args
	if !moves(int32(a[0])) {
		return
	}
	th.onExit = func(result int64) {
		id := p.read(a[2], 4)
		if result != 0 || len(id) < 4 {
			return
		}
		tm := &timer{timerID: timerID{posixTimer, int32(binary.NativeEndian.Uint32(id))}, clock: int32(a[0]), deadline: never}
		tm.event = sigevent{Value: uint64(tm.number), Signal: int32(unix.SIGALRM)}
		if a[1] != 0 {
			_, _ = binary.Decode(p.read(a[1], uint64(unsafe.Sizeof(tm.event))), binary.NativeEndian, &tm.event) // the kernel could read it
		}
		p.timers[tm.timerID] = tm
	}
}

func (th *thread) timerID(kind timerKind) timerID { return timerID{kind, int32(th.call.args[0])} }

func (t *Tracer) setTimer(th *thread) {
	p, a, tm := th.proc, th.call.args, th.proc.timers[th.timerID(posixTimer)]
	if tm == nil {
		return
	}
	if value, interval, valid := t.setting(p, tm, a[2], time.Nanosecond, a[1]&unix.TIMER_ABSTIME != 0); valid {
		th.skip(t.report(p, tm, a[3], time.Nanosecond))
		t.arm(tm, value, interval)
	}
}

func (t *Tracer) getTimer(th *thread) {
	if tm := th.proc.timers[th.timerID(posixTimer)]; tm != nil {
		th.skip(t.report(th.proc, tm, th.call.args[1], time.Nanosecond))
	}
}

func (*Tracer) deleteTimer(th *thread) { delete(th.proc.timers, th.timerID(posixTimer)) }

func (p *proc) dropTimersAtExec() {
	p.settingTimer = false
	maps.DeleteFunc(p.timers, func(id timerID, _ *timer) bool { return id.kind == posixTimer })
}

// timerFileInfo returns the clock of a timer file and whether it is armed. The clock is -1 for any other descriptor.
func (p *proc) timerFileInfo(fd int32) (clock int32, armed bool) {
	text := p.descriptorInfo(fd)
	id := field(text, "clockid")
	if id == "" {
		return -1, false
	}
	return int32(number(id, 10)), field(text, "it_value") != "(0, 0)" || field(text, "it_interval") != "(0, 0)"
}

func (t *Tracer) setTimerFile(th *thread) {
	p, a := th.proc, th.call.args
	tm := &timer{timerID: th.timerID(timerFile)}
	tm.clock, _ = p.timerFileInfo(tm.number)
	absolute := a[1]&unix.TFD_TIMER_ABSTIME != 0
	value, interval, valid := t.setting(p, tm, a[2], time.Nanosecond, absolute)
	if !valid || !moves(tm.clock) {
		return
	}
	jumped := t.jumped.Load()
	th.onExit = func(result int64) {
		if result != 0 {
			return
		}
		if old := p.timers[tm.timerID]; old != nil && old.late {
			t.report(p, old, a[3], time.Nanosecond)
		}
		tm.late = absolute && t.offsetOf(tm.clock) > 0 || t.jumped.Load() != jumped
		p.timers[tm.timerID] = tm
		t.arm(tm, value, interval)
	}
}

func (t *Tracer) getTimerFile(th *thread) {
	if tm := th.proc.timers[th.timerID(timerFile)]; tm != nil && tm.late && !th.proc.dropIfClosed(tm) {
		th.skip(t.report(th.proc, tm, th.call.args[1], time.Nanosecond))
	}
}

// dropIfClosed forgets a timer file that the program has closed, which the tracer does not see it do.
func (p *proc) dropIfClosed(tm *timer) bool {
	if tm.kind != timerFile {
		return false
	}
	if _, armed := p.timerFileInfo(tm.number); armed {
		return false
	}
	delete(p.timers, tm.timerID)
	return true
}

// errandRetry is when another thread is sent, in case the first has ended or is held.
const errandRetry = 50 * time.Millisecond

// fireTimers fires those of a process that are due, and returns when it should be called again.
func (t *Tracer) fireTimers(p *proc, now instant) instant {
	next := never
	for _, tm := range p.timers {
		switch {
		case tm.kind == timerFile && !tm.late:
			continue
		case tm.deadline > now:
		case tm.kind == timerFile:
			if !p.settingTimer && !p.family.frozen && !p.dropIfClosed(tm) {
				t.fireTimerFile(p, tm)
				next = min(next, now+errandRetry)
			}
			continue
		default:
			t.epoch++
			p.signalTimer(tm, tm.skipPast(now)-1)
		}
		next = min(next, tm.deadline)
	}
	return next
}

// signalTimer sends what the kernel would. It fails only if the receiver is gone, or has too many signals queued.
func (p *proc) signalTimer(tm *timer, overruns int64) {
	const siTimer = -2
	info := struct {
		signal, errno, code, _ int32
		timer, overruns        int32
		value                  uint64
		_                      [96]byte
	}{signal: tm.event.Signal, code: siTimer, timer: tm.number, overruns: int32(min(overruns, 1<<31-1)), value: tm.event.Value}
	switch {
	case tm.kind == realTimer:
		_ = unix.Kill(p.pid, unix.SIGALRM)
	case tm.event.Notify == sigevNone:
	case tm.event.Notify&sigevThreadID != 0:
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(p.pid), uintptr(tm.event.TID), uintptr(info.signal), uintptr(unsafe.Pointer(&info)), 0, 0)
	default:
		_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGQUEUEINFO, uintptr(p.pid), uintptr(info.signal), uintptr(unsafe.Pointer(&info)))
	}
}

// fireTimerFile sends a thread to set the timer to its deadline, which is past, so that the kernel counts the expirations.
func (t *Tracer) fireTimerFile(p *proc, tm *timer) {
	p.errand = func(th *thread) {
		if p.timers[tm.timerID] != tm || p.dropIfClosed(tm) {
			return
		}
		overdue := t.now() - tm.deadline
		reading := max(t.read(tm.clock)-t.offsetOf(tm.clock)-overdue, 1)
		p.setWords(p.stubs+timerValueAt, append(split(tm.interval, time.Nanosecond), split(reading, time.Nanosecond)...)...)
		tm.late, p.settingTimer = false, true
		set := arguments{uint64(tm.number), unix.TFD_TIMER_ABSTIME, p.stubs + timerValueAt, 5: mark}
		th.detour(call{unix.SYS_TIMERFD_SETTIME, set}, func(int64) {
			p.settingTimer = false
			t.expire()
		})
	}

	t.epoch++
	var others []*thread
	for _, th := range t.threads {
		switch {
		case th.proc != p || th.stopped():
		case th.mayBeWaiting():
			th.interrupt()
			return
		default:
			others = append(others, th)
		}
	}
	for _, th := range others {
		th.interrupt()
	}
}
