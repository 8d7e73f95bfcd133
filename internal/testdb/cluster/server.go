package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// keeper becomes the server, and leaves a watcher beside it. If the watcher's input closes without
// a line, our process has died, and the watcher stops the server and removes the directory in $1.
const keeper = `dir=$1; shift; exec 3<&0
{ read -r _ <&3 || { kill -QUIT $$; while [ -e "$dir/data/postmaster.pid" ] && kill -0 $$; do sleep 0.05; done; rm -rf "$dir"; }; } &
exec "$@" </dev/null 3<&-`

// Server is a running server that does not outlive this process, however that ends.
type Server struct {
	process *os.Process
	input   io.WriteCloser
	exited  chan struct{}
	err     error
}

// Serve starts a server on the data directory dir/data, and returns once it accepts connections.
func (in *Installation) Serve(ctx context.Context, dir string, settings ...string) (*Server, error) {
	data := filepath.Join(dir, "data")
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("/bin/sh", append([]string{"-c", keeper, "keeper", dir}, in.Command(data, settings...)...)...)
	in.prepare(cmd)
	watched, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = watched, log, log
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, input.Close())
	}
	s := &Server{process: cmd.Process, input: input, exited: make(chan struct{})}
	go func() {
		defer close(s.exited)
		s.err = cmd.Wait()
		_, _ = io.WriteString(input, "exited\n")
		_ = input.Close()
	}()
	if _, err := Await(ctx, data, log.Name(), s.exited); err != nil {
		_ = s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop shuts the server down in good order, without waiting for its clients to leave.
func (s *Server) Stop() error {
	_ = s.process.Signal(os.Interrupt) // it may have exited
	<-s.exited
	return s.err
}

// ShutDown is Stop for the server on this data directory, whoever has started it.
func ShutDown(ctx context.Context, data string, exited <-chan struct{}) error {
	text, err := os.ReadFile(filepath.Join(data, "postmaster.pid"))
	if err != nil {
		return err
	}
	var pid int
	if _, err := fmt.Sscan(string(text), &pid); err != nil {
		return fmt.Errorf("read the server's id in postmaster.pid: %w", err)
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	if err := process.Signal(os.Interrupt); err != nil {
		return err
	}
	select {
	case <-exited:
		return ctx.Err() // its end would have killed the server
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Abandon does what the death of this process would: the server stops, and its directory goes.
func (s *Server) Abandon() {
	_ = s.input.Close()
	<-s.exited
}
