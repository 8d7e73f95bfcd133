package activity

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func becomesQuiet(t *testing.T, tracker *Tracker, waiting int) {
	t.Helper()
	require.Eventually(t, func() bool { return tracker.Quiet(waiting) }, time.Minute, 100*time.Microsecond)
}

func TestItIsNeverQuietBetweenARequestAndItsReply(t *testing.T) {
	var tracker Tracker
	listener, err := tracker.Listen()
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()

	for range 200 {
		client, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		raw, err := client.(*net.TCPConn).SyscallConn()
		require.NoError(t, err)
		for range 3 {
			_, err = client.Write([]byte("x"))
			require.NoError(t, err)
			for !tracker.Quiet(0) {
				continue
			}
			require.True(t, tracker.newSocket(raw).readable(), "it was quiet before the reply was sent")
			_, err = client.Read(make([]byte, 1))
			require.NoError(t, err)
		}
		require.NoError(t, client.Close())
	}
}

func TestWorkThatTheRunnerKeepsWaitingIsExcused(t *testing.T) {
	var tracker Tracker
	done := tracker.Busy()
	require.False(t, tracker.Quiet(0))
	becomesQuiet(t, &tracker, 1)
	done()
	done()
	becomesQuiet(t, &tracker, 0)
	defer tracker.Busy()()
	require.False(t, tracker.Quiet(0))
}
