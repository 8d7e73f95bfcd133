package pgproxy

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/anchor-harness/anchor/faults"
)

const (
	// deliveryWait is how long the delivery of a held request waits for the server,
	// which may be waiting for a lock of the very actor that the runner will wake next.
	deliveryWait  = 5 * time.Second
	dismissalWait = 10 * time.Second
)

// session is one client's connection, and its own connection to the server.
//
// One goroutine carries requests and calls Enter; another carries replies and
// calls Leave. The server has one request at a time, even from a pipeline, so
// the state of the transaction is known whenever a request is named.
type session struct {
	gate     faults.Gate
	client   *net.TCPConn
	server   net.Conn
	toServer *bufio.Writer
	// holding says that the client was cut off, and its request is the gate's to deliver.
	holding atomic.Bool

	mu      sync.Mutex
	changed sync.Cond
	current *exchange
	tx      transaction
	known   *catalog
	// skipping says that an error has voided the client's messages up to its next Sync.
	skipping bool
	closed   bool
}

func newSession(gate faults.Gate, client *net.TCPConn, server net.Conn) *session {
	s := &session{gate: gate, client: client, server: server, toServer: bufio.NewWriterSize(server, readSize), known: newCatalog()}
	s.changed.L = &s.mu
	return s
}

func (s *session) run(fromClient *bufio.Reader) {
	var requests sync.WaitGroup
	requests.Go(func() { s.carryRequests(fromClient) })
	s.carryReplies()
	s.close()
	requests.Wait()
}

func (s *session) close() {
	s.client.Close()
	s.server.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.changed.Broadcast()
}

func (s *session) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current != nil
}

// await waits, with the lock held, until the server has answered or needs more from the client.
func (s *session) await() {
	for !s.closed && s.current != nil && !s.current.needsClient() {
		s.changed.Wait()
	}
}

// settle is await for callers without the lock.
func (s *session) settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await()
}

// next is what the goroutine that carries requests does after one.
type next int

const (
	goOn next = iota
	hangUp
	// leaveOpen keeps the server's side for a request that is held.
	leaveOpen
)

func (s *session) carryRequests(in *bufio.Reader) {
	requests := requestReader{in: in}
	then := goOn
	for then == goOn {
		req, err := requests.next()
		switch {
		case err != nil, req.end == msgTerminate:
			// A statement that is under way outlives its client, as it would with no proxy.
			_ = s.toServer.Flush()
			s.settle()
			s.dismiss(farewell(err))
			s.send(req.wire)
			then = hangUp
		case req.end == msgCopyData && in.Buffered() > 0:
			_, _ = s.toServer.Write(req.wire)
		case req.end == msgCopyData:
			s.send(req.wire)
		case req.end == msgCopyDone, req.end == msgCopyFail:
			s.endCopy()
			s.send(req.wire)
		default:
			_ = s.toServer.Flush()
			then = s.submit(req)
		}
	}
	if then == hangUp {
		s.close()
	}
}

// dismiss gives the client the proxy's reason to hang up, if there is one, and lets
// it finish writing: cut off in mid-message, it would report a broken pipe instead.
func (s *session) dismiss(reason []byte) {
	if reason == nil {
		return
	}
	_, _ = s.client.Write(reason)
	_ = s.client.CloseWrite()
	_ = s.client.SetReadDeadline(time.Now().Add(dismissalWait))
	_, _ = io.Copy(io.Discard, s.client)
}

// send leaves errors to the goroutine that reads from the same socket.
func (s *session) send(wire []byte) {
	_, _ = s.toServer.Write(wire)
	_ = s.toServer.Flush()
}

func (s *session) endCopy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.copiesEnded++
	}
}

// submit takes a request through the gate, if it is a boundary, and on to the server.
func (s *session) submit(req request) next {
	x, wire, open := s.admit(req)
	switch {
	case !open:
		return hangUp
	case x == nil:
		s.send(wire)
		return goOn
	case x.boundary:
		var dead error
		if x.fault, dead = s.gate.Enter(x.step); dead != nil {
			return hangUp
		}
	}

	switch x.fault {
	case faults.LoseRequest, faults.Outage:
		if dead := s.gate.Leave(x.step, x.fault, faults.Outcome{}); dead == nil && x.fault == faults.Outage {
			_, _ = s.client.Write(fatal(codeShutdown, "terminating connection because the database is down"))
		}
		return hangUp
	case faults.Delay:
		return s.hold(x, bytes.Clone(wire))
	}
	if x.refused() {
		wire = x.refuse()
	}
	if !s.start(x, wire) {
		s.leave(x, serverGone)
		return hangUp
	}
	return goOn
}

// admit waits for the request's turn. It returns what to send, and the
// exchange that this begins, if it begins one.
func (s *session) admit(req request) (x *exchange, wire []byte, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await()
	switch {
	case s.closed:
		return nil, nil, false
	case s.current != nil:
		s.current.resume(req, s.known)
		return nil, req.wire, true
	case s.skipping && req.end == msgSync:
		s.skipping = false
		return &exchange{end: msgSync}, encode(&pgproto3.Sync{}), true
	case s.skipping:
		return nil, nil, true
	case req.end == msgFlush && len(req.orders) == 0:
		return nil, req.wire, true
	}
	return newExchange(req, s.known, s.tx), req.wire, true
}

func (s *session) start(x *exchange, wire []byte) bool {
	s.mu.Lock()
	open := !s.closed
	if open {
		s.current = x
	}
	s.mu.Unlock()
	if open {
		s.send(wire)
	}
	return open
}

// hold cuts the client off, and gives the gate the request to deliver later.
func (s *session) hold(x *exchange, wire []byte) next {
	s.holding.Store(true)
	s.gate.Hold(x.step, sync.OnceFunc(func() {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			if s.start(&exchange{end: x.end, fault: faults.Delay}, wire) {
				s.settle()
			}
		}()
		select {
		case <-answered:
		case <-time.After(deliveryWait):
		}
	}))
	// The request is in the network by now, whether or not its sender lives.
	_ = s.gate.Leave(x.step, x.fault, faults.Outcome{})
	s.client.Close()
	return leaveOpen
}

// leave reports a boundary's outcome, and whether the client may hear the reply.
func (s *session) leave(x *exchange, outcome faults.Outcome) bool {
	if x.boundary && s.gate.Leave(x.step, x.fault, outcome) != nil {
		return false
	}
	return !x.losesReply()
}
