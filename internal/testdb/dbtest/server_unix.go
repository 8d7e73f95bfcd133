//go:build unix

package dbtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/anchor-harness/anchor/internal/testdb"
)

const startTimeout = 2 * time.Minute

// keeper outlives the test process, however that ends: its input closes, and it
// stops the server and removes the files. It also starts the server at each line
// that it reads, so that the server is always its child. $1 is the directory, $2
// holds the binaries, and $3 is the port.
const keeper = `cd "$1" || exit
"$2/initdb" -D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync >log 2>&1 || : >stopped
while read -r _; do
	wait
	{ "$2/postgres" -D data -p "$3" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
		-c max_connections=300 -c dynamic_shared_memory_type=mmap </dev/null >>log 2>&1; : >stopped; } &
done
until [ -e stopped ] || [ -z "$!" ]; do
	"$2/pg_ctl" -D data -m immediate -W stop >/dev/null 2>&1
	sleep 0.05
done
wait
cd / && rm -rf "$1"`

// server is a throwaway PostgreSQL server on loopback.
type server struct {
	URL    string
	dir    string
	keeper *exec.Cmd
	input  io.WriteCloser
}

func needBinaries(t testing.TB) {
	t.Helper()
	if findBinaries() == "" {
		Unavailable(t, "postgres", "initdb is not on PATH: install PostgreSQL, or set ANCHOR_TEST_POSTGRES to a server's URL")
	}
}

// findBinaries returns the directory of the server's programs, or "".
func findBinaries() string {
	// Debian keeps them off PATH. Its versions have two digits, so the last is the newest.
	found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	for _, path := range slices.Backward(found) {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			if _, err := exec.LookPath(filepath.Join(filepath.Dir(path), "postgres")); err == nil {
				return filepath.Dir(path)
			}
		}
	}
	return ""
}

func startServer() (*server, error) {
	var err error
	// Someone else may take the port between our choosing it and the server's binding it.
	for range 3 {
		var s *server
		if s, err = launchKeeper(); err != nil {
			return nil, err
		}
		if err = s.start(); err == nil {
			_ = installPgvector(context.Background(), s.URL) // Pgvector tells those who need it
			return s, nil
		}
		s.close()
	}
	return nil, err
}

func launchKeeper() (*server, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "anchor-postgres-")
	if err != nil {
		return nil, err
	}
	password := rand.Text()
	s := &server{
		URL:    "postgres://postgres:" + password + "@127.0.0.1:" + port + "/postgres?sslmode=disable",
		dir:    dir,
		keeper: exec.Command("/bin/sh", "-c", keeper, "keeper", dir, findBinaries(), port),
	}
	// In a session of its own, the keeper survives a Ctrl-C.
	s.keeper.Dir, s.keeper.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	s.keeper.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "LC_ALL=C"}
	passwordFile := filepath.Join(dir, "password")
	if err = os.WriteFile(passwordFile, []byte(password), 0o600); err == nil && os.Geteuid() == 0 {
		s.keeper.SysProcAttr.Credential, err = giveToNobody(dir, passwordFile)
	}
	if err == nil {
		s.input, err = s.keeper.StdinPipe()
	}
	if err == nil {
		err = s.keeper.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// giveToNobody is for root, as whom PostgreSQL will not run.
func giveToNobody(paths ...string) (*syscall.Credential, error) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	err = errors.Join(uidErr, gidErr)
	for _, path := range paths {
		err = errors.Join(err, os.Chown(path, uid, gid))
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

// start has the keeper start the server, and waits until it accepts connections.
func (s *server) start() error {
	if _, err := io.WriteString(s.input, "start\n"); err != nil {
		return fmt.Errorf("an unprivileged user cannot enter %s: %w", s.dir, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		conn, err := testdb.Connect(ctx, s.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		if _, missing := os.Stat(filepath.Join(s.dir, "stopped")); missing == nil || ctx.Err() != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("%w\n%s", err, log)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *server) close() {
	_ = s.input.Close()
	_ = s.keeper.Wait()
}
