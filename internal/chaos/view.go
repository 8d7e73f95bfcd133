package chaos

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dataset"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// view is what the harness sees when it looks at what the program has stored.
type view struct {
	records *records
	// unread is why the records or the data are missing.
	unread error
	// open describes the jobs that the program has not finished with.
	open []string
	// tables is kept for clean runs only.
	tables []faults.Table
	// broken holds what the user's checks found, and diverged the data that must be as in a clean run and is not.
	// differing is the data that is not, and need not be.
	broken, diverged, differing []check.Finding
}

// done reports whether more time could not improve on what was seen.
func (v view) done() bool {
	return v.unread == nil && len(v.open)+len(v.broken)+len(v.diverged) == 0
}

// look reads the records and the data, and runs the user's checks.
func (r *run) look() (v view) {
	if r.ctx.Err() != nil {
		return v
	}
	if r.Records != "" {
		if v.records, v.unread = r.readRecords(); v.unread != nil {
			return v
		}
	}
	var jobs matched
	r.locked(func() { jobs = r.match(v.records) })
	v.open = jobs.open()
	if r.Records != "" && r.Serve && len(jobs.Jobs) == 0 {
		v.open = []string{"the records hold no job"}
	}
	if v.broken, v.unread = r.runChecks(); v.unread != nil {
		return v
	}

	s := r.search
	endedAlike := s.baseline != nil && jobs.endedAs(s.clean[0].matched)
	if len(r.plan) > 0 && !endedAlike {
		return v
	}
	tables, err := r.snapshot()
	switch {
	case err != nil && (len(r.plan) == 0 && len(r.Same) == 0 && len(jobs.Ledger) > 0 || len(r.plan) > 0 && !s.judgesData()):
		s.remarks.add(untested, "the program's own data, which could not be read: "+err.Error())
	case err != nil:
		v.unread = fmt.Errorf("reading the program's data: %w", err)
	case len(r.plan) == 0:
		v.tables = tables
	default:
		for _, finding := range s.baseline.Compare(tables) {
			if s.mustBeSame(finding, tables) && !r.maySplitByDay(finding) {
				v.diverged = append(v.diverged, finding)
			} else {
				v.differing = append(v.differing, finding)
			}
		}
	}
	return v
}

// maySplitByDay reports whether the difference is in a table that may have a row for each day, after a script was restarted on the next.
func (r *run) maySplitByDay(finding check.Finding) bool {
	return !r.Serve && r.search.noEffects && slices.ContainsFunc(r.plan, func(f faults.Fault) bool { return f.Kind == faults.KillAfter && f.Params.Down > 0 }) &&
		r.search.baseline.ByDay(finding)
}

// snapshot returns all of the program's data.
func (r *run) snapshot() (tables []faults.Table, err error) {
	stores := []faults.Snapshotter{dataset.Files(append([]string{r.dir}, r.State...)...)}
	for _, instance := range r.instances {
		if store, ok := instance.(faults.Snapshotter); ok {
			stores = append(stores, store)
		}
	}
	for _, store := range stores {
		more, err := store.Snapshot(r.ctx)
		if err != nil {
			return nil, err
		}
		tables = append(tables, more...)
	}
	return tables, nil
}

// judgesData reports whether any difference in the data is a violation.
func (s *search) judgesData() bool { return len(s.Same) > 0 || s.noEffects && len(s.Checks) == 0 }

// mustBeSame reports whether a difference is a violation.
func (s *search) mustBeSame(finding check.Finding, got []faults.Table) bool {
	if len(s.Same) == 0 {
		return s.judgesData() && !s.isBookkeeping(finding)
	}
	return slices.ContainsFunc(s.Same, func(pattern string) bool {
		named := func(t faults.Table) bool { return t.Name == finding.Name && dataset.Matches(pattern, t.Name, t.Within) }
		return dataset.Matches(pattern, finding.Name, "") || slices.ContainsFunc(got, named) || slices.ContainsFunc(s.clean[0].tables, named)
	})
}

// draftSuffix is what mktemp and its like add to a file's name.
var draftSuffix = regexp.MustCompile(`^\.([\w-]{6}|\d{1,7}|[\w-]{9,36})$`)

// isBookkeeping reports whether a correct program may leave this difference, as it may the draft of a file that it replaces.
func (s *search) isBookkeeping(finding check.Finding) bool {
	clean, isDraft := s.clean[0].tables, false
	for _, t := range clean {
		if t.Name == finding.Name {
			return s.baseline.Bookkeeping(finding)
		}
		suffix, extends := strings.CutPrefix(strings.TrimPrefix(path.Base(finding.Name), "."), path.Base(t.Name))
		isDraft = isDraft || extends && draftSuffix.MatchString(suffix)
	}
	return isDraft || s.baseline.Bookkeeping(finding)
}

func (r *run) runChecks() (broken []check.Finding, err error) {
	for _, text := range r.Checks {
		printed, err := r.shell(command{what: "--check", text: text, env: r.readerEnv})
		exit, failed := errors.AsType[exitError](err)
		switch {
		case failed && !exit.hopeless():
			detail := strings.Join(report.LogTail(string(printed)), " | ")
			if detail == "" {
				detail = exit.Error()
			}
			broken = append(broken, check.Finding{Violation: check.Invariant, Name: text, Detail: detail})
		case err != nil:
			return nil, err
		}
	}
	return broken, nil
}

func (r *run) readRecords() (*records, error) {
	output, err := r.shell(command{what: "--records", text: r.Records, env: r.readerEnv})
	if err != nil {
		return nil, err
	}
	read, err := parseRecords(output)
	if err != nil {
		return nil, fmt.Errorf("--records: %w", err)
	}
	return &read, nil
}
