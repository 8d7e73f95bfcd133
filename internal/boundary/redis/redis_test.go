package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

func newBoundary(t testing.TB) faults.Boundary {
	clienttest.Program(t, "redis-server", "valkey-server")
	dir := t.TempDir()
	b, err := New(dir)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, b.Close())
		assert.NoError(t, os.Remove(dir), "each run removes its own files")
	})
	return b
}

func TestADirectoryTooLongForASocketIsNotUsed(t *testing.T) {
	t.Parallel()
	clienttest.Program(t, "redis-server", "valkey-server")
	b, err := New(filepath.Join(t.TempDir(), strings.Repeat("x", 100)))
	require.NoError(t, err)
	rig := boundarytest.Open(t, b)
	assert.Equal(t, "PONG", dial(t, rig.Env).do("PING").text())
	rig.Close()
	require.NoError(t, b.Close())
	assert.NoDirExists(t, b.(*boundary).dir)
}

func open(t testing.TB) *boundarytest.Rig { return boundarytest.Open(t, newBoundary(t)) }

func address(env boundarytest.Env) string {
	return net.JoinHostPort(env.Get("REDIS_HOST"), env.Get("REDIS_PORT"))
}

// connect returns a client that never retries.
func connect(ctx context.Context, env boundarytest.Env, protocol int) *goredis.Client {
	options, _ := goredis.ParseURL(env.Get("REDIS_URL"))
	options.Protocol, options.MaxRetries, options.ReadTimeout = protocol, -1, patience
	client := goredis.NewClient(options)
	context.AfterFunc(ctx, func() { client.Close() })
	return client
}

func TestConformance(t *testing.T) {
	b := newBoundary(t)
	push := goredis.NewScript(`return redis.call("RPUSH", KEYS[1], "x")`)
	for name, write := range map[string]func(context.Context, boundarytest.Env) error{
		"command": func(ctx context.Context, env boundarytest.Env) error {
			return connect(ctx, env, 2).RPush(ctx, "list", "x").Err()
		},
		"script": func(ctx context.Context, env boundarytest.Env) error {
			return push.Run(ctx, connect(ctx, env, 3), []string{"list"}).Err()
		},
		"transaction": func(ctx context.Context, env boundarytest.Env) error {
			return connect(ctx, env, 3).Watch(ctx, func(tx *goredis.Tx) error {
				_, err := tx.TxPipelined(ctx, func(p goredis.Pipeliner) error {
					p.RPush(ctx, "list", "x")
					return p.Expire(ctx, "list", time.Hour).Err()
				})
				return err
			}, "list")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			boundarytest.TestBoundary(t, func(*testing.T) boundarytest.Subject {
				return boundarytest.Subject{
					Boundary: b,
					Write: func(ctx context.Context, env boundarytest.Env) error {
						err := write(ctx, env)
						if reply, ok := errors.AsType[goredis.Error](err); ok {
							return boundarytest.ErrorReply{Text: reply.Error()}
						}
						return err
					},
					Count: func(ctx context.Context, _ *boundarytest.Rig, env boundarytest.Env) (int, error) {
						n, err := connect(ctx, env, 2).LLen(ctx, "list").Result()
						return int(n), err
					},
				}
			})
		})
	}
}

// wire is a client that shows the bytes.
type wire struct {
	t *testing.T
	*client
}

func dial(t *testing.T, env boundarytest.Env) wire {
	conn, err := net.Dial("tcp", address(env))
	require.NoError(t, err)
	return newWire(t, conn)
}

func newWire(t *testing.T, conn net.Conn) wire {
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	return wire{t, newClient(t.Context(), conn)}
}

func (w wire) send(lines ...string) {
	_, err := io.WriteString(w.conn, strings.Join(lines, "\r\n")+"\r\n")
	require.NoError(w.t, err)
}

// read returns nothing if the connection has closed.
func (w wire) read() frame {
	reply := w.replies.next()
	require.NotErrorIs(w.t, w.replies.err, os.ErrDeadlineExceeded)
	return reply
}

// do returns the reply to the last line.
func (w wire) do(lines ...string) (reply frame) {
	w.send(lines...)
	for range lines {
		reply = w.read()
	}
	return reply
}

func last(host *boundarytest.Host) boundarytest.Call {
	calls := host.Calls()
	return calls[len(calls)-1]
}

