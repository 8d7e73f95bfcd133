// Package smtp is the boundary at which a program sends mail. It is a server that delivers
// nothing, and counts each mail that it accepts as one effect for each recipient.
package smtp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"

	gosmtp "github.com/emersion/go-smtp"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/serving"
)

const (
	boundaryName  = "SMTP"
	maxMail       = 64 << 20
	maxLine       = 1 << 20
	maxRecipients = 10_000
)

// New returns the boundary.
func New() faults.Boundary { return &boundary{} }

type boundary struct{ owed owed }

func (*boundary) Describe() faults.Description {
	return faults.Description{
		Name:    "the mail server",
		Hide:    []string{"SMTP_HOST", "SMTP_PORT", "SMTP_URL", "SMTP_SERVER"},
		Expects: boundaryName,
		Advice:  "send mail to $SMTP_HOST and $SMTP_PORT, without TLS",
	}
}

func (*boundary) Close() error { return nil }

func (b *boundary) Open(ctx context.Context, run faults.Run) (faults.Instance, error) {
	return &instance{ctx: ctx, run: run, sorter: sorter{owed: &b.owed, clean: run.Clean()}}, nil
}

type instance struct {
	ctx      context.Context
	run      faults.Run
	sorter   sorter
	accepted atomic.Int64
	declined sync.Map
	tasks    serving.Tasks
}

func (i *instance) Attach(host faults.Host) ([]string, error) {
	inner, err := i.run.Listen()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(i.ctx, func() { inner.Close() })
	server := gosmtp.NewServer(gosmtp.BackendFunc(func(c *gosmtp.Conn) (gosmtp.Session, error) {
		s := &session{instance: i, host: host, conn: c.Conn().(*conn)}
		s.conn.quit = s.quit
		return s, nil
	}))
	server.Domain = "localhost"
	server.MaxMessageBytes, server.MaxLineLength, server.MaxRecipients = maxMail, maxLine, maxRecipients
	server.AllowInsecureAuth, server.EnableSMTPUTF8, server.EnableDSN = true, true, true
	server.ErrorLog = log.New(io.Discard, "", 0) // it would list the connections that faults have cut

	// Serve ends when the listener closes.
	i.tasks.Go(func() { _ = server.Serve(listener{inner, i.ctx}) })
	address := inner.Addr().(*net.TCPAddr)
	return []string{"SMTP_HOST=" + address.IP.String(), fmt.Sprint("SMTP_PORT=", address.Port)}, nil
}

func (i *instance) Close() error {
	i.tasks.Close()
	return nil
}

// listener's connections close with the run.
type listener struct {
	net.Listener
	ctx context.Context
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, close: serving.CloseWith(l.ctx, c)}, nil
}

type conn struct {
	net.Conn
	close  func()
	closed atomic.Bool
	// quit, once the client has greeted, is called before the answer to QUIT.
	quit func() error
}

// Write knows QUIT by its answer, since the server tells a session nothing of it until then.
func (c *conn) Write(p []byte) (int, error) {
	if c.quit != nil && bytes.HasPrefix(p, []byte("221 ")) {
		if err := c.quit(); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(p)
}

// Read never reports a clean end, which the server would take for that of a last BDAT chunk, however short.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = net.ErrClosed
	}
	return n, err
}

func (c *conn) Close() error {
	c.closed.Store(true)
	c.close()
	return nil
}
