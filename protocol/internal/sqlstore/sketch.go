package sqlstore

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/anchor-harness/anchor/protocol"
)

// Sketch is the signs of a vector after a fixed random rotation. Two sketches
// differ in each bit with a chance of their vectors' angle over 180°, whatever
// the data, so sketches need no training. They are part of the stored format.
type Sketch [sketchBits / 8]byte

const sketchBits = protocol.Dimensions

// flips and a Hadamard transform, three times over, make the rotation. Fewer
// rounds leave sparse vectors, such as lexical ones, badly mixed.
var flips = func() (flips [3][sketchBits]float32) {
	for round := range flips {
		for i := range sketchBits {
			hash := sha256.Sum256([]byte{byte(round), byte(i / 256)})
			flips[round][i] = float32(1 - 2*int(hash[i%256/8]>>(i%8)&1))
		}
	}
	return flips
}()

// sketchOf sketches a valid vector. It only adds and changes signs, so every
// processor gives the same bits.
func sketchOf(vector protocol.Vector) (sketch Sketch) {
	v := [sketchBits]float32(vector)
	for round := range flips {
		mix(&v, &flips[round])
	}
	for i := range sketch {
		var signs uint32
		for _, value := range [8]float32(v[8*i:]) {
			signs = signs<<1 | math.Float32bits(value)>>31
		}
		sketch[i] = byte(signs)
	}
	return sketch
}

// mix flips signs and applies the Walsh-Hadamard transform, two levels to a pass.
func mix(v, flips *[sketchBits]float32) {
	for i := 0; i < sketchBits-3; i += 4 {
		v[i], v[i+1], v[i+2], v[i+3] = butterfly(v[i]*flips[i], v[i+1]*flips[i+1], v[i+2]*flips[i+2], v[i+3]*flips[i+3])
	}
	for step := 4; step < sketchBits; step *= 4 {
		for block := v[:]; len(block) > 0; block = block[4*step:] {
			a, b, c, d := block[:step], block[step:][:step], block[2*step:][:step], block[3*step:][:step]
			for i := range a {
				a[i], b[i], c[i], d[i] = butterfly(a[i], b[i], c[i], d[i])
			}
		}
	}
}

func butterfly(a, b, c, d float32) (w, x, y, z float32) {
	a, b, c, d = a+b, a-b, c+d, c-d
	return a + c, b + d, a - c, b - d
}

// Differs counts the bits in which two sketches differ.
func (s *Sketch) Differs(other *Sketch) (n int) {
	for i := 0; i < len(s); i += 8 {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(s[i:]) ^ binary.LittleEndian.Uint64(other[i:]))
	}
	return n
}

// reach is the most bits in which the sketches of vectors within this cosine
// distance differ, but for about one pair in a thousand at the very edge.
func reach(distance float64) int {
	const deviations = 3
	p := math.Acos(1-distance) / math.Pi
	return int(math.Ceil(sketchBits*p + deviations*math.Sqrt(sketchBits*p*(1-p))))
}
