//go:build unix

package mcp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
	"github.com/anchor-harness/anchor/internal/boundary/mcp"
	"github.com/anchor-harness/anchor/internal/boundary/mcp/mcptest"
)

// TestMain lets the test binary be the wrapper, or a server that adds a byte to a file for each refund.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "wrap":
		code, err := mcp.Wrap(context.Background(), os.Args[2:], os.Stdin, os.Stdout, os.Stderr)
		if err != nil {
			panic(err)
		}
		os.Exit(code)
	case "serve":
		_ = mcptest.NewServer(func() int {
			text, _ := os.ReadFile(os.Args[2])
			_ = os.WriteFile(os.Args[2], append(text, '.'), 0o600)
			return len(text) + 1
		}).Run(context.Background(), &sdk.StdioTransport{})
		return
	}
	os.Exit(m.Run())
}

func wrapped(ctx context.Context, env []string, server ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"wrap"}, server...)...)
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

// withLedger adds to each party's variables the file of its run's server.
type withLedger struct{ faults.Boundary }

type ledgerInstance struct {
	faults.Instance
	file string
}

func (b withLedger) Open(ctx context.Context, run faults.Run) (faults.Instance, error) {
	in, err := b.Boundary.Open(ctx, run)
	return ledgerInstance{in, filepath.Join(run.StateDir(), "ledger")}, err
}

func (in ledgerInstance) Attach(host faults.Host) ([]string, error) {
	env, err := in.Instance.Attach(host)
	return append(env, "LEDGER="+in.file), err
}

func connect(ctx context.Context, env boundarytest.Env, revision string) (*sdk.ClientSession, error) {
	session, err := mcptest.Connect(ctx, &sdk.CommandTransport{Command: wrapped(context.Background(), env, os.Args[0], "serve", env.Get("LEDGER"))}, revision)
	if err == nil {
		context.AfterFunc(ctx, func() { session.Close() })
	}
	return session, err
}

func TestStdioConforms(t *testing.T) {
	t.Parallel()
	var writes atomic.Int64
	boundarytest.TestBoundary(t, func(*testing.T) boundarytest.Subject {
		return boundarytest.Subject{
			Boundary: withLedger{mcp.NewStdio()},
			Write: func(ctx context.Context, env boundarytest.Env) error {
				session, err := connect(ctx, env, mcptest.Revisions[0])
				if err == nil {
					err = mcptest.Call(ctx, session, "refund", mcptest.Arguments{Job: fmt.Sprint("j", writes.Add(1))})
				}
				if reply, ok := errors.AsType[*jsonrpc.Error](err); ok && reply.Code == jsonrpc.CodeInternalError {
					return boundarytest.ErrorReply{Text: reply.Message}
				}
				return err
			},
			Count: func(_ context.Context, _ *boundarytest.Rig, env boundarytest.Env) (int, error) {
				text, _ := os.ReadFile(env.Get("LEDGER")) // it is missing at first
				return len(text), nil
			},
		}
	})
}

func TestEffectsOverStdio(t *testing.T) {
	t.Parallel()
	for _, revision := range mcptest.Revisions {
		rig := boundarytest.Open(t, withLedger{mcp.NewStdio()})
		session, err := connect(t.Context(), rig.Env, revision)
		require.NoError(t, err)
		assert.Equal(t, revision, session.InitializeResult().ProtocolVersion)
		mcptest.TestEffects(t, rig, session)
		rig.Host.Strike(boundarytest.Strike{Step: "tools/call refund", Kind: faults.Decline})
		for range 2 {
			assert.ErrorContains(t, mcptest.Call(t.Context(), session, "refund", mcptest.Arguments{Job: "c"}), "declined")
		}
		rig.Host.Strike(boundarytest.Strike{Step: "tools/call refund", Kind: faults.Decline})
		assert.NoError(t, mcptest.Call(t.Context(), session, "refund", mcptest.Arguments{Job: "a", Key: "k"}), "what has happened cannot be declined")
		assert.NoError(t, session.Close(), "the wrapper ends as its server does")
	}
}

