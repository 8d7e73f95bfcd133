package chaos

import (
	"cmp"
	"context"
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
	var totals []string
	for _, finding := range s.baseline.Compare(o.tables) {
		if likeRunningTotal(finding) && rowCount(o.tables, finding.Name)-rowCount(single.tables, finding.Name) >= len(deliveries)-1 {
			totals = append(totals, finding.Name)
		} else if s.mustBeSame(finding, o.tables) {
			return false
		}
	}
	for _, table := range totals {
		s.remarks.add(untested, table+" depends on the order of the deliveries, and was taken to hold a running total")
	}
	s.baseline.Accepts(o.tables)
	return len(totals) > 0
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
func likeRunningTotal(finding check.Finding) bool {
	rows := map[string]bool{}
	for _, d := range finding.Differences {
		if d.Column == "" {
			return false
		}
		rows[d.Row] = true
	}
	return len(rows) > 1
}
