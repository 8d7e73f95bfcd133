package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// worker is one supervised copy of the command. Its fields are under the run's lock.
type worker struct {
	run    *run
	name   string
	number int
	env    func() ([]string, error)
	port   func() (int, error)

	supervised bool
	// process is nil between two starts.
	process *process.Process
	// heard says that this process has made a call, and terminated that it got SIGTERM.
	heard, killed, terminated bool
	// down is how long it stays down after a kill.
	down time.Duration
	// spent says that its restarts ran out, exit is how it ended last, and failed says that it has ended badly by itself.
	spent, failed bool
	exit          int
	// leftBehind says that a process of its own outlived it.
	leftBehind bool

	// arrivals counts its calls in lockstep, and exitsDeclined its failures since a request was declined.
	starts, exits, exitsDeclined, calls, effects, arrivals int
	// open holds the calls that have entered the gate and not left it.
	open []openCall
}

func newWorker(r *run, i int) *worker {
	w := &worker{run: r, name: "worker-" + strconv.Itoa(i+1), number: i}
	w.port = sync.OnceValues(func() (int, error) {
		address, err := freeport.Address()
		if err != nil {
			return 0, err
		}
		r.ports.Store(address.Port, true)
		return address.Port, nil
	})
	w.env = sync.OnceValues(func() ([]string, error) {
		env, err := r.attach(w)
		return slices.Concat(env, w.portEnv(), []string{"ANCHOR_WORKER=" + strconv.Itoa(i+1)}), err
	})
	return w
}

func (w *worker) other() *worker { return w.run.workers[1-w.number] }

// portEnv gives a server a port that no other run uses.
func (w *worker) portEnv() []string {
	if !w.run.Serve {
		return nil
	}
	port, err := w.port()
	if err != nil {
		w.run.fail(err)
	}
	env := []string{"ANCHOR_PORT=" + strconv.Itoa(port)}
	if len(w.run.Deliveries) > 0 {
		env = append(env, "PORT="+strconv.Itoa(port)) // which most services read as they are
	}
	return env
}

// launch puts the worker under supervision, unless it is already. cause is the fault that asks for it.
func (w *worker) launch(cause faults.Fault) {
	r := w.run
	r.locked(func() {
		if w.supervised || r.ctx.Err() != nil {
			return
		}
		w.supervised = true
		r.spawn(func() {
			spent := w.supervise(cause)
			r.locked(func() { w.supervised, w.spent = false, spent })
		})
	})
}

// supervise starts the command until it succeeds, and reports whether its restarts ran out first.
func (w *worker) supervise(cause faults.Fault) (spent bool) {
	r := w.run
	started := history.Event{Fault: string(cause.Kind), Detail: later(cause.Params.Down)}
	return process.Supervise(r.ctx, r.Restarts, func() process.Exit { return w.live(started) }, func(last process.Exit, times int) {
		if last == process.Killed {
			started = history.Event{Detail: later(w.stayDown())}
			return
		}
		pause := r.restartPause(last, times)
		r.sleep(pause)
		started = history.Event{Detail: later(pause.Truncate(time.Minute))}
	})
}

func later(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return faults.ShortDuration(d) + " later"
}

// restartPause comes before the start that follows so many failures. Where waiting is
// free, the pauses grow fast, and the last start comes when any lease has run out.
func (r *run) restartPause(last process.Exit, times int) time.Duration {
	const first, longestReal = 100 * time.Millisecond, 2 * time.Second
	r.mu.Lock()
	defer r.mu.Unlock()
	if last == process.Failed {
		times-- // the first restart comes at once
	}
	pause, growth, longest := time.Duration(0), 2, longestReal
	if r.free() {
		growth, longest = 10, max(first, (r.disturbedAt+r.RecoverWithin-r.now())/2)
	}
	for range times {
		pause = min(max(first, pause*time.Duration(growth)), longest)
	}
	return pause
}

// stayDown comes between a kill and the restart, and returns how long it took.
func (w *worker) stayDown() (down time.Duration) {
	r := w.run
	r.locked(func() { down, w.down = max(r.downtime(), w.down), 0 })
	if down > r.downtime() {
		r.skip(down, nil)
		return down
	}
	defer r.hold()()
	r.sleep(down)
	return down
}

