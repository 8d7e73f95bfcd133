// Package freeport picks a port for a server that cannot pick its own.
package freeport

import "net"

// Address returns one on loopback at which nothing listens. Something else may take it before the server does.
func Address() (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}
