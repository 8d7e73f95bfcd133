//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// echo serves one connection, slowly, and then gives the lines that it got.
func echo(listener net.Listener) <-chan []string {
	got := make(chan []string, 1)
	go func() {
		var lines []string
		defer func() { got <- lines }()
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for scanner := bufio.NewScanner(conn); scanner.Scan(); {
			lines = append(lines, scanner.Text())
			time.Sleep(20 * time.Millisecond)
			fmt.Fprintln(conn, scanner.Text())
		}
	}()
	return got
}

func TestASendToALocalServerIsAStepThatCanBeCut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fault   faults.Kind
		network string
		heard   string
		arrived []string
	}{
		{faults.None, "tcp", "a\nb\nc", []string{"a", "b", "c"}},
		{faults.LoseRequest, "tcp", "a\nECONNRESET\nECONNRESET", []string{"a"}},
		{faults.LoseReply, "tcp", "a\nECONNRESET\nECONNRESET", []string{"a", "b"}},
		{faults.LoseReply, "unix", "a\nECONNRESET\nECONNRESET", []string{"a", "b"}},
	} {
		address := "127.0.0.1:0"
		if c.network == "unix" {
			address = filepath.Join(t.TempDir(), "s")
		}
		listener := listen(t, c.network, address)
		arrived := echo(listener)
		r := newRun(t, tracer.Config{})
		r.strike(c.fault, "send to local server 1", 2)
		assert.Equal(t, c.heard, r.output(python(t, testdata(t, "client.py"), listener.Addr().String(), "a", "b", "c")...))
		assert.Equal(t, c.arrived, <-arrived)
		assert.Equal(t, []string{listener.Addr().String()}, r.seen(tracer.LocalServer))
		assert.Zero(t, r.Offset(), "the clock stands while a reply is owed")
	}
}

func TestAServerOfTheRunsOwnHasNoSteps(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	assert.Equal(t, "1 1", r.output(python(t, "-c", `
import socket
for family, address in ((socket.AF_UNIX, "s"), (socket.AF_INET, ("127.0.0.1", 0))):
    server, client = socket.create_server(address, family=family), socket.socket(family)
    client.connect(server.getsockname())
    client.send(b"x")
print(*(s.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) for s in (client, server.accept()[0])))`)...))
	assert.Empty(t, r.told())
	assert.Empty(t, r.seen(tracer.LocalServer))
}

// outside is an address off loopback that the test gives to its own network namespace.
var outside = netip.MustParseAddr("192.0.2.1")

// isolated reports true inside a network namespace of the test's own. Outside one, it runs the test again in one.
func isolated(t *testing.T) bool {
	const variable = "ANCHOR_TEST_ISOLATED"
	if os.Getenv(variable) == "" {
		t.Parallel()
		newRun(t, tracer.Config{})
		python(t)
		cmd := exec.Command(self(t)[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		if cmd.Process == nil {
			dbtest.Unavailable(t, "netns", err.Error())
		}
		require.NoError(t, err, string(output))
		require.NotContains(t, string(output), "no tests to run")
		return false
	}

	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.Zero(t, i.Flags&net.FlagUp, "this is not a fresh namespace")
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(fd)
	up, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	up.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up))
	alias, err := unix.NewIfreq("lo:1")
	require.NoError(t, err)
	require.NoError(t, alias.SetInet4Addr(outside.AsSlice()))
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
	return true
}

func listenUDP(t *testing.T, port uint16) *net.UDPConn {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(outside, port)))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestNothingLeavesLoopbackUnlessAllowed(t *testing.T) {
	if !isolated(t) {
		return
	}
	const port, ways = 8443, 8
	address := netip.AddrPortFrom(outside, port).String()
	stream, datagrams := listen(t, "tcp", address).(*net.TCPListener), listenUDP(t, port)
	command := python(t, testdata(t, "escapes.py"), outside.String(), strconv.Itoa(port))

	r := newRun(t, tracer.Config{})
	output := r.output(command...)
	assert.Equal(t, ways, strings.Count(output, "refused"), output)
	assert.Equal(t, []string{address}, r.seen(tracer.Refused))
	require.NoError(t, stream.SetDeadline(time.Now().Add(20*time.Millisecond)))
	_, err := stream.Accept()
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, datagrams.SetDeadline(time.Now().Add(20*time.Millisecond)))
	_, err = datagrams.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)

	r = newRun(t, tracer.Config{Allowed: func(a netip.Addr) bool { return a == outside }})
	output = r.output(command...)
	assert.Equal(t, ways, strings.Count(output, "got out"), output)
	assert.Empty(t, r.seen(tracer.Refused))
	assert.Empty(t, r.told())
}

// lookUp sends DNS queries to the address in its argument.
const lookUp = `
import socket, sys
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.connect((sys.argv[1], 53))
for host in ("api.example", "api.example.search.domain", socket.gethostname(), "allowed.example"):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in host.split("."))
    try:
        s.send(b"id\1\0\0\1" + bytes(6) + labels + b"\0\0\1\0\1")
    except ConnectionRefusedError:
        pass`

func TestALookupIsNamedEvenWithNoRouteToTheNameServer(t *testing.T) {
	if !isolated(t) {
		return
	}
	r := newRun(t, tracer.Config{})
	r.output(python(t, "-c", lookUp, "198.51.100.1")...)
	assert.Equal(t, []string{"api.example", "allowed.example"}, r.seen(tracer.Refused))
}

func TestARefusedLookupNamesItsHost(t *testing.T) {
	if !isolated(t) {
		return
	}
	server := listenUDP(t, 53)
	r := newRun(t, tracer.Config{AllowedName: func(host string) bool { return host == "allowed.example" }})
	r.output(python(t, "-c", lookUp, outside.String())...)
	assert.Equal(t, []string{"api.example"}, r.seen(tracer.Refused))
	query := make([]byte, 512)
	require.NoError(t, server.SetDeadline(time.Now().Add(patience)))
	_, err := server.Read(query)
	require.NoError(t, err)
	assert.Contains(t, string(query), "allowed")
}

// A socket cannot be borrowed from a process whose main thread has ended, as it cannot in many containers.
func TestASocketThatCannotBeBorrowedSendsAtOnceToo(t *testing.T) {
	t.Parallel()
	r := newRun(t, tracer.Config{})
	assert.Equal(t, "1", r.output(python(t, "-c", `
import ctypes, os, socket, threading
def connect():
    while ") Z " not in open("/proc/self/stat").read():
        os.sched_yield()
    server = socket.create_server(("127.0.0.1", 0))
    print(socket.create_connection(server.getsockname()).getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
    os._exit(0)
threading.Thread(target=connect).start()
ctypes.CDLL(None).pthread_exit(None)`)...))
}
