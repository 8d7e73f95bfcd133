//go:build !unix

package dbtest

import (
	"errors"
	"testing"
)

type server struct{ URL string }

func needBinaries(t testing.TB) {
	t.Helper()
	Unavailable(t, "postgres", "a throwaway server needs Unix: set ANCHOR_TEST_POSTGRES to a server's URL")
}

func startServer() (*server, error) { return nil, errors.ErrUnsupported }
