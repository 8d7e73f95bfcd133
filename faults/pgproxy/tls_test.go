package pgproxy_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// enableTLS gives the server a certificate for 127.0.0.1, and returns the path of a copy.
func (r *rig) enableTLS(t *testing.T) string {
	t.Helper()
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})

	// The server writes the files itself, because it insists on owning the key.
	for name, content := range map[string][]byte{
		"server.crt": certificate, "server.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		r.exec(t, `COPY (SELECT regexp_split_to_table('`+string(content)+`', '\n')) TO PROGRAM 'umask 077; cat >`+name+`'`)
	}
	r.exec(t, "ALTER SYSTEM SET ssl = on")
	r.exec(t, "SELECT pg_reload_conf()")
	for on := ""; on != "on"; time.Sleep(time.Millisecond) {
		require.NoError(t, r.direct.QueryRow(r.ctx, "SHOW ssl").Scan(&on))
	}

	path := filepath.Join(t.TempDir(), "root.crt")
	require.NoError(t, os.WriteFile(path, certificate, 0o600))
	return path
}

func TestTLSAndSCRAMToTheServer(t *testing.T) {
	r := rigOn(t, dbtest.Scratch(t, throwawayServer(t)))
	root := r.enableTLS(t)
	// Channel binding is SCRAM over TLS, and would defeat a proxy that relayed the login.
	strict := dburl.WithParam(r.upstream, "sslmode", "verify-full") + "&channel_binding=require"

	conn := r.dial(t, listen(t, dburl.WithParam(strict, "sslrootcert", root)).URL())
	var encrypted bool
	require.NoError(t, conn.QueryRow(r.ctx, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").Scan(&encrypted))
	assert.True(t, encrypted)

	_, done := r.sleep(t, conn)
	require.NoError(t, conn.PgConn().CancelRequest(r.ctx))
	assert.Equal(t, "57014", sqlState(<-done))

	_, err := pgconn.Connect(r.ctx, listen(t, strict).URL())
	assert.ErrorContains(t, err, "certificate", "a server that cannot be verified")
	_, err = pgconn.Connect(r.ctx, listen(t, dburl.WithParam(r.upstream, "password", "wrong")).URL())
	assert.Equal(t, "28P01", sqlState(err))
}
