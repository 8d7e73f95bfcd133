package chaos

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dataset"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// playInAnyOrder makes a run, and makes it again if it diverged only in what the order of its deliveries may rightly change.
func (s *search) playInAnyOrder(ctx context.Context, plan faults.Plan, from start) (*outcome, error) {
	o, err := s.play(ctx, plan, from)
	if err != nil || !slices.Contains(o.Violations(), check.Diverged) {
		return o, err
	}
	byAnswer := func(a, b faults.Delivery) int {
		return cmp.Compare(slices.Index(o.order, a.Job), slices.Index(o.order, b.Job))
	}
	if slices.IsSortedFunc(s.Deliveries, byAnswer) {
		return o, nil
	}
	reordered := slices.SortedStableFunc(slices.Values(s.Deliveries), byAnswer)
	accept, _ := s.orders.LoadOrStore(strings.Join(o.order, "\n"), sync.OnceValue(func() bool { return s.acceptOrder(ctx, reordered) }))
	if !accept.(func() bool)() {
		return o, nil
	}
	return s.play(ctx, plan, from)
}

// acceptOrder makes a clean run in this order, and accepts its ending if it differs only as running totals do.
func (s *search) acceptOrder(ctx context.Context, deliveries []faults.Delivery) bool {
	o, err := s.play(ctx, nil, start{deliveries: deliveries})
	if err != nil || o.Verdict != check.Pass {
		return false // the run with the fault has shown that already
	}
	// A running total is in a table that gains a row with each delivery. One whose rows are overwritten is not.
	single, err := s.play(ctx, nil, start{deliveries: deliveries[:1]})
	if err != nil {
		return false
	}
	var excuses []string
	for _, finding := range s.baseline.Compare(o.tables) {
		grows := rowCount(s.clean[0].tables, finding.Name)-rowCount(single.tables, finding.Name) >= len(deliveries)-1
		switch {
		case grows && likeRunningTotal(finding):
			excuses = append(excuses, finding.Name+" depends on the order of the deliveries, and was taken to hold a running total")
		case grows && marksStale(finding):
			excuses = append(excuses, finding.Name+" depends on the order of the deliveries, and was taken to pass over those that came too late")
		case s.mustBeSame(finding, o.tables):
			return false
		}
	}
	for _, excuse := range excuses {
		s.remarks.add(untested, excuse)
	}
	s.baseline.Accepts(o.tables)
	return len(excuses) > 0
}

func rowCount(tables []faults.Table, name string) (rows int) {
	for _, t := range tables {
		if dataset.Matches(name, t.Name, t.Within) {
			rows += len(t.Rows)
		}
	}
	return rows
}

// likeRunningTotal reports whether a table has the same rows, and several of them other values.
// An old event that overwrites a newer one changes one row, while a swap changes the totals of both.
// Rows that have only traded a flag or a status say that the wrong one is current.
func likeRunningTotal(finding check.Finding) bool {
	rows, onlyTraded := map[string]bool{}, true
	for _, d := range finding.Differences {
		traded := slices.ContainsFunc(finding.Differences, func(other check.Difference) bool { return other.Column == d.Column && other.Want == d.Got })
		if d.Column == "" || traded && isFlag(d.Got) && isFlag(d.Want) {
			return false
		}
		// Rows that have no key may as well be seen to have traded their ids.
		rows[d.Row], onlyTraded = true, onlyTraded && traded && d.Column == "id"
	}
	return len(rows) > 1 && !onlyTraded
}

func isFlag(value string) bool {
	return value == "0" || value == "1" || value != "null" && !strings.ContainsAny(value, "0123456789")
}

var (
	staleMark = regexp.MustCompile(`(?i)skip|ignor|stale|supersed|outdated|obsolete|out.of.order`)
	changeLog = regexp.MustCompile(`(?i)(activity|activities|history|timeline|transitions|changes)(\.\w+)?$`)
)

// marksStale reports whether a table only says that deliveries were passed over, or is a list of changes that lacks theirs.
func marksStale(finding check.Finding) bool {
	return !slices.ContainsFunc(finding.Differences, func(d check.Difference) bool {
		if d.Column == "" {
			return d.Got != "" || !changeLog.MatchString(finding.Name)
		}
		return !staleMark.MatchString(d.Got)
	})
}
