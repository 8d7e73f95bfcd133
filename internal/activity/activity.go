// Package activity tells whether the harness owes a run's program anything, such
// as the reply to a request. The run's clock may jump only while it does not.
package activity

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a connection counts as at work while nothing at all moves.
// Its reader is then waiting for something else, such as the previous request of a pipeline.
const patience = time.Second

// Tracker counts one run's work. The zero value is ready.
type Tracker struct {
	// moves counts the times that work began, so that Quiet can tell if any did while it looked.
	moves atomic.Uint64
	busy  atomic.Int64

	mu      sync.Mutex
	sockets map[*socket]bool
	// seen is the value of moves that has stood since the given time.
	seen  uint64
	since time.Time
}

// Busy counts as one piece of work until done is called, which may be more than once.
func (t *Tracker) Busy() (done func()) {
	t.busy.Add(1)
	t.moves.Add(1)
	return sync.OnceFunc(func() { t.busy.Add(-1) })
}

// Listen opens a port on loopback, whose connections are watched.
func (t *Tracker) Listen() (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	return t.watchListener(listener)
}

// Quiet reports whether no bytes wait to be read, and no work is under way
// but that of the given number of calls, which the runner itself keeps waiting.
func (t *Tracker) Quiet(waiting int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, working := t.moves.Load(), 0
	if before != t.seen || t.since.IsZero() {
		t.seen, t.since = before, time.Now()
	}
	if int(t.busy.Load()) > waiting {
		return false
	}
	// A reader changes its state before it reads, so the order of these two leaves no gap.
	sockets := slices.Collect(maps.Keys(t.sockets))
	for i, ready := range readable(sockets) {
		switch state := sockets[i].state.Load(); {
		case state == atWork:
			working++
		case state == reading && ready:
			return false
		}
	}
	if time.Since(t.since) > patience {
		working = 0
	}
	return int(t.busy.Load())+working <= waiting && t.moves.Load() == before
}

// The states of a socket.
const (
	atWork  int32 = iota // its reader has something in hand
	reading              // its reader waits
	ended                // it will bring no more
)

func (t *Tracker) add(s *socket) *socket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sockets == nil {
		t.sockets = map[*socket]bool{}
	}
	t.sockets[s] = true
	t.moves.Add(1)
	return s
}

func (t *Tracker) remove(s *socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sockets, s)
}
