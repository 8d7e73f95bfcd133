package tempdir

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// abandoned makes a directory whose lock is free, as after its owner's death.
func abandoned(t *testing.T, parent, note string) string {
	d, err := create(parent, "test", note)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(d.Path, "data"), nil, 0o600))
	require.NoError(t, d.lock.Close())
	return d.Path
}

// asALaterProcess makes and removes a directory, as a process that has not swept yet.
func asALaterProcess(t *testing.T, parent string) {
	swept.Delete(parent)
	d, err := New(parent, "test")
	require.NoError(t, err)
	require.NoError(t, d.Remove())
	require.NoError(t, d.Remove())
	require.NoDirExists(t, d.Path)
}

func TestOnlyWhatIsProvablyAbandonedIsRemoved(t *testing.T) {
	parent := t.TempDir()
	rewritten := func(change func(*claim)) string {
		path := abandoned(t, parent, "")
		c := claimOn(path, "")
		change(&c)
		text, err := json.Marshal(c)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(path, claimFile), text, 0o600))
		return path
	}
	without := func(name string) string {
		path := abandoned(t, parent, "")
		require.NoError(t, os.Remove(filepath.Join(path, name)))
		return path
	}
	gone := abandoned(t, parent, "")
	inUse, err := New(parent, "test")
	require.NoError(t, err)
	kept := map[string]string{
		"in use":            inUse.Path,
		"a user's":          filepath.Join(parent, "anchor-scratch-17"),
		"a copy":            gone + "-copy",
		"another machine's": rewritten(func(c *claim) { c.Host += "-2" }),
		"a later release's": rewritten(func(c *claim) { c.Version++ }),
		"still being made":  without(claimFile),
		"without its lock":  without(lockFile),
		"a note":            abandoned(t, parent, "a schema"),
	}
	require.NoError(t, os.Mkdir(kept["a user's"], 0o700))
	require.NoError(t, os.CopyFS(kept["a copy"], os.DirFS(gone)))
	if os.Geteuid() == 0 {
		kept["another user's"] = abandoned(t, parent, "")
		require.NoError(t, os.Chown(kept["another user's"], 1, 1))
	}

	asALaterProcess(t, parent)
	assert.NoDirExists(t, gone)
	for what, path := range kept {
		assert.DirExists(t, path, what)
	}
	require.NoError(t, inUse.Remove())
}

func TestANoteStaysUntilItIsSettledOrVeryOld(t *testing.T) {
	parent := t.TempDir()
	settled, waiting, old := abandoned(t, parent, "settled"), abandoned(t, parent, "waiting"), abandoned(t, parent, "old")
	live, err := create(parent, "test", "live")
	require.NoError(t, err)
	for _, path := range []string{old, live.Path} {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-noteLifetime-time.Hour)))
	}

	var seen []string
	sweep(parent, func(note string) bool { seen = append(seen, note); return note == "settled" })
	assert.ElementsMatch(t, []string{"settled", "waiting", "old"}, seen)
	left, err := filepath.Glob(filepath.Join(parent, "*"))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{waiting, live.Path}, left, "%s was settled", settled)
	require.NoError(t, live.Remove())
}
