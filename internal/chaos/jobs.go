package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// job is what a run did for one name.
type job struct {
	name string
	// kinds are those of its standing effects, in order. The last one completes it.
	kinds []string
	// withdrawn are the kinds of the effects that it undid, such as a reservation.
	withdrawn []string
	// want is above 1 for a name that a boundary guessed, and that different requests go by.
	want int
	// terms are those of its standing effects, less what differs between the clean runs.
	terms terms
	// random says that the name differs from run to run.
	random bool
	// firstAt is when it first had an effect.
	firstAt time.Duration
}

// expectation is the jobs that every run must do. It is empty until they are discovered.
type expectation []job

// seenJobs returns every job that a run asked for, recorded or was declared to have.
func seenJobs(declared map[string]int, done *ledger, read *records) []job {
	var jobs []job
	index := map[string]int{}
	add := func(names []string) {
		for _, name := range names {
			if _, ok := index[name]; !ok {
				index[name], jobs = len(jobs), append(jobs, job{name: name})
			}
		}
	}
	add(done.asked)
	if read != nil {
		add(read.jobs)
	}
	add(slices.Sorted(maps.Keys(declared)))

	distinct := map[[2]string]bool{}
	for _, e := range done.effects {
		i, known := index[e.Job]
		if e.Foreign || !known {
			continue
		}
		j := &jobs[i]
		j.firstAt = cmp.Or(j.firstAt, e.at)
		if e.state == provider.Cancelled {
			j.withdrawn = append(j.withdrawn, e.Kind)
			continue
		}
		if e.standing() {
			j.terms.all = append(j.terms.all, termOf(e))
		}
		if !slices.Contains(j.kinds, e.Kind) {
			j.kinds = append(j.kinds, e.Kind)
		}
		if request := [2]string{e.Job, e.Request}; e.Guessed && !distinct[request] {
			distinct[request] = true
			j.want++
		}
	}
	return jobs
}

// matched is a run's jobs, ledger and records, as the checker takes them.
type matched struct {
	check.Run
	// seen holds the jobs that the run itself showed.
	seen []job
	// implied says that there are no records, and that each job was taken to be done.
	implied bool
	// declared holds the jobs that need no effect and no record.
	declared map[string]int
	declined bool
}

// newJobAfter is how far the clock must have moved for a job with a new name to be a new job, such as the next day's.
const newJobAfter = time.Minute

// match holds the run against the expected jobs, or against its own while there are none. The lock is held.
func (r *run) match(read *records) matched {
	s := r.search
	m := matched{seen: seenJobs(r.Jobs, &r.ledger, read), implied: read == nil, declared: r.Jobs, declined: r.ledger.declines > 0}
	m.Want, m.Unjudged = map[string]int{}, map[string]bool{}
	m.JudgedOnData = s.noEffects || s.clean == nil && len(r.ledger.asked) == 0
	jobs, newJobs := m.seen, []job(nil)
	if s.clean != nil {
		jobs, newJobs = s.expected.rename(m.seen, read)
	}
	if s.randomNames {
		newJobs = nil // a name that is new at each start is no sign of a new job
	}
	seenKinds := map[string][]string{}
	for _, j := range m.seen {
		seenKinds[j.name] = j.kinds
	}

	// apart holds the kinds of a job's effects that go on an account of their own.
	apart := map[[2]string]string{}
	setApart := func(name, kind string) string {
		apart[[2]string{name, kind}] = fmt.Sprintf("%s (%s)", name, kind)
		return apart[[2]string{name, kind}]
	}
	for _, j := range jobs {
		status := history.Done
		if read != nil {
			status = read.status[j.name]
		}
		want, ok := r.Jobs[j.name]
		if !ok && !m.JudgedOnData {
			want = max(1, j.want)
		}
		// A job that had no effect in the clean run is held to its count, whatever the kind.
		kinds := j.kinds
		if len(kinds) == 0 {
			kinds = seenKinds[j.name]
		}
		if len(kinds) == 0 {
			kinds = []string{"effect"}
		}
		m.add(j.name, kinds[len(kinds)-1], want, status)
		// A job that is done needs each of its earlier steps too, and one that
		// failed may leave none standing, so those become jobs.
		for _, kind := range kinds[:len(kinds)-1] {
			if status == history.Done || status == history.Failed && slices.Contains(seenKinds[j.name], kind) {
				m.add(setApart(j.name, kind), kind, want, status)
			}
		}
		// To do it again in another way is to do what nobody asked for.
		for _, kind := range seenKinds[j.name] {
			if slices.Contains(kinds, kind) || slices.Contains(j.withdrawn, kind) {
				continue
			}
			if name := setApart(j.name, kind); s.laterKinds[kind] {
				m.add(name, kind, 1, history.Silent)
				m.Unjudged[name] = true
			}
		}
	}
	for _, j := range newJobs {
		m.add(j.name, j.kinds[len(j.kinds)-1], max(1, j.want), history.Silent)
		m.Unjudged[j.name] = true
	}

	strays := strayEffects(jobs, r.ledger.effects)
	for i := range r.ledger.effects {
		e := r.ledger.entry(i)
		e.Job = cmp.Or(strays[e.ID], apart[[2]string{e.Job, e.Kind}], e.Job)
		m.Ledger = append(m.Ledger, e)
	}
	for _, name := range r.ledger.undoneTwice {
		m.Found = append(m.Found, check.Finding{Violation: check.Duplicate, Job: name, Detail: name + " was undone more often than it was done"})
	}
	return m
}

