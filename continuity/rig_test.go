package continuity

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// today is the day after the last entry in testdata.
var today = time.Date(2026, 3, 6, 12, 0, 0, 0, time.UTC)

var dialects = []string{"dialect-a", "dialect-b"}

// home is an agent directory under test.
type home struct {
	t   testing.TB
	dir string
}

func newHome(t testing.TB) home {
	h := home{t, filepath.Join(t.TempDir(), "agent")}
	_, err := Init(t.Context(), h.dir)
	require.NoError(t, err)
	return h
}

// sample copies a directory of testdata. Both hold the same two runs.
func sample(t testing.TB, dialect string) home {
	h := home{t, filepath.Join(t.TempDir(), "agent")}
	require.NoError(t, os.CopyFS(h.dir, os.DirFS(filepath.Join("testdata", dialect))))
	return h
}

func eachDialect(t *testing.T, test func(*testing.T, home)) {
	for _, dialect := range dialects {
		t.Run(dialect, func(t *testing.T) { test(t, sample(t, dialect)) })
	}
}

func (h home) path(name string) string { return filepath.Join(h.dir, name) }

func (h home) read(name string) string {
	data, err := os.ReadFile(h.path(name))
	require.NoError(h.t, err)
	return string(data)
}

func (h home) write(name, text string) {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o777))
	require.NoError(h.t, os.WriteFile(h.path(name), []byte(text), 0o666))
}

func (h home) add(name, text string) { h.write(name, h.read(name)+"\n"+text+"\n") }

func (h home) replace(name, old, text string) {
	require.Contains(h.t, h.read(name), old)
	h.write(name, strings.Replace(h.read(name), old, text, 1))
}

func (h home) remove(name string) { require.NoError(h.t, os.RemoveAll(h.path(name))) }

// contents returns every file that the user sees.
func (h home) contents() map[string]string {
	files := map[string]string{}
	require.NoError(h.t, fs.WalkDir(os.DirFS(h.dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.HasPrefix(name, stateDir) {
			files[name] = h.read(name)
		}
		return err
	}))
	return files
}

func (h home) load() *Agent {
	a, err := Load(h.t.Context(), h.dir)
	require.NoError(h.t, err)
	return a
}

func (h home) shutdown(c Closing) ShutdownReport {
	r, err := Shutdown(h.t.Context(), h.dir, c, today)
	require.NoError(h.t, err)
	return r
}

func (h home) snapshot() {
	_, err := TakeSnapshot(h.t.Context(), h.dir, today)
	require.NoError(h.t, err)
}

func (h home) health(o HealthOptions) HealthReport {
	o.Now = today
	return h.load().Health(h.t.Context(), o)
}

func did(text ...string) Closing { return Closing{Did: text} }

// apart makes an edit of each change.
func apart[E any](parse func(File) Part[E], changes ...change[E]) (edits []edit) {
	for _, c := range changes {
		edits = append(edits, checked(parse, []change[E]{c}))
	}
	return edits
}

// codes lists findings as "severity code".
func codes(r HealthReport) (list []string) {
	for _, f := range r.Findings {
		list = append(list, fmt.Sprint(f.Severity, " ", f.Code))
	}
	return list
}

// repeat numbers n copies of a format from first.
func repeat(format string, first, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+"\n", first+i)
	}
	return b.String()
}
