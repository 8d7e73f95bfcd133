package redis

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/faults"
)

var errGone = errors.New("the connection to Redis closed")

// session is one client's connection, and its own connection to the server.
// A command at which a fault may strike goes to the server alone, so that one can come between any two of a pipeline.
type session struct {
	transport
	batch batch
	steps steps
	// spare holds calls that are over, for their memory.
	spare []*call
	// held says that a late request still needs the server's connection.
	held bool

	resp3, watching bool
	// listening says that the connection speaks RESP2 and has subscriptions, so that nothing marks a message as no reply.
	listening   bool
	transaction *transaction
	// muted and skipped are the state of CLIENT REPLY, which the server must not see: the proxy needs its replies.
	muted   bool
	skipped int
}

func (p *party) serve(client net.Conn) {
	server, err := p.server.connect(p.ctx)
	if err != nil {
		return // the instance reports a server that has gone
	}
	s := &session{transport: transport{party: p, client: client, requests: newScanner(client, true), server: server}}
	defer s.hangUp()
	_ = client.SetWriteDeadline(time.Now().Add(writePatience))

	err = s.loop()
	if refusal := s.refusal(); refusal != "" && errors.Is(err, errGone) {
		p.run.Tell(faults.Clue, fmt.Sprintf("Redis was sent something that it cannot read (%s).", string(refusal)))
		_ = s.write(errorFrame("ERR " + refusal.Error()))
	}
	if !s.held {
		s.server.close()
	}
}

func (s *session) loop() (err error) {
	for err == nil {
		switch next, isRequest := s.next(); {
		case next == "":
			err = errGone
		case !isRequest:
			err = s.relay(next)
		case next.count() > 0:
			s.skipped = max(s.skipped-1, 0)
			err = s.handle(s.parse(next))
		}
		if err == nil && !s.hasRequest() {
			err = s.drain()
		}
	}
	return err
}

func (s *session) parse(request frame) *call {
	var c *call
	if last := len(s.spare) - 1; last >= 0 {
		c, s.spare = s.spare[last], s.spare[:last]
	} else {
		c = new(call)
	}
	*c = call{command: command{words: c.words[:0]}}
	c.parse(request, s.specs)
	return c
}

func (s *session) handle(c *call) error {
	var missing bool
	c.script, missing = s.scripts.see(&c.command)
	limit, waits := c.waits()
	if !missing && !waits && s.isPlain(c) {
		return s.join(c)
	}
	if err := s.drain(); err != nil {
		return err
	}
	// By a connection's id, another can have invalidations sent to it.
	if waits || c.role == subscribes || c.is("CLIENT", "TRACKING") || c.is("CLIENT", "ID") {
		s.stayAlert()
	}
	switch {
	case c.role == unsupported, s.transaction != nil && (c.role == subscribes || c.is("CLIENT", "REPLY")):
		s.run.Tell(faults.Doubt, fmt.Sprintf("The program sent Redis %s, which Anchor refused because it cannot follow that.", c.name))
		return s.answer(errorFrame("ERR Anchor's proxy does not pass " + c.name + " here"))
	case c.name == "QUIT":
		return errors.Join(s.answer("+OK\r\n"), io.EOF)
	case c.role == subscribes || s.listening:
		return s.subscribe(c)
	case s.transaction != nil:
		return s.transact(c)
	case c.is("CLIENT", "REPLY") && slices.Contains([]string{"ON", "OFF", "SKIP"}, strings.ToUpper(c.word(2))):
		s.muted = strings.EqualFold(c.word(2), "OFF") || s.muted && !strings.EqualFold(c.word(2), "ON")
		s.skipped = 0
		if strings.EqualFold(c.word(2), "SKIP") {
			s.skipped = 2 // this reply and the next
		}
		return s.answer("+OK\r\n")
	case missing: // it is no step, or else a script's first run would count twice
		return s.answer(errorFrame("NOSCRIPT No matching script. Please use EVAL."))
	case c.role == plumbing:
		return s.pass(c)
	case waits:
		return s.wait(c, limit)
	}
	c.prepare(&s.habits, s.run.Now())
	return s.cross(s.host, c.step(), s.sender(c))
}

// isPlain reports whether a call gets one reply at once, which the client is to hear, and leaves the connection as it is.
func (s *session) isPlain(c *call) bool {
	if s.alert || s.transaction != nil || s.muted || s.skipped > 0 {
		return false
	}
	return c.role == reads || c.mayWrite() || c.name == "PING" || c.name == "ECHO"
}

func (s *session) sender(c *call) sender {
	return func() (frame, faults.Outcome, error) {
		replies, err := s.exchange(c.request(), c.replies())
		if err != nil {
			return "", faults.Outcome{}, err
		}
		return own(replies), c.outcome(replies, &s.habits), nil
	}
}

// pass sends a command that is no step.
func (s *session) pass(c *call) error {
	replies, err := s.exchange(c.raw, 1)
	if err != nil {
		return err
	}
	s.follow(c, replies[0])
	return s.answer(replies[0])
}

// follow keeps up with what a command has done to the connection's state.
func (s *session) follow(c *call, reply frame) {
	if reply.isError() {
		return
	}
	switch c.name {
	case "HELLO":
		s.resp3 = reply[0] == '%'
	case "WATCH":
		s.watching = true
	case "MULTI":
		s.transaction = &transaction{}
	case "UNWATCH", "DISCARD":
		s.watching, s.transaction = false, nil
	case "RESET":
		s.resp3, s.watching, s.muted, s.transaction = false, false, false, nil
	}
}

