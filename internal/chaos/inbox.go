package chaos

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// maxAttempts is how often a delivery is sent before its sender gives up.
const maxAttempts = 12

// inbox holds the requests that bring a server its work. They go one after another,
// unless a fault has them overlap. Its methods need the run's lock.
type inbox struct {
	waiting []faults.Delivery
	// current is the one that was sent last, and accepted holds all that were answered with success.
	current  *faults.Delivery
	accepted []faults.Delivery
	// order holds their jobs, as they were answered.
	order []string
	// serving says that a task is working through those that wait, and sending counts those on their way.
	serving bool
	sending int
	// connections counts the tasks whose work is shown by a connection, and not by the task.
	connections int
	// watching says that all the work seemed done once, so that what follows is most likely housekeeping.
	watching bool
}

// phase is what the inbox was doing when a call was made.
type phase struct{ delivered, morePending, watching bool }

func (b *inbox) phase() phase { return phase{b.current != nil, len(b.waiting) > 0, b.watching} }

func (b *inbox) empty() bool { return !b.serving && b.sending == 0 }

func (b *inbox) add(r *run, deliveries ...faults.Delivery) {
	if len(deliveries) == 0 || !r.Serve || r.ctx.Err() != nil {
		return
	}
	b.waiting = append(b.waiting, deliveries...)
	if !b.serving {
		b.serving = true
		r.spawn(r.serveInbox)
	}
}

// overlap sends the next delivery now, beside the one that is being handled.
func (b *inbox) overlap(w *worker) {
	if len(b.waiting) > 0 {
		b.sendBeside(w, b.waiting[0], faults.None)
		b.waiting = b.waiting[1:]
	}
}

// repeatTo sends the delivery that is being handled once more.
func (b *inbox) repeatTo(w *worker) {
	if b.current != nil {
		b.sendBeside(w, *b.current, faults.Redeliver)
	}
}

func (b *inbox) sendBeside(w *worker, d faults.Delivery, cause faults.Kind) {
	r := w.run
	if r.ctx.Err() != nil {
		return
	}
	b.sending++
	r.spawn(func() {
		w.send(d, cause, faults.Fault{})
		r.locked(func() { b.sending-- })
	})
}

func deliveryStep(d faults.Delivery, morePending bool) faults.Step {
	step := faults.Step{Seam: faults.Queue, Name: "deliver " + d.Name, Faults: faults.Of(faults.LoseReply, faults.KillAfter)}
	if morePending {
		step.Faults |= faults.Of(faults.Delay)
	}
	return step
}

// serveInbox sends each delivery once the program has dealt with the last.
func (r *run) serveInbox() {
	b := &r.inbox
	for r.ctx.Err() == nil {
		r.wait(forever, func() bool { return r.holds == 0 && b.sending == 0 })
		r.settle(0, forever, nil)
		var next *faults.Delivery
		more, done := false, false
		r.locked(func() {
			switch {
			case len(b.waiting) == 0:
				b.serving, done = false, true
			case r.holds == 0:
				next, b.waiting = &b.waiting[0], b.waiting[1:]
				more = len(b.waiting) > 0
			}
		})
		if done {
			return
		}
		if next != nil {
			r.deliver(*next, more)
		}
	}
}

func (r *run) deliver(d faults.Delivery, morePending bool) {
	w, step := r.workers[0], deliveryStep(d, morePending)
	fault := r.mark(step)
	r.locked(func() {
		if fault.Kind != faults.Delay {
			r.inbox.current = &d
			return
		}
		r.inbox.waiting = append(slices.Clip(r.inbox.waiting), d)
		event := w.event(history.Waiting, openCall{step: step, fault: fault})
		event.Job = d.Job
		r.add(event)
	})
	if fault.Kind != faults.Delay && w.send(d, faults.None, fault) {
		r.locked(func() { r.inbox.accepted = append(r.inbox.accepted, d) })
	}
}

