// Package freeport picks a port for a server that cannot pick its own.
package freeport

import (
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports lie below those that systems give out by themselves, so that
// no other socket takes one before its server starts, or while that is down.
const lowest, count = 20000, 12000

var (
	offset = rand.Uint32N(count)
	taken  atomic.Uint32
)

// Address returns one on loopback at which nothing listens.
func Address() (address *net.TCPAddr, err error) {
	for range count {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(lowest + (offset+taken.Add(1))%count)}
		var listener net.Listener
		if listener, err = net.ListenTCP("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return nil, err
}
