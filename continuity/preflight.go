package continuity

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// Level is the outcome of one preflight check.
type Level string

// The levels. Skip means that there was nothing to compare, which is not a pass.
const (
	Pass Level = "OK"
	Skip Level = "SKIP"
	Warn Level = "WARN"
	Fail Level = "FAIL"
)

// Check is one row of a preflight.
type Check struct {
	Level   Level  `json:"level"`
	Code    string `json:"code"`
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// PreflightReport is the result of Preflight.
type PreflightReport struct {
	Dir          string  `json:"dir"`
	LogLast      *Entry  `json:"log_last"`
	BequestLast  *Entry  `json:"bequest_last"`
	SharedLast   *Entry  `json:"shared_last"`
	StateUpdated *Entry  `json:"state_updated"`
	Findings     []Check `json:"findings"`
	VerdictCode  int     `json:"verdict_code"` // 2 on any Fail, else 1 on any Warn, else 0
	Verdict      string  `json:"verdict"`
}

type preflight struct {
	*Agent
	report PreflightReport
	last   Run
}

func (p *preflight) add(level Level, code, file string, line int, format string, args ...any) {
	p.report.Findings = append(p.report.Findings, Check{level, code, file, line, fmt.Sprintf(format, args...)})
	p.report.VerdictCode = max(p.report.VerdictCode, map[Level]int{Warn: 1, Fail: 2}[level])
}

// Preflight looks for a predecessor that died partway through its shutdown. It
// shows that the records agree, not that the work was done. name picks out the
// agent's own entries in the shared file; if empty, they are inferred.
func (a *Agent) Preflight(name string) PreflightReport {
	p := &preflight{Agent: a, report: PreflightReport{Dir: a.Dir}}
	if r := a.Recovered; r != nil {
		p.add(Pass, "RECOVERED", a.Log.Path, 0, "the interrupted shutdown of Run %d has now been finished", r.Run)
	}
	for _, file := range a.unapplied() {
		p.add(Warn, "UNAPPLIED", file, 0, unappliedAdvice)
	}
	for _, f := range a.Files() {
		for _, problem := range f.problems {
			if problem.Severity == Warning {
				p.add(Warn, strings.ToUpper(problem.Code), f.Path, problem.Line, "%s", problem.Message)
			}
		}
		if f.Path != a.Log.Path && a.erased(f) {
			p.add(Warn, "ERASED", f.Path, 0, "it "+erasedAdvice, f.State)
		}
	}
	var ok bool
	if p.last, ok = a.LatestRun(); ok {
		p.report.LogLast = &p.last.Entry
		p.checkSequence()
		p.checkBequest()
		p.checkShared(name)
		p.checkOutput()
		p.checkDigest()
		p.checkSnapshot()
		p.checkLaterActivity()
	} else {
		p.add(Fail, "NO-LOG", a.Log.Path, a.Log.stray, "there is no run to compare with: the log %s", a.Log.condition())
	}
	p.report.Verdict = [...]string{
		"the records agree",
		"the records differ a little; read the warnings",
		"the records are incomplete; rebuild what is missing from the others, and mark it BACKFILLED",
	}[p.report.VerdictCode]
	if a.Log.State == Empty {
		p.report.Verdict = "no run is recorded: unless this is the first, restore the log"
	}
	return p.report
}

// leftOut reports whether the latest run's shutdown is known to have finished, with no text for a file.
func (p *preflight) leftOut(file string) bool {
	return slices.ContainsFunc(p.receipts, func(r Receipt) bool {
		return r.Run == p.last.Run && len(r.Warnings) == 0 && !slices.Contains(r.Files, file)
	})
}

func (p *preflight) checkSequence() {
	found, previous := len(p.report.Findings), Run{Entry{Stamp: Stamp{Run: NoRun}}}
	for _, r := range inOrder(p.Log.Entries) {
		switch {
		case r.Run == NoRun:
			continue
		case previous.Run == NoRun:
		case r.Run == previous.Run && !r.Backfilled() && !previous.Backfilled():
			p.add(Warn, "L-DUPLICATE", p.Log.Path, r.Line, "Run %d is also at line %d, and neither is marked BACKFILLED", r.Run, previous.Line)
		case r.Run > previous.Run+1:
			p.add(Warn, "L-GAP", p.Log.Path, r.Line, "the log goes from Run %d to Run %d", previous.Run, r.Run)
		}
		previous = r
	}
	if t, ok := p.unlogged(); ok {
		code := "L-BEHIND"
		if t.Run != NoRun && previous.Run != NoRun && t.Run > previous.Run+1 {
			code += "-SEVERE"
		}
		p.add(Fail, code, t.file, t.line, "it records %s, but the log ends at %s", t.Stamp, p.last.Stamp)
	}
	if previous.Run == NoRun {
		p.add(Skip, "L-UNNUMBERED", p.Log.Path, p.last.Line, "the runs have no numbers, so a lost one leaves no gap")
	} else if len(p.report.Findings) == found {
		p.add(Pass, "L-OK", p.Log.Path, p.last.Line, "the log reaches %s without a gap", p.last.Stamp)
	}
}

// lag is how many runs the last of a file's entries is behind the log: negative if it is ahead.
// Without run numbers it goes by dates, and a day's runs need an entry each.
func (p *preflight) lag(entries ...Entry) (runs int, known bool) {
	switch e := entries[len(entries)-1]; {
	case e.Run != NoRun && p.last.Run != NoRun:
		return int(p.last.Run - e.Run), true
	case e.Date == "" || p.last.Date == "":
		return 0, false
	case e.Date > p.last.Date:
		return -1, true
	case e.Date < p.last.Date:
		return count(p.Log.Entries, func(r Run) bool { return r.Date > e.Date }), true
	}
	sameDay := func(e Entry) bool { return e.Date == p.last.Date }
	if count(entries, sameDay) < count(p.Log.Entries, func(r Run) bool { return sameDay(r.Entry) }) {
		return 1, true
	}
	return 0, true
}

func (p *preflight) checkBequest() {
	if p.Bequest.State == Missing {
		p.add(Skip, "B-UNUSED", p.Bequest.Path, 0, "there is no bequest, which is optional")
		return
	}
	var entries []Entry
	for _, b := range p.Bequest.Entries {
		entries = append(entries, b.Entry)
	}
	p.report.BequestLast = p.compare("B", p.Bequest.File, inOrder(entries), "entry", Warn)
}

// compare reports on a file that should have an entry for the log's latest run, and returns its last one.
func (p *preflight) compare(prefix string, f File, entries []Entry, what string, ifNone Level) (e *Entry) {
	lag, known := 0, false
	if len(entries) > 0 {
		e = &entries[len(entries)-1]
		lag, known = p.lag(entries...)
	}
	switch {
	case !f.usable():
		p.add(Fail, prefix+"-MISSING", f.Path, f.stray, "it %s", f.condition())
	case (!known || lag > 0) && p.leftOut(f.Path):
		p.add(Skip, prefix+"-LEFT-OUT", f.Path, 0, "the shutdown of %s finished, and had nothing for this file", p.last.Stamp)
	case e == nil:
		p.add(ifNone, prefix+"-MISSING", f.Path, 0, "it has no %s, and the log reaches %s", what, p.last.Stamp)
	case !known:
		p.add(Warn, prefix+"-UNKNOWN", f.Path, e.Line, "the last %s has neither a run number nor a date in common with the log", what)
	case lag == 0:
		p.add(Pass, prefix+"-OK", f.Path, e.Line, "the last %s is from %s", what, p.last.Stamp)
	case lag < 0:
		p.add(Warn, prefix+"-AHEAD", f.Path, e.Line, "it reaches %s, but the log ends at %s", e.Stamp, p.last.Stamp)
	case lag == 1:
		p.add(Warn, prefix+"-BEHIND-1", f.Path, e.Line, "it has no %s from %s, which may have died while shutting down", what, p.last.Stamp)
	default:
		p.add(Fail, prefix+"-BEHIND-MANY", f.Path, e.Line, "the last %s is from %s, %d runs behind the log", what, e.Stamp, lag)
	}
	return e
}

func (p *preflight) checkShared(name string) {
	if name == "" {
		authors := p.sharedAuthors()
		if len(authors) > 1 {
			p.add(Warn, "S-WHOSE", p.Shared.Path, 0, "this agent may be %s; name it with --agent, or sign the bequest", words.Cut(strings.Join(authors, " or "), 200))
			return
		}
		name = append(authors, p.Name())[0]
	}
	var own []Entry
	for _, u := range p.Shared.Entries {
		if strings.EqualFold(u.Author, name) {
			own = append(own, u.Entry)
		}
	}
	if !slices.ContainsFunc(own, func(e Entry) bool { return e.Run != NoRun }) {
		slices.SortStableFunc(own, func(a, b Entry) int { return strings.Compare(a.Date, b.Date) })
	}
	p.report.SharedLast = p.compare("S", p.Shared.File, inOrder(own), fmt.Sprintf("entry by %q", name), Fail)
}

// sharedAuthors lists who this agent may be in the shared file, if its own name is not there: those
// whose entries have the log's run numbers and dates. Dates alone count only for an agent that never signs.
func (p *preflight) sharedAuthors() []string {
	name := p.Name()
	logged := map[Stamp]bool{}
	for _, r := range p.Log.Entries {
		logged[Stamp{Run: r.Run, Date: r.Date}], logged[Stamp{Run: NoRun, Date: r.Date}] = true, true
	}
	byRun, byDate := map[string]bool{}, map[string]bool{}
	for _, u := range p.Shared.Entries {
		switch {
		case strings.EqualFold(u.Author, name):
			return nil
		case !logged[Stamp{Run: u.Run, Date: u.Date}]:
		case u.Run != NoRun:
			byRun[strings.ToLower(u.Author)] = true
		default:
			byDate[strings.ToLower(u.Author)] = true
		}
	}
	if len(byRun) == 0 && signer(p.Bequest, p.receipts) == "" {
		byRun = byDate
	}
	return slices.Sorted(maps.Keys(byRun))
}

func (p *preflight) checkOutput() {
	d := p.directory()
	outputs, want := d.outputs(), d.outputName(p.last.Run, p.last.Date)
	// A file named by date alone proves nothing when two runs share the day.
	byDate := fmt.Sprintf("%s/%s%s.md", d.layout.outputs, d.outputPrefix, p.last.Date)
	alone := count(p.Log.Entries, func(r Run) bool { return r.Date == p.last.Date }) == 1
	switch {
	case slices.Contains(outputs, want):
		p.add(Pass, "OUT-OK", want, 0, "%s saved its output", p.last.Stamp)
	case slices.Contains(outputs, byDate) && alone:
		p.add(Pass, "OUT-OK", byDate, 0, "%s saved its output", p.last.Stamp)
	case slices.Contains(outputs, byDate):
		p.add(Skip, "OUT-SHARED", byDate, 0, "several runs share this date, so it may be the output of any of them")
	case len(outputs) == 0 || p.leftOut(want):
		p.add(Skip, "OUT-UNUSED", d.layout.outputs, 0, "run output was not saved")
	default:
		p.add(Warn, "OUT-MISSING", want, 0, "%s left no output, although earlier runs did", p.last.Stamp)
	}
}

var digestLine = regexp.MustCompile(`(?i)^last updated\b`)

func (p *preflight) checkDigest() {
	var file string
	for _, name := range p.layout.digests {
		f := p.directory().read(name)
		if f.State == Missing {
			continue
		}
		f.parse()
		i := slices.IndexFunc(f.doc.Lines, func(l markdown.Line) bool {
			text := markdown.Fold(l.Text)
			return l.Kind == markdown.Text && digestLine.MatchString(text) && parseStamp(text).Run != NoRun
		})
		if i < 0 {
			p.add(Warn, "ST-UNREADABLE", name, 0, `no line such as "Last updated: Run 12, 2026-03-04" could be read`)
			continue
		}
		e, other := &Entry{Stamp: parseStamp(markdown.Fold(f.doc.Lines[i].Text)), Line: i + 1}, p.report.StateUpdated
		if other != nil && other.Run != e.Run {
			p.add(Warn, "ST-DIVERGED", name, e.Line, "this copy is from %s, and %s is from %s", e.Stamp, file, other.Stamp)
		}
		if other == nil || e.Run > other.Run {
			p.report.StateUpdated, file = e, name
		}
	}
	e := p.report.StateUpdated
	if e == nil {
		return
	}
	switch lag, known := p.lag(*e); {
	case lag > 0 || !known:
		p.add(Warn, "ST-STALE", file, e.Line, "the digest is from %s, and the log reaches %s", e.Stamp, p.last.Stamp)
	case lag < 0:
		p.add(Warn, "ST-AHEAD", file, e.Line, "the digest is from %s, but the log ends at %s", e.Stamp, p.last.Stamp)
	default:
		p.add(Pass, "ST-OK", file, e.Line, "the digest is from %s", e.Stamp)
	}
}

func (p *preflight) checkSnapshot() {
	h := p.history
	current := slices.ContainsFunc(h.snapshots, func(s Snapshot) bool {
		if s.Run != NoRun {
			return s.Run == p.last.Run
		}
		return !s.Timestamp.Before(p.last.Time())
	})
	switch {
	case h.State == Missing:
		p.add(Skip, "SNAP-UNUSED", h.Path, 0, "there are no snapshots, which are optional")
	case h.State != Read:
		p.add(Warn, "SNAP-MISSING", h.Path, 0, "it %s", h.condition())
	case current:
		p.add(Pass, "SNAP-OK", h.Path, 0, "%s took a snapshot", p.last.Stamp)
	default:
		p.add(Warn, "SNAP-STALE", h.Path, 0, "%s took no snapshot", p.last.Stamp)
	}
}

// checkLaterActivity looks for a run that changed files and never reached its
// shutdown: by contents where there is a snapshot, and otherwise by file times.
func (p *preflight) checkLaterActivity() {
	var snapshot *Snapshot
	for i, s := range p.history.snapshots {
		if s.Run == p.last.Run && s.Run != NoRun {
			snapshot = &p.history.snapshots[i]
		}
	}
	found := len(p.report.Findings)
	for _, f := range []File{p.Incubator.File, p.Mull.File, p.Wants.File} {
		switch {
		case !f.usable():
			p.add(Warn, "QM-UNKNOWN", f.Path, f.stray, "it %s", f.condition())
		case snapshot != nil:
			if snapshot.Files[f.Path] != hashText(f.text) {
				p.add(Warn, "QM-AFTER-BEQ", f.Path, 0, "it has changed since %s ended, perhaps in a run that left no record", p.last.Stamp)
			}
		case f.Path != p.Wants.Path && f.modified.Sub(p.Log.modified) > 8*time.Hour:
			p.add(Warn, "LOG-STALE-VS-STATE", f.Path, 0, "by file times, it was written %s after the log", f.modified.Sub(p.Log.modified).Round(time.Minute))
		case p.Bequest.State == Read && f.modified.Sub(p.Bequest.modified) > 90*time.Second:
			p.add(Warn, "QM-AFTER-BEQ", f.Path, 0, "by file times, it was written %s after the bequest", f.modified.Sub(p.Bequest.modified).Round(time.Second))
		}
	}
	if len(p.report.Findings) == found {
		p.add(Pass, "QM-OK", p.Mull.Path, 0, "the mull, wants and incubator show no later activity")
		p.add(Pass, "LOG-FRESH", p.Log.Path, 0, "the log is as fresh as the other files")
	}
}
