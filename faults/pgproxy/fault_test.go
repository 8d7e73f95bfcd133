package pgproxy_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
)

// A way adds one row to t, in one of the ways that a client can commit.
type way struct {
	name     string
	holdable bool
	write    func(context.Context, *pgx.Conn) error
}

func simple(requests ...string) func(context.Context, *pgx.Conn) error {
	return func(ctx context.Context, conn *pgx.Conn) error {
		for _, sql := range requests {
			if err := conn.PgConn().Exec(ctx, sql).Close(); err != nil {
				return err
			}
		}
		return nil
	}
}

func batch(statements ...string) func(context.Context, *pgx.Conn) error {
	return func(ctx context.Context, conn *pgx.Conn) error {
		b := new(pgx.Batch)
		for _, sql := range statements {
			b.Queue(sql)
		}
		return conn.SendBatch(ctx, b).Close()
	}
}

// flushed reads each statement's answer before it sends the Sync.
func flushed(statements ...string) func(context.Context, *pgx.Conn) error {
	return func(ctx context.Context, conn *pgx.Conn) (err error) {
		p := conn.PgConn().StartPipeline(ctx)
		for _, sql := range statements {
			p.SendQueryParams(sql, nil, nil, nil, nil)
			p.SendFlushRequest()
			if err = p.Flush(); err == nil {
				err = nextResult(p)
			}
			if err != nil {
				break
			}
		}
		if conn.IsClosed() {
			return err
		}
		return errors.Join(err, p.Sync(), p.Close())
	}
}

func nextResult(p *pgconn.Pipeline) error {
	result, err := p.GetResults()
	if reader, ok := result.(*pgconn.ResultReader); ok {
		return reader.Read().Err
	}
	return err
}

const insert = "INSERT INTO t VALUES (1)"

var ways = []way{
	{"simple query", true, simple(insert)},
	{"several statements", true, simple("SELECT 1; " + insert + "; SELECT 2")},
	{"transaction in one query", true, simple("BEGIN; " + insert + "; COMMIT")},
	{"commit", false, simple("BEGIN", insert, "COMMIT")},
	{"commit after a savepoint", false, simple("BEGIN", insert, "SAVEPOINT s", insert, "ROLLBACK TO s", "END")},
	{"writing WITH", true, simple("WITH i AS (" + insert + " RETURNING n) SELECT n FROM i")},
	{"function", true, simple("SELECT add_row()")},
	{"procedure", true, simple("DO $$ BEGIN " + insert + "; COMMIT; END $$")},
	{"SQL's PREPARE", true, simple("PREPARE p AS "+insert, "EXECUTE p")},
	{"large reply", true, simple("WITH i AS (" + insert + ") SELECT repeat('x', 1000) FROM generate_series(1, 2000)")},
	{"batch", true, batch("SELECT 1", insert)},
	{"transaction in one batch", true, batch("BEGIN", insert, "COMMIT")},
	{"Sync after Flush", false, flushed(insert)},
	{"commit before Flush", false, flushed("BEGIN", insert, "COMMIT")},
	{"unnamed statement", true, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.PgConn().ExecParams(ctx, insert, nil, nil, nil, nil).Read().Err
	}},
	{"named statement", true, func(ctx context.Context, conn *pgx.Conn) error {
		var n int
		return conn.QueryRow(ctx, "INSERT INTO t VALUES ($1) RETURNING n", 1).Scan(&n)
	}},
	{"COPY", false, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyFrom(ctx, strings.NewReader("1\n"), "COPY t FROM STDIN")
		return err
	}},
}

func TestEachFaultAtEachCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.exec(t, "CREATE FUNCTION add_row() RETURNS void LANGUAGE sql AS '"+insert+"'")

	for _, want := range []struct {
		fault faults.Kind
		// code is the SQLSTATE that the client hears, if it hears one.
		code      string
		committed int
		survives  bool
	}{
		{faults.None, "", 1, true},
		{faults.KillBefore, "", 0, false},
		{faults.KillAfter, "", 1, false},
		{faults.LoseRequest, "", 0, false},
		{faults.LoseReply, "", 1, false},
		{faults.LoseReplies, "", 1, false},
		{faults.ErrorAfter, "40003", 1, true},
		{faults.ErrorBefore, "40003", 0, false},
		{faults.RollBack, "40001", 0, true},
		{faults.ReadOnly, "25006", 0, true},
		{faults.Outage, "57P01", 0, false},
		{faults.Delay, "", 0, false},
	} {
		for _, w := range ways {
			if want.fault == faults.Delay && !w.holdable {
				continue
			}
			t.Run(string(want.fault)+" at "+w.name, func(t *testing.T) {
				r.exec(t, "DELETE FROM t")
				r.set(once(want.fault, writes))
				conn := r.connect(t)
				pid := conn.PgConn().PID()

				err := w.write(r.ctx, conn)

				assert.Equal(t, want.fault != faults.None, err != nil, "the client's error: %v", err)
				if want.survives || w.name != "COPY" { // which may be writing when it is cut off
					assert.Equal(t, want.code, sqlState(err), "the client's error: %v", err)
				}
				assert.Equal(t, want.committed, r.rows(t), "rows, as soon as the client has its answer")
				crossed := r.crossed()
				require.NotEmpty(t, crossed)
				last := crossed[len(crossed)-1]
				assert.True(t, last.Writes)
				assert.Equal(t, w.holdable, faults.Delay.Fits(last.Step))

				switch {
				case want.survives:
					assert.EqualValues(t, 'I', conn.PgConn().TxStatus())
					require.NoError(t, ways[0].write(r.ctx, conn), "the connection is still in step")
					assert.Equal(t, want.committed+1, r.rows(t))
				case want.fault.Request() == faults.Late && w.holdable:
					r.deliver()
					assert.Equal(t, 1, r.rows(t), "rows after the delivery")
					r.awaitBackend(t, pid, gone)
				default:
					r.awaitBackend(t, pid, gone)
					assert.Equal(t, want.committed, r.rows(t), "rows once the server has let go")
				}
			})
		}
	}
}

func TestEachFaultAtEachRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const read = "SELECT n FROM t"
	for name, reader := range map[string]func(context.Context, *pgx.Conn) error{
		"simple query":   simple(read),
		"in transaction": simple("BEGIN", insert, read, "COMMIT"),
		"RETURNING":      simple("BEGIN", insert+" RETURNING n", "COMMIT"),
		"cursor":         simple("BEGIN", insert, "DECLARE c CURSOR FOR "+read, "FETCH 1 FROM c", "COMMIT"),
		"COPY":           simple("COPY t TO STDOUT"),
		"batch":          batch(read),
		"before Flush":   flushed(insert, read),
	} {
		for _, fault := range []faults.Kind{faults.KillBefore, faults.KillAfter, faults.LoseRequest, faults.LoseReply, faults.Outage} {
			t.Run(string(fault)+" at "+name, func(t *testing.T) {
				r.set(once(fault, func(faults.Step) bool { return true }))
				conn := r.connect(t)
				pid := conn.PgConn().PID()

				require.Error(t, reader(r.ctx, conn))

				r.awaitBackend(t, pid, gone)
				assert.Zero(t, r.rows(t), "the open transaction is rolled back")
				require.Len(t, r.crossed(), 1)
				assert.False(t, r.crossed()[0].Writes)
			})
		}
	}
}

func TestLostReplyWaitsForTheCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The statement has answered, and the commit waits for a lock that the test holds.
	r.exec(t, `CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN RAISE NOTICE ''committing''; LOCK turnstile; RETURN NULL; END';
		CREATE TABLE turnstile ();
		CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()`)
	holder := r.dial(t, r.upstream)
	require.NoError(t, simple("BEGIN; LOCK turnstile")(r.ctx, holder))
	r.set(once(faults.LoseReply, writes))
	conn := r.connect(t)
	pid := conn.PgConn().PID()

	heard := make(chan error, 1)
	go func() { heard <- batch(insert)(r.ctx, conn) }()
	r.awaitBackend(t, pid, locked)
	assert.Empty(t, heard, "the client was cut off before the commit")
	assert.Empty(t, r.crossed())

	require.NoError(t, simple("COMMIT")(r.ctx, holder))
	require.Error(t, <-heard)
	assert.Equal(t, 1, r.rows(t))
}

