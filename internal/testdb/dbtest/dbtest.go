// Package dbtest gives tests a database server, or skips them and says how to get one.
package dbtest

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/container"
)

// Unavailable skips the test for want of name, or fails it if ANCHOR_REQUIRE, a
// comma-separated list, has that name.
func Unavailable(t testing.TB, name, why string) {
	t.Helper()
	if required(name) {
		t.Fatalf("%s is required by ANCHOR_REQUIRE, but %s", name, why)
	}
	t.Skipf("no %s: %s", name, why)
}

func required(name string) bool {
	for listed := range strings.SplitSeq(os.Getenv("ANCHOR_REQUIRE"), ",") {
		if strings.EqualFold(strings.TrimSpace(listed), name) {
			return true
		}
	}
	return false
}

// Postgres returns the URL of a PostgreSQL server: ANCHOR_TEST_POSTGRES, or else a
// throwaway one, from its image or its installed programs, that serves the whole
// test binary. Other tests use it too, so work in a [Scratch].
func Postgres(t testing.TB) string {
	t.Helper()
	if url := os.Getenv("ANCHOR_TEST_POSTGRES"); url != "" {
		return url
	}
	// The image comes before the installed programs, which may lack pgvector.
	if container.AtHand(t.Context(), container.Postgres) == nil {
		return urlOf(t, sharedPostgres)
	}
	needBinaries(t)
	server, err := sharedServer()
	if err != nil {
		t.Fatalf("start PostgreSQL: %v", err)
	}
	return server.URL
}

var sharedServer = sync.OnceValues(startServer)

// Pgvector is like [Postgres] for a test that needs the pgvector extension installed.
func Pgvector(t testing.TB) string {
	t.Helper()
	url := Postgres(t)
	if err := installPgvector(t.Context(), url); err != nil {
		Unavailable(t, "pgvector", "the server lacks it (conda-forge and the PostgreSQL apt repository have it): "+err.Error())
	}
	return url
}

func installPgvector(ctx context.Context, url string) error {
	conn, err := testdb.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// The lock is for test binaries that start at the same moment.
	_, err = conn.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('vector')); CREATE EXTENSION IF NOT EXISTS vector")
	return err
}

// Scratch returns the target of a scratch space that is dropped when the test
// ends. The server is a URL, or empty for SQLite.
func Scratch(t testing.TB, server string) string {
	t.Helper()
	return dropAtEnd(t, testdb.NewScratch, server)
}

// Database is like [Scratch], but makes a whole database.
func Database(t testing.TB, server string) string {
	t.Helper()
	return dropAtEnd(t, testdb.NewDatabase, server)
}

func dropAtEnd(t testing.TB, create func(context.Context, string) (*testdb.Scratch, error), server string) string {
	t.Helper()
	scratch, err := create(t.Context(), server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := scratch.Drop(); err != nil {
			t.Error(err)
		}
	})
	return scratch.Target
}