func TestTheProxyChangesNoReply(t *testing.T) {
	t.Parallel()
	lines := []string{
		`set "a b" 'it\'s'`, `GET "a\x20b"`, `SET bin "\r\n\x00\xff\q"`, `get bin`, "", "*0", "NOSUCH x", "GET", "INCR bin", "EVAL", "XREAD", "BLPOP",
		"HSET h a 1 b 2", "HGETALL h", "ZADD z NX 1.5 m", "ZSCORE z m", "SADD s 1", "SMEMBERS s", "SET n 1 NX EX 100", "SET n 2 NX GET",
		"MULTI", "SET t 1 NX", "INCR bin", `EVAL "return {1,{2}}" 0`, "BLPOP none 0", "PING", "EXEC",
		"MULTI", "SET t", "DEL t", "EXEC", "MULTI", "MULTI", "EXPIRE t 5", "DISCARD", "EXEC", "MULTI", "EXEC",
		"WATCH t", "INCR t", "MULTI", "INCR t", "EXEC",
		"EVALSHA " + strings.Repeat("0", 40) + " 0", `SCRIPT LOAD "return 1"`, "EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0", "SCRIPT FLUSH",
		"RPUSH q 1 2", "BLPOP q 0", "BLMOVE q r LEFT LEFT 0", "BLPOP q 0.01", "BLPOP q x", "XADD x 1-1 a b", "XREAD BLOCK 1 STREAMS x 0",
		"CLIENT REPLY SKIP", "INCR c", "INCR c", "CLIENT REPLY OFF", "INCR c", "CLIENT REPLY ON", "GET c",
		"SUBSCRIBE a b", "PSUBSCRIBE p*", "PING", "GET c", "SUBSCRIBE", "UNSUBSCRIBE a", "UNSUBSCRIBE", "PUNSUBSCRIBE", "UNSUBSCRIBE", "GET c",
		"SUBSCRIBE a", "RESET", "HGETALL h", "SELECT 1", "GET c", "QUIT",
	}
	for _, protocol := range []string{"2", "3"} {
		var transcripts [2][]frame
		for i := range transcripts {
			rig := open(t)
			w := dial(t, rig.Env)
			if i == 0 {
				conn, err := rig.Instance.(*instance).server.dial()
				require.NoError(t, err)
				w = newWire(t, conn)
			}
			w.do("HELLO " + protocol)
			w.send(lines...)
			for reply := w.read(); reply != ""; reply = w.read() {
				if strings.HasPrefix(string(reply), "-NOSCRIPT") { // its words differ between versions
					reply = "-NOSCRIPT"
				}
				transcripts[i] = append(transcripts[i], reply)
			}
		}
		assert.Greater(t, len(transcripts[0]), 65)
		assert.Equal(t, transcripts[0], transcripts[1], "RESP"+protocol)
	}
}

