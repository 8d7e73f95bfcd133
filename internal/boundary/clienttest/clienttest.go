// Package clienttest finds the real programs and client libraries against which boundaries are tested.
// A test that lacks one is skipped, or fails if ANCHOR_REQUIRE names it.
package clienttest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// Program returns the path of the first of these that is on PATH.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	dbtest.Unavailable(t, names[0], "it is not on PATH")
	return ""
}

// Python returns an interpreter that has the module.
func Python(t testing.TB, module string) string {
	t.Helper()
	find := fmt.Sprintf("import importlib.util, sys; sys.exit(not importlib.util.find_spec(%q))", module)
	for _, python := range []string{"/usr/bin/python3", "python3"} { // only the first sees the system's packages
		if exec.Command(python, "-c", find).Run() == nil {
			return python
		}
	}
	dbtest.Unavailable(t, "python3-"+module, "python3 cannot import "+module)
	return ""
}

// NodePath returns the variable with which node finds the packages of testdata/package.json.
func NodePath(t testing.TB) string {
	t.Helper()
	return "NODE_PATH=" + NodeModules(t)
}

// NodeModules returns the directory that holds those packages.
func NodeModules(t testing.TB) string {
	t.Helper()
	Program(t, "node")
	_, here, _, _ := runtime.Caller(0)
	modules := filepath.Join(filepath.Dir(here), "testdata", "node_modules")
	if _, err := os.Stat(modules); err != nil {
		dbtest.Unavailable(t, "node-clients", "run npm ci in "+filepath.Dir(modules))
	}
	return modules
}

// Run returns what a command prints, and fails the test if the command does.
func Run(t testing.TB, env []string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// FreeAddress returns one on loopback at which nothing listens.
func FreeAddress(t testing.TB) string {
	address, err := freeport.Address()
	require.NoError(t, err)
	return address.String()
}

// toxiproxy is built when a benchmark asks for it, so that the module need not require it.
const toxiproxy = "github.com/Shopify/toxiproxy/v2/cmd/server@v2.11.0"

// Toxiproxy returns the address of a Toxiproxy with no toxics, in front of upstream.
func Toxiproxy(b *testing.B, upstream string) string {
	dir := b.TempDir()
	Run(b, []string{"GOBIN=" + dir}, "go", "install", toxiproxy)

	address, config := FreeAddress(b), filepath.Join(dir, "proxies.json")
	proxies := fmt.Appendf(nil, `[{"name": "server", "listen": %q, "upstream": %q}]`, address, upstream)
	require.NoError(b, os.WriteFile(config, proxies, 0o600))
	server := exec.CommandContext(b.Context(), filepath.Join(dir, "server"), "-host", "127.0.0.1", "-port", "0", "-config", config)
	require.NoError(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() })
	require.Eventually(b, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
	return address
}
