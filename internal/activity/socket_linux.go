package activity

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// socket is a connection or a listener, and what its one reader is doing.
type socket struct {
	tracker *Tracker
	raw     syscall.RawConn
	fd      int32
	state   atomic.Int32
}

func (t *Tracker) newSocket(raw syscall.RawConn) *socket {
	s := &socket{tracker: t, raw: raw, fd: -1}
	_ = raw.Control(func(fd uintptr) { s.fd = int32(fd) }) // a closed socket has nothing to read
	return s
}

func (s *socket) readable() bool { return readable([]*socket{s})[0] }

// readable asks about all sockets in one call. One that is being closed may seem readable, until its reader hears of that.
func readable(sockets []*socket) []bool {
	fds, ready := make([]unix.PollFd, len(sockets)), make([]bool, len(sockets))
	for i, s := range sockets {
		fds[i] = unix.PollFd{Fd: s.fd, Events: unix.POLLIN}
	}
	err := poll(fds)
	for i, fd := range fds {
		ready[i] = fd.Revents != 0 || err != nil
	}
	return ready
}

func poll(fds []unix.PollFd) error {
	for {
		// A signal interrupts even a poll that does not wait.
		_, err := unix.Poll(fds, 0)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// await calls try whenever the socket may have something, until that reports success.
func (s *socket) await(try func(fd uintptr) bool) error {
	err := s.raw.Read(func(fd uintptr) bool {
		s.state.Store(atWork)
		s.tracker.moves.Add(1)
		if try(fd) {
			return true
		}
		s.state.Store(reading)
		return false
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.state.Store(atWork) // its reader will be back
	} else if err != nil {
		s.state.Store(ended)
	}
	return err
}

// Watch returns the connection, which now counts as at work whenever nobody waits to read from it.
func (t *Tracker) Watch(c net.Conn) net.Conn {
	stream, ok := c.(stream)
	if !ok {
		return c
	}
	raw, err := stream.SyscallConn()
	if err != nil {
		return c
	}
	return &conn{Conn: c, stream: stream, socket: t.add(t.newSocket(raw))}
}

// stream is a TCP or Unix connection.
type stream interface {
	syscall.Conn
	CloseWrite() error
}

type conn struct {
	net.Conn
	stream stream
	socket *socket
	// unanswered says that nothing was written since bytes last came, so that they may lack their acknowledgement.
	unanswered atomic.Bool
}

func (c *conn) Write(p []byte) (int, error) {
	c.unanswered.Store(false)
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	waitErr := c.socket.await(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, err = unix.Read(int(fd), p)
		}
		if !errors.Is(err, unix.EAGAIN) {
			return true
		}
		// The peer may be keeping bytes back until the last ones are acknowledged.
		if c.unanswered.Swap(false) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1)
		}
		return false
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		err = &net.OpError{Op: "read", Net: c.LocalAddr().Network(), Addr: c.RemoteAddr(), Err: err}
	case n == 0:
		err = io.EOF
	default:
		c.unanswered.Store(true)
		return n, nil
	}
	c.socket.state.Store(ended)
	return 0, err
}

func (c *conn) CloseWrite() error { return c.stream.CloseWrite() }

func (c *conn) Close() error {
	defer c.socket.tracker.remove(c.socket)
	return c.Conn.Close()
}

type listener struct {
	net.Listener
	// twin is the same socket, since a listener does not let anyone wait on it without accepting.
	twin   *os.File
	socket *socket
}

func (t *Tracker) watchListener(l *net.TCPListener) (net.Listener, error) {
	twin, err := l.File()
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	raw, err := twin.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, twin.Close(), l.Close())
	}
	s := t.newSocket(raw)
	s.state.Store(reading)
	return &listener{Listener: l, twin: twin, socket: t.add(s)}, nil
}

func (l *listener) Accept() (net.Conn, error) {
	if l.socket.await(func(uintptr) bool { return l.socket.readable() }) != nil {
		return nil, net.ErrClosed
	}
	defer l.socket.state.Store(reading)
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.socket.tracker.Watch(c), nil
}

func (l *listener) Close() error {
	l.socket.tracker.remove(l.socket)
	err := l.Listener.Close()
	_ = l.twin.Close()
	return err
}
