package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// outcome is a finished run, and the checker's judgement on it.
type outcome struct {
	// plan holds the faults that struck, and missed the others.
	plan, missed faults.Plan
	matched
	check.Judgement
	// doubts are the runner's own, apart from missed faults.
	doubts []string
	trace  trace
	ledger ledger
	// tables is the data of a clean run. differing is what ended otherwise than that, and need not be the same.
	tables    []faults.Table
	differing []check.Finding
	log       string
	// printed says that the log holds more than the harness's own lines.
	printed bool
	took    time.Duration
	// overdue says that the run was stopped at its time limit.
	overdue   bool
	overtaken bool
	// watched says that a server was watched on after its work was done.
	watched bool
	// order holds the deliveries' jobs, as they were accepted.
	order []string
	// handledSignal says that the program did not simply die of SIGTERM.
	handledSignal bool
	// clues is what may explain a clean run that had no effect.
	clues string
}

// outcome judges a run that is closed.
func (r *run) outcome(end ending) (*outcome, error) {
	// Without records, only an exit with success claims that the jobs are done.
	read, spent := end.records, r.spent()
	reported := r.ledger.declines > 0 && (r.workers[0].failed || r.givenUp() || r.Serve)
	if reported && !hopeless(end.unread) {
		end.unread = nil // a program that was refused may never have come to store anything
	}
	if read == nil && (r.Records != "" || end.cut != nil || spent != nil || reported || end.expired && !r.Serve) {
		read = &records{}
	}
	o := &outcome{
		matched: r.match(read), missed: r.injector.Unfired(), doubts: r.doubts, trace: r.trace, ledger: r.ledger,
		tables: end.tables, differing: end.differing, log: r.output.log.String(), printed: r.output.printed.Load(),
		took: end.took, overdue: errors.Is(end.cut, errSettle), order: r.inbox.order, watched: r.inbox.watching, overtaken: r.overtaken, handledSignal: r.handledSignal, clues: r.clues(),
	}
	o.plan = slices.DeleteFunc(slices.Clone(r.plan), func(f faults.Fault) bool { return slices.Contains(o.missed, f) })
	o.History = r.history
	if r.workers[0].leftBehind && len(r.plan) == 0 {
		r.search.remarks.add(noted, leftBehind)
	}

	flaw := r.flaw(end, o)
	if flaw != nil {
		o.differing = nil // the run was not over
	}
	switch {
	case len(r.plan) == 0 && flaw != nil && (!r.Serve || !o.overdue):
		if end.unread == nil && len(end.broken) == 0 { // or else the log is not that of the command at fault
			flaw = fmt.Errorf("%w%s", flaw, quoteLog(o.log))
		}
		return nil, fmt.Errorf("with no fault at all, %w", flaw)
	case flaw != nil:
		// The ledger can still show a duplicate, but the records are no one's last word.
		o.doubts, o.Records.Jobs = append(o.doubts, flaw.Error()), nil
	case r.skewed && slices.ContainsFunc(o.plan, func(f faults.Fault) bool { return f.Params.Down > 0 }),
		r.search.plainClock && slices.ContainsFunc(o.plan, func(f faults.Fault) bool { return f.Params.Down > time.Hour }):
		// The program's clock is far ahead of something that it relies on, so only a duplicate counts.
		for i := range o.Jobs {
			o.excuse(i)
		}
		o.dropEvents(history.Stuck, history.Observed)
	case r.skewed, r.ledger.declines > 0:
		// A program need not finish what is declined for good, nor can it be held to another server's time.
		unfinished := len(o.unfinished()) > 0
		if r.ledger.declines > 0 {
			r.noteAfterDecline(o)
		}
		if !o.implied || r.Serve { // an exit with success is still a claim
			o.excuse(o.unfinished()...)
		}
		o.dropEvents(history.Stuck)
		if !unfinished && !end.expired {
			o.Found = slices.Concat(o.Found, end.broken, end.diverged)
		}
	default:
		r.judgeEnding(end, o)
	}
	o.judge()
	return o, nil
}

// noteAfterDecline names what a program may do about a refusal for good without failing, though its owner would want to know.
func (r *run) noteAfterDecline(o *outcome) {
	note := func(applies bool, what string) {
		if applies {
			r.search.remarks.add(afterDecline, what)
		}
	}
	crashLoops := r.Serve && r.workers[0].exitsDeclined > 1
	note(crashLoops, "exits each time that it takes the job")
	note(!crashLoops && r.ledger.declines >= spellHits, "keeps sending it")
	note(len(o.neverAsked(r.search.expected)) > 0, "never gets to the jobs behind it")
}

