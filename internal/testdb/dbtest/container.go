package dbtest

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/container"
)

// Cockroach returns the URL of a CockroachDB server: ANCHOR_TEST_COCKROACH, or else
// a container that serves the whole test binary, if its image is at hand. Other
// tests use it too, so work in a [Scratch].
func Cockroach(t testing.TB) string {
	t.Helper()
	if url := os.Getenv("ANCHOR_TEST_COCKROACH"); url != "" {
		return url
	}
	if err := container.AtHand(t.Context(), container.Cockroach); err != nil {
		Unavailable(t, "cockroach", "ANCHOR_TEST_COCKROACH names no server, and "+err.Error())
	}
	return urlOf(t, sharedCockroach)
}

// These are never closed: a container goes when the process that started it ends.
var sharedCockroach, sharedPostgres = shared(container.Cockroach), shared(container.Postgres)

func shared(engine string) func() (testdb.Server, error) {
	return sync.OnceValues(func() (testdb.Server, error) { return container.Start(context.Background(), engine) })
}

func urlOf(t testing.TB, start func() (testdb.Server, error)) string {
	t.Helper()
	server, err := start()
	if err != nil {
		t.Fatal(err)
	}
	return server.URL()
}

// NeedImage skips the test unless a container of the engine can start without a
// download. ANCHOR_REQUIRE knows this need as "postgres-image" or "cockroach-image".
func NeedImage(t testing.TB, engine string) {
	t.Helper()
	if err := container.AtHand(t.Context(), engine); err != nil {
		Unavailable(t, engine+"-image", err.Error())
	}
}

// Container returns a server that is this test's alone, to kill, pause and restart.
func Container(t testing.TB, engine string) testdb.Server {
	t.Helper()
	NeedImage(t, engine)
	server, err := container.Start(t.Context(), engine)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}