func TestSteps(t *testing.T) {
	t.Parallel()
	rig := open(t)
	w := dial(t, rig.Env)
	w.do("HELLO 3", "CLIENT SETNAME w", "AUTH u p", "SELECT 1", "PING", "INFO", "SCRIPT EXISTS x", "EVALSHA abc 0", "WATCH k", "UNWATCH")
	require.Empty(t, rig.Host.Names(), "a handshake is no step")

	const changed, unchanged, idle = "changed", "unchanged", "idle"
	const pop = `EVAL "return redis.call('lpop', KEYS[1])" 1 q`
	for _, c := range []struct {
		lines, name string
		writes      bool
		state       string
	}{
		{"GET job:17", "GET job:?", false, idle},
		{"set job:17 secret", "SET job:?", true, changed},
		{"GET job:17", "GET job:?", false, unchanged},
		{"GET job:17", "GET job:?", false, idle},
		{"SET job:17 x NX", "SET job:?", true, idle},
		{"SET new x GET", "SET new", true, changed},
		{"INCR new", "INCR new", true, unchanged},
		{"INCRBY zero 0", "INCRBY zero", true, changed},
		{"LPOP q", "LPOP q", true, idle},
		{"RPUSH q a b", "RPUSH q", true, changed},
		{"LREM q 0 c", "LREM q", true, idle},
		{"LPOP q", "LPOP q", true, changed},
		{pop, "script lpop-SUM q", true, changed},
		{pop, "script lpop-SUM q", true, idle},
		{`EVAL "-- Count in silence.\nredis.call('incr', 'c')" 0`, "script count-in-silence-SUM", true, changed},
		{`EVAL "return redis.call('get', 'c')" 0`, "script get-SUM", true, unchanged},
		{`EVAL "redis.call('incr', 'c'); error()" 0`, "script incr-SUM", true, changed},
		{`EVAL "redis.call('publish', 'c', 'x')" 0`, "script publish-SUM", true, changed},
		{"MULTI;LPOP q;ZREM z m;EXEC", "MULTI LPOP q + ZREM z", true, idle},
		{"MULTI;GET c;GET c;EXEC", "MULTI GET c", false, unchanged},
		{"MULTI;LPOP q;ZINCRBY z 0 m;GET a;GET b;EXEC", "MULTI LPOP q + ZINCRBY z + GET a + ...", true, changed},
		{"PUBLISH news x", "PUBLISH news", true, changed},
		{"XADD s * a b", "XADD s", true, changed},
		{"XREAD COUNT 1 STREAMS s $", "XREAD s", false, idle},
		{"DEL y 1 x", "DEL x", true, idle},
	} {
		before := len(rig.Host.Calls())
		lines := []string{c.lines}
		if strings.HasPrefix(c.lines, "MULTI") {
			lines = strings.Split(c.lines, ";")
		}
		w.do(lines...)
		require.Len(t, rig.Host.Calls(), before+1, c.lines)
		call := last(rig.Host)
		assert.Equal(t, c.name, checksum.ReplaceAllString(call.Step.Name, "SUM"))
		assert.Equal(t, c.writes, call.Step.Writes, c.lines)
		assert.Equal(t, c.state != changed, call.Outcome.Unchanged, "unchanged: %s", c.lines)
		assert.Equal(t, c.state == idle, call.Outcome.Idle, "idle: %s", c.lines)
		assert.NotContains(t, call.Outcome.Detail, "secret")
	}
}

func TestFunctions(t *testing.T) {
	t.Parallel()
	rig := open(t)
	w := dial(t, rig.Env)
	if w.do(`FUNCTION LOAD "#!lua name=lib\nredis.register_function('take', function(keys) return redis.call('lpop', keys[1]) end)"`).isError() {
		t.Skip("functions need Redis 7")
	}
	assert.True(t, last(rig.Host).Step.Prepares)
	assert.Equal(t, "a", w.do("RPUSH q a", "FCALL take 1 q").text())
	assert.False(t, last(rig.Host).Outcome.Unchanged)
	w.do("FCALL take 1 q")
	assert.Equal(t, "FCALL take q", last(rig.Host).Step.Name)
	assert.True(t, last(rig.Host).Outcome.Idle)
}

func TestUpkeepIsIdleAndWorkIsNot(t *testing.T) {
	t.Parallel()
	rig := open(t)
	w := dial(t, rig.Env)
	cycle := func() (idle []bool) {
		now, token := fmt.Sprint(rig.Run.Now().UnixMilli()), "0"+rand.Text()
		for _, line := range []string{
			"SET mutex " + token + " NX PX 300000",
			`EVAL "return redis.call('del', KEYS[1])" 1 mutex ` + token,
			"HSET worker seen " + now,
			"PUBLISH heartbeats " + token,

			"SET current " + token,
			"SET lock:" + token + " 1 PX 300000",
			"LPUSH log " + now,
			`EVAL "redis.call('set', KEYS[1], ARGV[1], 'px', 300000); redis.call('incr', 'n')" 1 lease ` + token,
		} {
			w.do(line)
			idle = append(idle, last(rig.Host).Outcome.Idle)
			assert.False(t, last(rig.Host).Outcome.Unchanged, line)
		}
		rig.Run.Advance(time.Minute)
		return idle
	}
	assert.NotContains(t, cycle(), true)
	cycle()
	assert.Equal(t, []bool{true, true, true, true, false, false, false, false}, cycle())
}

