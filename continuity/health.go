package continuity

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// HealthOptions configure Health. The zero value checks the files alone, as of now.
type HealthOptions struct {
	Now time.Time
	// Intents, if set, is asked about every intent that the log cites.
	Intents IntentStore
	// LeakMarkers are texts that must not appear in the shared file or in run outputs.
	LeakMarkers []string
}

// HealthReport is the result of Health.
type HealthReport struct {
	Dir string `json:"dir"`
	// Status is critical, warning or healthy, or no-data where nothing has been recorded yet.
	Status   string           `json:"status"`
	ExitCode int              `json:"exit_code"`
	Totals   map[Severity]int `json:"totals"`
	Files    []File           `json:"files"`
	Findings []Finding        `json:"findings"` // gravest first
}

// recentRuns is how many entries the keyword checks read, and how many runs a file may stay empty.
const recentRuns = 3

type examination struct {
	*Agent
	HealthOptions
	findings
	runs []Run // in order
}

// Health looks for the seven diseases and each file's failure mode.
func (a *Agent) Health(ctx context.Context, o HealthOptions) HealthReport {
	o.Now = orNow(o.Now)
	x := &examination{Agent: a, HealthOptions: o, runs: inOrder(a.Log.Entries)}
	x.checkFiles()
	x.checkAge()
	x.checkFlags()
	x.checkClaims()
	x.checkSilence()
	x.checkIntents(ctx)
	x.checkWants()
	x.checkMull()
	x.checkShared()
	x.checkIncubator()
	x.checkSkills()
	x.checkLeaks()
	x.sort()

	worst := x.worst()
	report := HealthReport{a.Dir, string(worst), worst.ExitCode(), map[Severity]int{Critical: 0, Warning: 0, Info: 0, OK: 0}, a.Files(), x.findings}
	for _, f := range x.findings {
		report.Totals[f.Severity]++
	}
	if report.ExitCode == 0 {
		if report.Status = "healthy"; len(x.runs) == 0 {
			report.Status = "no-data"
		}
	}
	return report
}

func orNow(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

func (x *examination) checkFiles() {
	for _, f := range x.Files() {
		x.findings = append(x.findings, f.problems...)
		r := rule{code: string(f.State)}
		switch {
		case f.Path != x.Log.Path && (f.State == Empty || f.Path == x.Bequest.Path) && x.erased(f):
			x.add(Warning, rule{"erased", SilentInstrument, false}, f.Path, 0, erasedAdvice, f.State)
		case f.State == Missing && f.Path == x.Bequest.Path:
			x.add(Info, r, f.Path, 0, "is missing; it is optional, but recommended")
		case f.State == Missing:
			x.add(Critical, r, f.Path, 0, "is missing; init creates it")
		case f.State == Unreadable:
			x.add(Critical, r, f.Path, 0, "%s", f.condition())
		case f.State == Unrecognised:
			x.add(Warning, rule{r.code, SilentInstrument, false}, f.Path, f.stray, "%s", f.condition())
		case f.State == Empty:
			x.checkEmpty(f)
		}
	}
	for _, f := range []File{x.Mull.File, x.Incubator.File} {
		if ids := x.vanished(f); len(ids) > 0 {
			x.add(Warning, rule{"erased", SilentInstrument, false}, f.Path, 0, "has lost %s since the last snapshot; if they were archived, take a new one", words.Cut(strings.Join(ids, ", "), 100))
		}
	}
	if t, ok := x.unlogged(); ok {
		x.add(Critical, rule{"unlogged-run", RecordWorldGap, false}, t.file, t.line, "it records %s, which the log does not have", t.Stamp)
	}
	if x.history.damaged() {
		x.add(Warning, rule{code: string(x.history.State)}, x.history.Path, 0, "%s", x.history.condition())
	}
	for _, name := range x.unapplied() {
		x.add(Warning, rule{code: "unapplied-text"}, name, 0, unappliedAdvice)
	}
}

const unappliedAdvice = "holds text that an interrupted shutdown could not apply; copy it to where it belongs, and delete this file"

func (a *Agent) unapplied() []string {
	names, _ := fs.Glob(os.DirFS(a.Dir), unappliedPattern) // fails only on a bad pattern
	return names
}

func (x *examination) checkEmpty(f File) {
	r := rule{"empty", SilentInstrument, false}
	isLog := f.Path == x.Log.Path
	switch {
	case isLog && slices.ContainsFunc(x.history.snapshots, func(s Snapshot) bool { return s.Run != NoRun }):
		x.add(Critical, r, f.Path, 0, "has no entries, although %s records earlier runs", x.history.Path)
	case isLog && len(x.receipts)+len(x.directory().outputs()) > 0:
		x.add(Critical, r, f.Path, 0, "has no entries, although earlier runs left their outputs or receipts")
	case f.Path != skillsDir && strings.TrimSpace(f.text) == "":
		x.add(Warning, r, f.Path, 0, "is blank: it lacks even a title")
	case isLog && len(x.Shared.Entries)+len(x.Bequest.Entries) > 0:
		x.add(Warning, r, f.Path, 0, "has no entries, although the shared file or the bequest does")
	case isLog:
		x.add(Info, r, f.Path, 0, "no run has been recorded, so there is nothing to judge yet")
	case len(x.runs) >= recentRuns && (f.Path == x.Wants.Path || f.Path == skillsDir):
		x.add(Warning, r, f.Path, 0, "is still empty after %d runs", len(x.runs))
	default:
		x.add(Info, r, f.Path, 0, "has no entries, so its checks had nothing to read")
	}
}

// checkAge goes by the log's dates, because a checkout resets every file's time.
func (x *examination) checkAge() {
	if len(x.runs) == 0 {
		return
	}
	newest := slices.MaxFunc(x.runs, func(a, b Run) int { return cmp.Or(cmp.Compare(a.Date, b.Date), cmp.Compare(a.Clock, b.Clock)) })
	at, r := newest.Time(), rule{code: "stale"}
	if newest.Date == "" {
		at = x.Log.modified
	} else if newest.Clock == "" {
		at = at.Add(24 * time.Hour)
	}
	switch age := x.Now.Sub(at); {
	case age > 168*time.Hour:
		x.add(Warning, r, x.Log.Path, newest.Line, "the newest entry is %d days old", int(age.Hours()/24))
	case age > 72*time.Hour:
		x.add(Info, r, x.Log.Path, newest.Line, "the newest entry is %d days old", int(age.Hours()/24))
	case age < -48*time.Hour:
		x.add(Warning, rule{code: "future-date"}, x.Log.Path, newest.Line, "this entry is dated %s, which is in the future", newest.Date)
	}
}

func (x *examination) checkFlags() {
	flags, yeses, line := 0, 0, 0
	for _, r := range x.runs {
		if yes, stated := r.RealWork(); stated {
			if flags, line = flags+1, r.Line; yes {
				yeses++
			}
		}
	}
	r := rule{"always-yes", SilentInstrument, false}
	if flags > 5 && yeses == flags {
		x.add(Warning, r, x.Log.Path, line, "all %d real-work flags say YES; a flag that never says NO measures nothing", flags)
	} else if flags > 5 && yeses*100 > flags*95 {
		x.add(Info, r, x.Log.Path, line, "%d of %d real-work flags say YES", yeses, flags)
	}
}
