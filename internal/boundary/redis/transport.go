package redis

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// transport moves a session's bytes. At first the session's own goroutine does all the reading, which spares
// each command two changes of goroutine. Either side gets a reader of its own once it needs one.
type transport struct {
	*party
	client   net.Conn
	requests *scanner
	server   *client
	// inbox is nil until the client has a reader.
	inbox *inbox
	// alert says that the server may speak unasked, so that all it sends comes through the inbox.
	alert bool
	// buffer holds what is to be written to the client.
	buffer []byte
	// received is reused for the replies to one call.
	received []frame
	// pushes came before the reply that is on its way to the client, and go before it.
	pushes []frame
}

// readAhead gives the client's connection a reader, before the session waits for anything but a reply that is owed.
func (t *transport) readAhead() {
	if t.inbox != nil {
		return
	}
	_ = t.client.SetWriteDeadline(time.Time{})
	t.inbox = newInbox(t.run.Busy)
	t.tasks.Go(func() { t.inbox.fill(&t.inbox.requests, t.requests) })
}

// stayAlert gives the server's connection a reader too.
func (t *transport) stayAlert() {
	if t.alert {
		return
	}
	t.readAhead()
	t.alert = true
	t.server.conn = t.run.Watch(t.server.conn)
	t.tasks.Go(func() {
		defer t.server.conn.Close()
		t.inbox.fill(&t.inbox.replies, t.server.replies)
	})
}

// hasRequest reports whether one has been read, and waits for its turn.
func (t *transport) hasRequest() bool {
	if t.inbox == nil {
		return t.requests.ready()
	}
	return t.inbox.hasRequest()
}

// next waits for a request, or for what the server sends unasked. It returns nothing when either side has gone.
func (t *transport) next() (_ frame, isRequest bool) {
	if t.inbox == nil {
		return t.requests.next(), true
	}
	return t.inbox.next(true)
}

// refusal says why the requests ended, if that is the client's fault.
func (t *transport) refusal() protocolError {
	if t.inbox == nil {
		return t.requests.refusal()
	}
	return t.inbox.refusal()
}

// hangUp closes the client's connection, which is the last thing that the client is owed.
func (t *transport) hangUp() {
	t.client.Close()
	if t.inbox != nil {
		t.inbox.retire()
	}
}

// exchange sends commands, and waits for so many replies.
func (t *transport) exchange(commands frame, count int) ([]frame, error) {
	defer t.run.Busy()()
	if _, err := io.WriteString(t.server.conn, string(commands)); err != nil {
		return nil, errGone
	}
	return t.receive(count)
}

// receive waits for so many replies. The slice is good until the next call.
func (t *transport) receive(count int) ([]frame, error) {
	t.received = t.received[:0]
	for len(t.received) < count {
		switch next := t.owed(); {
		case next == "":
			return nil, errGone
		case next.isPush():
			t.pushes = append(t.pushes, next)
		default:
			t.received = append(t.received, next)
		}
	}
	return t.received, nil
}

func (t *transport) owed() frame {
	if t.alert {
		return t.inbox.owed()
	}
	return t.server.replies.next()
}

func (t *transport) write(f frame) error {
	t.buffer = append(t.buffer, f...)
	return t.flush()
}

// writePatience is how long a write may wait before the client is taken to be writing a whole pipeline, and not reading.
const writePatience = 20 * time.Millisecond

// flush ignores a client that has gone, since a server still runs the commands that it has received.
func (t *transport) flush() error {
	rest := t.buffer
	t.buffer = t.buffer[:0]
	stuck := func() bool {
		n, err := t.client.Write(rest)
		rest = rest[n:]
		return errors.Is(err, os.ErrDeadlineExceeded)
	}
	// A deadline is renewed only when it has passed, since setting one for each write is dear.
	if stuck() {
		_ = t.client.SetWriteDeadline(time.Now().Add(writePatience))
		if stuck() {
			t.readAhead()
			stuck()
		}
	}
	return t.ctx.Err()
}