// send delivers a request until the worker accepts it, and reports whether it did. cause is the fault
// that has it sent, and fault the one that strikes when it is first answered.
func (w *worker) send(d faults.Delivery, cause faults.Kind, fault faults.Fault) (accepted bool) {
	r, step := w.run, deliveryStep(d, false)
	var (
		answer string
		putOff bool
	)
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		conn, err := w.dial()
		if err != nil {
			return false
		}
		call := openCall{step: step, fault: faults.Fault{Kind: cause}}
		event := w.event(history.Received, call)
		event.Job, event.Count = d.Job, attempt
		r.locked(func() {
			call.process = w.process
			r.add(event)
		})
		outcome, err := d.Send(r.ctx, func() (net.Conn, error) { return conn, nil }, r.wallClock())
		conn.finish()
		if r.ctx.Err() != nil {
			return false
		}

		call.fault, cause = faults.Fault{}, faults.None
		if err == nil {
			call.fault, fault = fault, faults.Fault{}
			w.answer(call, d, outcome)
		} else {
			outcome.Err = "no answer"
		}
		answer, putOff = outcome.Err, outcome.Idle
		if answer == "" {
			r.locked(func() { r.inbox.order = append(r.inbox.order, d.Job) })
		}
		switch {
		case answer == "" && call.fault.Kind != faults.LoseReply:
			return true
		case len(r.plan) == 0 && attempt == maxAttempts/2:
			r.locked(func() { answer += quoteLog(r.output.log.String()) + r.clues() })
			r.fail(fmt.Errorf("with no fault at all, the command does not accept %s: %s", d.Name, answer))
		}
		r.locked(func() {
			w.liftFaults() // the program has given up, as one that exits does
			if attempt > 1 && strikes(r.plan, faults.Delay) {
				r.inbox.overlap(w) // it may be waiting for the delivery that is late
			}
		})
		if putOff && strikes(r.plan, faults.Overtake) {
			r.wait(forever, func() bool { return r.holds == 0 }) // it is the harness that keeps the other delivery from ending
		}
		r.sleep(r.retryPause(attempt))
	}
	detail := fmt.Sprintf("%s was sent %d times, and the last time it got %s", d.Name, maxAttempts, answer)
	if putOff && !r.is(r.free) {
		r.doubt(detail + ", as it might while a claim lasts" + r.search.clockAdvice())
		return false
	}
	r.record(history.Event{Type: history.Stuck, Actor: w.name, Job: d.Job, Detail: detail})
	return false
}

func (w *worker) answer(call openCall, d faults.Delivery, outcome faults.Outcome) {
	event := w.event(history.Answered, call)
	event.Job, event.Detail, event.Err = d.Job, outcome.Detail, outcome.Err
	if call.fault.Kind != faults.KillAfter {
		w.run.record(event)
		return
	}
	event.Fault = ""
	w.run.record(event)
	if call.process != nil {
		w.kill(call)
	}
}

// retryPause comes after so many attempts to hand the program a job. Where waiting is free, they span hours.
func (r *run) retryPause(attempts int) time.Duration {
	const first, longestReal = 20 * time.Millisecond, time.Second
	if len(r.plan) > 0 && r.is(r.free) {
		return min(first<<min(2*attempts, 24), r.RecoverWithin/8)
	}
	return min(first<<min(attempts, 8), longestReal)
}

// dial waits until the worker listens, and connects.
func (w *worker) dial() (*deliveryConn, error) {
	r := w.run
	port, err := w.port()
	for began, tries := r.now(), 0; err == nil && r.ctx.Err() == nil; tries++ {
		r.wait(forever, func() bool { return w.process != nil && !w.killed && !w.terminated })
		for _, host := range []string{"127.0.0.1", "::1"} {
			if conn, err := net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
				return r.watchDelivery(conn), nil
			}
		}
		if len(r.plan) == 0 && r.now()-began > min(r.Settle*2/3, r.RecoverWithin) {
			err = fmt.Errorf("the command does not listen on $ANCHOR_PORT%s", quoteLog(r.output.log.String()))
			r.fail(err)
		}
		r.settle(min(time.Millisecond<<min(tries, 20), longLease), r.retryPause(tries), nil)
	}
	if err == nil {
		err = r.ctx.Err()
	}
	return nil, err
}

// deliveryConn is the connection of one attempt. While its task waits for the answer, the clock may jump.
type deliveryConn struct {
	net.Conn
	run *run
	// stop ends the watch for the end of the run.
	stop func() bool
}

func (r *run) watchDelivery(conn net.Conn) *deliveryConn {
	conn = r.activity.Watch(conn)
	r.locked(func() { r.inbox.connections++ })
	return &deliveryConn{conn, r, context.AfterFunc(r.ctx, func() { conn.Close() })}
}

// Close leaves the connection open until finish, since a closed one no longer counts as work.
func (c *deliveryConn) Close() error { return nil }

func (c *deliveryConn) finish() {
	c.stop()
	c.run.locked(func() { c.run.inbox.connections-- })
	_ = c.Conn.Close()
}
