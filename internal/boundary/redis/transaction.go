package redis

import (
	"github.com/anchor-harness/anchor/faults"
)

// transaction holds the calls that the server has queued since MULTI. They do nothing until EXEC, which is the step.
type transaction struct{ calls []*call }

// transact handles a command that comes after MULTI.
func (s *session) transact(c *call) error {
	switch c.name {
	case "EXEC":
		return s.commit(c)
	case "MULTI", "WATCH", "DISCARD", "RESET": // the server does not queue these
		return s.pass(c)
	}
	c.prepare(&s.habits, s.run.Now())
	replies, err := s.exchange(c.request(), c.replies())
	if err != nil {
		return err
	}
	s.transaction.calls = append(s.transaction.calls, c)
	return s.answer(own(replies))
}

func (s *session) commit(exec *call) error {
	t := s.transaction
	step := transactionStep(t.calls, s.watching)
	s.transaction, s.watching = nil, false
	reply, fault, err := s.attempt(s.host, step, func() (frame, faults.Outcome, error) {
		replies, err := s.exchange(exec.raw, 1)
		if err != nil {
			return "", faults.Outcome{}, err
		}
		reply, outcome := t.result(replies[0], &s.habits)
		return reply, outcome, nil
	})
	if err != nil {
		return err
	}
	if fault.Reply() != faults.Failed {
		return s.answer(reply)
	}

	if _, err := s.exchange(encode("DISCARD"), 1); err != nil {
		return err
	}
	switch {
	case fault != faults.Conflict:
		return s.answer(errorFrame("EXECABORT Transaction discarded because of: " + refusals[fault].text()))
	case s.resp3:
		return s.answer("_\r\n")
	}
	return s.answer("*-1\r\n")
}

// result takes the answers to the proxy's own questions out of the reply to EXEC.
func (t *transaction) result(reply frame, habits *habits) (frame, faults.Outcome) {
	if reply.isNull() {
		return reply, faults.Outcome{Err: "a watched key had changed", Unchanged: true}
	}
	expected := 0
	for _, c := range t.calls {
		expected += c.replies()
	}
	if reply.isError() || reply.count() != expected {
		outcome := describe(reply)
		outcome.Unchanged = reply.isError()
		return reply, outcome
	}

	outcome := faults.Outcome{Count: len(t.calls), Unchanged: true, Idle: true}
	replies, kept := reply.items(), make([]frame, 0, len(t.calls))
	for _, c := range t.calls {
		part := c.outcome(replies[:c.replies()], habits)
		kept, replies = append(kept, own(replies[:c.replies()])), replies[c.replies():]
		outcome.Unchanged = outcome.Unchanged && part.Unchanged
		outcome.Idle = outcome.Idle && (part.Idle || c.role == plumbing)
	}
	return array(kept), outcome
}