// judgeEnding adds what only the runner knows: that the program never finished, and how its data ended.
func (r *run) judgeEnding(end ending, o *outcome) {
	stuck := func(w *worker, detail string) {
		o.History = append(o.History, history.Event{At: r.now(), Type: history.Stuck, Actor: w.name, Detail: detail})
	}
	waited := faults.ShortDuration(r.RecoverWithin)
	switch w := r.spent(); {
	case w != nil && (r.Serve || !o.reportsByExit()):
		stuck(w, fmt.Sprintf("it was started %d times, and the last time it %s", w.starts, describeExit(w.exit)))
		return
	case end.expired && !r.Serve:
		stuck(r.workers[0], "it was still running "+waited+" after the fault")
		return
	case end.expired && !r.inbox.empty() && len(end.diverged) == 0:
		stuck(r.workers[0], "it had not accepted a delivery "+waited+" after the fault")
		return
	}
	o.Found = slices.Concat(o.Found, end.broken, end.diverged)
	r.search.noteOrder(o.seen)
	if o.implied && !r.Serve && len(o.plan) > 0 {
		for _, name := range o.neverAsked(r.search.expected) {
			o.Found = append(o.Found, check.Finding{Violation: check.Lost, Job: name, Detail: "the program ended without ever asking for " + name})
		}
	}
	// The checker finds a job lost by its record and its effects, and here one of those is missing.
	if o.implied && r.Serve || o.JudgedOnData {
		open := o.open()
		for n, i := range o.unfinished() {
			detail := open[n]
			if r.Serve {
				detail += ", and the program has done nothing about it for " + waited
			}
			o.Found = append(o.Found, check.Finding{Violation: check.Lost, Job: o.Jobs[i].ID, Detail: detail})
			o.excuse(i)
		}
	}
}

// noteOrder names the effects that a job had in another order than in a clean run, which may or may not do harm.
func (s *search) noteOrder(seen []job) {
	for i, j := range seen[:min(len(seen), len(s.expected))] {
		clean := s.expected[i].kinds
		if !slices.Equal(j.kinds, clean) && slices.Equal(slices.Sorted(slices.Values(j.kinds)), slices.Sorted(slices.Values(clean))) {
			s.remarks.add(untested, fmt.Sprintf("the order of a job's effects, which was %s in some runs, and %s in a clean run",
				strings.Join(j.kinds, ", then "), strings.Join(clean, ", then ")))
		}
	}
}

// neverAsked returns the unfinished jobs for which the program sent no request.
func (o *outcome) neverAsked(jobs expectation) (names []string) {
	asked, expected := map[string]bool{}, map[string]bool{}
	for _, j := range jobs {
		expected[j.name] = true
	}
	for _, c := range o.trace.calls {
		asked[c.step.Job] = asked[c.step.Job] || c.step.Effect
	}
	for _, e := range o.Ledger {
		asked[e.Job] = true // it may have left the job to someone else who did it
	}
	for _, i := range o.unfinished() {
		if name := o.Jobs[i].ID; !asked[""] && !asked[name] && expected[name] {
			names = append(names, name)
		}
	}
	return names
}

// flaw returns why the run has no records to judge.
func (r *run) flaw(end ending, o *outcome) error {
	switch {
	case o.overdue && r.Serve:
		return fmt.Errorf("%w%s%s", end.cut, describeView(end.view), r.search.clockAdvice())
	case end.unread != nil:
		return end.unread
	case len(r.plan) > 0:
		return end.cut
	case o.overdue:
		return fmt.Errorf("%w; %w", end.cut, errNeverEnded)
	case end.expired && !r.Serve:
		return fmt.Errorf("the command was still running after %s on its own clock (--recover-within); %w", faults.ShortDuration(r.RecoverWithin), errNeverEnded)
	case len(end.broken) > 0:
		return fmt.Errorf("--check fails: %s", end.broken[0].Detail)
	}
	return end.cut
}

// describeView continues a sentence with the first few things that kept a server from being done.
func describeView(v view) string {
	const most = 3
	reasons := slices.Clone(v.open)
	for _, finding := range slices.Concat(v.broken, v.diverged) {
		reasons = append(reasons, finding.Detail)
	}
	if v.unread != nil {
		reasons = append(reasons, v.unread.Error())
	}
	if len(reasons) == 0 {
		return ""
	}
	return "; " + strings.Join(reasons[:min(len(reasons), most)], ", ")
}

// reportsByExit reports whether a failing exit is only how the command tells of
// a job that its records have given up or escalated.
func (m *matched) reportsByExit() bool {
	told := false
	for _, record := range m.Records.Jobs {
		told = told || record.Status == history.Failed || record.Status == history.Unknown
	}
	return told && len(m.unfinished()) == 0
}

func (o *outcome) dropEvents(types ...history.Type) {
	o.History = slices.DeleteFunc(o.History, func(e history.Event) bool { return slices.Contains(types, e.Type) })
}

func (o *outcome) judge() {
	o.Run.Doubts = o.doubts
	o.Judgement = check.Judge(o.Run)
}

// doubt adds a reason why the run cannot pass, and judges it again.
func (o *outcome) doubt(reason string) {
	o.doubts = append(o.doubts, reason)
	o.judge()
}

// reasons says why the run is inconclusive.
func (o *outcome) reasons() []string {
	if len(o.doubts) > 0 {
		return o.doubts // the checker's own only follow from these
	}
	return o.Doubts
}
