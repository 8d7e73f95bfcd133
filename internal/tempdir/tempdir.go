// Package tempdir makes temporary directories that a later process removes if
// their owner dies first.
//
// The proof of death is a file lock, which the system frees however a process
// ends. Neither a directory's name nor its age is taken for proof.
package tempdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	prefix    = "anchor-"
	lockFile  = ".anchor-lock"
	claimFile = ".anchor-claim"
	version   = 1
	// noteLifetime is how long an abandoned note waits for a process that can act on it.
	noteLifetime = 30 * 24 * time.Hour
)

// claim is written once the lock is held, so a directory that is still being made has none.
type claim struct {
	Version int `json:"version"`
	// Host is here because a network file system may hide another machine's locks.
	Host string `json:"host"`
	// Path tells the directory from a copy that someone has kept.
	Path string `json:"path"`
	Note string `json:"note,omitempty"`
}

func claimOn(path, note string) claim {
	host, _ := os.Hostname()
	return claim{version, host, path, note}
}

// Dir is a directory that this process owns for as long as it keeps the Dir.
type Dir struct {
	// Path is absolute. The directory holds two hidden files.
	Path string
	lock *flock.Flock
}

// swept holds the parents that this process has swept.
var swept sync.Map

// New makes anchor-KIND-… in parent, or among the system's temporary files if that
// is empty. The first call for a parent removes the abandoned directories there.
func New(parent, kind string) (*Dir, error) { return create(parent, kind, "") }

// NewNote makes a directory that stands for something elsewhere, which the note
// names. If it is abandoned, [Settle] hands the note to a later process.
func NewNote(note string) (*Dir, error) { return create("", "note", note) }

// Settle calls settle with each abandoned note, and removes those for which it returns true.
func Settle(settle func(note string) bool) {
	if parent, err := resolve(""); err == nil {
		sweep(parent, settle)
	}
}

func resolve(parent string) (string, error) {
	if parent == "" {
		parent = os.TempDir()
	}
	return filepath.Abs(parent)
}

func create(parent, kind, note string) (*Dir, error) {
	parent, err := resolve(parent)
	if err != nil {
		return nil, err
	}
	if _, done := swept.LoadOrStore(parent, true); !done {
		sweep(parent, func(string) bool { return false })
	}
	path, err := os.MkdirTemp(parent, prefix+kind+"-")
	if err != nil {
		return nil, fmt.Errorf("make a %s directory: %w", kind, err)
	}
	d := &Dir{path, flock.New(filepath.Join(path, lockFile))}
	text, err := json.Marshal(claimOn(path, note))
	if err == nil {
		err = d.lock.Lock() // at once: no sweep tries a directory without a claim
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(path, claimFile), text, 0o600)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("claim %s: %w", path, err), d.Remove())
	}
	return d, nil
}

// Remove deletes the directory and all in it. It may be called again.
func (d *Dir) Remove() error {
	// The claim goes last, so that a removal that is cut short can be finished.
	entries, _ := os.ReadDir(d.Path) // RemoveAll meets the same error
	for _, e := range entries {
		if e.Name() != lockFile && e.Name() != claimFile {
			if err := os.RemoveAll(filepath.Join(d.Path, e.Name())); err != nil {
				return err
			}
		}
	}
	_ = d.lock.Close() // Windows cannot delete a file that is open
	return os.RemoveAll(d.Path)
}

// sweep reports no error: what it cannot remove is no reason to stop a run, and waits for the next.
func sweep(parent string, settle func(note string) bool) {
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		path := filepath.Join(parent, e.Name())
		info, err := e.Info()
		if err != nil || !ownedByUser(info) {
			continue
		}
		note, ok := readClaim(path)
		if !ok {
			continue
		}
		lock := flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDWR)) // a missing lock proves nothing
		if locked, _ := lock.TryLock(); !locked {
			continue
		}
		if note == "" || settle(note) || expired(info) {
			_ = (&Dir{path, lock}).Remove()
		}
		_ = lock.Close()
	}
}

func expired(info fs.FileInfo) bool { return time.Since(info.ModTime()) > noteLifetime }

// readClaim reports whether this machine made this very directory.
func readClaim(path string) (note string, ok bool) {
	var c claim
	text, err := os.ReadFile(filepath.Join(path, claimFile))
	ok = err == nil && json.Unmarshal(text, &c) == nil && c == claimOn(path, c.Note)
	return c.Note, ok
}
