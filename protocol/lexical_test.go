package protocol_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/protocol"
)

func embed(t *testing.T, text string) protocol.Vector {
	vector, err := protocol.Lexical{}.Embed(t.Context(), text)
	require.NoError(t, err)
	return vector
}

func dot(a, b protocol.Vector) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestEveryTextHasAUnitVector(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		vector := embed(t, string(rapid.SliceOf(rapid.Byte()).Draw(rt, "bytes"))+rapid.String().Draw(rt, "text"))
		require.NoError(rt, vector.Validate())
		require.InDelta(rt, 1, dot(vector, vector), 1e-5)
	})
}

func TestLexicalFollowsSpellingAndNotMeaning(t *testing.T) {
	disk := embed(t, "disk full")
	assert.InDelta(t, 1, dot(disk, embed(t, "FULL, disk!")), 1e-6)
	assert.Greater(t, dot(disk, embed(t, "disks filled")), 0.15)
	assert.Less(t, dot(disk, embed(t, "out of storage")), 0.1)
}

// Stored vectors are compared with new ones, so a change here needs a new model name.
func TestLexicalIsFixed(t *testing.T) {
	sum := sha256.Sum256(fmt.Append(nil, embed(t, "Größe 42: node-7 is out of disk")))
	assert.Equal(t, "anchor-lexical-1 e2331120edde789b", fmt.Sprintf("%s %x", protocol.Lexical{}.Model(), sum[:8]))
}

func TestVectorsWithoutADirectionAreRefused(t *testing.T) {
	with := func(i int, value float64) protocol.Vector {
		v := make(protocol.Vector, protocol.Dimensions)
		v[i] = float32(value)
		return v
	}
	for _, v := range []protocol.Vector{nil, {1}, with(0, 0), with(1, math.NaN()), with(2, math.Inf(-1)), with(1023, 1e30), with(3, 1e-30)} {
		assert.ErrorIs(t, v.Validate(), protocol.ErrInvalid)
	}
	for i := range 4 {
		assert.NoError(t, with(i, -1).Validate())
	}
}
