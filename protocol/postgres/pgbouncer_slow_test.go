//go:build slow

package postgres_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	osexec "os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/postgres"
	"github.com/anchor-harness/anchor/protocol/storetest"
)

// pgbouncer starts PgBouncer in transaction mode before one database, and returns its URL.
func pgbouncer(t *testing.T, program, database string) string {
	server, err := pgx.ParseConfig(database)
	require.NoError(t, err)
	address, err := freeport.Address()
	require.NoError(t, err)

	login := "user=" + server.User
	if server.Password != "" {
		login += " password=" + server.Password
	}
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\napp = host=%s port=%d dbname=%s %s\n[pgbouncer]\n"+
		"listen_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"+
		"default_pool_size = 3\nserver_round_robin = 1\n", server.Host, server.Port, server.Database, login, address.Port), 0o600))
	args := []string{"--quiet", config}
	if os.Geteuid() == 0 {
		args = append(args, "--user=nobody") // it refuses to run as root
	}
	cmd := osexec.CommandContext(t.Context(), program, args...)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.Eventually(t, func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.String())
		return err == nil && conn.Close() == nil
	}, 20*time.Second, 5*time.Millisecond)
	return (&url.URL{Scheme: "postgres", User: url.User(server.User), Host: address.String(), Path: "app", RawQuery: "sslmode=disable"}).String()
}

func TestContractBehindPgBouncer(t *testing.T) {
	program, err := osexec.LookPath("pgbouncer")
	if err != nil {
		program, err = osexec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		dbtest.Unavailable(t, "pgbouncer", "pgbouncer is not installed")
	}
	server := dbtest.Pgvector(t)
	storetest.Run(t, storetest.Subject{Open: func(t *testing.T) protocol.Store {
		target := pgbouncer(t, program, dbtest.Database(t, server))
		conn, err := pgx.Connect(t.Context(), target)
		require.NoError(t, err)
		_, err = conn.Exec(t.Context(), "CREATE EXTENSION IF NOT EXISTS vector")
		require.NoError(t, err)
		require.NoError(t, conn.Close(t.Context()))

		var store *postgres.Store
		for range 2 { // the second meets whatever the first left in the server's sessions
			opened, err := postgres.Open(t.Context(), target)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, opened.Close()) })
			store = opened
		}
		return store
	}})
}
