package continuity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// journal is a shutdown in progress. Once it is on disk the shutdown will be
// finished, by this process or the next. It holds the request, not the files'
// new contents, so text that someone adds after a kill is kept too.
type journal struct {
	Version int     `json:"version"`
	Closing Closing `json:"closing"`
	Stamp   Stamp   `json:"stamp"`
	// Backfill says that the log already has a later run.
	Backfill bool    `json:"backfill,omitempty"`
	Receipt  Receipt `json:"receipt"`

	// Steps before Step are done. If Staged, the staged file of Step was
	// complete, so that step is done exactly if a rename has taken the file away.
	Step   int  `json:"step"`
	Staged bool `json:"staged"`
	// Before is the hash of the file that Step replaces. It shows when the staged file was deleted, not renamed.
	Before string `json:"before,omitempty"`
	// Added is the start of a line that Step adds. It shows the same when the file has been edited too.
	Added []byte `json:"added,omitempty"`

	steps []step
}

// step is the change to one file. Its edit gets nil for a missing file.
type step struct {
	name string
	edit func(old []byte) ([]byte, error)
	// optional steps hold none of the user's text, so a failure is only a warning.
	optional bool
}

// attempt computes a step's result from the file as it is now.
func (d directory) attempt(s step) (old, next []byte, err error) {
	old, info, err := readBytes(d.path(s.name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err == nil && info.Mode().Perm()&0o200 == 0:
		err = errors.New("the file is read-only")
	}
	if err == nil {
		next, err = s.edit(old)
	}
	if err == nil {
		err = checkSize(next)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", s.name, err)
	}
	return old, next, err
}

func (d directory) save(j *journal) error {
	data, err := marshal(j)
	if err != nil {
		return err
	}
	return d.replace(journalFile, data)
}

// resume finishes the shutdown in the journal, if there is one.
func (d directory) resume() (*Receipt, error) {
	data, err := os.ReadFile(d.path(journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var j journal
	if err = json.Unmarshal(data, &j); j.Version > formatVersion {
		return nil, newerVersion(j.Version)
	} else if err != nil {
		return nil, err
	}
	if j.Version != formatVersion || j.Step < 0 || j.Stamp.Time().IsZero() || j.Stamp.Date != stampAt(NoRun, j.Stamp.Time()).Date {
		return nil, errors.New("the journal is damaged; copy out any text that you need, and remove it")
	}
	if err := j.Closing.validate(); err != nil {
		return nil, err
	}
	j.steps = d.steps(&j)
	return &j.Receipt, d.finish(&j)
}

func (d directory) finish(j *journal) error {
	for ; j.Step < len(j.steps); j.Step, j.Staged = j.Step+1, false {
		if err := d.take(j, j.steps[j.Step]); err != nil {
			return err
		}
	}
	j.Receipt.Finished = time.Now().UTC()
	earlier := slices.DeleteFunc(d.receipts(), func(r Receipt) bool { return r.Run == j.Receipt.Run })
	data, err := marshal(receiptFile{formatVersion, tail(append(earlier, j.Receipt), keptReceipts)})
	if err != nil {
		return err
	}
	if err := d.replace(receiptsFile, data); err != nil {
		return err
	}
	if err := os.Remove(d.path(journalFile)); err != nil {
		return err
	}
	return settle(d.path(journalFile))
}

// take performs one step exactly once, wherever an earlier process was killed.
func (d directory) take(j *journal, s step) error {
	file := d.staging(s.name)
	if j.Staged && !file.waiting() {
		if now, _, _ := readBytes(file.target); hashOf(string(now)) != j.Before {
			if !s.optional && !bytes.Contains(now, j.Added) { // or the new text was taken out again, so do not put it back
				return d.setAside(j, s, fmt.Errorf("%s: it was edited meanwhile, and lacks the new text", s.name))
			}
			j.Receipt.Files = append(j.Receipt.Files, s.name)
			return nil
		}
	}
	for range 10 {
		old, next, err := d.attempt(s)
		if err != nil {
			return d.setAside(j, s, err)
		}
		if err := file.write(next); err != nil {
			return err
		}
		j.Staged, j.Before, j.Added = true, hashOf(string(old)), addedLine(old, next)
		if err := d.save(j); err != nil {
			return err
		}
		// Editors take no lock, so look once more, as late as possible.
		if now, _, _ := readBytes(file.target); bytes.Equal(now, old) {
			j.Receipt.Files = append(j.Receipt.Files, s.name)
			return file.publish()
		}
	}
	return fmt.Errorf("another program keeps changing %s", s.name)
}

// addedLine returns up to 200 bytes of the first line of next that old does not have.
func addedLine(old, next []byte) []byte {
	if bytes.HasSuffix(old, []byte("\n")) && bytes.HasPrefix(next, old) { // the files that grow large only grow at the end
		old, next = nil, next[len(old):]
	}
	had := map[string]bool{"": true}
	for line := range bytes.Lines(old) {
		had[string(bytes.TrimSpace(line))] = true
	}
	for line := range bytes.Lines(next) {
		if line = bytes.TrimSpace(line); !had[string(line)] {
			return line[:min(len(line), 200)]
		}
	}
	return nil
}

const unappliedPattern = "unapplied-run-*.json"

// setAside gives up on a step that no longer fits its file, because the file
// was changed after the shutdown was accepted. The text is kept in plain view.
func (d directory) setAside(j *journal, s step, cause error) error {
	if s.optional {
		j.Receipt.Warnings = append(j.Receipt.Warnings, fmt.Sprintf("skipped %v", cause))
	} else {
		name := fmt.Sprintf("unapplied-run-%d-%.8s.json", j.Stamp.Run, j.Receipt.Digest)
		data, err := marshal(j.Closing)
		if err != nil {
			return err
		}
		if err := d.replace(name, data); err != nil {
			return err
		}
		j.Receipt.Warnings = append(j.Receipt.Warnings, fmt.Sprintf("could not update %v; the text is kept in %s", cause, name))
	}
	past := *j
	past.Step, past.Staged = j.Step+1, false
	if err := d.save(&past); err != nil {
		return err
	}
	_ = os.Remove(d.staging(s.name).staged) // a leftover is harmless, and usually there is none
	return nil
}

const keptReceipts = 100

type receiptFile struct {
	Version  int       `json:"version"`
	Receipts []Receipt `json:"receipts"`
}

// receipts returns the latest finished shutdowns. They hold no text of the
// user's, so a file that cannot be read counts as none.
func (d directory) receipts() []Receipt {
	var file receiptFile
	if json.Unmarshal([]byte(d.read(receiptsFile).text), &file) != nil || file.Version != formatVersion {
		return nil
	}
	return file.Receipts
}