// sender passes a request on, and returns the reply that the client is to get, if that is there.
type sender func() (frame, faults.Outcome, error)

// cross takes a request through the gate, and answers the client.
func (s *session) cross(gate faults.Gate, step faults.Step, send sender) error {
	reply, fault, err := s.attempt(gate, step, send)
	if err != nil {
		return err
	}
	if fault.Reply() == faults.Failed {
		reply = refusals[fault]
	}
	return s.answer(reply)
}

// attempt returns an error if the connection is to close.
func (s *session) attempt(gate faults.Gate, step faults.Step, send sender) (reply frame, fault faults.Kind, err error) {
	if !faults.Spares(s.host, step) {
		s.readAhead()
	}
	fault, _, err = faults.Cross(gate, faults.Call{
		Step: step,
		Send: func(faults.Kind) (outcome faults.Outcome, err error) {
			reply, outcome, err = send()
			return outcome, err
		},
		SendLate: func() { s.sendLate(step, send) },
	})
	s.held = fault.Request() == faults.Late
	return reply, fault, err
}

// sendLate uses the session's own connection to the server, which has its database, its watches and its transaction.
func (s *session) sendLate(step faults.Step, send sender) {
	s.tasks.Do(func() {
		defer s.run.Busy()()
		defer s.server.close()
		if _, outcome, err := send(); err == nil {
			s.host.Landed(step, outcome)
		}
	})
}

// answer sends the client the pushes so far, and then the reply if there is one.
func (s *session) answer(reply frame) error {
	pushes := s.pushes
	s.pushes = nil
	for _, push := range pushes {
		if err := s.relay(push); err != nil {
			return err
		}
	}
	if reply == "" || s.muted || s.skipped > 0 {
		return nil
	}
	return s.write(reply)
}

// relay passes on what the server has sent unasked. A published message is a step.
func (s *session) relay(push frame) error {
	words := push.texts()
	if len(words) < 3 || words[0] != "message" && words[0] != "pmessage" && words[0] != "smessage" {
		return s.write(push)
	}
	channel, body := words[len(words)-2], words[len(words)-1]
	var found habit
	if len(push) <= maxHabitSize {
		found = findHabit(s.run.Now(), []string{channel}, []string{body}, true)
	}
	settled := s.habits.settled(found)
	s.habits.note(found, "")
	return s.arrive(messageStep(channel), faults.Outcome{Count: 1, Idle: settled}, func() error { return s.write(push) })
}

// arrive lets the gate lose something that the server has already sent.
func (s *session) arrive(step faults.Step, outcome faults.Outcome, deliver func() error) error {
	if _, _, err := s.attempt(s.host, step, func() (frame, faults.Outcome, error) { return "", outcome, nil }); err != nil {
		return err
	}
	return deliver()
}

// endMark follows a command whose replies cannot be counted. A connection with subscriptions may still ping.
var (
	endText = rand.Text()
	endMark = encode("PING", endText)
)

func (s *session) subscribe(c *call) error {
	send := func() (frame, faults.Outcome, error) {
		for request := c.raw + endMark; ; request = "" {
			replies, err := s.exchange(request, 1)
			if err != nil {
				return "", faults.Outcome{}, err
			}
			reply := replies[0]
			if reply.text() == endText || slices.Equal(reply.texts(), []string{"pong", endText}) {
				s.listening = reply.isAggregate()
				return "", faults.Outcome{Unchanged: true}, nil
			}
			if !reply.isAggregate() {
				s.follow(c, reply)
			}
			s.pushes = append(s.pushes, reply)
		}
	}
	if c.role == subscribes && !strings.Contains(c.name, "UNSUB") {
		return s.cross(s.host, c.step(), send)
	}
	if _, _, err := send(); err != nil {
		return err
	}
	return s.answer("")
}

var ping = encode("PING")

// wait sends a blocking read. The server owes nothing once it has answered a ping in the same write.
func (s *session) wait(c *call, limit time.Duration) error {
	waitStep, wakeStep := c.waitSteps()
	_, fault, err := s.attempt(s.host, waitStep, func() (frame, faults.Outcome, error) {
		_, err := s.exchange(ping+c.raw, 1)
		return "", faults.Outcome{Idle: true, Unchanged: true}, err // what it takes is the other step's
	})
	if err != nil {
		return err
	}
	if fault.Reply() == faults.Failed {
		return s.answer(refusals[fault])
	}
	if err := s.answer(""); err != nil {
		return err
	}

	var over atomic.Bool
	defer over.Store(true)
	if limit > 0 {
		s.run.After(limit+2*time.Millisecond, func() {
			if !over.Load() {
				s.wakeServer()
			}
		})
	}
	for {
		reply, _ := s.inbox.next(false)
		switch {
		case reply == "":
			return errGone
		case reply.isPush():
			if err := s.relay(reply); err != nil {
				return err
			}
		case reply.isError() || c.foundNothing(reply):
			return s.answer(reply)
		default:
			return s.arrive(wakeStep, describe(reply), func() error { return s.answer(reply) })
		}
	}
}
