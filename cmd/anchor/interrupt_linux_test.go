package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// processes counts the processes that inherited the program's environment, and how many are stopped.
func (p *program) processes() (all, stopped int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte("TMPDIR="+p.tmp+"\x00")) {
			all++
			if stat, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "stat")); bytes.Contains(stat, []byte(") T ")) {
				stopped++
			}
		}
	}
	return all, stopped
}

// interrupt sends Ctrl-C while a child is frozen, which is when it is hardest to clean up.
func interrupt(t *testing.T, db string) {
	p := newProgram(t, "compare", "--db", db, "--scenario", "frozen-process,frozen-in-send,race-24,lagging-log,late-landing")
	require.NoError(t, p.Start())
	require.Eventually(t, func() bool { _, stopped := p.processes(); return stopped > 0 }, time.Minute, time.Millisecond)
	require.NoError(t, p.Process.Signal(os.Interrupt))
	p.requireEnd(t, 130)
	requireOneLine(t, p, "interrupted")
	left, _ := p.processes()
	assert.Zero(t, left)
}

func TestCtrlCLeavesNoChildOrFile(t *testing.T) {
	t.Parallel()
	interrupt(t, "")
}

func TestCtrlCLeavesNoSchema(t *testing.T) {
	t.Parallel()
	// A database of its own, so that no other test's schemas are counted.
	target := dbtest.Database(t, dbtest.Postgres(t))
	conn, err := pgx.Connect(t.Context(), target)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	schemas := func() (names []string) {
		const query = `SELECT array_agg(nspname::text ORDER BY nspname) FROM pg_namespace WHERE nspname NOT LIKE 'pg\_%'`
		require.NoError(t, conn.QueryRow(t.Context(), query).Scan(&names))
		return names
	}

	before := schemas()
	interrupt(t, target)
	assert.Equal(t, before, schemas())
}
