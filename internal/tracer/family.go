//go:build linux && (amd64 || arm64)

package tracer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
)

// family is a command and its descendants. It implements [process.Tree].
type family struct {
	t *Tracer
	// gate is nil for a command that only shares the clock.
	gate   faults.Gate
	leader int
	output outputs
	// gone is closed when the last process has been reaped, and done is the Process's own channel.
	gone chan struct{}
	done <-chan struct{}

	procs int
	code  int
	// probe has the command killed as soon as it is known to be traceable, and failure says why it is not.
	probe   bool
	failure error

	frozen, terminated, killed bool
	leaderGone, leftBehind     bool
	// writes counts those to each file since the family last did anything else that can be seen.
	writes map[string]int
	// thinning says that the next write to one of those files may be no step.
	thinning bool
	// fullUntil says for how long writes to a file fail, once a part of one has filled the disk.
	fullUntil map[string]instant
	// lookedUp is the host name in its latest DNS query.
	lookedUp string
	// naps is the code whose sleeps its filter lets by.
	naps span
}

// Start runs a command on the run's clock. With a gate it is a worker, which has steps, refusals and sightings.
//
// A signal reaches a thread that is held in a gate call only once that call has returned.
func (t *Tracer) Start(ctx context.Context, spec process.Spec, gate faults.Gate) (*process.Process, error) {
	f := t.newFamily(gate)
	p, err := process.StartWith(ctx, spec, func(cmd *exec.Cmd) (process.Tree, error) { return f, f.start(cmd) })
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f.done = p.Done()
	return p, nil
}

func (t *Tracer) newFamily(gate faults.Gate) *family {
	return &family{t: t, gate: gate, gone: make(chan struct{}), writes: map[string]int{}, fullUntil: map[string]instant{}}
}

func (f *family) start(cmd *exec.Cmd) error {
	closeWriters, err := f.output.attach(cmd)
	if err == nil {
		err = errClosed
		f.t.do(func() {
			if !f.t.closing {
				err = f.launch(cmd)
			}
		})
	}
	closeWriters()
	if err != nil {
		f.output.finish()
	}
	return err
}

func (f *family) launch(cmd *exec.Cmd) error {
	cmd.SysProcAttr.Ptrace = true
	if err := cmd.Start(); err != nil {
		return err
	}
	f.leader = cmd.Process.Pid
	_ = cmd.Process.Release() // serve reaps it
	if err := seize(f.leader); err != nil {
		_ = unix.Kill(f.leader, unix.SIGKILL)
		_, _ = waitFor(f.leader)
		if errors.Is(err, unix.EPERM) && cmd.SysProcAttr.Credential != nil {
			return fmt.Errorf("tracing %s as another user needs CAP_SYS_PTRACE, as from docker run --cap-add SYS_PTRACE: %w", cmd.Path, err)
		}
		return fmt.Errorf("tracing %s: %w", cmd.Path, err)
	}

	t := f.t
	t.epoch++
	t.families[f] = true
	th := t.addThread(f.leader, t.addProc(f.leader, f))
	t.loaded(th)
	th.proc.errand = (*thread).installFilter
	t.resume(th)
	return nil
}

// seize takes over a child that has asked to be traced, before its first instruction.
// Asking is all that os/exec can do, but only a seized thread can be interrupted.
func seize(pid int) error {
	const options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD |
		unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	for _, request := range []func() error{
		func() error { return ptrace(unix.PTRACE_DETACH, pid, uintptr(unix.SIGSTOP)) },
		func() error { return ptrace(unix.PTRACE_SEIZE, pid, options) },
		func() error { return unix.Kill(pid, unix.SIGCONT) },
	} {
		status, err := waitFor(pid)
		if err != nil {
			return err
		}
		if !status.Stopped() {
			return errors.New("it ended before it began")
		}
		if err := request(); err != nil {
			return err
		}
	}
	return nil
}

func waitFor(pid int) (status unix.WaitStatus, err error) {
	for {
		_, err = unix.Wait4(pid, &status, unix.WUNTRACED|ownChildren, nil)
		if !errors.Is(err, unix.EINTR) {
			return status, os.NewSyscallError("wait4", err)
		}
	}
}

// giveUp ends the family of a stopped thread that cannot be followed, unless that is only because it is dying.
func (th *thread) giveUp(err error) {
	f := th.proc.family
	if f.killed || !th.alive() {
		return
	}
	f.failure = err
	f.t.saw(Untraceable, err.Error())
	f.kill()
}

func (f *family) PID() int { return f.leader }

func (f *family) Wait() (code int, leftBehind bool) {
	<-f.gone
	f.output.finish()
	return f.code, f.leftBehind
}

func (f *family) Terminate() error {
	f.t.mu.Lock()
	defer f.t.mu.Unlock()
	f.t.epoch++
	f.terminated = true
	if f.procs == 0 {
		return nil
	}
	if err := unix.Kill(-f.leader, unix.SIGTERM); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

func (f *family) Kill() error {
	f.t.mu.Lock()
	defer f.t.mu.Unlock()
	f.kill()
	return nil
}

func (f *family) kill() {
	f.t.epoch++
	f.killed = true
	for pid, p := range f.t.procs {
		if p.family == f {
			_ = unix.Kill(pid, unix.SIGKILL) // it may be dead already
		}
	}
}

// Freeze keeps each thread at its next stop. With SIGSTOP, one that is held before a call would still make it.
func (f *family) Freeze() error {
	f.t.do(func() {
		f.t.epoch++
		f.frozen = true
		for _, th := range f.t.threads {
			if th.proc.family == f && !th.stopped() {
				th.interrupt()
			}
		}
	})
	for f.running() {
		pause()
	}
	return nil
}

// running reports whether a frozen family has a thread that has yet to stop.
func (f *family) running() bool {
	f.t.mu.Lock()
	defer f.t.mu.Unlock()
	for _, th := range f.t.threads {
		if th.proc.family == f && f.frozen && !th.stopped() && !th.vforked && th.status().state != 'Z' {
			return true
		}
	}
	return false
}

func (f *family) Thaw() error {
	f.t.do(func() {
		f.frozen = false
		for _, th := range f.t.threads {
			if th.proc.family == f && th.parked {
				f.t.resume(th)
			}
		}
		f.t.expire()
	})
	return nil
}

// ended notes that one of the family's processes has been reaped.
func (f *family) ended(pid int, status unix.WaitStatus) {
	f.procs--
	if pid == f.leader && !f.leaderGone {
		f.leaderGone, f.code = true, status.ExitStatus()
		// After SIGTERM a wrapper dies at once, and the program under it has until it is killed.
		if f.procs > 0 && !f.terminated {
			time.AfterFunc(process.Grace, f.sweep)
		}
	}
	if f.procs == 0 {
		close(f.gone)
	}
}

func (f *family) sweep() {
	f.t.mu.Lock()
	defer f.t.mu.Unlock()
	if f.procs > 0 && !f.killed {
		f.leftBehind = true
		f.kill()
	}
}

// settled reports whether the harness has heard all that the family has done.
func (f *family) settled() bool {
	select {
	case <-f.done:
		delete(f.t.families, f)
		return true
	default:
		ending := f.killed || f.procs == 0 || f.leaderGone && !f.terminated
		return f.done != nil && !ending && !f.output.pending()
	}
}
