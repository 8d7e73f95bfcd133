//go:build unix && slow

package main

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

var guideCommand = regexp.MustCompile(`(?m)^(anchor .*?) +# exit (\d)$`)

// guideCommands returns the exit code of each command in the text that holds word.
func guideCommands(t *testing.T, text, word string) map[string]int {
	codes := map[string]int{}
	for _, match := range guideCommand.FindAllStringSubmatch(text, -1) {
		if strings.Contains(match[1], word) {
			codes[match[1]], _ = strconv.Atoi(match[2])
		}
	}
	require.NotEmpty(t, codes)
	return codes
}

func TestTheChaosGuidesPythonCommands(t *testing.T) {
	t.Parallel()
	tutorial := guidetest.Read(t, "docs/tutorial.md")
	commands := guideCommands(t, tutorial+guidetest.Read(t, "docs/chaos.md"), "python3")
	commands[regexp.MustCompile(`- run: (anchor .*)`).FindStringSubmatch(tutorial)[1]] = 0
	for line, code := range commands {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			typed(t, pythonExample(t), line, code)
		})
	}
}

func TestTheProtocolPassesUnderChaos(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output, err := guidetest.Go(t, guidetest.Root(), "build", "-o", filepath.Join(dir, "refund"), "./examples/protocol")
	require.NoError(t, err, output)
	for line, code := range guideCommands(t, guidetest.Read(t, "docs/chaos.md"), "./refund") {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			typed(t, dir, line, code)
		})
	}
	const records = " --records './refund records' -- ./refund"
	t.Run("with keys, nothing is escalated", func(t *testing.T) {
		t.Parallel()
		p := typed(t, dir, "anchor chaos --json --provider keyed --workers 2 --freeze 600ms"+records+" -keyed", 0)
		assert.Zero(t, p.results(t)[0].Escalations)
	})
	t.Run("a false promise of keys is found", func(t *testing.T) {
		t.Parallel()
		assert.Contains(t, typed(t, dir, "anchor chaos --scenario delay"+records+" -keyed", 1).stdout.String(), "FAIL: duplicate")
	})
	t.Run("on PostgreSQL", func(t *testing.T) {
		t.Parallel()
		typed(t, dir, "anchor chaos --workers 2 --freeze 600ms --db '"+dbtest.Postgres(t)+"'"+records, 0)
	})
}
