package redis

import "sync"

// inbox takes what a session's two readers find to the goroutine that acts on it. The readers never wait for that
// goroutine: a client may write a whole pipeline before it reads, and one that hangs up while blocked must be noticed.
// The inbox counts as one piece of work unless that goroutine waits for something that nobody owes it.
type inbox struct {
	busy func() (done func())

	mu                sync.Mutex
	changed           sync.Cond
	requests, replies queue
	// done ends the piece of work, if there is one.
	done    func()
	retired bool
}

type queue struct {
	frames []frame
	size   int
	ended  bool
	// refusal says why it ended, if that is the sender's fault.
	refusal protocolError
}

func (q *queue) pop() frame {
	first := q.frames[0]
	q.frames[0] = ""
	q.frames, q.size = q.frames[1:], q.size-len(first)
	return first
}

func newInbox(busy func() func()) *inbox {
	b := &inbox{busy: busy, done: busy()}
	b.changed.L = &b.mu
	return b
}

// fill reads one side to its end.
func (b *inbox) fill(q *queue, from *scanner) {
	var refusal protocolError
	for refusal == "" {
		next := from.next()
		if next == "" {
			refusal = from.refusal()
			break
		}
		b.change(func() {
			if q.size+len(next) > maxBacklog {
				refusal = "more than 1 GiB waits on one connection"
				return
			}
			q.frames, q.size = append(q.frames, next), q.size+len(next)
		})
	}
	b.change(func() { q.ended, q.refusal = true, refusal })
}

func (b *inbox) change(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
	if b.done == nil && !b.retired {
		b.done = b.busy()
	}
	b.changed.Signal()
}

// owed waits for the server's next frame, and stays at work meanwhile. It returns nothing if the server has gone.
func (b *inbox) owed() frame {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.replies.frames) == 0 {
		if b.replies.ended {
			return ""
		}
		b.changed.Wait()
	}
	return b.replies.pop()
}

// next rests until the server sends something, or the client does and that is wanted. It returns nothing when either has gone.
func (b *inbox) next(wantRequest bool) (_ frame, isRequest bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		switch {
		case len(b.replies.frames) > 0:
			return b.replies.pop(), false
		case wantRequest && len(b.requests.frames) > 0 && !b.replies.ended:
			return b.requests.pop(), true
		case b.requests.ended || b.replies.ended:
			return "", false
		}
		b.rest()
		b.changed.Wait()
	}
}

// hasRequest reports whether one is waiting.
func (b *inbox) hasRequest() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.requests.frames) > 0
}

func (b *inbox) rest() {
	if b.done != nil {
		b.done()
		b.done = nil
	}
}

// retire ends the session's work for good.
func (b *inbox) retire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retired = true
	b.rest()
}

func (b *inbox) refusal() protocolError {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests.refusal
}
