package sqlstore

import (
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/rules"
)

const (
	// FirstMeasured is how many vectors are read before any is ruled out, so a
	// scope up to this size is searched exactly.
	FirstMeasured = 128
	// MaxMeasured bounds the vectors that one recall reads.
	MaxMeasured = 20_000
)

// Candidate is a memory whose sketch differs from the query's in so many Bits.
type Candidate struct {
	Key  protocol.Key
	Bits int
}

// Shortlist returns, in order, the candidates with the fewest Bits among the unexpired
// memories of the query's scope and model: at least FirstMeasured, or else all.
type Shortlist func(Sketch) ([]Candidate, error)

// Search is recall in two steps, for engines with no vector index that is cheap to write.
type Search struct {
	// Shortlists are tried in turn until one is long enough. The last has up to MaxMeasured candidates.
	Shortlists []Shortlist
	// Measure returns at least the query's Limit nearest of these memories. It leaves
	// out any that has since expired or changed its model.
	Measure func(keys [][]byte) ([]protocol.Match, error)
}

// Run measures candidates until the rest are too far, by their sketches, to beat
// the matches at hand. Data that sketches cannot tell apart costs time, not accuracy.
func (s Search) Run(query protocol.Query) ([]protocol.Match, error) {
	var (
		sketch   = sketchOf(query.Vector)
		nearest  = rules.Nearest{Limit: query.Limit}
		within   = sketchBits
		measured = make(map[protocol.Key]bool)
	)
	for _, shortlist := range s.Shortlists {
		list, err := shortlist(sketch)
		if err != nil {
			return nil, err
		}
		complete := len(list) < FirstMeasured
		for len(list) > 0 && list[0].Bits <= within {
			var keys [][]byte
			for size := max(FirstMeasured, query.Limit, 4*len(measured)); len(keys) < size && len(list) > 0 && list[0].Bits <= within; list = list[1:] {
				if !measured[list[0].Key] {
					measured[list[0].Key], keys = true, append(keys, list[0].Key[:])
				}
			}
			matches, err := s.Measure(keys)
			if err != nil {
				return nil, err
			}
			for _, match := range matches {
				nearest.Offer(match)
			}
			if len(nearest.Matches) == query.Limit {
				within = reach(nearest.Matches[query.Limit-1].Distance)
			}
		}
		if complete || len(list) > 0 {
			break
		}
	}
	return nearest.Matches, nil
}

// MatchColumns is what [ScanMatch] reads first.
const MatchColumns = "key, text, created_at, expires_at"

// ScanMatch reads [MatchColumns], and one more column into last.
func ScanMatch(row protocol.Row, query protocol.Query, last any) (m protocol.Match, err error) {
	m.Scope, m.Model = query.Scope, query.Model
	err = row.Scan(KeyInto(&m.Key), &m.Text, timeInto(&m.CreatedAt), timeInto(&m.ExpiresAt), last)
	return m, err
}
