package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/serving"
)

const (
	socketName = "s"
	startLimit = time.Minute
)

// server is one run's Redis. It listens only on a socket in a private directory, so nothing gets around the proxy.
type server struct {
	dir    string
	exited <-chan struct{}
}

func (s *server) start(ctx context.Context, run faults.Run, program string) (err error) {
	defer run.Busy()()
	s.exited, err = run.Start(faults.Server{
		// Each tick of the server is a jump of the run's clock, so it ticks as rarely as it can.
		Command: []string{
			program, "--port", "0", "--unixsocket", socketName, "--save", "", "--appendonly", "no",
			"--hz", "1", "--dynamic-hz", "no", "--loglevel", "warning",
		},
		Dir: s.dir, Log: filepath.Join(s.dir, "log"),
	})
	if err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	limit := time.After(startLimit)
	for {
		if conn, err := s.dial(); err == nil {
			return conn.Close()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.exited:
			return fmt.Errorf("%s exited as it started: %s", program, s.lastLine())
		case <-limit:
			return fmt.Errorf("%s did not start within %s: %s", program, faults.ShortDuration(startLimit), s.lastLine())
		case <-time.After(time.Millisecond):
		}
	}
}

func (s *server) lastLine() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	text := strings.TrimSpace(string(log))
	return cmp.Or(text[strings.LastIndexByte(text, '\n')+1:], "it printed nothing")
}

func (s *server) dial() (net.Conn, error) {
	return net.Dial("unix", filepath.Join(s.dir, socketName))
}

// client is a connection to the server.
type client struct {
	conn    net.Conn
	replies *scanner
	close   func()
}

func newClient(ctx context.Context, conn net.Conn) *client {
	c := &client{conn: conn, close: serving.CloseWith(ctx, conn)}
	c.replies = newScanner(c, false)
	return c
}

// Read lets conn be replaced without losing what replies has read ahead.
func (c *client) Read(p []byte) (int, error) { return c.conn.Read(p) }

func (s *server) connect(ctx context.Context) (*client, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, fmt.Errorf("connect to Redis: %w", err)
	}
	return newClient(ctx, conn), nil
}

// ask sends commands as a pipeline. An error in reply to any of them is the result.
func (c *client) ask(commands ...frame) ([]frame, error) {
	var pipeline strings.Builder
	for _, command := range commands {
		pipeline.WriteString(string(command))
	}
	if _, err := io.WriteString(c.conn, pipeline.String()); err != nil {
		return nil, errors.Join(errGone, err)
	}
	replies := make([]frame, len(commands))
	for i := range replies {
		if replies[i] = c.replies.next(); replies[i] == "" {
			return nil, errors.Join(errGone, c.replies.err)
		}
		if replies[i].isError() {
			return nil, fmt.Errorf("the Redis server refused %s: %s", commands[i].texts()[0], replies[i].text())
		}
	}
	return replies, nil
}

// ask sends one command on a new connection.
func (s *server) ask(ctx context.Context, command frame) (frame, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	defer c.close()
	replies, err := c.ask(command)
	if err != nil {
		return "", err
	}
	return replies[0], nil
}
