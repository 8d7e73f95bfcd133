package sqlite

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

func TestTheLogIsFoldedInAndStartsOverWhileTheStoreIsOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	store, err := Open(t.Context(), path)
	require.NoError(t, err)
	defer store.Close()
	sizesAfter := func(key byte, statements int) (file, log int64) {
		w := protocol.Write{Intent: protocol.Intent{Key: protocol.Key{key}}}
		for i := range statements {
			w.Deltas = append(w.Deltas, protocol.Delta{Resource: strconv.Itoa(i), Amount: 1})
		}
		_, err := store.Write(t.Context(), w)
		require.NoError(t, err)
		store.driver.running.Lock() // waits for the checkpoint, if there is one
		defer store.driver.running.Unlock()
		size := func(path string) int64 {
			info, err := os.Stat(path)
			require.NoError(t, err)
			return info.Size()
		}
		return size(path), size(path + "-wal")
	}

	before, _ := sizesAfter(1, 1)
	after, full := sizesAfter(2, foldEvery)
	assert.Greater(t, after, before)
	_, again := sizesAfter(3, 1)
	assert.Equal(t, full, again)
}