func TestALateTransactionKeepsItsDatabaseAndItsWatch(t *testing.T) {
	t.Parallel()
	for rival, want := range map[string]string{"PING": "late", "SET k rival": "rival"} {
		rig := open(t)
		rig.Host.Strike(boundarytest.Strike{Step: "MULTI*", Kind: faults.Delay})
		assert.Empty(t, dial(t, rig.Env).do("SELECT 2", "WATCH k", "MULTI", "SET k late", "EXEC"))
		other := dial(t, rig.Env)
		other.do("SELECT 2", rival)
		rig.Host.Deliver()
		assert.Equal(t, want, other.do("GET k").text())
		assert.Equal(t, want == "rival", rig.Host.Landings()[0].Outcome.Unchanged)
	}
}

// block returns once the server has a client that waits.
func block(t *testing.T, rig *boundarytest.Rig, line string) wire {
	w := dial(t, rig.Env)
	w.send(line)
	awaitBlocked(t, rig, 1)
	return w
}

func awaitBlocked(t *testing.T, rig *boundarytest.Rig, n int) {
	w := dial(t, rig.Env)
	require.Eventually(t, func() bool {
		return strings.Contains(w.do("INFO clients").text(), fmt.Sprintf("blocked_clients:%d\r", n))
	}, patience, time.Millisecond)
	rig.AwaitQuiet(0)
}

func TestABlockedReadOwesNothingAndItsReplyCanBeLost(t *testing.T) {
	t.Parallel()
	for _, kind := range []faults.Kind{faults.None, faults.KillAfter, faults.LoseReply} {
		rig := open(t)
		rig.Host.Strike(boundarytest.Strike{Step: "reply to BRPOP jobs", Kind: kind})
		worker := block(t, rig, "BRPOP urgent jobs 0\r\nINCR behind")
		assert.True(t, last(rig.Host).Outcome.Idle)

		_, env := rig.Attach()
		producer := dial(t, env)
		producer.do("LPUSH jobs order-17")
		if kind == faults.None {
			assert.Equal(t, []string{"jobs", "order-17"}, worker.read().texts())
			assert.Equal(t, 1, worker.read().number())
		} else {
			assert.Empty(t, worker.read())
		}
		assert.Zero(t, producer.do("LLEN jobs").number())
		assert.Equal(t, faults.Outcome{Count: 2}, rig.Host.Calls()[1].Outcome)
	}
}

func TestAReplyThatWaitsInTheGateIsOnePieceOfWork(t *testing.T) {
	t.Parallel()
	rig := open(t)
	reached, release := make(chan bool), make(chan bool)
	rig.Host.Strike(boundarytest.Strike{Step: "reply to*", InLeave: func() error {
		close(reached)
		<-release
		return nil
	}})
	worker := block(t, rig, "BLPOP jobs 0")
	dial(t, rig.Env).do("LPUSH jobs x")
	<-reached
	rig.AwaitQuiet(1)
	assert.False(t, rig.Run.Quiet(0))
	close(release)
	assert.Equal(t, 2, worker.read().count())
}

func TestAClientThatHangsUpWhileBlockedTakesNoJob(t *testing.T) {
	t.Parallel()
	rig := open(t)
	block(t, rig, "BLPOP jobs 0\r\nPING").conn.Close()
	awaitBlocked(t, rig, 0)
	assert.Equal(t, 1, dial(t, rig.Env).do("LPUSH jobs x", "LLEN jobs").number())
}

func TestTheServerIsWokenWhenAWaitIsOver(t *testing.T) {
	t.Parallel()
	rig := open(t)
	block(t, rig, "XREAD BLOCK 3600000 STREAMS s $")
	w := dial(t, rig.Env)
	connections := func() string { return connectionCount.FindString(w.do("INFO stats").text()) }
	before := connections()
	rig.Run.Advance(59 * time.Minute)
	rig.AwaitQuiet(0)
	assert.Equal(t, before, connections())
	rig.Run.Advance(2 * time.Minute)
	rig.AwaitQuiet(0)
	assert.NotEqual(t, before, connections())
}

