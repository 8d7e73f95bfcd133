package dataset

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
)

// A row without an equal is held against at most a window of others. All of a table's rows
// together get freeTries such tries, and triesPerRow more for each, which keeps the time linear.
const (
	window      = 200
	freeTries   = 5000
	triesPerRow = 2
)

// numbering holds, for each sheet with a counter, the clean run's number for each of this run's that differs from it.
type numbering map[string]map[string]string

var number = regexp.MustCompile(`\d+`)

// explains reports whether two texts differ only in numbers that a gap in some counter has moved.
func (n numbering) explains(want, got string) bool {
	if len(n) == 0 || !slices.Equal(number.Split(want, -1), number.Split(got, -1)) {
		return false
	}
	return slices.EqualFunc(number.FindAllString(want, -1), number.FindAllString(got, -1), func(w, g string) bool {
		for _, numbers := range n {
			if clean, moved := numbers[strings.TrimLeft(g, "0")]; moved && clean == strings.TrimLeft(w, "0") {
				return true
			}
		}
		return w == g
	})
}

// pair is a row of a clean run and the row that stands for it in this one. Either may be nil.
type pair struct{ want, got *row }

// pairing finds which of a sheet's rows belong together.
type pairing struct {
	*model
	// sheet is either run's, for its columns.
	sheet   *sheet
	numbers numbering

	// want and got are the rows that have no partner yet.
	want, got []*row
	// equal are known to be so, and the others may differ.
	equal, others []pair
}

func (p *pairing) run() {
	if slices.EqualFunc(p.want, p.got, func(w, g *row) bool { return w.serial == g.serial }) {
		p.equal = p.byHash(func(r *row) uint64 { return p.hash(r, true) + maphash.String(seed, r.serial) })
	}
	p.equal = append(p.equal, p.byHash(func(r *row) uint64 { return p.hash(r, true) })...)
	p.others = p.byHash(func(r *row) uint64 { return p.hash(r, false) })
	p.byScore(func(want, got *row) int {
		if slices.ContainsFunc(p.differences(want, got), func(d fieldDifference) bool { return !d.field.bookkeeping }) {
			return 0
		}
		return perfect
	})
	p.byScore(p.likeness)
	for _, r := range p.want {
		p.others = append(p.others, pair{want: r})
	}
	for _, r := range p.got {
		p.others = append(p.others, pair{got: r})
	}
}

// hash leaves out the bookkeeping and the terms, unless it is to be strict.
func (p *pairing) hash(r *row, strict bool) (sum uint64) {
	for i := range r.cells {
		if f := p.field(r.cells[i].field, p.sheet); f.precision != ignored && (strict || !f.bookkeeping && f.slack == 0) {
			sum += r.cells[i].hash()
		}
	}
	return sum
}

func (p *pairing) byHash(hash func(*row) uint64) (pairs []pair) {
	if len(p.want) == 0 || len(p.got) == 0 {
		return nil
	}
	waiting := make(map[uint64][]*row, len(p.want))
	for _, r := range p.want {
		h := hash(r)
		waiting[h] = append(waiting[h], r)
	}
	taken := make(map[*row]bool, len(p.want))
	p.got = slices.DeleteFunc(p.got, func(r *row) bool {
		h := hash(r)
		partners := waiting[h]
		if len(partners) > 0 {
			pairs, waiting[h], taken[partners[0]] = append(pairs, pair{partners[0], r}), partners[1:], true
		}
		return len(partners) > 0
	})
	p.want = slices.DeleteFunc(p.want, func(r *row) bool { return taken[r] })
	return pairs
}

// perfect is the score that no other beats.
const perfect = 1 << 30

