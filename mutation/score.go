package mutation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Score is what became of the mutants that [Gremlins] made in one package.
type Score struct {
	Package string
	Killed  int
	// Survivors are all the others that compile: those that passed, whether or not
	// a test reached them, and those that timed out.
	Survivors []Survivor
	// Uncompilable mutants count neither way.
	Uncompilable int
}

// Survivor is a mutant that no test failed on.
type Survivor struct {
	File         string
	Line, Column int
	// Code is the line with the mutant in it.
	Code     string
	TimedOut bool
}

func (s Survivor) String() string {
	text := fmt.Sprintf("%s:%d:%d: %s", s.File, s.Line, s.Column, strings.TrimSpace(s.Code))
	if s.TimedOut {
		text += " (timed out)"
	}
	return text
}

// Percent is the share of mutants that were killed. With none, it is 0.
func (s Score) Percent() float64 {
	return 100 * float64(s.Killed) / float64(max(1, s.Killed+len(s.Survivors)))
}

func (s Score) String() string {
	return fmt.Sprintf("%s: %d of %d mutants killed (%.1f%%); %d more do not compile",
		s.Package, s.Killed, s.Killed+len(s.Survivors), s.Percent(), s.Uncompilable)
}

// Excuse explains a survivor, which still counts against the score.
type Excuse struct {
	File string
	// Code is a piece of the survivor's line that includes the swapped operator,
	// so that an excuse outlives edits elsewhere in the file.
	Code string
	Why  string
}

func (e Excuse) covers(s Survivor) bool {
	if e.File != s.File || e.Why == "" {
		return false
	}
	for start := max(0, s.Column-len(e.Code)); start < min(s.Column, len(s.Code)); start++ {
		if strings.HasPrefix(s.Code[start:], e.Code) {
			return true
		}
	}
	return false
}

// Gate returns an error if fewer than minPercent of the mutants were killed, if
// a survivor has no excuse, or if an excuse has no survivor.
func (s Score) Gate(minPercent float64, excuses ...Excuse) error {
	var errs []error
	if s.Killed == 0 || s.Percent() < minPercent {
		errs = append(errs, fmt.Errorf("%s; the minimum is %g%%", s, minPercent))
	}
	for _, survivor := range s.Survivors {
		if !slices.ContainsFunc(excuses, func(e Excuse) bool { return e.covers(survivor) }) {
			errs = append(errs, fmt.Errorf("unexplained: %s", survivor))
		}
	}
	for _, e := range excuses {
		if !slices.ContainsFunc(s.Survivors, e.covers) {
			errs = append(errs, fmt.Errorf("the excuse for %q in %s fits no survivor", e.Code, e.File))
		}
	}
	return errors.Join(errs...)
}

// tally is a score that many goroutines add to.
type tally struct {
	mu sync.Mutex
	Score
}

// add counts a mutant by how its tests ended, and returns an outcome that it cannot count.
func (t *tally) add(mutant Survivor, outcome error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	mutant.TimedOut = errors.Is(outcome, ErrTimeout)
	switch {
	case errors.Is(outcome, errFailed):
		t.Killed++
	case errors.Is(outcome, ErrBuild):
		t.Uncompilable++
	case outcome == nil, errors.Is(outcome, ErrSurvived), mutant.TimedOut:
		t.Survivors = append(t.Survivors, mutant)
	default:
		return fmt.Errorf("%s: %w", mutant, outcome)
	}
	return nil
}

func (t *tally) sorted() Score {
	slices.SortFunc(t.Survivors, func(a, b Survivor) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Code, b.Code))
	})
	return t.Score
}
