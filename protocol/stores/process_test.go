package stores_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/stores"
)

const childTarget = "ANCHOR_STORES_TEST_CHILD"

func TestMain(m *testing.M) {
	target := os.Getenv(childTarget)
	if target == "" {
		os.Exit(m.Run())
	}
	if err := writeAsChild(target, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// writeAsChild waits for its input to close, opens the store, and prints the number
// of each write in its range that it wins.
func writeAsChild(target, from, to string) error {
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	ctx := context.Background()
	db, err := stores.Open(ctx, target)
	if err != nil {
		return err
	}
	defer db.Close()
	first, _ := strconv.Atoi(from)
	last, _ := strconv.Atoi(to)
	for i := first; i <= last; i++ {
		w := memoryWrite(i, gaussian(i))
		w.Deltas = []protocol.Delta{{Resource: "count", Amount: 1}}
		if _, err := db.Write(ctx, w); err == nil {
			fmt.Println(i)
		} else if err != protocol.ErrStale { //nolint:errorlint // anything more is a failure
			return err
		}
	}
	return nil
}

type child struct {
	*exec.Cmd
	start  io.Closer
	output *bufio.Scanner
	stderr strings.Builder
}

func newChild(t *testing.T, target string, first, last int) *child {
	t.Helper()
	c := &child{Cmd: exec.CommandContext(t.Context(), os.Args[0], strconv.Itoa(first), strconv.Itoa(last))}
	// The race detector would otherwise sleep a second at each exit.
	c.Env, c.Stderr = append(os.Environ(), childTarget+"="+target, "GORACE=atexit_sleep_ms=0"), &c.stderr
	output, err := c.StdoutPipe()
	require.NoError(t, err)
	c.start, err = c.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	c.output = bufio.NewScanner(output)
	require.True(t, c.output.Scan(), "the child did not start")
	return c
}

func count(t *testing.T, db protocol.Store) int {
	t.Helper()
	state, err := db.State(t.Context(), "shop", "count")
	require.NoError(t, err)
	return int(state.Total)
}

func TestManyProcessesStartOnAnEmptyDatabase(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		target, children := dbtest.Scratch(t, server), make([]*child, 24)
		for i := range children {
			children[i] = newChild(t, target, 1, 5)
		}
		for _, c := range children {
			require.NoError(t, c.start.Close())
		}
		var won []string
		for _, c := range children {
			for c.output.Scan() {
				won = append(won, c.output.Text())
			}
			assert.NoError(t, c.Wait(), &c.stderr)
		}
		assert.ElementsMatch(t, []string{"1", "2", "3", "4", "5"}, won)
		assert.Equal(t, 5, count(t, enginetest.Open(t, target)))
	})
}

func TestAcknowledgedWritesOutliveAKilledProcess(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		target := dbtest.Scratch(t, server)
		c := newChild(t, target, 1, 1<<30)
		require.NoError(t, c.start.Close())
		acknowledged := 0
		for c.output.Scan() {
			if acknowledged++; acknowledged == 20 {
				require.NoError(t, c.Process.Kill())
			}
		}
		require.Error(t, c.Wait())
		require.GreaterOrEqual(t, acknowledged, 20, &c.stderr)

		db := enginetest.Open(t, target)
		// The write that was under way may have landed, or may still. This settles it.
		w := memoryWrite(acknowledged+1, gaussian(0))
		w.Deltas = []protocol.Delta{{Resource: "count", Amount: 1}}
		if _, err := db.Write(t.Context(), w); err != nil {
			require.ErrorIs(t, err, protocol.ErrStale)
		}
		assert.Equal(t, acknowledged+1, count(t, db))
		for i := 1; i <= acknowledged+1; i++ {
			_, err := db.Memory(t.Context(), memoryWrite(i, nil).Intent.Key)
			assert.NoError(t, err, "memory %d", i)
		}
	})
}
