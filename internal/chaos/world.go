package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// world is what one run's program finds around it.
type world struct {
	id, dir   string
	instances []faults.Instance
	// ports holds those on loopback that belong to the run, and closers what must close with it.
	ports, closers sync.Map
	servers        sync.WaitGroup
	// outsiderEnv is for the commands that prepare the world, and readerEnv for those that look at it.
	outsiderEnv, readerEnv func() ([]string, error)
}

// open starts the run's clock, opens its boundaries and runs the set-up command.
func (r *run) open(ahead time.Duration) (err error) {
	if r.search.traced {
		if slices.ContainsFunc(r.plan, func(f faults.Fault) bool { return f.Params.Down >= lateRestart }) {
			ahead += startOffset(r.began.Add(ahead))
		}
		r.tracer, err = tracer.New(tracer.Config{
			State:       append([]string{r.dir}, r.State...),
			Owned:       func(address netip.AddrPort) bool { _, owned := r.ports.Load(int(address.Port())); return owned },
			Allowed:     r.search.allowed.has,
			AllowedName: r.search.allowed.hasName,
			Busy:        r.activity.Busy,
			Saw:         r.search.saw,
		})
		if err != nil {
			return err
		}
		r.tracer.Advance(ahead)
		r.offset = r.tracer.Offset()
	}
	r.tasks.Go(r.keepTime)

	if err := r.search.restoreState(); err != nil {
		return err
	}
	for _, boundary := range r.Boundaries {
		instance, err := boundary.Open(r.ctx, lent{r})
		if err != nil {
			return err
		}
		r.instances = append(r.instances, instance)
	}
	r.outsiderEnv = sync.OnceValues(func() ([]string, error) { return r.attach(outsider{run: r}) })
	r.readerEnv = sync.OnceValues(func() ([]string, error) { return r.attach(outsider{run: r, reads: true}) })
	if r.SetupCmd == "" {
		return nil
	}
	if _, err = r.shell(command{what: "--setup-cmd", text: r.SetupCmd, env: r.outsiderEnv}); err != nil {
		return err
	}
	return r.redate()
}

// redate gives the files that the set-up has just written the time on the run's clock, as the tracer does for the program's.
func (r *run) redate() error {
	if r.offset == 0 {
		return nil
	}
	return filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()).Abs() > time.Since(r.began)+time.Second {
			return err // the set-up has dated it itself
		}
		return os.Chtimes(path, time.Time{}, info.ModTime().Add(r.offset))
	})
}

// attach gives one party ways in of its own, by which its calls are known, and returns the environment that leads to them.
func (r *run) attach(host faults.Host) ([]string, error) {
	env := []string{"STATE_DIR=" + r.dir, "ANCHOR_RUN=" + r.id, "ANCHOR_SEED=" + strconv.FormatUint(r.Seed, 10)}
	for _, instance := range r.instances {
		more, err := instance.Attach(host)
		if err != nil {
			return nil, err
		}
		env = append(env, more...)
	}
	return env, nil
}

// start runs a process, on the run's clock if it has one. Only with a gate does it meet faults.
func (r *run) start(spec process.Spec, gate faults.Gate) (*process.Process, error) {
	if r.tracer == nil {
		return process.Start(r.ctx, spec)
	}
	return r.tracer.Start(r.ctx, spec, gate)
}

// close kills what still runs, and returns once nothing can change the run any more.
func (r *run) close() (err error) {
	r.locked(func() { r.end(nil) }) // under the lock, so that no task is being launched
	r.tasks.Wait()
	for _, instance := range slices.Backward(r.instances) {
		err = errors.Join(err, instance.Close())
	}
	r.servers.Wait()
	for closer := range r.closers.Range {
		_ = closer.(io.Closer).Close() // most are closed already
	}
	if r.tracer != nil {
		err = errors.Join(err, r.tracer.Close())
	}
	return err
}

