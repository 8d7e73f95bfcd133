package verifiertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Name names a check.
type Name string

// The checks, in the order in which they run, each with the mistake that it catches.
const (
	FindsEffect     Name = "finds-effect"     // Unknown about an effect in plain sight
	FindsAbsence    Name = "finds-absence"    // Unknown where the guarantees prove absence
	ReadOnly        Name = "read-only"        // a verifier that writes
	Observation     Name = "observation"      // "the state exists" taken for "we caused it"
	NameMatch       Name = "name-match"       // a stranger's request on the same name taken for ours
	MarkerMatch     Name = "marker-match"     // another marker, or part of one, taken for ours
	InFlight        Name = "in-flight"        // a verdict before the declared bounds have passed
	LateLanding     Name = "late-landing"     // NotApplied about a request that then lands
	LaggingLog      Name = "lagging-log"      // NotApplied about an effect that does not show yet
	ExpiredEvidence Name = "expired-evidence" // NotApplied about an effect that no longer shows
	LaterPage       Name = "later-page"       // a read that stops early, or skips a page or an entry
	FailedEntry     Name = "failed-entry"     // a failed request's entry taken for the outcome
	ReadError       Name = "read-error"       // an error turned into a verdict
	EffectIDs       Name = "effect-ids"       // an action's one effect counted twice, or two counted once
)

// Status is how a check ended.
type Status string

const (
	// Passed means that the check ran and found nothing wrong.
	Passed Status = "pass"
	// Failed means that the verifier was wrong, or that the fake broke.
	Failed Status = "FAIL"
	// Untested means that a hook was missing or had no effect.
	Untested Status = "untested"
	// NotApplicable means that the target makes no claim for the check to test.
	NotApplicable Status = "n/a"
)

// Result is the outcome of one check.
type Result struct {
	Check  Name
	Status Status
	// Detail says why, with secrets masked. Of a check that passed, it says what a further hook would add, if anything.
	Detail string
}

// Report holds one result for each check.
type Report []Result

// Err joins the checks that failed or went untested. Name those that the API
// gives no way to test as mayBeUntested; their failures still count.
func (r Report) Err(mayBeUntested ...Name) error {
	var errs []error
	for _, result := range r {
		if result.Status == Failed || result.Status == Untested && !slices.Contains(mayBeUntested, result.Check) {
			errs = append(errs, fmt.Errorf("%s: %s: %s", result.Check, result.Status, result.Detail))
		}
	}
	return errors.Join(errs...)
}

// String lists every check, one a line.
func (r Report) String() string {
	var out strings.Builder
	for _, result := range r {
		fmt.Fprintln(&out, strings.TrimSpace(fmt.Sprintf("%-8s  %-16s  %s", result.Status, result.Check, result.Detail)))
	}
	return out.String()
}