// byScore pairs each row with the one nearby that scores highest, if any scores.
func (p *pairing) byScore(score func(want, got *row) int) {
	tries := freeTries
	p.want = slices.DeleteFunc(p.want, func(want *row) bool {
		best, highest := -1, 0
		tries += triesPerRow
		for i := 0; i < min(window, len(p.got)) && highest < perfect && tries > 0; i++ {
			tries--
			if s := score(want, p.got[i]); s > highest {
				best, highest = i, s
			}
		}
		if best < 0 {
			return false
		}
		p.others = append(p.others, pair{want, p.got[best]})
		copy(p.got[1:best+1], p.got[:best])
		p.got = p.got[1:]
		return true
	})
}

// likeness scores two rows that differ. It is 0 for rows that are about different things.
func (p *pairing) likeness(want, got *row) int {
	differences := p.differences(want, got)
	score := 0
	for _, d := range differences {
		if d.field.column.Key {
			return 0
		}
		score -= max(len(d.want), len(d.got))
	}
	score += len(want.cells)
	if want.serial == got.serial && want.serial != "" || want.place == got.place && len(p.want) == len(p.got) {
		score++
	}
	if score > 0 && len(differences) <= 1 && (want.serial == got.serial || want.place == got.place) {
		return perfect
	}
	return max(score, 0)
}

// fieldDifference holds the values of one field that only one of two rows has.
type fieldDifference struct {
	name      string
	field     *field
	want, got []cell
}

func (p *pairing) differences(want, got *row) []fieldDifference {
	var all []fieldDifference
	index := map[string]int{}
	surplus := map[[2]string]int{}
	for _, c := range want.cells {
		surplus[[2]string{c.field, c.pattern}]++
	}
	for _, c := range got.cells {
		surplus[[2]string{c.field, c.pattern}]--
	}
	for side, r := range []*row{want, got} {
		for _, c := range r.cells {
			key, sign := [2]string{c.field, c.pattern}, 1-2*side
			if surplus[key]*sign <= 0 {
				continue
			}
			surplus[key] -= sign
			if _, seen := index[c.field]; !seen {
				index[c.field], all = len(all), append(all, fieldDifference{name: c.field, field: p.field(c.field, p.sheet)})
			}
			if d := &all[index[c.field]]; r == want {
				d.want = append(d.want, c)
			} else {
				d.got = append(d.got, c)
			}
		}
	}
	for i := range all {
		d := &all[i]
		d.want = slices.DeleteFunc(d.want, func(w cell) bool {
			at := slices.IndexFunc(d.got[:min(window, len(d.got))], func(g cell) bool { return p.agree(d.field, w, g) })
			if at >= 0 {
				d.got[at] = d.got[0]
				d.got = d.got[1:]
			}
			return at >= 0
		})
	}
	return slices.DeleteFunc(all, func(d fieldDifference) bool { return d.field.precision == ignored || len(d.want)+len(d.got) == 0 })
}

// agree reports whether two values whose patterns differ are as good as equal.
func (p *pairing) agree(f *field, want, got cell) bool {
	if f.slack > 0 {
		w, wantOK := timeOf(want.text)
		g, gotOK := timeOf(got.text)
		return wantOK && gotOK && w.Sub(g).Abs() <= f.slack
	}
	// A bare number is taken for a quantity, unless its name says otherwise.
	mayHoldSerial := f.references == "" && len(p.numbers) > 0 && (f.identifies || strings.Trim(got.text, "0123456789.-") != "")
	if f.precision == exact && !mayHoldSerial {
		return false
	}
	// A random value may by chance be one that the clean runs have in another place.
	return fits(want.pattern, got.text, func(w, g string) bool { return mayHoldSerial && p.numbers.explains(w, g) })
}

// renumbering returns the clean run's serial number for each of this run's that differs from it.
func (p *pairing) renumbering() map[string]string {
	numbers := map[string]string{}
	for _, both := range slices.Concat(p.equal, p.others) {
		if both.want != nil && both.got != nil && both.want.serial != both.got.serial {
			numbers[both.got.serial] = both.want.serial
		}
	}
	return numbers
}