func TestAPublishedMessageIsAStepThatCanBeLost(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		rig := open(t)
		rig.Host.Strike(boundarytest.Strike{Step: "message on news:?", Skip: 1, Kind: faults.LoseReply})
		client := connect(t.Context(), rig.Env, protocol)
		subscription := client.PSubscribe(t.Context(), "news:*")
		_, err := subscription.Receive(t.Context())
		require.NoError(t, err)
		rig.AwaitQuiet(0)

		require.NoError(t, client.Publish(t.Context(), "news:1", "first").Err())
		message, err := subscription.ReceiveMessage(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "first", message.Payload)
		require.NoError(t, client.Publish(t.Context(), "news:2", "second").Err())
		_, err = subscription.ReceiveMessage(t.Context())
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestInvalidationsArePushed(t *testing.T) {
	t.Parallel()
	rig := open(t)
	w := dial(t, rig.Env)
	w.do("HELLO 3", "CLIENT TRACKING ON", "GET k")
	dial(t, rig.Env).do("SET k 1")
	assert.Equal(t, frame(">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n"), w.read())
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	rig := open(t)
	for input, want := range map[string]string{
		"*1\r\n$536870913\r\n":         "from 0 to 512 MiB",
		"*1\r\n$-1\r\n":                "from 0 to 512 MiB",
		"*99999999999999999999\r\n":    "the length of an array",
		"*2\r\n$3\r\nGET\r\n*":         "expected '$'",
		"*1\r\n$2\r\nPING\r\n":         "longer than its length says",
		"*1\n":                         "CRLF",
		"GET \"open\r\n":               "unbalanced quotes",
		"\x16\x03\x01":                 "does not speak TLS",
		strings.Repeat("x", maxLine+1): "longer than 64 KiB",
	} {
		w := dial(t, rig.Env)
		_, err := io.WriteString(w.conn, "PING\r\n"+input)
		require.NoError(t, err)
		assert.Equal(t, "PONG", w.read().text())
		assert.Contains(t, w.read().text(), want)
		assert.Empty(t, w.read())
		assert.Contains(t, fmt.Sprint(rig.Run.Told()), want)
	}
	assert.Empty(t, rig.Host.Names())
}

func TestWhatCannotBeFollowedIsRefusedAndTold(t *testing.T) {
	t.Parallel()
	rig := open(t)
	w := dial(t, rig.Env)
	assert.Equal(t, "ERR Anchor's proxy does not pass MONITOR here", w.do("monitor").text())
	assert.Equal(t, faults.Doubt, rig.Run.Told()[0].Level)
	assert.Equal(t, "PONG", w.do("PING").text())
}

func TestAServerThatExitsIsTold(t *testing.T) {
	t.Parallel()
	rig := open(t)
	_, err := rig.Instance.(*instance).server.ask(t.Context(), encode("SHUTDOWN"))
	require.ErrorIs(t, err, errGone)
	require.Eventually(t, func() bool { return len(rig.Run.Told()) > 0 }, patience, time.Millisecond)
	assert.Equal(t, faults.Doubt, rig.Run.Told()[0].Level)
}

func TestAServerThatIsMissingOrDoesNotStartIsExplained(t *testing.T) {
	clienttest.Program(t, "sh")
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	_, err := New(dir)
	require.ErrorContains(t, err, "apt-get install redis-server")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "valkey-server"), []byte("#!/bin/sh\necho no memory\n"), 0o700))
	b, err := New(dir)
	require.NoError(t, err)
	defer b.Close()
	run := boundarytest.NewRun(t)
	_, err = b.Open(run.Context(), run)
	require.ErrorContains(t, err, "valkey-server exited as it started: no memory")
}

func TestSnapshot(t *testing.T) {
	t.Parallel()
	rig := open(t)
	dial(t, rig.Env).do(`SET text "a\xff" EX 100`, "RPUSH list b a", "SADD set b a", "HSET hash b 1 a 2", "ZADD zset 1 b 2.5 a",
		"XADD stream 5-0 k v l w", "SELECT 3", "SET text other")

	tables, err := rig.Instance.(faults.Snapshotter).Snapshot(t.Context())
	require.NoError(t, err)
	var shown []string
	for _, table := range tables {
		shown = append(shown, fmt.Sprint(table.Name, "/", table.Within, table.Rows))
		assert.Len(t, table.Rows[0], len(table.Columns))
	}
	assert.Equal(t, []string{
		"hash/[[a 2] [b 1]]", "list/[[b] [a]]", "set/[[a] [b]]", "stream/[[5-0 k=v l=w]]",
		`text/[["a\xff" yes]]`, "zset/[[a 2.5] [b 1]]", "text/Redis database 3[[other]]",
	}, shown)
}

var (
	checksum        = regexp.MustCompile(`\b[0-9a-f]{6}\b`)
	connectionCount = regexp.MustCompile(`total_connections_received:\d+`)
)
