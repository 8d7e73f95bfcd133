//go:build unix

package dbtest

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb"
)

func TestAThrowawayServerIsPrivateAndLeavesNothing(t *testing.T) {
	if findBinaries() == "" {
		Unavailable(t, "initdb", "it is not on PATH")
	}
	s, err := startServer()
	require.NoError(t, err)
	defer s.close()

	conn, err := testdb.Connect(t.Context(), s.URL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var addresses string
	require.NoError(t, conn.QueryRow(t.Context(), "SHOW listen_addresses").Scan(&addresses))
	assert.Equal(t, "127.0.0.1", addresses)

	guess, err := url.Parse(s.URL)
	require.NoError(t, err)
	guess.User = url.UserPassword("postgres", "postgres")
	_, err = testdb.Connect(t.Context(), guess.String())
	assert.ErrorContains(t, err, "password authentication failed")

	// The keeper's input closes just so when the test binary ends, or is killed.
	s.close()
	assert.NoDirExists(t, s.dir)
	assert.Error(t, conn.Ping(t.Context()))
}
