//go:build linux && slow

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

func TestEachRowHolds(t *testing.T) {
	for _, subject := range subjects {
		t.Run(subject.name, func(t *testing.T) {
			if filepath.Base(subject.manifest) == "package.json" {
				if _, err := os.Stat(filepath.Join("..", subject.dir, "node_modules")); err != nil {
					dbtest.Unavailable(t, "node", "run npm ci in examples/"+subject.dir)
				}
			}
			if _, err := exec.LookPath("temporal"); err != nil && subject.name == temporal {
				dbtest.Unavailable(t, "temporal", "it is not on PATH (conda-forge: temporalio-cli)")
			}
			holdToPage(t, subject)
		})
	}
}

func TestTheReadmeTellsWhatHappensToCelery(t *testing.T) {
	clienttest.Program(t, "redis-server")
	s, err := newSurvey(t.Context(), "..", t.TempDir())
	require.NoError(t, err)
	output, _ := s.shell(t.Context(), "survey/celery", fmt.Sprintf("anchor replay 'v1 chaos redis=true serve=true submit=%[1]s+refunds.py+submit "+
		"arg=%[1]s arg=refunds.py arg=work arg=--fixed faults=kill-after:reply+to+BRPOP+celery'", clienttest.Python(t, "celery")))
	for line := range strings.Lines(guidetest.Blocks(t, "README.md", "text")[0]) {
		assert.Contains(t, string(output), strings.TrimLeft(line, " 0123456789"))
	}
	assert.NotContains(t, string(output), "escalated:", "it keeps no records, so it told nobody")
}

func TestCeleryLosesATaskWithoutAnchorToo(t *testing.T) {
	clienttest.Program(t, "redis-server")
	python := clienttest.Python(t, "celery")
	for fault, want := range map[string]string{"kill-at-pop": "The task is lost.", "kill-in-task": "The next worker ran the task."} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			script := exec.CommandContext(t.Context(), python, "celery/lose_a_task.py", fault)
			output, _ := script.CombinedOutput()
			assert.Contains(t, string(output), want)
		})
	}
}

func TestDBOSStrandsAWorkflowWithoutAnchorToo(t *testing.T) {
	for flag, want := range map[string]string{
		"--spare=false": guidetest.Blocks(t, pagePath, "text")[1],
		"--spare":       "The workflow is SUCCESS\n",
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			script := exec.CommandContext(t.Context(), "go", "-C", "../engines", "run", "./strand-dbos", flag)
			script.Env = append(script.Environ(), "DATABASE_URL="+dbtest.Database(t, dbtest.Postgres(t)))
			var log strings.Builder
			script.Stderr = &log
			output, err := script.Output()
			assert.Equal(t, want, string(output), log.String())
			assert.Equal(t, flag == "--spare", err == nil, "the exit status: %v", err)
		})
	}
}
