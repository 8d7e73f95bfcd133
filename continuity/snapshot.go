package continuity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	formatVersion = 1 // of snapshots, the journal and receipts
	keptSnapshots = 50
	// historyBytes bounds the history, which every command reads and which grows with
	// the mull and the incubator. leastSnapshots are the first and the latest of two runs.
	historyBytes   = 8 << 20
	leastSnapshots = 4
)

// Snapshot records the agent's inner files at the end of a run.
type Snapshot struct {
	Version      int                  `json:"version"`
	Run          RunNumber            `json:"run"`
	Timestamp    time.Time            `json:"timestamp"`
	Files        map[string]FileHash  `json:"files"`
	Structures   map[string]Structure `json:"structures"`
	SeedStatuses map[string]string    `json:"seed_statuses"`
}

// FileHash is the SHA-256 and size of a file's text, with no BOM and "\n" line ends.
type FileHash struct {
	Hash string `json:"hash"`
	Size int    `json:"size"`
}

// Structure is the entries of the mull or the incubator, by id.
type Structure struct {
	Type    string                `json:"type"`
	Entries map[string]EntryState `json:"entries"`
}

// EntryState is what a snapshot keeps of one feeling or seed.
type EntryState struct {
	Status       string `json:"status"`
	Developments int    `json:"dev_count,omitempty"`
	FileHash            // of its text, with its notes or developments
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func hashText(text string) FileHash { return FileHash{hashOf(text), len(text)} }

func (s Seed) status() string {
	if s.Developed {
		return "developed"
	}
	return "seed"
}

func (a *Agent) innerFiles() []File {
	return []File{a.Mull.File, a.Incubator.File, a.Bequest.File, a.Wants.File, a.selfModel}
}

// snapshot describes the files as they were loaded. Those that could not be read are left out.
func (a *Agent) snapshot(run RunNumber, now time.Time) Snapshot {
	s := Snapshot{formatVersion, run, now.UTC().Truncate(time.Second), map[string]FileHash{}, map[string]Structure{}, map[string]string{}}
	for _, f := range a.innerFiles() {
		if f.exists() {
			s.Files[f.Path] = hashText(f.text)
		}
	}
	if a.Mull.usable() {
		entries := map[string]EntryState{}
		for _, e := range a.Mull.Entries {
			state := EntryState{Status: "closed", FileHash: hashText(e.fullText())}
			if e.Open {
				state.Status = "open"
			}
			entries[e.ID] = state
		}
		s.Structures[a.Mull.Path] = Structure{"mull", entries}
	}
	if a.Incubator.usable() {
		entries := map[string]EntryState{}
		for _, e := range a.Incubator.Entries {
			entries[e.ID] = EntryState{e.status(), len(e.Developments), hashText(withNotes(e.Text, e.Developments))}
			s.SeedStatuses[e.ID] = e.status()
		}
		s.Structures[a.Incubator.Path] = Structure{"incubator", entries}
	}
	return s
}

// history is the snapshot file.
type history struct {
	File
	snapshots []Snapshot
	raw       []json.RawMessage // kept as they are, with any fields that other tools wrote
}

func parseHistory(f File) history {
	h := history{File: f}
	text := strings.TrimSpace(f.text)
	if text == "" {
		return h
	}
	if text[0] == '{' {
		text = "[" + text + "]"
	}
	err := json.Unmarshal([]byte(text), &h.raw)
	for _, raw := range h.raw {
		s := Snapshot{Run: NoRun}
		if err = json.Unmarshal(raw, &s); s.Version > formatVersion {
			err = newerVersion(s.Version)
		} else if err == nil && s.Files == nil {
			err = errors.New(`an element has no "files"`)
		}
		if err != nil {
			break
		}
		if s.Version == 0 { // the original tools' structures are empty for one dialect, so only their hashes count
			s.Structures = nil
		}
		h.snapshots, h.State = append(h.snapshots, s), Read
	}
	if err != nil {
		h.snapshots, h.State, h.Detail = nil, Unrecognised, err.Error()
	}
	return h
}

func newerVersion(v int) error {
	return fmt.Errorf("it has format version %d, and this release reads only version %d", v, formatVersion)
}

func (h history) damaged() bool { return h.State == Unreadable || h.State == Unrecognised }

// of returns a run's first snapshot. A later one may have been taken by the
// next run before it wrote its log entry, and would clear it of its own changes.
func (h history) of(run RunNumber) (Snapshot, bool) {
	for _, s := range h.snapshots {
		if s.Run == run && run != NoRun {
			return s, true
		}
	}
	return Snapshot{}, false
}

// with returns the file's contents once s is added.
func (h history) with(s Snapshot) ([]byte, error) {
	if h.damaged() {
		return nil, fmt.Errorf("it %s; repair it or move it away", h.condition())
	}
	if len(s.Files) == 0 {
		return nil, errors.New("there is nothing to snapshot: no mull, incubator, wants or bequest can be read")
	}
	raw, err := json.MarshalIndent(s, "  ", "  ") // as large as it will be in the file
	if err != nil {
		return nil, err
	}
	// A run keeps its first snapshot and its latest, so that repeats cannot push the first one out.
	kept := h.raw
	if n := len(kept); n > 1 && s.Run != NoRun && h.snapshots[n-1].Run == s.Run && h.snapshots[n-2].Run == s.Run {
		kept = kept[:n-1]
	}
	data, err := marshal(newestThatFit(append(slices.Clip(kept), raw)))
	return data, cmp.Or(err, checkSize(data))
}

func newestThatFit(snapshots []json.RawMessage) []json.RawMessage {
	n, size := 0, 0
	for _, raw := range slices.Backward(tail(snapshots, keptSnapshots)) {
		if size += len(raw); size > historyBytes && n >= leastSnapshots {
			break
		}
		n++
	}
	return tail(snapshots, n)
}

func marshal[T any](v T) ([]byte, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return append(data, '\n'), err
}

// SnapshotReport is the result of TakeSnapshot.
type SnapshotReport struct {
	Snapshot
	Dir  string `json:"dir"`
	File string `json:"file"`
	// Repeated says that the run already had a snapshot, which Fidelity goes on using.
	Repeated  bool     `json:"repeated"`
	Recovered *Receipt `json:"recovered,omitempty"`
}

// TakeSnapshot adds a snapshot to the history. It always belongs to the log's
// latest run, since today's files say nothing of how another run left them.
func TakeSnapshot(ctx context.Context, dir string, now time.Time) (SnapshotReport, error) {
	d, err := openDirectory(dir)
	if err == nil {
		err = d.requireAgent()
	}
	if err != nil {
		return SnapshotReport{}, err
	}
	report := SnapshotReport{Dir: d.root, File: d.snapshots}
	err = d.locked(ctx, func(recovered *Receipt) error {
		a := d.load()
		run := highestRun(a.Log.Entries)
		for _, f := range a.innerFiles() {
			if f.State == Unreadable {
				return a.need(f)
			}
		}
		_, report.Repeated = a.history.of(run)
		report.Snapshot, report.Recovered = a.snapshot(run, now), recovered
		data, err := a.history.with(report.Snapshot)
		if err != nil {
			return fmt.Errorf("%s: %w", d.path(d.snapshots), err)
		}
		return d.replace(d.snapshots, data)
	})
	return report, err
}
