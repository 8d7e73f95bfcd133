package merge

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/anchor-harness/anchor/internal/textfile"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

const (
	version  = 1
	maxBytes = 256 << 20
)

// share is the report of one part of a search.
type share struct {
	path     string
	findings []report.Result
	// rest is the result for the runs without a finding, which holds the coverage.
	rest report.Result
	*report.Coverage
}

func read(path string) (share, error) {
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return share{}, err
	}
	s, err := decode(text)
	if err != nil {
		return share{}, fmt.Errorf("%s: %w", path, err)
	}
	s.path = path
	return s, nil
}

func decode(text []byte) (share, error) {
	var doc struct {
		Version int
		Results []report.Result
		Runs    []check.Run
	}
	// A field of the wrong type does not stop the decoder, so another version is known as such.
	err := json.Unmarshal(text, &doc)
	switch {
	case doc.Version != version && doc.Version != 0:
		return share{}, fmt.Errorf("the report has version %d, and this release reads %d", doc.Version, version)
	case len(text) == 0:
		return share{}, errors.New("it is empty; the search that was to write it may have stopped with an error")
	case err != nil:
		return share{}, fmt.Errorf("it is not the output of --json: %w", err)
	}
	n := len(doc.Results)
	if doc.Version == 0 || n == 0 || slices.ContainsFunc(doc.Results, func(r report.Result) bool { return r.Chaos == nil }) {
		return share{}, errors.New("it is not the output of chaos --json")
	}
	for i := range min(n, len(doc.Runs)) {
		doc.Results[i].Run = doc.Runs[i]
	}
	s := share{findings: doc.Results[:n-1], rest: doc.Results[n-1], Coverage: doc.Results[n-1].Chaos.Coverage}
	switch {
	case s.Coverage == nil:
		return share{}, errors.New("its search did not get past the clean runs; read that report by itself")
	case s.Shard == nil:
		return share{}, errors.New("its search ran without --shard")
	case s.Shard.Index < 1 || s.Shard.Index > s.Shard.Of:
		return share{}, fmt.Errorf("there is no share %d of %d", s.Shard.Index, s.Shard.Of)
	}
	for _, r := range doc.Results {
		if !slices.Contains([]check.Verdict{check.Pass, check.Fail, check.Inconclusive}, r.Verdict) {
			return share{}, fmt.Errorf("%q is not a verdict", r.Verdict)
		}
	}
	return s, nil
}

// checkWhole sorts the shares, and refuses any but each share of one search, once.
func checkWhole(shares []share) error {
	slices.SortStableFunc(shares, func(a, b share) int { return a.Shard.Index - b.Shard.Index })
	first := shares[0]
	for i, s := range shares[1:] {
		switch {
		case s.Shard.Of != first.Shard.Of:
			return fmt.Errorf("%s is one of %d shares, and %s one of %d", first.path, first.Shard.Of, s.path, s.Shard.Of)
		case s.Shard.Search != first.Shard.Search:
			return fmt.Errorf("%s and %s are shares of different searches: the command, its flags or its configuration differ", first.path, s.path)
		case s.Shard.Index == shares[i].Shard.Index:
			return fmt.Errorf("%s and %s are both share %d of %d", shares[i].path, s.path, s.Shard.Index, s.Shard.Of)
		}
	}
	if len(shares) == first.Shard.Of {
		return nil
	}
	missing := 1
	for missing <= len(shares) && shares[missing-1].Shard.Index == missing {
		missing++
	}
	return fmt.Errorf("share %d of %d is missing; there are reports of only %d", missing, first.Shard.Of, len(shares))
}