// skip lets a fault's time pass, until ready is true. If the program is traced it does so
// on the run's clock, even if that leaves a server's own clock behind.
func (r *run) skip(d time.Duration, ready func() bool) bool {
	defer r.hold()()
	until := r.now() + d
	// A program that has waited out such a server's lag must find there what it sent.
	if r.search.mayLag() && r.wait(min(d, serverLag), ready) {
		return true
	}
	r.locked(func() { r.skewed = r.tracer != nil && !r.search.sharesClock() })
	return r.wait(until-r.now(), ready)
}

// serverLag is the real time that a server with its own clock gets before the program's leaves it behind.
const serverLag = time.Second

// live runs the command once.
func (w *worker) live(started history.Event) process.Exit {
	r := w.run
	p, err := w.start(started)
	if err != nil {
		if r.ctx.Err() == nil {
			if len(r.Command) == 1 && strings.Contains(r.Command[0], " ") {
				err = fmt.Errorf("%w; no shell reads it, so leave out the quotes around its words", err)
			}
			r.fail(fmt.Errorf("cannot start the command: %w", err))
		}
		return process.Finished
	}
	code := r.awaitExit(p)
	exit := w.ended(code, p.LeftBehind())
	if exit != process.Finished && len(r.plan) == 0 {
		r.fail(r.cleanExit(code))
	}
	return exit
}

// awaitExit is p.Wait, during which the clock may jump.
func (r *run) awaitExit(p *process.Process) int {
	go func() {
		<-p.Done()
		r.locked(func() {})
	}()
	r.wait(forever, func() bool { return gone(p) })
	return p.Wait()
}

func gone(p *process.Process) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func (w *worker) start(started history.Event) (*process.Process, error) {
	r := w.run
	env, err := w.env()
	if err != nil {
		return nil, err
	}
	// The lock keeps the first call out until its process is known.
	r.mu.Lock()
	defer r.mu.Unlock()
	w.starts++
	if w.starts > 1 || w.number > 0 {
		fmt.Fprintf(&r.output.log, "[anchor: %s starts]\n", w.name)
	}
	p, err := r.start(process.Spec{Command: r.Command, Dir: r.Dir, Env: env, Hide: r.search.hidden, Output: &limited{to: &r.output, run: r}}, w)
	if err != nil {
		return nil, err
	}
	w.process, w.heard, w.killed, w.terminated = p, false, false, false
	started.Type, started.Actor, started.Count = history.Started, w.name, w.starts
	r.trace.restart()
	r.add(started)
	return p, nil
}

// ended notes the end of a process, and says what follows from it.
func (w *worker) ended(code int, leftBehind bool) process.Exit {
	r := w.run
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.signal()
	w.process, w.exit, r.backoffUntil = nil, code, 0 // its restart may have to wait for a lease
	w.exits++
	w.liftFaults()
	r.handledSignal = r.handledSignal || w.terminated && (code >= 0 || w.killed)
	switch {
	case r.ctx.Err() != nil:
		return process.Finished
	case w.killed:
		return process.Killed
	}

	event := history.Event{Type: history.Returned, Actor: w.name}
	if code != 0 || r.Serve && !w.terminated {
		event.Err = "it " + describeExit(code)
	}
	r.add(event)
	if w.terminated {
		return process.Killed // to shut down in good order is not to say that every job is done
	}
	w.leftBehind = w.leftBehind || leftBehind
	if code == 0 && !r.Serve {
		return process.Finished
	}
	w.failed = true
	if r.ledger.declines > 0 {
		w.exitsDeclined++
	}
	other := w.other()
	if other.process != nil && (r.holds > 0 || other.exit <= 0 && !r.Serve) {
		return process.Repeat // to give way to a worker that has the job is no failure to finish it
	}
	return process.Failed
}

const leftBehind = "the command left a process running when it exited, which was killed; a worker must stay in the foreground, with --serve"

// cleanExit explains a command that ended as it should not have, with no fault to blame.
func (r *run) cleanExit(code int) error {
	what := "with no fault at all, the command"
	if r.Serve {
		what += ", which --serve expects never to end,"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Errorf("%w%s", exitError{what, code, r.output.log.String()}, r.clues())
}

// clues continues an error's sentence with what may explain a bad clean run. The lock is held.
func (r *run) clues() (text string) {
	for _, event := range slices.Backward(r.history) {
		if event.Type == history.Called && event.Err != "" {
			text += fmt.Sprintf("; the answer to %s was %s", event.Step, event.Err)
			break
		}
	}
	if r.workers[0].leftBehind {
		text += "; " + leftBehind
	}
	for _, clue := range r.search.clues() {
		text += "; " + clue
	}
	return text
}
