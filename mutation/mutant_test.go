package mutation_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/mutation"
)

const tillTest = "TestTooMuchIsRefused"

func tillMutant(test, old, replacement string) mutation.Mutant {
	return mutation.Mutant{Package: ".", Test: test, Edits: []mutation.Edit{{File: "till.go", Old: old, New: replacement}}}
}

func noLimit(test string) mutation.Mutant { return tillMutant(test, "cents > left", "false") }

func TestOnlyTheNamedTestsOwnFailureIsAKill(t *testing.T) {
	runner := &mutation.Runner{Dir: "testdata/till"}
	inSQL := mutation.Mutant{Package: ".", Test: "TestTheStatementIsGuarded", Edits: []mutation.Edit{{File: "refund.sql", Old: " AND paid >= $2"}}}
	for name, tc := range map[string]struct {
		mutant mutation.Mutant
		want   error
	}{
		"a subtest":                {noLimit(tillTest + "/by one cent (1)"), nil},
		"an embedded file":         {inSQL, nil},
		"a sibling's failure":      {noLimit(tillTest + "/by one"), mutation.ErrSurvived},
		"no such test":             {noLimit("TestTooMuch"), mutation.ErrNotRun},
		"a skip":                   {noLimit("TestSkipped"), mutation.ErrNotRun},
		"the process ends":         {noLimit("TestEndsTheProcess"), mutation.ErrNotRun},
		"a test that always fails": {noLimit("TestBroken"), mutation.ErrBaseline},
		"a type error":             {tillMutant(tillTest, "cents > left", "cents"), mutation.ErrBuild},
		"a panic at start-up":      {tillMutant(tillTest, "// Till knows", "func init() { panic(0) }\n//"), mutation.ErrNotRun},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.ErrorIs(t, runner.Kill(t.Context(), tc.mutant), tc.want)
		})
	}
}

func TestAHangIsNoKill(t *testing.T) {
	t.Parallel()
	runner := &mutation.Runner{Dir: "testdata/till", Timeout: 3 * time.Second}
	hang := tillMutant(tillTest, "return errTooMuch", "select {}")
	err := runner.Kill(t.Context(), hang)
	require.ErrorIs(t, err, mutation.ErrTimeout)
	assert.NotErrorIs(t, err, mutation.ErrBaseline)
}

func TestAnEditMustFitExactlyOnce(t *testing.T) {
	runner := &mutation.Runner{Dir: "testdata/till"}
	gone := noLimit(tillTest)
	gone.Edits[0].File = "gone.go"
	for want, m := range map[string]mutation.Mutant{
		"0 times":         tillMutant(tillTest, "cents >= left", "false"),
		"3 times":         tillMutant(tillTest, "\treturn ", "\t_ = "),
		"changes nothing": tillMutant(tillTest, "cents > left", "cents > left"),
		"no edits":        {Package: ".", Test: tillTest},
		"gone.go":         gone,
	} {
		for _, err := range []error{runner.Fits(m), runner.Kill(t.Context(), m)} {
			assert.ErrorIs(t, err, mutation.ErrNoMatch)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.ErrorContains(t, runner.Kill(t.Context(), noLimit("")), "needs a Package and a Test")
}

// tillModule is the till as a module of its own, saved as on Windows, under a path with a space.
func tillModule(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "my shop")
	require.NoError(t, os.CopyFS(filepath.Join(dir, "till"), os.DirFS("testdata/till")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module shop\n\ngo 1.26\n"), 0o600))
	path := filepath.Join(dir, "till", "till.go")
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(source), "\n", "\r\n")), 0o600))
	return dir
}

func TestSeveralEditsInAnotherModuleLeaveItsFilesAlone(t *testing.T) {
	dir := tillModule(t)
	t.Setenv("TMPDIR", filepath.Join(dir, "till"))
	before, err := os.ReadFile(filepath.Join(dir, "till", "till.go"))
	require.NoError(t, err)

	runner := &mutation.Runner{Dir: dir}
	require.NoError(t, runner.Kill(t.Context(), mutation.Mutant{Package: "./till", Test: tillTest, Edits: []mutation.Edit{
		{File: "till/till.go", Old: "cents > left {\n\t\treturn", New: "never {\n\t\treturn"},
		{File: "till/till.go", Old: "// Till knows", New: "var never bool\n//"},
	}}))
	after, err := os.ReadFile(filepath.Join(dir, "till", "till.go"))
	require.NoError(t, err)
	assert.Equal(t, before, after)
	entries, err := os.ReadDir(filepath.Join(dir, "till"))
	require.NoError(t, err)
	assert.Len(t, entries, 3)
}

func TestWhatATestsChildProcessDoesIsNoKill(t *testing.T) {
	t.Parallel()
	dir := tillModule(t)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "outer"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "outer", "outer_test.go"), []byte(`package outer

import (
	"os/exec"
	"testing"
)

func TestBuilds(t *testing.T) {
	if exec.Command("go", "build", "../till").Run() != nil {
		t.Fail()
	}
}

func TestQuotes(t *testing.T) { t.Log("\n--- FAIL: TestQuotes (0.00s)") }
`), 0o600))

	runner := &mutation.Runner{Dir: dir}
	edits := []mutation.Edit{{File: "till/till.go", Old: "cents > left", New: "cents"}}
	assert.ErrorIs(t, runner.Kill(t.Context(), mutation.Mutant{Package: "./outer", Test: "TestBuilds", Edits: edits}), mutation.ErrBuild)
	assert.ErrorIs(t, runner.Kill(t.Context(), mutation.Mutant{Package: "./outer", Test: "TestQuotes", Edits: edits}), mutation.ErrSurvived)
}

func TestBuildTagsCountHoweverTheyAreSpelt(t *testing.T) {
	t.Parallel()
	dir := tillModule(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "till", "tagged.go"), []byte("//go:build slow\n\npackage till\n\nvar never bool\n"), 0o600))
	mutant := mutation.Mutant{Package: "./till", Test: tillTest, Edits: []mutation.Edit{{File: "till/till.go", Old: "cents > left", New: "never"}}}
	for _, flags := range []string{"-tags=slow", "--tags slow"} {
		runner := &mutation.Runner{Dir: dir, Flags: strings.Fields(flags)}
		assert.NoError(t, runner.Kill(t.Context(), mutant), flags)
	}
}
