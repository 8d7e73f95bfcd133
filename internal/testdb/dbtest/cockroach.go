package dbtest

import (
	"os"
	"testing"
)

// Cockroach returns the URL of a CockroachDB server.
func Cockroach(t testing.TB) string {
	t.Helper()
	url := os.Getenv("ANCHOR_TEST_COCKROACH")
	if url == "" {
		Unavailable(t, "cockroach", "ANCHOR_TEST_COCKROACH names no server")
	}
	return url
}