func TestAmbiguityNeverHidesARealError(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.exec(t, "ALTER TABLE t ADD UNIQUE (n) INITIALLY DEFERRED; "+insert)
	r.set(once(faults.ErrorAfter, writes))

	err := batch(insert)(r.ctx, r.connect(t))

	assert.Equal(t, "23505", sqlState(err))
	assert.Contains(t, r.faulted()[0].outcome.Err, "23505")
}

func TestARefusedStatementAbortsItsTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, savepoint := range []bool{false, true} {
		r.set(once(faults.Refuse, faults.Refuse.Fits))
		tx, err := r.connect(t).Begin(r.ctx)
		require.NoError(t, err)
		inner := tx
		if savepoint {
			inner, err = tx.Begin(r.ctx)
			require.NoError(t, err)
		}
		_, err = inner.Exec(r.ctx, insert)
		assert.Equal(t, "40P01", sqlState(err))
		if !savepoint {
			require.ErrorIs(t, tx.Commit(r.ctx), pgx.ErrTxCommitRollback)
			continue
		}
		require.NoError(t, inner.Rollback(r.ctx))
		_, err = tx.Exec(r.ctx, insert)
		require.NoError(t, errors.Join(err, tx.Commit(r.ctx)))
	}
	assert.Equal(t, 1, r.rows(t))
}

func TestFaultSparesEarlierRequestsOfAPipeline(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for fault, want := range map[faults.Kind]struct{ rows, answers int }{
		faults.LoseRequest: {1, 1}, faults.LoseReply: {2, 1}, faults.RollBack: {2, 2}, faults.ErrorAfter: {3, 2},
	} {
		r.exec(t, "DELETE FROM t")
		seen := 0
		r.set(once(fault, func(faults.Step) bool { seen++; return seen == 2 }))
		p := r.connect(t).PgConn().StartPipeline(r.ctx)
		for range 3 {
			p.SendQueryParams(insert, nil, nil, nil, nil)
			p.SendPipelineSync()
		}
		require.NoError(t, p.Flush())

		answers := 0
		for range 3 {
			if errors.Join(nextResult(p), nextResult(p)) == nil {
				answers++
			}
		}
		_ = p.Close()

		assert.Equal(t, want.answers, answers, fault)
		assert.Equal(t, want.rows, r.rows(t), fault)
	}
}

func TestHeldRequestIsDeliveredAtMostOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set(func(faults.Step) faults.Kind { return faults.Delay })
	for range 2 {
		require.Error(t, simple(insert)(r.ctx, r.connect(t)))
	}
	require.Len(t, r.crossed(), 2)

	r.held[0]()
	r.held[0]()
	require.NoError(t, r.proxy.Close())
	r.held[1]()

	assert.Equal(t, 1, r.rows(t))
}

func TestCancelDoesNotStopAHeldRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	holder := r.dial(t, r.upstream)
	require.NoError(t, simple("BEGIN; LOCK t")(r.ctx, holder))
	r.set(once(faults.Delay, writes))
	conn := r.connect(t)
	require.Error(t, simple(insert)(r.ctx, conn))
	go r.deliver()
	r.awaitBackend(t, conn.PgConn().PID(), locked)

	require.NoError(t, conn.PgConn().CancelRequest(r.ctx))

	require.NoError(t, simple("COMMIT")(r.ctx, holder))
	r.awaitBackend(t, conn.PgConn().PID(), gone)
	assert.Equal(t, 1, r.rows(t))
}

func TestGateFreezesOneConnectionOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	frozen, thaw := make(chan struct{}), make(chan struct{})
	r.set(func(step faults.Step) faults.Kind {
		if step.Writes {
			close(frozen)
			<-thaw
		}
		return faults.None
	})
	conn, done := r.connect(t), make(chan error)
	go func() { done <- simple(insert)(r.ctx, conn) }()

	<-frozen
	var seen int
	assert.NoError(t, r.connect(t).QueryRow(r.ctx, "SELECT count(*) FROM t").Scan(&seen))
	assert.Zero(t, seen)
	close(thaw)

	require.NoError(t, <-done)
	assert.Equal(t, 1, r.rows(t))
}
