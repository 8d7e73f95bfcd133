package pgproxy

import (
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
)

const (
	// namedStatements is how many different statements go into a boundary's name.
	namedStatements = 8
	commitPrefix    = "commit: "
)

// transaction is what a connection has done since it last committed.
type transaction struct {
	// explicit says that BEGIN opened it, so that it outlasts a Sync.
	explicit bool
	failed   bool
	reads    work
	writes   work
	// locked says that the session may hold a lock that outlasts its transactions.
	locked bool
}

// work is some statements, without repeats, and the rows that they touched.
type work struct {
	labels []label
	rows   int
	// defines and hidesWrites hold if they do for any of the statements.
	defines, hidesWrites bool
}

func (w *work) add(s statement, rows int) {
	w.join(work{labels: []label{s.label}, rows: rows, defines: s.defines, hidesWrites: s.hidesWrites})
}

func (w *work) join(other work) {
	w.rows += other.rows
	w.defines, w.hidesWrites = w.defines || other.defines, w.hidesWrites || other.hidesWrites
	for _, l := range other.labels {
		if len(w.labels) < namedStatements && !slices.Contains(w.labels, l) {
			// Plans work on copies, which must not write into the original's array.
			w.labels = append(slices.Clip(w.labels), l)
		}
	}
}

func (w *work) some() bool { return len(w.labels) > 0 }

func (t *transaction) open() bool { return t.explicit || t.writes.some() || t.reads.some() }

func (t *transaction) reset() { *t = transaction{locked: t.locked} }

// run follows a statement that succeeded.
func (t *transaction) run(s statement, rows int) {
	t.locked = t.locked || s.locks
	switch {
	case s.verb == begins:
		t.explicit = true
	case s.verb == commits && s.early:
	case s.verb == commits, s.verb == rollsBack:
		t.reset()
		t.explicit = s.chains
	case s.verb == rewinds:
		t.failed = false
	case s.writes():
		t.writes.add(s, rows)
	case s.verb == reads:
		t.reads.add(s, rows)
	}
}

// ready takes the server's word for the state, which outranks what run inferred.
func (t *transaction) ready(status []byte, end byte) {
	if string(status) == "I" {
		t.reset()
		return
	}
	t.failed = string(status) == "E"
	// A query that follows an Execute with no Sync between may leave its implicit transaction open, for the next to commit.
	t.explicit = t.explicit || t.failed || end == msgSync
}

// plan is what a request will do if all of it succeeds.
type plan struct {
	boundary bool
	step     faults.Step
	// earlierRows is the work of earlier requests that this one commits.
	earlierRows int
	// hidesWrites says that it may change rows which no command tag counts,
	// and selfCommits that a part of it may stand even if it fails.
	hidesWrites, selfCommits bool
	onlyReads                bool
}

// plan plays a request on a copy of the transaction.
func (t transaction) plan(statements []statement, end byte) plan {
	before := t
	var (
		asked                      work // what the request itself reads or writes
		ended                      work // what its COMMITs end
		wrote, copies, selfCommits bool
	)
	commit := func() {
		done := t.reads
		if t.writes.some() {
			done, wrote = t.writes, true
		}
		ended.join(done)
	}
	for _, s := range statements {
		if t.failed && s.verb != commits && s.verb != rollsBack && s.verb != rewinds {
			break // the server will refuse it, and skip the rest
		}
		switch {
		case s.verb == commits && !t.failed:
			commit()
		case s.verb == reads, s.writes():
			asked.add(s, 0)
			copies = copies || s.copies
			// A procedure, or a statement such as VACUUM, commits without waiting for Sync.
			selfCommits = selfCommits || s.verb == alters && !t.explicit
			wrote = wrote || selfCommits
		}
		t.run(s, 0)
	}
	if end != msgFlush && !t.explicit {
		// The request ends an implicit transaction.
		if !t.failed && t.writes.some() {
			wrote = true
			if before.writes.some() {
				commit()
			}
		}
		t.reset()
	}

	p := plan{
		boundary: wrote || asked.some() || ended.some(), hidesWrites: asked.hidesWrites || ended.hidesWrites, selfCommits: selfCommits,
		onlyReads: !wrote && !slices.ContainsFunc(statements, statement.writes),
		step:      faults.Step{Seam: faults.Store, Boundary: Boundary, Writes: wrote, Prepares: asked.defines || ended.defines, Faults: faults.AnyCall},
	}
	switch {
	case !p.boundary:
	case ended.some():
		p.step.Name, p.step.Alias = stepNames(commitPrefix, ended.labels)
		p.step.Action = "commits `" + strings.TrimPrefix(p.step.Name, commitPrefix) + "`"
		p.earlierRows = before.reads.rows
		if wrote {
			p.earlierRows = before.writes.rows
		}
	default:
		p.step.Name, p.step.Alias = stepNames("", asked.labels)
		p.step.Action = "runs `" + p.step.Name + "`"
	}
	// A held request must keep no lock from the client's successor, and need no more from the client.
	if wrote && !before.open() && !t.open() && !t.locked && !copies && end != msgFlush {
		p.step.Faults |= faults.Of(faults.Delay)
	}
	if wrote {
		p.step.Faults |= faults.Of(faults.ErrorAfter, faults.RollBack, faults.ReadOnly)
	}
	if before.explicit && t.explicit && !p.onlyReads && !wrote && !ended.some() && !copies && end != msgFlush {
		p.step.Faults |= faults.Of(faults.Refuse)
	}
	return p
}
