package pgproxy_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/faults/pgproxy"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// patience only turns a hang into a failure.
const patience = 2 * time.Minute

// crossing is one boundary, as the gate heard of it.
type crossing struct {
	faults.Step
	fault   faults.Kind
	outcome faults.Outcome
}

// gate records boundaries, and lets a test choose their faults.
type gate struct {
	mu        sync.Mutex
	choose    func(faults.Step) faults.Kind
	inside    int
	crossings []crossing
	held      []func()
}

// set replaces the choice of faults, and forgets what was recorded.
func (g *gate) set(choose func(faults.Step) faults.Kind) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.choose, g.crossings = choose, nil
}

// once gives the fault to the first boundary that is wanted.
func once(kind faults.Kind, wanted func(faults.Step) bool) func(faults.Step) faults.Kind {
	var first sync.Once
	return func(step faults.Step) (chosen faults.Kind) {
		if wanted(step) {
			first.Do(func() { chosen = kind })
		}
		return chosen
	}
}

func writes(step faults.Step) bool { return step.Writes }

func (g *gate) Enter(step faults.Step) (kind faults.Kind, err error) {
	g.mu.Lock()
	choose := g.choose
	g.mu.Unlock()
	if choose != nil {
		kind = choose(step)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if kind == faults.KillBefore {
		g.crossings = append(g.crossings, crossing{Step: step, fault: kind})
		return kind, faults.ErrKilled
	}
	g.inside++
	return kind, nil
}

func (g *gate) Leave(step faults.Step, fault faults.Kind, outcome faults.Outcome) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	g.crossings = append(g.crossings, crossing{step, fault, outcome})
	if fault == faults.KillAfter {
		return faults.ErrKilled
	}
	return nil
}

func (g *gate) Hold(_ faults.Step, deliver func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = append(g.held, deliver)
}

func (g *gate) deliver() {
	g.mu.Lock()
	held := g.held
	g.held = nil
	g.mu.Unlock()
	for _, deliver := range held {
		deliver()
	}
}

func (g *gate) crossed() []crossing {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.crossings)
}

func (g *gate) faulted() []crossing {
	return slices.DeleteFunc(g.crossed(), func(c crossing) bool { return c.fault == faults.None })
}

func (g *gate) names() (names []string) {
	for _, c := range g.crossed() {
		names = append(names, c.Name)
	}
	return names
}

// rig is a proxy to a scratch schema that has the table t.
type rig struct {
	*gate
	ctx      context.Context
	upstream string
	proxy    *pgproxy.Proxy
	// direct reaches the schema without the proxy.
	direct *pgx.Conn
}

func newRig(t testing.TB) *rig {
	t.Helper()
	return rigOn(t, dbtest.Scratch(t, dbtest.Postgres(t)))
}

// throwawayServer is for tests that change the server's settings, or might crash it.
// It asks for a password by SCRAM.
func throwawayServer(t *testing.T) string {
	t.Helper()
	t.Setenv("ANCHOR_TEST_POSTGRES", "")
	return dbtest.Postgres(t)
}

func rigOn(t testing.TB, upstream string) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{gate: new(gate), ctx: ctx, upstream: upstream}
	r.direct = r.dial(t, upstream)
	r.exec(t, "CREATE TABLE t (n int)")

	var err error
	r.proxy, err = pgproxy.Listen(pgproxy.Config{Upstream: upstream, Gate: r.gate})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, r.proxy.Close())
		assert.Zero(t, r.inside, "boundaries that were entered and never left")
	})
	return r
}

func (r *rig) dial(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(r.ctx, url)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(r.ctx) })
	return conn
}

func (r *rig) connect(t testing.TB) *pgx.Conn {
	t.Helper()
	return r.dial(t, r.proxy.URL())
}

func (r *rig) exec(t require.TestingT, sql string, args ...any) {
	_, err := r.direct.Exec(r.ctx, sql, args...)
	require.NoError(t, err)
}

// rows counts what has been committed to t.
func (r *rig) rows(t require.TestingT) (count int) {
	require.NoError(t, r.direct.QueryRow(r.ctx, "SELECT count(*) FROM t").Scan(&count))
	return count
}

// awaitBackend returns once the server's view of a backend meets the condition.
func (r *rig) awaitBackend(t testing.TB, pid uint32, condition string) {
	t.Helper()
	sql := "SELECT coalesce(" + condition + ", false) FROM (SELECT) one LEFT JOIN pg_stat_activity ON pid = $1"
	for met := false; !met; time.Sleep(time.Millisecond) {
		require.NoError(t, r.direct.QueryRow(r.ctx, sql, pid).Scan(&met))
	}
}

const (
	asleep = "wait_event = 'PgSleep'"
	locked = "wait_event_type = 'Lock'"
	gone   = "pid IS NULL"
)

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
