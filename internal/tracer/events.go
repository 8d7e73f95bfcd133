//go:build linux && (amd64 || arm64)

package tracer

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// proc is a traced process.
type proc struct {
	pid     int
	family  *family
	threads int
	// memory is its /proc/PID/mem, and stubs the address of the clock's code in it, or 0.
	memory int
	stubs  uint64
	// errand, if set, gets the next of its threads that enters the kernel, to make a call for the tracer.
	errand func(*thread)
	// readsTrapped says that it has the second filter.
	readsTrapped bool
	// waits counts the timed waits that it has begun.
	waits  int
	timers map[timerID]*timer
	// settingTimer says that the room for a timer's value, among the stubs, is in use.
	settingTimer bool
	// databases holds the SQLite files that it has used, by path.
	databases map[string]*database
	// stdout is the file that was its standard output when its program began.
	stdout string
}

// thread is a traced thread.
type thread struct {
	tid  int
	proc *proc
	// call is the system call at which it last stopped, ip where it made it, and onExit gets that call's result.
	call   call
	ip     uint64
	onExit func(result int64)
	// onDeath runs if the thread dies before onExit has.
	onDeath func()
	// signal is delivered when it is resumed.
	signal unix.Signal

	// A thread is held in a gate call, parked while its family is frozen, and listening while a signal has stopped it.
	held, parked, listening bool
	// vforked says that it waits for a child to exec.
	vforked bool
	gone    bool

	// wait is the timed wait that it is in, or may have left if that is unwatched, and
	// interrupted one that the kernel is about to restart.
	wait, interrupted *wait
	// seen is its status at its latest first look.
	seen status
	// rested says that it was asleep then, and has not stopped since.
	rested                               bool
	statusFile, syscallFile, descriptors procFile
}

func (th *thread) stopped() bool { return th.held || th.parked || th.listening }

func (t *Tracer) addProc(pid int, f *family) *proc {
	p := &proc{pid: pid, family: f, memory: -1, timers: map[timerID]*timer{}, databases: map[string]*database{}}
	t.procs[pid] = p
	f.procs++
	if f.killed {
		_ = unix.Kill(pid, unix.SIGKILL) // it may be dead already
	}
	return p
}

func (t *Tracer) addThread(tid int, p *proc) *thread {
	th := &thread{tid: tid, proc: p}
	t.threads[tid] = th
	p.threads++
	return th
}

// handle acts on what wait4 has reported.
func (t *Tracer) handle(tid int, status unix.WaitStatus) {
	th := t.threads[tid]
	switch {
	case th == nil:
		t.unclaimed[tid] = status
		t.killOrphans()
		return
	case status.Exited(), status.Signaled():
		t.exited(th, status)
		return
	}

	th.listening, th.vforked, th.rested = false, false, false
	signal, event := unix.Signal(status>>8&0xff), int(status>>16)
	if event == unix.PTRACE_EVENT_SECCOMP || signal == unix.SIGTRAP|0x80 {
		t.atCall(th)
		t.resume(th)
		return
	}
	t.catchUp(th)
	switch {
	case event == unix.PTRACE_EVENT_CLONE, event == unix.PTRACE_EVENT_FORK, event == unix.PTRACE_EVENT_VFORK:
		th.vforked = event == unix.PTRACE_EVENT_VFORK
		t.cloned(th)
	case event == unix.PTRACE_EVENT_EXEC:
		th = t.execed(th)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		th.listen()
		t.notify()
		return
	case event == 0:
		th.signal = signal
		if th.interrupted != nil && th.catches(signal) {
			th.interrupted = nil // the call fails with EINTR
		}
	}
	t.resume(th)
}

// resume lets a stopped thread go on, unless something keeps it.
func (t *Tracer) resume(th *thread) {
	if th.held || th.gone {
		return
	}
	t.epoch++
	th.parked = th.proc.family.frozen
	if th.parked {
		return
	}
	request := unix.PTRACE_CONT
	if th.onExit != nil || th.proc.errand != nil {
		request = unix.PTRACE_SYSCALL
	}
	_ = ptrace(request, th.tid, uintptr(th.signal)) // it may have been killed
	th.signal = 0
	if th.wait != nil && !th.wait.brief {
		t.notify()
	}
}

