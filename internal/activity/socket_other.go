//go:build !linux

package activity

import (
	"net"
	"sync/atomic"
)

// Only on Linux can a run's clock jump, so elsewhere no socket is watched.
type socket struct{ state atomic.Int32 }

func readable(sockets []*socket) []bool { return make([]bool, len(sockets)) }

// Watch returns the connection.
func (*Tracker) Watch(c net.Conn) net.Conn { return c }

func (*Tracker) watchListener(l *net.TCPListener) (net.Listener, error) { return l, nil }
