// Package pgproxy stands between a program and PostgreSQL or CockroachDB, names
// each SQL boundary, and makes the fault that a [faults.Gate] picks happen on the wire.
//
// A boundary is a request that reads or may commit. It is a [faults.Step] of the
// store seam, named by its normalised text; a commit is named by what its
// transaction did. The [faults.Outcome] has the last command tag as Detail, and as
// Count the rows that a commit changed, or else the rows read. Count is 0 only if
// the request is known to have found and changed nothing, as an idle poll does.
//
// The proxy decides no fault and resends nothing. Both [faults.ErrorAfter] and
// [faults.ErrorBefore] answer SQLSTATE 40003; after the latter, nothing has committed.
package pgproxy

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dburl"
)

// Config says where a proxy leads and who picks its faults.
type Config struct {
	// Upstream is the real database's URL, with its password and TLS settings.
	Upstream string
	// Gate is called at each boundary, from a goroutine per connection. Every Enter
	// that succeeds is followed by one Leave. Nil lets everything through.
	Gate faults.Gate
	// Dial, if set, reaches the server in place of the URL's address, for a server that moves.
	Dial pgconn.DialFunc
}

// Proxy serves one database on a loopback port.
type Proxy struct {
	upstream *pgconn.Config
	gate     faults.Gate
	listener *net.TCPListener
	// password stands in for the real one, which the client never sees.
	password string

	closing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	// cancels holds a func() for each live connection, by its cancelKey.
	cancels sync.Map
}

// Listen starts a proxy. It first reaches the server when a client connects.
func Listen(config Config) (*Proxy, error) {
	parsed, err := dburl.Parse(config.Upstream)
	if err != nil {
		return nil, err
	}
	if config.Dial != nil {
		parsed.ConnConfig.DialFunc = config.Dial
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("listen for database clients: %w", err)
	}
	p := &Proxy{upstream: &parsed.ConnConfig.Config, gate: config.Gate, listener: listener, password: rand.Text()}
	if p.gate == nil {
		p.gate = faults.OpenGate{}
	}
	p.closing, p.stop = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// URL is what the client connects to. Its password opens this proxy and nothing else.
func (p *Proxy) URL() string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(p.upstream.User, p.password),
		Host:     p.listener.Addr().String(),
		Path:     "/" + p.upstream.Database,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Close cancels running statements, drops held requests and closes every
// connection. It waits for calls to the gate to return, and makes none afterwards.
func (p *Proxy) Close() error {
	p.stop()
	err := p.listener.Close()
	p.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (p *Proxy) accept() {
	// Should accepting fail, clients must be refused rather than left waiting.
	defer p.listener.Close()
	for {
		client, err := p.listener.AcceptTCP()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client *net.TCPConn) {
	defer client.Close()
	defer context.AfterFunc(p.closing, func() { client.Close() })()

	in := bufio.NewReaderSize(client, readSize)
	backend := p.greet(client, in)
	if backend == nil {
		return
	}
	s := newSession(p.gate, client, backend.Conn())
	key := cancelKey{backend.PID(), string(backend.SecretKey())}
	p.cancels.Store(key, func() {
		// A client that gives up often cancels, but that overtakes a request that is held.
		if !s.holding.Load() {
			cancelStatement(backend)
		}
	})
	defer p.cancels.Delete(key)

	defer context.AfterFunc(p.closing, func() {
		// The server does not notice a closed socket while a statement runs.
		if s.busy() {
			cancelStatement(backend)
		}
		s.close()
	})()
	s.run(in)
}
