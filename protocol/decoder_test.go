package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADecodedValueSharesNothingWithTheNext(t *testing.T) {
	type (
		listed  struct{ Items []int }
		wrapped struct{ Inner [1]listed }
	)
	d := newDecoder[wrapped]()
	for range 2 {
		got, err := d.decode([]byte(`{"Inner":[{"Items":[1]}]}`))
		require.NoError(t, err)
		assert.Equal(t, []int{1}, got.Inner[0].Items)
		got.Inner[0].Items[0] = 2
	}
	assert.False(t, newDecoder[map[string]int]().shareable)
	assert.False(t, newDecoder[*int]().shareable)
	assert.False(t, newDecoder[any]().shareable)
	assert.False(t, newDecoder[time.Time]().shareable)
}

func TestADecoderRepeatsOnlyAGoodAnswerToTheSameText(t *testing.T) {
	d := newDecoder[struct{ A, B int }]()
	text := []byte(`{"A":1}`)
	_, err := d.decode(text)
	require.NoError(t, err)
	assert.Zero(t, testing.AllocsPerRun(1, func() { _, _ = d.decode(text) }))

	text[2] = 'B'
	got, err := d.decode(text)
	require.NoError(t, err)
	assert.Equal(t, struct{ A, B int }{B: 1}, got)
	for range 2 {
		_, err = d.decode([]byte(`{"A":"one"}`))
		require.Error(t, err)
	}
}
