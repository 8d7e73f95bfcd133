package protocol_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/protocol"
)

// The expected values were computed outside Go. They must never change.
func TestKeyDerivationIsFixed(t *testing.T) {
	assert.Equal(t, "2f8f14cae8d88d19df3646faa0f0ef65eefa5d726adee9cb238de6006434cdcd", key.String())
	assert.Equal(t, "anchor1_f6hrjsxi3cgrtxzwi35kb4hpmxxpuxlsnlpotszdrxtaazbuzxgq", key.Marker())

	r := newRig(t, provable)
	r.mustDo()
	assert.Equal(t, key.Marker(), r.sent[0].Marker)
	assert.Equal(t, key.Marker()+"-0", r.sent[0].ProviderKey)
}

func TestPartsCannotRunTogether(t *testing.T) {
	assert.NotEqual(t, protocol.NewKey("ab", "c", "d"), protocol.NewKey("a", "bc", "d"))
	assert.NotEqual(t, protocol.NewKey("a", "bc", "d"), protocol.NewKey("a", "b", "cd"))
}

func TestKeysAndMarkersRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := protocol.NewKey(rapid.String().Draw(t, "scope"), "kind", rapid.String().Draw(t, "id"))
		require.Regexp(t, `^[a-z][a-z0-9_]{59}$`, k.Marker())
		parsed, err := protocol.ParseMarker(k.Marker())
		require.NoError(t, err)
		require.Equal(t, k, parsed)

		text, err := json.Marshal(k)
		require.NoError(t, err)
		var decoded protocol.Key
		require.NoError(t, json.Unmarshal(text, &decoded))
		require.Equal(t, k, decoded)
	})
}

func TestNearlyAKeyIsRefused(t *testing.T) {
	marker := key.Marker()
	for _, text := range []string{"", marker[:59], marker + "a", marker + "\n", strings.TrimPrefix(marker, "anchor1_"), marker[:59] + "b"} {
		_, err := protocol.ParseMarker(text)
		assert.ErrorIs(t, err, protocol.ErrInvalid, text)
	}
	for _, text := range []string{"", key.String()[:62], key.String() + "00", "z" + key.String()[1:]} {
		_, err := protocol.ParseKey(text)
		assert.ErrorIs(t, err, protocol.ErrInvalid, text)
	}
}
