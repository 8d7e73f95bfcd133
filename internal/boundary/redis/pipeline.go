package redis

import (
	"errors"
	"time"

	"github.com/anchor-harness/anchor/faults"
)

const (
	// maxBatchSize is what Redis reads at once. Within that, no other client comes between a call and its questions.
	maxBatchSize = 16 << 10
	// maxBatchCalls keeps the gate's list of open calls short.
	maxBatchCalls = 128
)

// batch holds calls that have entered the gate, and go to the server in one write. A call joins only if the gate has
// promised to spare it. Otherwise a kill or a freeze would find the calls before it unsent, or those after it done.
type batch struct {
	calls    []batched
	requests []byte
	began    time.Time
}

type batched struct {
	*call
	// step is nil for plumbing.
	step *faults.Step
}

// join takes in a call that neither blocks nor changes the state of the connection.
func (s *session) join(c *call) error {
	if len(s.batch.calls) == 0 {
		s.batch.began = s.run.Now()
	}
	c.prepare(&s.habits, s.batch.began)
	request := c.request()
	if len(s.batch.requests)+len(request) > maxBatchSize || len(s.batch.calls) == maxBatchCalls {
		if err := s.drain(); err != nil {
			return err
		}
	}

	var step *faults.Step
	if c.role != plumbing {
		step = s.steps.of(c)
		if !faults.Spares(s.host, *step) {
			if err := s.drain(); err != nil {
				return err
			}
			return s.cross(s.host, *step, s.sender(c))
		}
		if fault, err := s.host.Enter(*step); fault != faults.None || err != nil {
			return errors.Join(s.drain(), s.cross(entered{s.host, fault, err}, *step, s.sender(c)))
		}
	}
	s.batch.calls, s.batch.requests = append(s.batch.calls, batched{c, step}), append(s.batch.requests, request...)
	return nil
}

// entered is a gate that has already given its answer to Enter.
type entered struct {
	faults.Gate
	fault faults.Kind
	err   error
}

func (e entered) Enter(faults.Step) (faults.Kind, error) { return e.fault, e.err }

// drain sends the batch, takes each call out of the gate, and answers the client.
func (s *session) drain() error {
	calls, requests := s.batch.calls, s.batch.requests
	if len(calls) == 0 {
		return nil
	}
	s.batch.calls, s.batch.requests = calls[:0], requests[:0]
	defer s.run.Busy()()

	_, _ = s.server.conn.Write(requests) // a server that has gone sends no replies
	var lost error
	for i := range calls {
		c := &calls[i]
		replies, err := s.receive(c.replies())
		if c.step != nil {
			outcome := faults.Outcome{Err: errGone.Error()}
			if err == nil {
				outcome = c.outcome(replies, &s.habits)
			}
			if dead := s.host.Leave(*c.step, faults.None, outcome); dead != nil {
				err = dead
			}
		}
		if lost == nil && err != nil {
			lost = err
		}
		if lost == nil {
			s.buffer = append(s.buffer, own(replies)...)
		}
		s.spare = append(s.spare, c.call)
	}
	err := s.flush()
	if lost != nil {
		s.client.Close() // no later reply may pass for the one that was lost
		return lost
	}
	return err
}