func (m *matched) add(id, kind string, want int, status history.Status) {
	m.Jobs = append(m.Jobs, subject.Job{ID: id, Kind: kind})
	m.Records.Jobs = append(m.Records.Jobs, subject.Record{Status: status})
	if want != 1 {
		m.Want[id] = want
	}
}

// rename returns the expected jobs, the random ones under the names that this run gave them. A name beyond those is
// a new job if it came much later. Otherwise nobody asked for it: the checker reports its effects, and here it is
// kept only if the records say done without one.
func (x expectation) rename(seen []job, read *records) (jobs, newJobs []job) {
	jobs = slices.Clone(x)
	fixed := map[string]bool{}
	for _, j := range jobs {
		fixed[j.name] = !j.random
	}
	var acted, others []job
	for _, j := range seen {
		switch {
		case fixed[j.name]:
		case len(j.kinds) > 0:
			acted = append(acted, j)
		default:
			others = append(others, j)
		}
	}
	for i := range jobs {
		switch {
		case !jobs[i].random:
		case len(acted) > 0:
			jobs[i].name, acted = acted[0].name, acted[1:]
		case len(others) > 0:
			jobs[i].name, others = others[0].name, others[1:]
		}
	}
	for _, j := range others {
		if read != nil && read.status[j.name] == history.Done && len(j.withdrawn) == 0 {
			jobs = append(jobs, j)
		}
	}
	return jobs, slices.DeleteFunc(acted, func(j job) bool { return j.firstAt < newJobAfter })
}

// loosen stops expecting the names and terms that another clean run did not have.
func (x expectation) loosen(other []job) {
	byName := map[string]terms{}
	for _, j := range other {
		byName[j.name] = j.terms
	}
	for i := range x {
		j := &x[i]
		others, named := byName[j.name]
		j.random = j.random || !named
		j.terms.loosen(others)
	}
}

// unfinished returns the positions of the jobs that the program has not finished with. Without records, those are the ones that lack an effect.
func (m *matched) unfinished() (positions []int) {
	standing := map[[2]string]int{}
	for _, e := range m.Ledger {
		if !e.Foreign && e.State == provider.Standing {
			standing[[2]string{e.Job, e.Kind}]++
		}
	}
	for i, record := range m.Records.Jobs {
		j := m.Jobs[i]
		want, special := m.Want[j.ID]
		if !special {
			want = 1
		}
		_, declared := m.declared[j.ID]
		switch status := record.Status; {
		case m.Unjudged[j.ID]:
		case m.implied && status == history.Done && standing[[2]string{j.ID, j.Kind}] < want,
			status == history.Pending,
			status == history.Silent && (!declared || want > 0):
			positions = append(positions, i)
		}
	}
	return positions
}

// open describes the unfinished jobs.
func (m *matched) open() (open []string) {
	for _, i := range m.unfinished() {
		state := "is " + cmp.Or(string(m.Records.Jobs[i].Status), "missing from the records")
		if m.implied {
			state = "lacks an effect"
		}
		open = append(open, m.Jobs[i].ID+" "+state)
	}
	return open
}

// excuse keeps the checker from holding these jobs' outcomes against the program. Their effects still count.
func (m *matched) excuse(positions ...int) {
	for _, i := range positions {
		record := &m.Records.Jobs[i]
		m.Unjudged[m.Jobs[i].ID] = record.Status != history.Unknown // an escalation is still counted
		if m.implied {
			record.Status = history.Silent
		}
	}
}

// endedAs reports whether the jobs ended as in the clean run, so that the data should have too.
func (m *matched) endedAs(clean matched) bool {
	return !m.declined && len(m.unfinished()) == 0 &&
		slices.EqualFunc(m.Records.Jobs, clean.Records.Jobs, func(a, b subject.Record) bool { return a.Status == b.Status })
}
