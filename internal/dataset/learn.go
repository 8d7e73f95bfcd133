package dataset

import (
	"cmp"
	"hash/maphash"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// Baseline is what a program's data should be at the end of a run. It is safe for concurrent use.
type Baseline struct {
	// fixed holds the names that every clean run has, and nameTokens the parts of names that they do.
	fixed      map[string]bool
	nameTokens vocabulary
	models     map[string]*model
	// substantial says that some table with rows is not bookkeeping.
	substantial bool

	mu sync.Mutex
	// endings are the clean run's sheets, and then those of others that are as good.
	endings []map[string]*sheet
	// excused holds whether each finding so far was only of bookkeeping, by its fingerprint.
	excused map[uint64]bool
}

// model says how one table is compared.
type model struct {
	// erratic says that clean runs disagree on its number of rows.
	erratic bool
	fields  map[string]*field
	role    role
}

// precision is how much of a value is compared.
type precision int

const (
	exact    precision = iota
	byTokens           // those that every clean run has
	presence           // only whether it is null
	ignored
)

type field struct {
	precision precision
	tokens    vocabulary
	column    faults.Column
	// references names the sheet whose serial numbers it holds, if that is known.
	references string
	// identifies says that it may hold such numbers, by its name.
	identifies  bool
	bookkeeping bool
	holdsDays   bool
	// slack is set for a time up to which something is granted, and is how far that may be from a clean run's.
	slack time.Duration
}

func newField(name string, columns []faults.Column) *field {
	f := &field{bookkeeping: isBookkeepingField(name), identifies: idWords.has(last(words(name)))}
	if i := slices.IndexFunc(columns, func(c faults.Column) bool { return c.Name == name }); i >= 0 {
		f.column = columns[i]
	}
	return f
}

var (
	idWords = setOf("id ref reference key number no seq sequence offset cursor position")
	// termWords name a time up to which something is granted. A doubled extension is a doubled credit.
	termWords = setOf("until through expire expiry expiration end renew renewal")
)

// field also serves for one that no clean run has.
func (m *model) field(name string, s *sheet) *field {
	if f := m.fields[name]; f != nil {
		return f
	}
	f := newField(name, s.columns)
	if f.column.Time {
		f.precision = presence
	}
	return f
}

func (f *field) pattern(text string) string {
	switch f.precision {
	case exact:
		return text
	case byTokens:
		return f.tokens.mask(text)
	default:
		return wildcard
	}
}

// Learn takes the data of three or more clean runs, whose clocks should be set apart.
func Learn(clean [][]faults.Table) *Baseline {
	now := time.Now()
	b := &Baseline{models: map[string]*model{}, excused: map[uint64]bool{}}
	b.learnNames(clean, now)
	runs := make([]map[string]*sheet, max(1, len(clean)))
	for i, tables := range clean {
		runs[i] = gather(tables, b.nameOf)
	}
	for _, run := range runs {
		for name, some := range run {
			if b.models[name] != nil {
				continue
			}
			sheets := make([]*sheet, len(runs))
			for i := range runs {
				sheets[i] = runs[i][name]
			}
			m := learnModel(some, sheets, now)
			m.role = roleOf(some)
			b.models[name] = m
			b.substantial = b.substantial || m.role == business && !m.erratic && len(some.rows) > 0 && m.fields[unreadColumn] == nil
		}
	}
	b.learnReferences(runs[0])
	b.endings = runs[:1:1]
	return b
}

func (b *Baseline) learnNames(clean [][]faults.Table, now time.Time) {
	seenIn, parts := map[string]int{}, make([][]string, len(clean))
	for run, tables := range clean {
		for _, t := range tables {
			name := fullName(t)
			if seenIn[name] == run {
				seenIn[name] = run + 1
			}
			for _, part := range token.FindAllString(strings.ReplaceAll(name, "/", " "), -1) {
				parts[run] = append(parts[run], part, leadingWord.FindString(part))
			}
		}
	}
	b.fixed, b.nameTokens = map[string]bool{}, commonTokens(parts, now)
	for name, count := range seenIn {
		b.fixed[name] = count == len(clean)
	}
}

// nameOf returns the table's name, without what is random in it. A table of a database has nothing random.
func (b *Baseline) nameOf(t faults.Table) string {
	if name := fullName(t); b.fixed[name] || isTemporary(name) {
		return name
	}
	if t.Within != "" {
		return b.maskName(t.Within) + ":" + t.Name
	}
	return b.maskName(t.Name)
}

// leadingWord keeps "receipt-7f3a" and "refund-91c2" apart.
var leadingWord = regexp.MustCompile(`^[A-Za-z]{2,}[-_]`)

func (b *Baseline) maskName(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = token.ReplaceAllStringFunc(part, func(t string) string {
			if b.nameTokens[t] {
				return t
			}
			if word := leadingWord.FindString(t); b.nameTokens[word] {
				return word + wildcard
			}
			return wildcard
		})
	}
	return joinWildcards(strings.Join(parts, "/"))
}

