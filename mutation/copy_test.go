//go:build unix

package mutation

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCopyHasWhatThePackagesTestsNeed(t *testing.T) {
	root, to := t.TempDir(), filepath.Join(t.TempDir(), "tree")
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"go.mod":      {Data: []byte("module shop\n")},
		"a/set-up.sh": {Data: []byte("#!/bin/sh\n"), Mode: 0o700},
		"a/a_test.go": {}, "a/b/b.go": {}, "a/b/b_test.go": {}, ".git/HEAD": {},
	}))
	require.NoError(t, os.Symlink(filepath.Join(root, "go.mod"), filepath.Join(root, "link")))
	require.NoError(t, copyModule(t.Context(), to, root, "a"))
	for name, want := range map[string]bool{"a/a_test.go": true, "a/b/b.go": true, "a/b/b_test.go": false, ".git": false, "link": false} {
		_, err := os.Lstat(filepath.Join(to, name))
		assert.Equal(t, want, err == nil, name)
	}
	_, err := exec.LookPath(filepath.Join(to, "a/set-up.sh"))
	assert.NoError(t, err, "a script stays executable")
}
