// Package redis is the boundary at which a program talks to Redis or Valkey. Each run gets a
// fresh server, behind a proxy that makes a step of each command, transaction and script.
package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/serving"
	"github.com/anchor-harness/anchor/internal/tempdir"
)

var errNoServer = errors.New("--redis needs redis-server or valkey-server on PATH: install one, as with `apt-get install redis-server` or `brew install redis`")

// New returns the boundary. Its servers keep their files in dir, which must be private.
func New(dir string) (faults.Boundary, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		program, err = exec.LookPath("valkey-server")
	}
	if err != nil {
		return nil, errNoServer
	}
	if len(dir) <= longestDir {
		return &boundary{program: program, dir: dir}, nil
	}
	short, err := tempdir.New("/tmp", "redis")
	if err != nil {
		return nil, fmt.Errorf("%s is too long a path for Redis's socket, so set TMPDIR to a shorter one: %w", dir, err)
	}
	return &boundary{program: program, dir: short.Path, short: short}, nil
}

// longestDir leaves room for a run's directory and its socket, whose path may have 103 bytes on macOS.
const longestDir = 103 - len("/redis4294967295/"+socketName)

type boundary struct {
	program, dir string
	// short stands in for a directory whose path is too long.
	short *tempdir.Dir

	mu    sync.Mutex
	specs specs
}

func (*boundary) Describe() faults.Description {
	return faults.Description{
		Name: boundaryName,
		Hide: []string{
			"REDIS_URL", "REDIS_HOST", "REDIS_PORT", "REDIS_URI", "REDIS_TLS_URL", "REDIS_SOCKET",
			"REDIS_USER", "REDIS_USERNAME", "REDIS_PASSWORD", "REDISCLI_AUTH", "VALKEY_URL",
			"CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND",
		},
		Expects: boundaryName,
		Advice:  "connect to $REDIS_URL, or to $REDIS_HOST and $REDIS_PORT",
	}
}

func (b *boundary) Close() error {
	if b.short == nil {
		return nil
	}
	return b.short.Remove()
}

func (b *boundary) Open(ctx context.Context, run faults.Run) (faults.Instance, error) {
	dir, err := os.MkdirTemp(b.dir, "redis")
	if err != nil {
		return nil, err
	}
	i := &instance{ctx: ctx, run: run, server: &server{dir: dir}}
	if err = i.server.start(ctx, run, b.program); err == nil {
		i.specs, err = b.learnSpecs(ctx, i)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	i.tasks.Go(i.watchServer)
	return i, nil
}

// learnSpecs asks the first server for its commands.
func (b *boundary) learnSpecs(ctx context.Context, i *instance) (specs, error) {
	defer i.run.Busy()()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.specs == nil {
		commands, err := i.server.ask(ctx, encode("COMMAND"))
		if err != nil {
			return nil, err
		}
		b.specs = specs{}
		b.specs.add(commands)
	}
	return b.specs, nil
}

type instance struct {
	ctx     context.Context
	run     faults.Run
	server  *server
	specs   specs
	scripts scripts
	tasks   serving.Tasks
}

// party is one way in.
type party struct {
	*instance
	host   faults.Host
	habits habits
}

func (i *instance) Attach(host faults.Host) ([]string, error) {
	listener, err := i.run.Listen()
	if err != nil {
		return nil, err
	}
	p := &party{instance: i, host: host}
	i.tasks.Serve(i.ctx, listener, p.serve)
	address := listener.Addr().(*net.TCPAddr)
	return []string{"REDIS_URL=redis://" + address.String(), "REDIS_HOST=" + address.IP.String(), fmt.Sprint("REDIS_PORT=", address.Port)}, nil
}

func (i *instance) watchServer() {
	select {
	case <-i.ctx.Done():
	case <-i.server.exited:
		if i.ctx.Err() == nil {
			i.run.Tell(faults.Doubt, "The Redis server exited during the run: "+i.server.lastLine())
		}
	}
}

// wakeServer has the server look for blocking reads whose time is up, which it would not do before its next tick.
func (i *instance) wakeServer() {
	done := i.run.Busy()
	go func() {
		defer done()
		_, _ = i.server.ask(i.ctx, ping) // watchServer reports a server that has gone
	}()
}

func (i *instance) Close() error {
	i.tasks.Close()
	return os.RemoveAll(i.server.dir)
}