// place is where a field has a value.
type place struct {
	row  int
	cell *cell
}

// learnModel takes one sheet from each run. It goes through the fields, and gives each the
// greatest precision at which the clean runs still have the same rows, as far as those are known by then.
func learnModel(some *sheet, runs []*sheet, now time.Time) *model {
	m := &model{fields: map[string]*field{}}
	if slices.ContainsFunc(runs, func(s *sheet) bool { return len(s.allRows()) != len(some.rows) }) {
		m.erratic = true
		return m
	}
	var names []string
	places := map[string][][]place{}
	for run, s := range runs {
		for i, r := range s.allRows() {
			for j := range r.cells {
				name := r.cells[j].field
				if places[name] == nil {
					names, places[name], m.fields[name] = append(names, name), make([][]place, len(runs)), newField(name, s.columns)
				}
				places[name][run] = append(places[name][run], place{i, &r.cells[j]})
			}
		}
	}
	// If two fields cannot both be compared, the one that comes first stays.
	rank := func(name string) int {
		if f := m.fields[name]; f.bookkeeping || f.identifies || f.column.References != "" {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })

	hashes := make([][]uint64, len(runs))
	for run := range hashes {
		hashes[run] = make([]uint64, len(some.rows))
	}
	for _, name := range names {
		m.fields[name].learn(name, places[name], hashes, now)
	}
	return m
}

func (f *field) learn(name string, places [][]place, hashes [][]uint64, now time.Time) {
	texts := make([][]string, len(places))
	for run := range places {
		for _, p := range places[run] {
			texts[run] = append(texts[run], p.cell.text)
		}
	}
	f.holdsDays = holdsDays(texts)
	// A column of times may follow a server's clock, on which the clean runs agree.
	if !f.bookkeeping && termWords.hasAny(words(name)) && (f.column.Time || !agree(texts)) {
		if f.slack = slackOfTerms(texts, now); f.slack > 0 {
			return
		}
	}
	switch {
	case f.column.Serial, f.column.Time:
		f.precision = presence
	case slices.ContainsFunc(texts[0], func(text string) bool { return holdsClockReading(text, now) }):
		f.precision = byTokens
	}
	for ; f.precision < ignored; f.precision++ {
		if f.precision == byTokens {
			f.tokens = commonTokens(texts, now)
		}
		if f.extend(places, hashes) {
			return
		}
		f.tokens = nil
	}
}

// agree reports whether the runs have the same texts, in any order.
func agree(runs [][]string) bool {
	sums := make([]uint64, len(runs))
	for run, texts := range runs {
		for _, text := range texts {
			sums[run] += maphash.String(seed, text)
		}
	}
	return len(slices.Compact(sums)) == 1
}

// holdsDays reports whether a field's values change with the day alone, going by a last run that is on another.
func holdsDays(runs [][]string) bool {
	return len(runs) > 1 && !agree(runs) && agree(runs[:len(runs)-1]) && !slices.ContainsFunc(runs[0], moment.MatchString)
}

var moment = regexp.MustCompile(`\d:\d\d|\d{10}`)

// slackOfTerms takes each run's values of a field. It returns 0 unless they are times, some far from now, on which the runs roughly agree.
func slackOfTerms(runs [][]string, now time.Time) time.Duration {
	// A date moves if a search runs past midnight. One that is counted from now moves with the run's clock too.
	const dayOrSo = 36 * time.Hour
	times := make([][]time.Time, len(runs))
	for run, texts := range runs {
		for _, text := range texts {
			at, ok := timeOf(text)
			if !ok {
				return 0
			}
			times[run] = append(times[run], at)
		}
		slices.SortFunc(times[run], time.Time.Compare)
	}
	if !slices.ContainsFunc(times[0], func(at time.Time) bool { return at.Sub(now).Abs() >= clockRange }) {
		return 0
	}
	for _, slack := range []time.Duration{0, clockRange} {
		near := func(a, b time.Time) bool { return a.Sub(b).Abs() <= slack }
		if !slices.ContainsFunc(times, func(run []time.Time) bool { return !slices.EqualFunc(run, times[0], near) }) {
			return max(slack, dayOrSo)
		}
	}
	return 0
}

