package dbtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/testdb/cluster"
)

const startTimeout = 2 * time.Minute

// server is a throwaway PostgreSQL server on loopback. It stops, and its files go, when the test process ends.
type server struct {
	*cluster.Server
	URL string
	dir string
}

func needBinaries(t testing.TB) {
	t.Helper()
	if _, err := cluster.Find(); err != nil {
		Unavailable(t, "postgres", err.Error()+"; or set ANCHOR_TEST_POSTGRES to a server's URL")
	}
}

func startServer() (*server, error) {
	installation, err := cluster.Find()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "anchor-postgres-")
	if err != nil {
		return nil, err
	}
	s := &server{dir: dir}
	if err := s.start(installation); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

func (s *server) start(installation *cluster.Installation) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	password, file := rand.Text(), filepath.Join(s.dir, "password")
	if err := errors.Join(os.WriteFile(file, []byte(password), 0o600), installation.Own(file), installation.Own(s.dir)); err != nil {
		return err
	}
	if err := installation.Init(ctx, filepath.Join(s.dir, "data"), "--pwfile", file, "--auth", "scram-sha-256"); err != nil {
		return err
	}
	// Someone else may take the port between our choosing it and the server's binding it.
	for range 3 {
		var address *net.TCPAddr
		if address, err = freeport.Address(); err != nil {
			return err
		}
		port := strconv.Itoa(address.Port)
		s.Server, err = installation.Serve(ctx, s.dir, "port="+port, "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300")
		if err == nil {
			s.URL = "postgres://postgres:" + password + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
			_ = installPgvector(ctx, s.URL) // Pgvector tells those who need it
			return nil
		}
	}
	return err
}
