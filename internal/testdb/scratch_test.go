package testdb_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func TestAScratchFileLeavesTheNamedFileAlone(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "mine.db")
	require.NoError(t, os.WriteFile(mine, []byte("precious"), 0o600))
	scratch, err := testdb.NewScratch(t.Context(), mine)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(scratch.Target, []byte("scratch"), 0o600))
	require.NoError(t, scratch.Drop())
	require.NoError(t, scratch.Drop())

	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{mine}, left)
	kept, err := os.ReadFile(mine)
	require.NoError(t, err)
	assert.Equal(t, "precious", string(kept))

	_, err = testdb.NewScratch(t.Context(), dir)
	assert.ErrorContains(t, err, "is a directory")
}

func connect(t *testing.T, url string) *pgx.Conn {
	conn, err := testdb.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func TestDropEndsItsOwnSessionsAndTouchesNothingElse(t *testing.T) {
	ctx, server := t.Context(), dbtest.Database(t, dbtest.Postgres(t))
	owner := connect(t, server)
	_, err := owner.Exec(ctx, "CREATE TABLE orders AS SELECT 17 AS id")
	require.NoError(t, err)

	for name, create := range map[string]func(context.Context, string) (*testdb.Scratch, error){
		"schema": testdb.NewScratch, "database": testdb.NewDatabase,
	} {
		scratch, err := create(ctx, server)
		require.NoError(t, err)
		frozen := connect(t, scratch.Target)
		_, err = frozen.Exec(ctx, "DROP TABLE IF EXISTS orders; CREATE TABLE orders (id INT); COMMIT; BEGIN; LOCK orders")
		require.NoError(t, err)

		require.NoError(t, scratch.Drop(), name)
		assert.Error(t, frozen.Ping(ctx), name)
		var id, left int
		require.NoError(t, owner.QueryRow(ctx, `SELECT id, (SELECT count(*) FROM pg_namespace WHERE nspname = $1) +
			(SELECT count(*) FROM pg_database WHERE datname = $1) FROM orders`, scratch.Name).Scan(&id, &left))
		assert.Equal(t, [2]int{17, 0}, [2]int{id, left}, name)
	}
}
