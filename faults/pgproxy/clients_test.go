package pgproxy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// needs skips the test unless the command succeeds.
func needs(t testing.TB, name, how string, command ...string) {
	t.Helper()
	if exec.Command(command[0], command[1:]...).Run() != nil {
		dbtest.Unavailable(t, name, how)
	}
}

// run returns the output of a client of the proxy.
func (r *rig) run(t testing.TB, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(r.ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "DATABASE_URL="+r.proxy.URL(), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func (r *rig) commits() int {
	return len(slices.DeleteFunc(r.crossed(), func(c crossing) bool { return !c.Writes }))
}

func TestPsql(t *testing.T) {
	t.Parallel()
	needs(t, "psql", "it is not on PATH", "psql", "--version")
	r := newRig(t)

	output := r.run(t, "psql", "-XAtq", "-v", "VERBOSITY=terse", "-f", "testdata/psql.sql", r.proxy.URL())

	assert.Equal(t, `psql:testdata/psql.sql:4: ERROR:  division by zero
1
2
3
4
n|integer
10
20
30
40
psql:testdata/psql.sql:15: NOTICE:  hello
`, output)
	assert.Equal(t, 3, r.commits(), r.names())
}

func TestPgbench(t *testing.T) {
	t.Parallel()
	needs(t, "pgbench", "it is not on PATH", "pgbench", "--version")
	r := newRig(t)
	r.run(t, "pgbench", "--initialize", "--init-steps=dtgp", r.proxy.URL())

	for _, args := range [][]string{
		{"--protocol=simple"}, {"--protocol=extended"}, {"--protocol=prepared"},
		{"--protocol=prepared", "--file=testdata/pipeline.pgbench"},
	} {
		r.set(nil)
		output := r.run(t, slices.Concat([]string{"pgbench", "-n", "--client=4", "--transactions=25"}, args, []string{r.proxy.URL()})...)
		assert.Contains(t, output, "actually processed: 100/100", args)
		commits := slices.DeleteFunc(r.crossed(), func(c crossing) bool { return !c.Writes || c.Name[:7] != "commit:" })
		assert.Len(t, commits, 100, args)
	}

	var balanced bool
	require.NoError(t, r.direct.QueryRow(r.ctx,
		"SELECT count(*) = 300 AND sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts) FROM pgbench_history").Scan(&balanced))
	assert.True(t, balanced)
	assert.Equal(t, 100, r.rows(t))
}

func TestPsycopg(t *testing.T) {
	t.Parallel()
	python := "python3"
	if exec.Command(python, "-c", "import psycopg").Run() != nil {
		python = "/usr/bin/python3" // the only one that sees the system's packages
		needs(t, "psycopg", "python3 cannot import it (Debian: python3-psycopg)", python, "-c", "import psycopg")
	}
	r := newRig(t)

	assert.Equal(t, `prepared (1,)
pipeline (24,)
aborted 22012
copied ['0', '1', '2', '10', '11', '100']
cursor [(0,), (1,)]
notified hello
cancelled 57014
`, r.run(t, python, "testdata/psycopg_client.py"))
	assert.Contains(t, r.names(), "commit: insert into t values (?)")
}

func TestNodePostgres(t *testing.T) {
	modules, err := filepath.Abs("../../examples/node/node_modules")
	require.NoError(t, err)
	t.Setenv("NODE_PATH", modules)
	needs(t, "node", "install Node.js, and run npm ci in examples/node", "node", "-e", "require('pg')")
	r := newRig(t)

	assert.Equal(t, `simple BEGIN,INSERT,COMMIT
failed 22012
paged 1,2,3,4
notified hello
`, r.run(t, "node", "testdata/node_client.cjs"))
	assert.Equal(t, 5, r.commits(), r.names())
}
