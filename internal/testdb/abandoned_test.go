package testdb_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults/pgproxy"
	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

const kindVariable, targetVariable = "ANCHOR_TEST_SCRATCH_KIND", "ANCHOR_TEST_SCRATCH_TARGET"

var makers = map[string]func(context.Context, string) (*testdb.Scratch, error){
	"file": testdb.NewScratch, "schema": testdb.NewScratch, "database": testdb.NewDatabase,
}

// TestMain can stand for a run, which makes scratch space and drops it when its input ends.
func TestMain(m *testing.M) {
	kind := os.Getenv(kindVariable)
	if kind == "" {
		os.Exit(m.Run())
	}
	scratch, err := makers[kind](context.Background(), os.Getenv(targetVariable))
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\t%s\n", scratch.Name, scratch.Target)
	_, _ = io.Copy(io.Discard, os.Stdin)
	if scratch.Drop() != nil {
		os.Exit(1)
	}
}

type run struct {
	*exec.Cmd
	input        io.Closer
	name, target string
}

func startRun(t *testing.T, tmp, kind, target string) *run {
	r := &run{Cmd: exec.CommandContext(t.Context(), os.Args[0])}
	r.Env, r.Stderr = append(os.Environ(), kindVariable+"="+kind, targetVariable+"="+target, "TMPDIR="+tmp, "TMP="+tmp), os.Stderr
	var err error
	r.input, err = r.StdinPipe()
	require.NoError(t, err)
	out, err := r.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, r.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	r.name, r.target, _ = strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
	return r
}

func (r *run) finish() error {
	_ = r.input.Close()
	return r.Wait()
}

func (r *run) kill(t *testing.T) *run {
	require.NoError(t, r.Process.Kill())
	_ = r.Wait()
	return r
}

func assertEmpty(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func onServer(t *testing.T, conn *pgx.Conn, name string) (exists bool) {
	const query = `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) OR EXISTS (SELECT FROM pg_database WHERE datname = $1)`
	require.NoError(t, conn.QueryRow(t.Context(), query, name).Scan(&exists))
	return exists
}

func TestALaterRunRemovesTheDirectoryOfAKilledOne(t *testing.T) {
	tmp, beside := t.TempDir(), t.TempDir()
	for _, target := range []string{"", filepath.Join(beside, "app.db")} {
		live, killed := startRun(t, tmp, "file", target), startRun(t, tmp, "file", target).kill(t)
		require.DirExists(t, filepath.Dir(killed.target))
		require.NoError(t, startRun(t, tmp, "file", target).finish())
		assert.NoDirExists(t, filepath.Dir(killed.target))
		assert.DirExists(t, filepath.Dir(live.target))
		require.NoError(t, live.finish())
	}
	assertEmpty(t, tmp)
	assertEmpty(t, beside)
}

func TestALaterRunDropsWhatAKilledOneLeftOnTheServer(t *testing.T) {
	server := dbtest.Database(t, dbtest.Postgres(t))
	conn := connect(t, server)
	const users = "anchor_scratch_aaaaaaaaaaaaaaaa"
	_, err := conn.Exec(t.Context(), "CREATE SCHEMA "+users)
	require.NoError(t, err)

	for _, kind := range []string{"schema", "database"} {
		tmp := t.TempDir()
		live, killed, visited := startRun(t, tmp, kind, server), startRun(t, tmp, kind, server), startRun(t, tmp, kind, server)
		t.Cleanup(func() { // for a failure, since databases lie outside the test's own
			for _, r := range []*run{live, killed, visited} {
				_, _ = conn.Exec(context.Background(), "DROP DATABASE IF EXISTS "+r.name+" WITH (FORCE)")
			}
		})
		visitor := connect(t, visited.target)
		killed.kill(t)
		visited.kill(t)

		// Runs on other databases leave the notes for one that can act on them.
		require.NoError(t, startRun(t, tmp, "file", "").finish())
		require.NoError(t, startRun(t, tmp, "schema", dbtest.Postgres(t)).finish())
		require.NoError(t, startRun(t, tmp, "schema", server).finish())
		assert.False(t, onServer(t, conn, killed.name), kind)
		for _, name := range []string{live.name, visited.name, users} {
			assert.True(t, onServer(t, conn, name), kind)
		}

		_, err := conn.Exec(t.Context(), "SELECT pg_terminate_backend($1, 60000)", visitor.PgConn().PID())
		require.NoError(t, err)
		require.NoError(t, startRun(t, tmp, "schema", server).finish())
		assert.False(t, onServer(t, conn, visited.name), kind)
		require.NoError(t, live.finish())
		assertEmpty(t, tmp)
	}
}

func TestAnAbandonedSchemaThatSomeoneIsReadingStays(t *testing.T) {
	tmp, server := t.TempDir(), dbtest.Database(t, dbtest.Postgres(t))
	conn, killed := connect(t, server), startRun(t, tmp, "schema", server).kill(t)
	_, err := conn.Exec(t.Context(), fmt.Sprintf("CREATE TABLE %[1]s.jobs (); COMMIT; BEGIN; SELECT FROM %[1]s.jobs", killed.name))
	require.NoError(t, err)
	require.NoError(t, startRun(t, tmp, "schema", server).finish())
	_, err = conn.Exec(t.Context(), "COMMIT")
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), "SELECT FROM "+killed.name+".jobs")
	assert.NoError(t, err)
}

func TestALaterRunDropsWhatOneThatLostItsDatabaseLeft(t *testing.T) {
	tmp, server := t.TempDir(), dbtest.Database(t, dbtest.Postgres(t))
	var down atomic.Bool
	proxy, err := pgproxy.Listen(pgproxy.Config{Upstream: server, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("the server is down")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	require.NoError(t, err)
	defer proxy.Close()

	conn, cutOff := connect(t, server), startRun(t, tmp, "schema", proxy.URL())
	down.Store(true)
	require.Error(t, cutOff.finish())
	require.True(t, onServer(t, conn, cutOff.name))
	down.Store(false)
	require.NoError(t, startRun(t, tmp, "schema", proxy.URL()).finish())
	assert.False(t, onServer(t, conn, cutOff.name))
	assertEmpty(t, tmp)
}
