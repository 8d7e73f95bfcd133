// Package mutation shows that tests notice when a guard is taken away.
//
// A guard [Mutant] is a named edit to real source, with the test that must then
// fail. It is applied by `go test -overlay`, so no file changes, and production
// code holds no switch for it. [Gremlins] swaps every operator in turn,
// and [Score.Gate] holds the result against a minimum.
package mutation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Mutant is a guard taken away, and the test that must notice.
type Mutant struct {
	Name  string
	Edits []Edit
	// Package holds the test, as `go test` takes it: "./protocol".
	Package string
	// Test is the whole name of one test or subtest: "TestRefund/lost reply".
	Test string
}

// Edit replaces text in a Go file, or in one that the build embeds. Old must
// occur exactly once.
type Edit struct {
	File     string
	Old, New string
}

// The reasons why a mutant is not killed. Only ErrSurvived says something about
// the test; the others mean that the experiment proved nothing.
var (
	ErrSurvived = errors.New("the test passes without its guard")
	ErrNoMatch  = errors.New("the edit does not fit the source")
	ErrBuild    = errors.New("the code does not compile")
	ErrTimeout  = errors.New("the test timed out")
	ErrNotRun   = errors.New("the test gave no verdict")
	ErrBaseline = errors.New("the test does not pass on the unchanged code")
)

// Runner runs guard mutants. The zero value is ready, and safe for concurrent use.
type Runner struct {
	// Dir is what files and packages are relative to. Default the current directory.
	Dir string
	// Flags are added to `go test`, such as "-tags=slow" or "-race".
	Flags []string
	// Timeout bounds each run of a test, without its build. Default 1 min.
	Timeout time.Duration

	// baselines holds a func() error for each package and test.
	baselines sync.Map
}

// Kill returns nil if the mutant's test passes as the code is, and fails with the edits.
func (r *Runner) Kill(ctx context.Context, m Mutant) error {
	if m.Package == "" || m.Test == "" {
		return errors.New("a mutant needs a Package and a Test")
	}
	files, err := r.apply(m.Edits)
	if err != nil {
		return err
	}
	baseline, _ := r.baselines.LoadOrStore([2]string{m.Package, m.Test}, sync.OnceValue(func() error {
		return r.test(context.WithoutCancel(ctx), m.Package, m.Test, nil)
	}))
	if err := baseline.(func() error)(); err != nil {
		return fmt.Errorf("%w: %w", ErrBaseline, err)
	}
	switch err := r.test(ctx, m.Package, m.Test, files); {
	case err == nil:
		return fmt.Errorf("%w: %s in %s", ErrSurvived, m.Test, m.Package)
	case errors.Is(err, errFailed):
		return r.compile(ctx, files)
	default:
		return err
	}
}

// Check runs each mutant as a parallel subtest, which fails unless it is killed.
func (r *Runner) Check(t *testing.T, mutants ...Mutant) {
	t.Helper()
	if len(mutants) == 0 {
		t.Error("there are no mutants to check")
	}
	for _, m := range mutants {
		t.Run(m.Name, func(t *testing.T) {
			t.Parallel()
			if err := r.Kill(t.Context(), m); err != nil {
				t.Error(err)
			}
		})
	}
}

// Fits returns [ErrNoMatch] unless each of the mutant's edits can be made. It
// runs nothing, so it is quick enough for every test run.
func (r *Runner) Fits(m Mutant) error {
	_, err := r.apply(m.Edits)
	return err
}

// apply returns the edited text of each file, by its absolute path.
func (r *Runner) apply(edits []Edit) (map[string]string, error) {
	if len(edits) == 0 {
		return nil, fmt.Errorf("%w: the mutant has no edits", ErrNoMatch)
	}
	files := map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join(r.Dir, e.File))
		if err != nil {
			return nil, err
		}
		text, edited := files[path]
		if !edited {
			raw, err := os.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrNoMatch, err)
			}
			// Go drops carriage returns from raw strings, so Old cannot be expected to have them.
			text = strings.ReplaceAll(string(raw), "\r\n", "\n")
		}
		if e.Old == e.New {
			return nil, fmt.Errorf("%w: the edit to %s changes nothing", ErrNoMatch, e.File)
		}
		if n := strings.Count(text, e.Old); n != 1 {
			return nil, fmt.Errorf("%w: %s has %q %d times, not once", ErrNoMatch, e.File, e.Old, n)
		}
		files[path] = strings.Replace(text, e.Old, e.New, 1)
	}
	return files, nil
}
