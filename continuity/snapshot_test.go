package continuity

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writeHistory gives runs 1 to n a snapshot of about this size each.
func (h home) writeHistory(n, size int) {
	snapshots := make([]Snapshot, n)
	for i := range snapshots {
		snapshots[i] = Snapshot{Version: formatVersion, Run: RunNumber(i + 1), Files: map[string]FileHash{strings.Repeat("x", size): {}}}
	}
	data, err := json.Marshal(snapshots)
	require.NoError(h.t, err)
	h.write(standardLayout.snapshots, string(data))
}

func TestLargeSnapshotsMakeRoomForNewOnes(t *testing.T) {
	for _, tc := range []struct{ had, size, kept int }{
		{keptSnapshots, 100, keptSnapshots},
		{12, historyBytes / 10, 10},
		{5, historyBytes / 2, leastSnapshots},
	} {
		h := newHome(t)
		h.writeHistory(tc.had, tc.size)
		require.Empty(t, h.shutdown(Closing{Run: tc.had + 1, Did: []string{"Rested"}}).Warnings)
		kept := h.load().history.snapshots
		require.Len(t, kept, tc.kept)
		assert.EqualValues(t, tc.had+1, kept[tc.kept-1].Run)
		assert.EqualValues(t, tc.had+2-tc.kept, kept[0].Run)
	}
}

func TestASnapshotNeverMakesItsFileTooLargeToRead(t *testing.T) {
	h := history{raw: []json.RawMessage{json.RawMessage(`"` + strings.Repeat("x", MaxFileBytes-10) + `"`)}}
	_, err := h.with(Snapshot{Files: map[string]FileHash{"mull.md": {}}})
	assert.ErrorContains(t, err, "limit of 64 MiB")
}
