package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// job is what a clean run did for one name.
type job struct {
	name string
	// kinds are those of its standing effects, in order. The last one completes it.
	kinds []string
	// random says that the name differs from run to run.
	random bool
}

// expectation is the jobs that every run must do. It is empty until they are discovered.
type expectation struct {
	jobs []job
	// requests holds the first request for each job that had one.
	requests []provider.Request
}

// seenJobs returns every job that a run asked for, recorded or was declared to have.
func seenJobs(declared map[string]int, effects []provider.Effect, asked []provider.Request, read *records) []job {
	var jobs []job
	index := map[string]int{}
	add := func(name string) {
		if _, ok := index[name]; !ok {
			index[name], jobs = len(jobs), append(jobs, job{name: name})
		}
	}
	for _, request := range asked {
		add(request.Job)
	}
	if read != nil {
		for _, name := range read.jobs {
			add(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		add(name)
	}
	for _, e := range effects {
		if e.Foreign || e.State == provider.Cancelled {
			continue
		}
		if j := &jobs[index[e.Job]]; !slices.Contains(j.kinds, e.Kind) {
			j.kinds = append(j.kinds, e.Kind)
		}
	}
	return jobs
}

// matched is a run's jobs, ledger and records, as the checker takes them.
type matched struct {
	check.Run
	// seen holds the jobs that the run itself showed.
	seen []job
}

// match holds a run against the expected jobs, or against its own while there
// are none. Without records, each job is done.
func (x *expectation) match(declared map[string]int, effects []provider.Effect, asked []provider.Request, read *records) matched {
	m := matched{seen: seenJobs(declared, effects, asked, read)}
	m.Want = maps.Clone(declared)
	jobs := m.seen
	if len(x.jobs) > 0 {
		jobs = x.rename(m.seen, read)
	}
	seenKinds := map[string][]string{}
	for _, j := range m.seen {
		seenKinds[j.name] = j.kinds
	}

	steps := map[[2]string]string{}
	add := func(id, kind string, status history.Status) {
		m.Jobs = append(m.Jobs, subject.Job{ID: id, Kind: kind})
		m.Records.Jobs = append(m.Records.Jobs, subject.Record{Status: status})
	}
	for _, j := range jobs {
		status := history.Done
		if read != nil {
			status = read.status[j.name]
		}
		// A job that should have no effect is held to that, whatever the kind.
		kinds := j.kinds
		if len(kinds) == 0 {
			kinds = seenKinds[j.name]
		}
		if len(kinds) == 0 {
			kinds = []string{defaultKind}
		}
		add(j.name, kinds[len(kinds)-1], status)
		if status != history.Done {
			continue
		}
		// A job that is done needs each of its earlier steps too, so those become jobs.
		for _, kind := range kinds[:len(kinds)-1] {
			id := fmt.Sprintf("%s (%s)", j.name, kind)
			steps[[2]string{j.name, kind}] = id
			if add(id, kind, status); declared[j.name] > 1 {
				m.Want[id] = declared[j.name]
			}
		}
	}
	m.Ledger = slices.Clone(effects)
	for i := range m.Ledger {
		e := &m.Ledger[i]
		e.Job = cmp.Or(steps[[2]string{e.Job, e.Kind}], e.Job)
	}
	return m
}

// rename returns the expected jobs, the random ones under the names that this
// run gave them. A name beyond those is a job that nobody asked for: the checker
// reports its effects, and here it is kept only if the records say done without one.
func (x *expectation) rename(seen []job, read *records) []job {
	jobs := slices.Clone(x.jobs)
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
		if read != nil && read.status[j.name] == history.Done {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// compare marks the jobs whose names another clean run did not have.
func (x *expectation) compare(other []job) {
	names := map[string]bool{}
	for _, j := range other {
		names[j.name] = true
	}
	for i := range x.jobs {
		x.jobs[i].random = x.jobs[i].random || !names[x.jobs[i].name]
	}
}

// openJobs describes the jobs that the subject has not finished with.
func openJobs(run check.Run) (open []string) {
	for i, record := range run.Records.Jobs {
		id := run.Jobs[i].ID
		if want, declared := run.Want[id]; !record.Status.Settled() && (record.Status == history.Pending || !declared || want > 0) {
			open = append(open, id+" is "+cmp.Or(string(record.Status), "missing from the records"))
		}
	}
	return open
}