// extend adds the field to the hashes of the rows, if every run then still has the same ones.
func (f *field) extend(places [][]place, hashes [][]uint64) bool {
	changes := make([]uint64, len(places))
	for run := range places {
		for _, p := range places[run] {
			p.cell.pattern = f.pattern(p.cell.text)
			hash := &hashes[run][p.row]
			changes[run] -= maphash.Comparable(seed, *hash)
			*hash += p.cell.hash()
			changes[run] += maphash.Comparable(seed, *hash)
		}
	}
	if !slices.ContainsFunc(changes, func(c uint64) bool { return c != changes[0] }) {
		return true
	}
	for run := range places {
		for _, p := range places[run] {
			hashes[run][p.row] -= p.cell.hash()
		}
	}
	return false
}

var seed = maphash.MakeSeed()

func (c *cell) hash() uint64 { return maphash.Comparable(seed, [2]string{c.field, c.pattern}) }

// learnReferences finds the table to which each foreign key leads, and each column that is named like one.
func (b *Baseline) learnReferences(sheets map[string]*sheet) {
	counted := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(sheets)) {
		if slices.ContainsFunc(sheets[name].columns, func(c faults.Column) bool { return c.Serial }) {
			counted[strings.TrimSuffix(strings.Join(words(name[strings.LastIndexAny(name, ".:")+1:]), ""), "s")] = name
		}
	}
	for name, s := range sheets {
		for fieldName, f := range b.models[name].fields {
			parts := words(fieldName[strings.LastIndex(fieldName, ".")+1:])
			if f.column.References != "" {
				f.references = fullName(faults.Table{Name: f.column.References, Within: s.within})
			} else if last(parts) == "id" && len(parts) > 1 {
				f.references = counted[strings.Join(parts[:len(parts)-1], "")]
			}
			// Without the other table, nothing says where its gaps are.
			if f.column.References != "" && (sheets[f.references] == nil || b.models[f.references].erratic) {
				f.precision = max(f.precision, presence)
			}
		}
	}
	b.applyPatterns(sheets)
}

func (b *Baseline) model(s *sheet) *model {
	if m := b.models[s.name]; m != nil {
		return m
	}
	return &model{role: roleOf(s)}
}

func (b *Baseline) applyPatterns(sheets map[string]*sheet) {
	for _, s := range sheets {
		m := b.model(s)
		for _, r := range s.rows {
			for i := range r.cells {
				r.cells[i].pattern = m.field(r.cells[i].field, s).pattern(r.cells[i].text)
			}
		}
	}
}

// Accepts adds an ending that is as good as the clean one, such as that of the same jobs in another order.
func (b *Baseline) Accepts(alternative []faults.Table) {
	sheets := gather(alternative, b.sheetOf)
	b.applyPatterns(sheets)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endings = append(b.endings, sheets)
}

// sheetOf returns the name of the sheet for a table that was not learned from.
func (b *Baseline) sheetOf(t faults.Table) string {
	if name := b.nameOf(t); b.models[name] != nil {
		return name
	}
	return fullName(t)
}

// ByDay reports whether a finding is about data that is kept for each day, by its name or by one of its fields.
func (b *Baseline) ByDay(f check.Finding) bool {
	for name, m := range b.models {
		if readable(name) == f.Name {
			return strings.Contains(name, wildcard) || slices.ContainsFunc(slices.Collect(maps.Values(m.fields)), func(f *field) bool { return f.holdsDays })
		}
	}
	return true // no clean run has it
}

// Masked lists the tables and fields that are not compared, or only in part.
func (b *Baseline) Masked() (masked []string) {
	for name, m := range b.models {
		if m.erratic {
			masked = append(masked, readable(name))
		}
		for fieldName, f := range m.fields {
			if fieldName == unreadColumn {
				masked = append(masked, readable(name))
			} else if f.precision != exact {
				masked = append(masked, readable(name)+"."+fieldName)
			}
		}
	}
	slices.Sort(masked)
	return slices.Compact(masked)
}

func readable(pattern string) string { return strings.ReplaceAll(pattern, wildcard, "*") }
