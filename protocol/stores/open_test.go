package stores_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/stores"
)

func run(t testing.TB, db stores.DB, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		require.NoError(t, db.Transact(t.Context(), func(ctx context.Context, tx protocol.Tx) error {
			_, err := tx.Exec(ctx, sql)
			return err
		}))
	}
}

func TestNewerSchemaIsRefusedByName(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		target := dbtest.Scratch(t, server)
		run(t, enginetest.Open(t, target), `INSERT INTO anchor_schema (version) VALUES (99)`)
		for _, open := range []func(context.Context, string) (stores.DB, error){stores.Open, stores.OpenExisting} {
			db, err := open(t.Context(), target)
			assert.Nil(t, db)
			assert.ErrorIs(t, err, protocol.ErrNewerSchema)
			assert.ErrorContains(t, err, "it has version 99, and this release knows up to 1")
		}
	})
}

func TestOpenExistingCreatesNothing(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		target := dbtest.Scratch(t, server)
		for range 2 {
			_, err := stores.OpenExisting(t.Context(), target)
			require.ErrorIs(t, err, stores.ErrNoStore)
		}
		if server == "" {
			assert.NoFileExists(t, target)
		}
		written, err := enginetest.Open(t, target).Write(t.Context(), memoryWrite(1, gaussian(1)))
		require.NoError(t, err)

		db, err := stores.OpenExisting(t.Context(), target)
		require.NoError(t, err)
		_, err = db.Get(t.Context(), written.Key)
		assert.NoError(t, err)
		require.NoError(t, db.Close())
		_, err = db.Write(t.Context(), memoryWrite(2, gaussian(2)))
		assert.ErrorContains(t, err, "closed")
	})
}

const password = "s3cret"

func assertRefused(t *testing.T, target, cause string) {
	t.Helper()
	_, err := stores.Open(t.Context(), target)
	if assert.ErrorContains(t, err, cause, target) {
		assert.NotContains(t, err.Error(), password)
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestBadTargetGetsOneLineWithoutThePassword(t *testing.T) {
	// A server of our own, which hangs up on everyone.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	host, dir := listener.Addr().String(), t.TempDir()
	t.Chdir(dir)
	require.NoError(t, os.WriteFile("notes.txt", []byte(strings.Repeat("not a database\n", 20)), 0o600))

	for target, cause := range map[string]string{
		"postgres://me:s3cret@" + host + "/db":                "failed to connect",
		"postgres://me@" + host + "/db?password=s3cret":       "failed to connect",
		"postgres://me:s3cret@" + host + "/db?sslmode=always": "sslmode",
		"postgres://me:a/s3cret@" + host + "/db":              "%2F",
		"postgres://me:s3cret%@" + host + "/db":               "%25",
		"mysql://me:s3cret@" + host + "/db":                   `unknown scheme "mysql"`,
		"postgres:/me:s3cret@" + host:                         "neither as a URL nor as a path",
		"host=127.0.0.1 password=s3cret":                      "neither as a URL nor as a path",
		"":                                                    "needs the path of a file",
		":memory:":                                            "needs the path of a file",
		dir:                                                   "is a directory",
		filepath.Join("missing", "anchor.db"):                 "directory is missing",
		"notes.txt":                                           "not a database",
	} {
		assertRefused(t, target, cause)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 1, "a refused target left a file")
}

func TestServerThatRefusesGetsOneLineWithoutThePassword(t *testing.T) {
	server := dbtest.Postgres(t)
	assertRefused(t, dburl.WithParam(dburl.WithParam(server, "user", "no_such_user"), "password", password), "no_such_user")
	assertRefused(t, dburl.WithParam(server, "dbname", "no_such_database"), "no_such_database")
	assertRefused(t, dburl.WithParam(server, "search_path", "no_such_schema"), "search_path names no schema")
}
