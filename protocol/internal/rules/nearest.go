package rules

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// Expired reports whether a memory may no longer be recalled.
func Expired(m *protocol.Memory, now time.Time) bool {
	return !m.ExpiresAt.IsZero() && !m.ExpiresAt.After(now)
}

// Distance is the cosine distance between two valid vectors.
func Distance(a, b protocol.Vector) float64 {
	var dot, aa, bb float64
	for i, value := range a {
		x, y := float64(value), float64(b[i])
		dot, aa, bb = dot+x*y, aa+x*x, bb+y*y
	}
	return min(2, max(0, 1-dot/math.Sqrt(aa*bb)))
}

// Nearest keeps the Limit nearest of the matches that it is offered.
type Nearest struct {
	Limit int
	// Matches is ordered by distance, then key.
	Matches []protocol.Match
}

// Offer keeps the match, without its vector, if it is among the nearest so far.
func (n *Nearest) Offer(match protocol.Match) {
	at, _ := slices.BinarySearchFunc(n.Matches, match, func(a, b protocol.Match) int {
		return cmp.Or(cmp.Compare(a.Distance, b.Distance), bytes.Compare(a.Key[:], b.Key[:]))
	})
	if at < n.Limit {
		match.Vector = nil
		n.Matches = slices.Insert(n.Matches[:min(len(n.Matches), n.Limit-1)], at, match)
	}
}
