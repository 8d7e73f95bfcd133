package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func TestContainerMistakesAreNamed(t *testing.T) {
	t.Parallel()
	requireOneLine(t, anchor(t, 2, "compare", "--scenario", "kill-database"), "use --db postgres or --db cockroach")

	// None of these may pass for the name of a SQLite file.
	for _, db := range []string{"cockroach", "CockroachDB", "postgresql"} {
		p := newProgram(t, "compare", "--db", db)
		p.Env = append(p.Env, "ANCHOR_COCKROACH_IMAGE=No Such Image", "ANCHOR_POSTGRES_IMAGE=No Such Image")
		require.NoError(t, p.Start())
		p.requireEnd(t, 2)
		requireOneLine(t, p, "start No Such Image in a container")
	}
}

func TestContainerCommandsOfTheGuide(t *testing.T) {
	guide, err := os.ReadFile("../../docs/databases.md")
	require.NoError(t, err)
	commands := regexp.MustCompile(`(?m)^anchor (compare --db (postgres|cockroach)( .*)?)$`).FindAllStringSubmatch(string(guide), -1)
	require.Len(t, commands, 3)
	for _, command := range commands {
		t.Run(command[1], func(t *testing.T) {
			dbtest.NeedImage(t, command[2])
			text := anchor(t, 0, strings.Fields(command[1])...).stdout.String()
			assert.Regexp(t, `kill-database.* pass 24 effects`, text)
		})
	}
}

// container returns the name that the program has given to its keeper, or "".
func (p *program) container() string {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte("TMPDIR="+p.tmp+"\x00")) {
			if name := regexp.MustCompile(`ANCHOR_CONTAINER_KEEPER=([^\x00]+)`).FindSubmatch(env); name != nil {
				return string(name[1])
			}
		}
	}
	return ""
}

func TestContainerIsGoneAfterCtrlC(t *testing.T) {
	dbtest.NeedImage(t, "postgres")
	docker, err := testcontainers.NewDockerClientWithOpts(t.Context())
	require.NoError(t, err)
	defer docker.Close()

	// The server is starting when it is first seen to be running.
	for _, state := range []string{"running", "paused"} {
		p := newProgram(t, "compare", "--db", "postgres", "--scenario", "pause-database")
		require.NoError(t, p.Start())
		var name string
		require.Eventually(t, func() bool { name = p.container(); return name != "" }, time.Minute, 10*time.Millisecond)
		require.Eventually(t, func() bool {
			c, err := docker.ContainerInspect(t.Context(), name, client.ContainerInspectOptions{})
			return err == nil && string(c.Container.State.Status) == state
		}, 2*time.Minute, 10*time.Millisecond)

		require.NoError(t, p.Process.Signal(os.Interrupt))
		p.requireEnd(t, 130)
		requireOneLine(t, p, "interrupted")
		_, err := docker.ContainerInspect(t.Context(), name, client.ContainerInspectOptions{})
		assert.ErrorContains(t, err, "No such container", state)
		left, _ := p.processes()
		assert.Zero(t, left, state)
	}
}
