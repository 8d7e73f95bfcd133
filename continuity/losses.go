package continuity

import (
	"path"
	"regexp"
	"slices"
)

// trace is a sign, outside the log, that a run took place.
type trace struct {
	Stamp
	file string
	line int
}

var outputNumber = regexp.MustCompile(`_(\d{4,9})\.md$`)

// unlogged returns a trace of a run that is later than all of the log's. The
// log of a run that died, or one restored from an old copy, looks well by itself.
func (a *Agent) unlogged() (latest trace, found bool) {
	last, _ := a.LatestRun()
	highest := highestRun(a.Log.Entries)
	consider := func(t trace) {
		later := t.after(last.Stamp)
		if t.Run != NoRun && highest != NoRun {
			later = t.Run > highest
		}
		if later && (!found || t.after(latest.Stamp)) {
			latest, found = t, true
		}
	}
	for _, b := range a.Bequest.Entries {
		consider(trace{b.Stamp, a.Bequest.Path, b.Line})
	}
	for _, s := range a.history.snapshots {
		consider(trace{Stamp{Run: s.Run}, a.history.Path, 0})
	}
	for _, r := range a.receipts {
		consider(trace{Stamp{Run: r.Run}, receiptsFile, 0})
	}
	for _, name := range a.directory().outputs() {
		stamp := Stamp{Run: NoRun, Date: parseStamp(path.Base(name)).Date}
		if m := outputNumber.FindStringSubmatch(name); m != nil {
			stamp.Run = RunNumber(atoi(m[1]))
		}
		consider(trace{stamp, name, 0})
	}
	return latest, found && len(a.Log.Entries) > 0
}

// erased reports whether a file that is empty or missing is known to have held more.
func (a *Agent) erased(f File) bool {
	if f.State != Empty && f.State != Missing {
		return false
	}
	for _, s := range tail(a.history.snapshots, 1) {
		if structure, ok := s.Structures[f.Path]; ok { // entries may be archived, and a new snapshot accepts that
			return len(structure.Entries) > 0
		} else if _, ok := s.Files[f.Path]; ok && f.State == Missing {
			return true
		}
	}
	return f.State == Empty && slices.ContainsFunc(a.receipts, func(r Receipt) bool { return slices.Contains(r.Files, f.Path) })
}

// vanished returns the ids that the latest snapshot has for a file, and the file no longer does.
func (a *Agent) vanished(f File) (ids []string) {
	for _, s := range tail(a.history.snapshots, 1) {
		now := a.snapshot(NoRun, s.Timestamp).Structures[f.Path].Entries
		for id := range s.Structures[f.Path].Entries {
			if _, ok := now[id]; !ok && f.State == Read {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

const erasedAdvice = "is %s, but an earlier run left more there; restore it"