func TestOutsideASearchItOnlyPassesBytes(t *testing.T) {
	t.Parallel()
	cmd := wrapped(t.Context(), nil, "sh", "-c", "cat; echo log >&2; exit 7")
	cmd.Stdin = strings.NewReader("not \x00 JSON")
	output, _ := cmd.CombinedOutput()
	assert.Equal(t, "not \x00 JSONlog\n", string(output))
	assert.Equal(t, 7, cmd.ProcessState.ExitCode())

	_, err := mcp.Wrap(t.Context(), []string{"no-such-server"}, nil, nil, nil)
	assert.ErrorContains(t, err, "no-such-server")
}

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

// pong is a server that answers every line, and then fails.
var pong = []string{"sh", "-c", `while read -r line; do echo '{"jsonrpc":"2.0","id":1,"result":{}}'; done; exit 7`}

func TestTheRunIsFoundThroughAnAncestor(t *testing.T) {
	t.Parallel()
	rig := boundarytest.Open(t, mcp.NewStdio())
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `env -u ANCHOR_MCP "$@"; echo $?`, "sh", os.Args[0], "wrap"}, pong...)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), rig.Env...), strings.NewReader(ping+"\r\n")
	output, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, `{"jsonrpc":"2.0","id":1,"result":{}}`+"\n7\n", string(output))
	assert.Equal(t, []string{"ping"}, rig.Host.Names())
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	for line, cause := range map[string]string{
		"{oops":          "not one message",
		"[" + ping + "]": "batches are not read",
		`{"jsonrpc":"2.0","method":"tools/call"}`: "not one message",
		strings.Repeat(" ", 33<<20):               "more than 32 MiB",
	} {
		rig := boundarytest.Open(t, mcp.NewStdio())
		cmd := wrapped(t.Context(), rig.Env, pong...)
		cmd.Stdin = strings.NewReader(line + "\n")
		output, _ := cmd.Output()
		assert.Contains(t, rig.Run.Told()[0].Sentence, cause)
		assert.NotContains(t, string(output), "result", "the server must not see it")
		if len(line) < 1<<20 { // a connection that is cut with bytes unread may lose its last words
			assert.Contains(t, string(output), `"code":-32600`)
		}
	}
}

func TestAServerThatDiesInACallEndsTheSession(t *testing.T) {
	t.Parallel()
	rig := boundarytest.Open(t, mcp.NewStdio())
	cmd := wrapped(t.Context(), rig.Env, "sh", "-c", "read -r line; exit 3")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	fmt.Fprintln(stdin, ping)
	_, err = bufio.NewReader(stdout).ReadByte()
	require.ErrorIs(t, err, io.EOF)
	assert.EqualError(t, cmd.Wait(), "exit status 3")
	rig.AwaitQuiet(0)
}

func TestAnIDMayBeNamedForWhatTheToolMakes(t *testing.T) {
	t.Parallel()
	response, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":{"structuredContent":{"refund_id":"re_1","accountId":"ac_1"}}}`))
	for tool, want := range map[string]string{"refund": "re_1", "create_refund": "re_1", "createAccount": "ac_1", "credit_account": "", "raise_refund": ""} {
		call, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `"}}`))
		assert.Equal(t, want, call.Result(response).ID, tool)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"a *","arguments":{"job":[1]},"_meta":{"io.modelcontextprotocol/x":1}}}`),
		[]byte(`{"jsonrpc":"2.0","id":"a","result":{"structuredContent":{"id":1},"tools":[{"name":"b"}],"nextCursor":"c"}}`))
	f.Fuzz(func(t *testing.T, request, response []byte) {
		m, ok := mcp.Parse(request)
		if !ok || !m.IsRequest() {
			return
		}
		require.Regexp(t, `^[\w./-]+( [\w./-]+)?$`, m.Name())
		refusal, ok := mcp.Parse(m.Refusal("no"))
		require.True(t, ok && refusal.Answers(m))
		require.NotEmpty(t, m.Result(refusal).Err)
		answer, _ := mcp.Parse(response)
		m.Result(answer)
		new(mcp.Tools).Hints(m, func(list mcp.Message, text []byte) (mcp.Message, error) {
			require.True(t, list.IsRequest() && !bytes.ContainsRune(text, '\n'))
			return answer, nil
		})
	})
}