// atCall acts on a stop at the entry or the exit of a system call.
func (t *Tracer) atCall(th *thread) {
	info, err := th.syscallInfo()
	switch {
	case err != nil:
		th.giveUp(fmt.Errorf("reading a system call: %w", err))
	case info.op == unix.PTRACE_SYSCALL_INFO_NONE:
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT:
		t.catchUp(th)
		if onExit := th.onExit; onExit != nil {
			th.onExit, th.onDeath = nil, nil
			onExit(int64(info.nr))
		}
	case info.arch != auditArch || int32(info.nr) >= x32Calls:
		th.proc.errand = nil
		t.untraceable(th, "makes 32-bit system calls")
	default:
		th.call, th.ip = info.call, info.ip
		th.moveOn()
		if errand := th.proc.errand; errand != nil {
			th.proc.errand = nil
			errand(th)
		}
		if detoured := th.onExit != nil; !detoured && info.op == unix.PTRACE_SYSCALL_INFO_SECCOMP {
			t.dispatch(th)
		}
	}
}

func (t *Tracer) dispatch(th *thread) {
	r, known := rules[th.call.nr]
	worker := th.proc.family.gate != nil
	if worker && t.leaveFinished(th, r) {
		return
	}
	// The program may have a filter of its own that asks for a tracer.
	if known && (worker || !r.workersOnly) {
		r.handle(t, th)
	}
}

func (t *Tracer) untraceable(th *thread, why string) {
	if th.proc.family.gate != nil {
		t.saw(Untraceable, th.link("exe")+" "+why)
	}
}

func (t *Tracer) cloned(parent *thread) {
	message, err := unix.PtraceGetEventMsg(parent.tid)
	if err != nil {
		return // the parent has been killed
	}
	tid, p := int(message), parent.proc
	status, reported := t.unclaimed[tid]
	delete(t.unclaimed, tid)
	if reported && !status.Stopped() {
		return
	}
	if unix.Tgkill(p.pid, tid, 0) != nil {
		p = t.addProc(tid, p.family)
		p.stubs, p.readsTrapped, p.stdout = parent.proc.stubs, parent.proc.readsTrapped, parent.proc.stdout
		// The clock may have moved since the memory was copied.
		if p.openMemory() == nil {
			t.publishClock(p)
		}
	}
	t.addThread(tid, p)
	if reported {
		t.handle(tid, status)
	}
}

// execed returns the thread that goes on under the leader's id, whichever it was that called exec.
func (t *Tracer) execed(leader *thread) *thread {
	p := leader.proc
	if former, err := unix.PtraceGetEventMsg(leader.tid); err == nil && int(former) != leader.tid {
		if th := t.threads[int(former)]; th != nil {
			t.removeThread(th)
		}
	}
	t.removeThread(leader)
	t.closeDatabases(p)
	p.dropTimersAtExec()
	th := t.addThread(p.pid, p)
	t.loaded(th)
	return th
}

// loaded prepares a program that has yet to run its first instruction.
func (t *Tracer) loaded(th *thread) {
	p := th.proc
	p.stubs = 0
	if info, err := th.syscallInfo(); err == nil && info.arch != auditArch {
		t.untraceable(th, "is a 32-bit program")
		return
	}
	err := p.openMemory()
	if err == nil {
		err = t.installClock(p)
	}
	if err != nil {
		th.giveUp(fmt.Errorf("%s cannot be given the run's clock: %w", th.link("exe"), err))
	}
	p.stdout = th.descriptor(1)
}

func (t *Tracer) removeThread(th *thread) {
	delete(t.threads, th.tid)
	th.proc.threads--
	th.gone = true
	th.statusFile.close()
	th.syscallFile.close()
	th.descriptors.close()
	if th.onDeath != nil {
		th.onDeath()
	}
}

func (t *Tracer) exited(th *thread, status unix.WaitStatus) {
	t.removeThread(th)
	// A leader is reported last, and so after any thread whose own parent died before it could report it.
	if p := th.proc; th.tid == p.pid {
		for _, other := range t.threads {
			if other.proc == p {
				t.removeThread(other)
			}
		}
		delete(t.procs, p.pid)
		p.closeMemory()
		t.closeDatabases(p)
		t.killOrphans()
		p.family.ended(p.pid, status)
	}
	t.notify()
}

// killOrphans ends the new processes whose parents were killed before they could report them.
func (t *Tracer) killOrphans() {
	for tid, status := range t.unclaimed {
		if !status.Stopped() {
			continue
		}
		group, parent := ancestry(tid)
		if !slices.ContainsFunc([]int{group, parent}, func(pid int) bool { return t.procs[pid] != nil }) && parent != unix.Getpid() {
			_ = unix.Kill(tid, unix.SIGKILL) // it may be dead already
		}
	}
}