// lent is the run as a boundary sees it. It implements [faults.Run].
type lent struct{ run *run }

func (l lent) StateDir() string             { return l.run.dir }
func (l lent) Clean() bool                  { return len(l.run.plan) == 0 }
func (l lent) Now() time.Time               { return l.run.wallClock() }
func (l lent) Watch(conn net.Conn) net.Conn { return l.run.activity.Watch(conn) }
func (l lent) Busy() (done func())          { return l.run.activity.Busy() }

func (r *run) wallClock() time.Time { return r.began.Add(r.offset + r.now()) }

func (l lent) After(d time.Duration, do func()) {
	l.run.after(waiter{until: l.run.now() + d, timer: true}, do)
}

// after calls do once the wait is over, unless the run ends first.
func (r *run) after(wait waiter, do func()) {
	r.launch(func() {
		r.await(wait)
		if r.ctx.Err() == nil {
			do()
		}
	})
}

// launch is spawn for callers that may come after the run has ended.
func (r *run) launch(task func()) {
	r.locked(func() {
		if r.ctx.Err() == nil {
			r.spawn(task)
		}
	})
}

func (l lent) Listen() (net.Listener, error) {
	listener, err := l.run.activity.Listen()
	if err != nil {
		return nil, err
	}
	l.run.ports.Store(listener.Addr().(*net.TCPAddr).Port, true)
	l.run.closers.Store(listener, true)
	return listener, nil
}

func (l lent) Start(server faults.Server) (<-chan struct{}, error) {
	r := l.run
	log, err := os.OpenFile(server.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	r.closers.Store(log, true)
	r.ports.Store(server.Port, true)
	p, err := r.start(process.Spec{Command: server.Command, Dir: server.Dir, User: server.User, Hide: r.search.hidden, Output: log}, nil)
	if err != nil {
		return nil, err
	}
	r.servers.Go(func() { p.Wait() })
	return p.Done(), nil
}

func (l lent) Shell(what, text string, env []string) error {
	_, err := l.run.shell(command{what: what, text: text, env: func() ([]string, error) { return env, nil }, realClock: true})
	return err
}

func (l lent) Tell(level faults.Level, sentence string) {
	switch r := l.run; {
	case level < faults.Doubt:
		r.search.remarks.add(topics[level], sentence)
	case level == faults.Fatal:
		r.fail(errors.New(sentence))
	case context.Cause(r.ctx) == nil: // the end of a run breaks connections too
		r.trouble(errors.New(sentence))
	}
}

// outsider is the host of the user's other commands, whose calls meet no fault and whose effects are not the program's.
type outsider struct {
	faults.OpenGate
	run *run
	// reads says that the command is only to look at what the program has stored.
	reads bool
}

func (outsider) Spares(faults.Step) bool { return true }
func (outsider) Foreign() bool           { return true }
func (outsider) Params() faults.Params   { return faults.Params{} }

func (o outsider) Enter(step faults.Step) (faults.Kind, error) {
	switch {
	case o.reads && step.Effect:
		err := fmt.Errorf("--records or --check asked for an effect (%s); it must only read what the command has stored", step.Name)
		o.run.fail(err)
		return faults.None, err
	case o.reads && step.Seam == faults.Provider && len(o.run.Checks) == 0:
		o.run.search.remarks.add(noted, "--records calls "+step.Name+"; what it learns from the provider says nothing of the command's own records")
	}
	return faults.None, nil
}

func (o outsider) Leave(step faults.Step, _ faults.Kind, outcome faults.Outcome) error {
	o.Landed(step, outcome)
	return nil
}

func (o outsider) Landed(step faults.Step, outcome faults.Outcome) {
	r := o.run
	r.locked(func() {
		for _, e := range outcome.Effects {
			e.Foreign = true
			r.ledger.apply(step, e, r.now(), false)
		}
		r.inbox.add(r, outcome.Deliveries...)
	})
}
