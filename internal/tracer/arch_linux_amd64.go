package tracer

import (
	"time"

	"golang.org/x/sys/unix"
)

const auditArch = unix.AUDIT_ARCH_X86_64

// stubEntries gives the place in clockStubs of each function of the vDSO that it stands in for.
var stubEntries = map[string]uint64{
	"__vdso_clock_gettime": 0, "clock_gettime": 0,
	"__vdso_gettimeofday": 128, "gettimeofday": 128,
	"__vdso_time": 256, "time": 256,
}

type registers unix.PtraceRegs

func (r *registers) stack() uint64 { return r.Rsp }

func (r *registers) setResult(result int64) { r.Rax = uint64(result) }

func (r *registers) setArguments(a [6]uint64) {
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = a[0], a[1], a[2], a[3], a[4], a[5]
}

// signalsShowCalls says that a thread which stops for a signal still has the call that it is leaving in its registers.
const signalsShowCalls = true

// latestCall returns that call and its result.
func (r *registers) latestCall() (call, int64) {
	return call{r.Orig_rax, arguments{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}, int64(r.Rax)
}

// repeatCall steps back over the instruction that made the call.
func (r *registers) repeatCall(nr uint64) {
	r.Rip -= 2
	r.Rax = nr
}

// setCall sets the registers and the number of the call, at its entry.
func (th *thread) setCall(r registers, nr uint64) {
	r.Orig_rax = nr
	th.setRegisters(r)
}

func isFork(nr uint64) bool {
	return nr == unix.SYS_VFORK || nr == unix.SYS_CLONE || nr == unix.SYS_CLONE3
}

// olderRules covers the calls that newer architectures do without.
func olderRules() map[uint64]rule {
	return map[uint64]rule{
		unix.SYS_TIME:       {handle: (*Tracer).readSeconds},
		unix.SYS_ALARM:      {handle: (*Tracer).setAlarm},
		unix.SYS_POLL:       waitRule(waitCall{timeout: 2, unit: time.Millisecond, common: true}, positive(2)),
		unix.SYS_EPOLL_WAIT: waitRule(waitCall{timeout: 3, unit: time.Millisecond, common: true}, anyBit(3, allBits)),
		unix.SYS_SELECT:     waitRule(waitCall{timeout: 4, unit: time.Microsecond, updates: true, sets: true}, notNull(4)),

		unix.SYS_OPEN:      fileRule(func(t *Tracer, th *thread, a arguments) { t.open(th, cwd, a[0], a[1], a[2]) }, anyBit(1, changingFlags)),
		unix.SYS_CREAT:     fileRule(func(t *Tracer, th *thread, a arguments) { t.open(th, cwd, a[0], changingFlags, a[1]) }),
		unix.SYS_MKDIR:     fileRule(func(t *Tracer, th *thread, a arguments) { t.mkdir(th, th.entry(cwd, a[0]), a[1]) }),
		unix.SYS_RENAME:    fileRule(func(t *Tracer, th *thread, a arguments) { t.rename(th, th.entry(cwd, a[0]), th.entry(cwd, a[1])) }),
		unix.SYS_LINK:      fileRule(func(t *Tracer, th *thread, a arguments) { t.link(th, th.entry(cwd, a[1])) }),
		unix.SYS_SYMLINK:   fileRule(func(t *Tracer, th *thread, a arguments) { t.link(th, th.entry(cwd, a[1])) }),
		unix.SYS_UNLINK:    fileRule(func(t *Tracer, th *thread, a arguments) { t.remove(th, th.entry(cwd, a[0])) }),
		unix.SYS_RMDIR:     fileRule(func(t *Tracer, th *thread, a arguments) { t.remove(th, th.entry(cwd, a[0])) }),
		unix.SYS_UTIME:     fileRule(func(t *Tracer, th *thread, a arguments) { t.touch(th, cwd, a[0], a[1] == 0) }),
		unix.SYS_UTIMES:    fileRule(func(t *Tracer, th *thread, a arguments) { t.touch(th, cwd, a[0], a[1] == 0) }),
		unix.SYS_FUTIMESAT: fileRule(func(t *Tracer, th *thread, a arguments) { t.touch(th, a[0], a[1], a[2] == 0) }),
	}
}

// readSeconds corrects the result of time.
func (t *Tracer) readSeconds(th *thread) {
	seconds := int64(t.read(unix.CLOCK_REALTIME) / time.Second)
	if !th.proc.setWords(th.call.args[0], seconds) {
		seconds = failure(unix.EFAULT)
	}
	th.skip(seconds)
}

// setAlarm stands in for alarm, which shares its timer with setitimer.
func (t *Tracer) setAlarm(th *thread) {
	tm := th.proc.realTimer()
	left := tm.left(t.now())
	t.arm(tm, time.Duration(uint32(th.call.args[0]))*time.Second, 0)
	if left > 0 {
		left = max(left.Round(time.Second), time.Second)
	}
	th.skip(int64(left / time.Second))
}
