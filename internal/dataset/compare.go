package dataset

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// maxRounds is how long a chain of references is followed when serial numbers have moved.
const maxRounds = 5

// Compare returns a finding for each table that ended otherwise than in the clean runs.
// If there are several good endings, it takes the nearest.
func (b *Baseline) Compare(got []faults.Table) (findings []check.Finding) {
	b.mu.Lock()
	endings := b.endings
	b.mu.Unlock()

	var nearest []divergence
	for i, ending := range endings {
		found := b.compareTo(ending, gather(got, b.sheetOf))
		if i == 0 || slices.Compare(distance(found), distance(nearest)) < 0 {
			nearest = found
		}
		if len(nearest) == 0 {
			return nil
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range nearest {
		finding := d.finding()
		earlier, seen := b.excused[fingerprint(finding)]
		b.excused[fingerprint(finding)] = d.significant == 0 && (earlier || !seen)
		findings = append(findings, finding)
	}
	return findings
}

// Bookkeeping reports whether a finding from [Baseline.Compare] is only of the sort that
// a correct program leaves after a crash or a redelivery, such as a count of attempts.
func (b *Baseline) Bookkeeping(f check.Finding) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.excused[fingerprint(f)]
}

func fingerprint(f check.Finding) uint64 {
	return maphash.String(seed, fmt.Sprintf("%q %q %q", f.Violation, f.Name, f.Differences))
}

func distance(found []divergence) []int {
	significant, all := 0, 0
	for _, d := range found {
		significant, all = significant+d.significant, all+d.count
	}
	return []int{significant, all}
}

func (b *Baseline) compareTo(want, got map[string]*sheet) (found []divergence) {
	b.applyPatterns(got)
	numbers := numbering{}
	// Each round learns how serial numbers have moved, and the next reads the references in that light.
	for range maxRounds {
		found = nil
		moved := numbering{}
		rename(want, got, numbers)
		names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			some := cmp.Or(want[name], got[name])
			p := &pairing{model: b.model(some), sheet: some, numbers: numbers, want: slices.Clone(want[name].allRows()), got: slices.Clone(got[name].allRows())}
			if p.erratic {
				continue
			}
			p.followReferences()
			p.run()
			if renumbering := p.renumbering(); len(renumbering) > 0 {
				moved[name] = renumbering
				// A cursor stands at the last row, whichever that is.
				moved[name+" at its end"] = map[string]string{got[name].lastSerial(): want[name].lastSerial()}
			}
			if d := b.judge(p, want[name], got[name]); d.count > 0 {
				found = append(found, d)
			}
		}
		if maps.EqualFunc(moved, numbers, maps.Equal) {
			break
		}
		numbers = moved
	}
	return found
}

// rename gives a file or key that is named for a serial number the name that it has in a clean run.
func rename(want, got map[string]*sheet, numbers numbering) {
	if len(numbers) == 0 {
		return
	}
	for _, counter := range slices.Sorted(maps.Keys(numbers)) {
		renamed := map[string]*sheet{}
		for name, s := range got {
			clean := number.ReplaceAllStringFunc(s.name, func(n string) string { return cmp.Or(numbers[counter][n], n) })
			if name == s.name && want[clean] != nil {
				name = clean
			}
			renamed[name] = s
		}
		if len(renamed) == len(got) && lacking(want, renamed) < lacking(want, got) {
			clear(got)
			maps.Copy(got, renamed)
		}
	}
}

func lacking(want, got map[string]*sheet) (count int) {
	for name := range want {
		if got[name] == nil {
			count++
		}
	}
	return count
}

func (p *pairing) followReferences() {
	for _, r := range p.got {
		for i := range r.cells {
			c := &r.cells[i]
			if f := p.fields[c.field]; f != nil && f.references != "" {
				c.pattern = f.pattern(cmp.Or(p.numbers[f.references][c.text], c.text))
			}
		}
	}
}

// judge lists a sheet's differences, and tells those that matter from bookkeeping.
func (b *Baseline) judge(p *pairing, want, got *sheet) divergence {
	d := divergence{name: readable(p.sheet.name), missing: got == nil, extra: want == nil, rows: [2]int{len(want.allRows()), len(got.allRows())}}
	role := p.role
	// With nothing else to show what the program did, even a log is its work.
	if !b.substantial && (role == history || role == queue) {
		role = business
	}
	for _, both := range p.others {
		if both.want == nil || both.got == nil {
			d.add(role.excusesRow(both), func() check.Difference { return rowDifference(p, both) })
			continue
		}
		for _, field := range p.differences(both.want, both.got) {
			d.add(field.field.bookkeeping || role.excusesChange(field), func() check.Difference {
				return check.Difference{Row: label(p, both.got), Column: field.name, Got: values(field.got), Want: values(field.want)}
			})
		}
	}
	return d
}

func values(cells []cell) string {
	if len(cells) == 0 {
		return "null"
	}
	var texts []string
	for _, c := range cells[:min(len(cells), maxValue)] {
		texts = append(texts, cmp.Or(c.text, `""`))
	}
	return clip(strings.Join(texts, ", "), maxValue)
}
