package sqlstore

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// Stored sketches are compared with new ones, so a change needs a new schema version.
func TestSketchNeverChanges(t *testing.T) {
	vector := make(protocol.Vector, protocol.Dimensions)
	for i := range vector {
		vector[i] = float32(i*i%101-50) / 7
	}
	sketch := sketchOf(vector)
	assert.Equal(t, "7b1460b43fc5a669fbfa3bc623665d4020bf4377f400f9adc1a18f16ece916c2", fmt.Sprintf("%x", sha256.Sum256(sketch[:])))
}

// Vectors of two elements are the hardest to mix.
func TestSketchesDifferInProportionToTheAngle(t *testing.T) {
	const pairs = 400
	random := rand.New(rand.NewPCG(1, 2))
	for _, degrees := range []float64{5, 30, 60, 90, 150} {
		sin, cos := math.Sincos(degrees * math.Pi / 180)
		sum, beyond := 0, 0
		for range pairs {
			a, b := make(protocol.Vector, protocol.Dimensions), make(protocol.Vector, protocol.Dimensions)
			axes := random.Perm(protocol.Dimensions)
			a[axes[0]], b[axes[0]], b[axes[1]] = 1e18, float32(cos*1e-18), float32(sin*1e-18)
			x, y := sketchOf(a), sketchOf(b)
			bits := x.Differs(&y)
			if sum += bits; bits > reach(1-cos) {
				beyond++
			}
		}
		assert.InDelta(t, sketchBits*degrees/180, float64(sum)/pairs, 3, "mean at %v°", degrees)
		assert.LessOrEqual(t, beyond, 2, "pairs beyond reach at %v°", degrees)
	}
}

func TestSearchMeasuresOnlyWhatCouldBeNearer(t *testing.T) {
	const firstLimit = 300
	for name, c := range map[string]struct {
		// The first alike candidates have sketches within reach, and the last of them is nearest.
		size, alike          int
		shortlists, measured int
	}{
		"a small scope":         {100, 1, 1, 100},
		"a few alike":           {5000, 10, 1, FirstMeasured},
		"more than one round":   {5000, 200, 1, 200},
		"beyond the first list": {5000, 1000, 2, 1000},
		"all alike":             {2 * MaxMeasured, 2 * MaxMeasured, 2, MaxMeasured},
	} {
		shortlists, measured, nearest := 0, 0, min(c.alike, MaxMeasured)-1
		shortlist := func(limit int) Shortlist {
			return func(Sketch) ([]Candidate, error) {
				shortlists++
				list := make([]Candidate, min(limit, c.size))
				for i := range list {
					binary.BigEndian.PutUint32(list[i].Key[:], uint32(i))
					if list[i].Bits = 200; i >= c.alike {
						list[i].Bits = 500
					}
				}
				return list, nil
			}
		}
		matches, err := Search{
			Shortlists: []Shortlist{shortlist(firstLimit), shortlist(MaxMeasured)},
			Measure: func(keys [][]byte) (matches []protocol.Match, _ error) {
				measured += len(keys)
				for _, key := range keys {
					match := protocol.Match{Distance: 0.21}
					if int(binary.BigEndian.Uint32(key)) == nearest {
						match.Distance = 0.2
					}
					matches = append(matches, match)
				}
				return matches, nil
			},
		}.Run(protocol.Query{Vector: make(protocol.Vector, protocol.Dimensions), Limit: 1})
		require.NoError(t, err)
		assert.Equal(t, []protocol.Match{{Distance: 0.2}}, matches, name)
		assert.Equal(t, []int{c.shortlists, c.measured}, []int{shortlists, measured}, name)
	}
}

func BenchmarkSketch(b *testing.B) {
	vector, _ := protocol.Lexical{}.Embed(b.Context(), "refunded order 17")
	for b.Loop() {
		sketchOf(vector)
	}
}
