package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/testdb"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func TestChaosEndsADaemonThatTheCommandForked(t *testing.T) {
	t.Parallel()
	needProgram(t, "setsid")
	dir := workspace(t, map[string]string{"job.sh": `setsid sh -c ': >up; exec sleep 600' >/dev/null 2>&1 & until [ -e up ]; do sleep 0.01; done`})
	p := typed(t, dir, "anchor chaos -- sh job.sh", 3)
	assert.Contains(t, p.stdout.String(), "left a process running")
	left, _ := p.processes()
	assert.Zero(t, left)
}

func TestCtrlCInChaosLeavesNoProcessOrDatabase(t *testing.T) {
	t.Parallel()
	needProgram(t, "curl")
	needProgram(t, "psql")
	server := dbtest.Postgres(t)
	p := newProgram(t, "chaos", "--db", server, "--workers", "2", "--freeze", "1h", "--scenario", "freeze-after", "--",
		"sh", "-c", `psql -XAt -c 'SELECT current_database()' >>databases && { [ "$ANCHOR_WORKER" = 2 ] && : >second || `+curlJob+`; }`)
	p.Dir = t.TempDir()
	require.NoError(t, p.Start())
	// The second worker starts only once the first is frozen.
	require.Eventually(t, func() bool { _, err := os.Stat(filepath.Join(p.Dir, "second")); return err == nil }, time.Minute, 5*time.Millisecond)
	var frozen []string
	conn, err := testdb.Connect(t.Context(), server)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	require.Eventually(t, func() bool {
		names, _ := os.ReadFile(filepath.Join(p.Dir, "databases"))
		const query = "SELECT array_agg(datname::text) FROM pg_database WHERE datname = ANY($1)"
		return conn.QueryRow(t.Context(), query, strings.Fields(string(names))).Scan(&frozen) == nil && len(frozen) > 0
	}, time.Minute, 5*time.Millisecond)

	require.NoError(t, p.Process.Signal(os.Interrupt))
	p.requireEnd(t, 130)
	assert.Contains(t, p.stdout.String(), "INCONCLUSIVE: the search was interrupted")
	left, _ := p.processes()
	assert.Zero(t, left)
	var databases int
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_database WHERE datname = ANY($1)", frozen).Scan(&databases))
	assert.Zero(t, databases)
}

func TestAFlagWinsOverTheFileEvenAtItsDefault(t *testing.T) {
	t.Parallel()
	dir := workspace(t, map[string]string{"anchor.toml": `seed = 7
budget = "1ns"
command = ["sh", "-c", "echo seed is $ANCHOR_SEED; exit 1"]`})
	assert.Contains(t, typed(t, dir, "anchor chaos --budget 0", 2).stderr.String(), "seed is 7")
	assert.Contains(t, typed(t, dir, "anchor chaos --budget 0 --seed 1", 2).stderr.String(), "seed is 1")
	assert.Contains(t, typed(t, dir, "anchor replay --budget 0 'v1 chaos seed=1 faults=none'", 2).stderr.String(), "seed is 1")
}

func TestTheSigningSecretsInTheFileAreMasked(t *testing.T) {
	t.Parallel()
	dir := workspace(t, map[string]string{"anchor.toml": `deliver = ["POST /hook {}"]
stripe_secret = "hunter2hunter2"
provider = {webhook = "/hook", webhook_secret = "sesame3sesame3"}`, "show.sh": "cut -d'\"' -f2,4 anchor.toml; exit 1"})
	printed := typed(t, dir, "anchor chaos -- sh show.sh", 2).stderr.String()
	assert.Contains(t, printed, "_MASKED_")
	assert.NotRegexp(t, "hunter2|sesame3", printed)
}

func TestChaosSaysWhatToTryNext(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	shop := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(shop.Close)
	unused, err := freeport.Address()
	require.NoError(t, err)
	closed := strconv.Itoa(unused.Port)
	for _, c := range []struct {
		program, advice string
		exit            int
	}{
		{`import os; os.environ["REDIS_URL"]`, "try: anchor chaos --redis", 2},
		{`import socket; socket.socket(socket.AF_UNIX).connect(".s.PGSQL.5432")`, "have the program read DATABASE_URL, and try: anchor chaos --db local", 2},
		{`import urllib.request as r; r.urlopen("` + shop.URL + `/pay", b"")`, "have the program read API_URL, and try: anchor chaos --upstream " + shop.URL, 3},
		{`import time; time.sleep(1e6)`, "try: anchor chaos --serve", 2},
		{`import socket; s = socket.create_server(("127.0.0.1", 0)); s.accept()`, "have the program read PORT, and try: anchor chaos --deliver 'POST /PATH @body.json'", 2},
		{`for name in "paid", "paid.tmp", "app.log": open(name, "w").write("1")`, "undo what this search wrote to paid, and try: anchor chaos --state paid", 3},
		{`import socket; print("redis:", __import__("os").strerror(socket.socket().connect_ex(("127.0.0.1", ` + closed + `)))); exit(1)`, "have the program read REDIS_URL, and try: anchor chaos --redis", 2},
	} {
		t.Run(c.advice, func(t *testing.T) {
			t.Parallel()
			p := typed(t, workspace(t, map[string]string{"job.py": c.program}), "anchor chaos -- python3 job.py", c.exit)
			assert.Contains(t, p.stdout.String()+p.stderr.String(), "; "+c.advice+" -- python3 job.py\n")
		})
	}
}
