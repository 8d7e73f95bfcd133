//go:build linux

package chaos_test

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// releasedCommit is what the searches are held against, unless ANCHOR_BENCH_BASE names another commit.
const releasedCommit = "2fe7c0f"

// BenchmarkSearch runs whole searches through the command line, with default flags, as this tree and as the released
// commit make them. A search that takes longer than its budget is cut short, and its plans then exceed its runs.
func BenchmarkSearch(b *testing.B) {
	dir, server := b.TempDir(), dbtest.Postgres(b)
	in := func(where string, command ...string) {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = where
		output, err := cmd.CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
	root := guidetest.Root()
	in(root, "sh", "-c", `mkdir "$0/base" && git archive "$1" | tar -xC "$0/base"`, dir, cmp.Or(os.Getenv("ANCHOR_BENCH_BASE"), releasedCommit))
	in(filepath.Join(dir, "base"), "go", "build", "-o", filepath.Join(dir, "released"), "./cmd/anchor")
	in(root, "go", "build", "-o", filepath.Join(dir, "now"), "./cmd/anchor")
	in(".", "go", "build", "-o", dir, "./testdata/small")
	const jobs = "CREATE TABLE jobs (job text PRIMARY KEY, status text);"
	require.NoError(b, os.WriteFile(filepath.Join(dir, "small.sql"), []byte(jobs), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "large.sql"),
		[]byte(jobs+"CREATE TABLE history AS SELECT n, repeat(md5(n::text), 30) AS text FROM generate_series(1, 450000) n"), 0o600))

	db := []string{"--db", server}
	for _, work := range []struct {
		name           string
		flags, command []string
	}{
		{"python", nil, []string{"python3", filepath.Join(root, "examples", "python", "refund_keyed.py")}},
		{"go", nil, []string{"./small"}},
		{"go-postgres", append(db, "--setup", "small.sql"), []string{"./small"}},
		{"500-MB", append(db, "--setup", "large.sql"), []string{"./small"}},
		{"1000-jobs", nil, subjectCommand("many-jobs", "1000", "unpaged")},
		{"1000-jobs-in-pages", nil, subjectCommand("many-jobs", "1000")},
		{"200-migrations", db, subjectCommand("long-start-up", "200")},
		{"two-faults", []string{"--faults", "2"}, subjectCommand("many-jobs", "3")},
		{"dbos", append(db, "--records", "./refund-dbos records"), []string{"./refund-dbos", "--fixed"}},
	} {
		for _, program := range []string{"now", "released"} {
			b.Run(work.name+"/"+program, func(b *testing.B) {
				if work.name == "dbos" {
					in(filepath.Join(root, "examples", "engines"), "go", "build", "-o", dir, "./refund-dbos")
				}
				args := slices.Concat([]string{"chaos", "--json", "--provider", "keyed", "--budget", "45s"}, work.flags, []string{"--"}, work.command)
				for b.Loop() {
					measure(b, dir, filepath.Join(dir, program), args)
				}
			})
		}
	}
}

func measure(b *testing.B, dir, program string, args []string) {
	search := exec.Command(program, args...)
	search.Dir, search.Stderr = dir, os.Stderr
	began := time.Now()
	output, _ := search.Output() // a search that is cut short exits 3
	wall, state := time.Since(began), search.ProcessState
	require.Contains(b, []int{report.ExitOK, report.ExitInconclusive}, state.ExitCode(), "%s", output)
	var printed struct{ Results []report.Result }
	require.NoError(b, json.Unmarshal(output, &printed))
	last := printed.Results[len(printed.Results)-1]
	if last.Chaos.Coverage != nil {
		b.ReportMetric(float64(last.Chaos.Coverage.Planned), "plans")
	}
	b.ReportMetric(float64(state.ExitCode()), "exit")
	b.ReportMetric(float64(last.Runs), "runs")
	b.ReportMetric(float64(last.Runs)/wall.Seconds(), "runs/s")
	b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
	b.ReportMetric(wall.Seconds(), "wall-s")
	b.ReportMetric(0, "ns/op")
}
