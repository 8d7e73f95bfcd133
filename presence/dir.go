package presence

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"
)

// Dir is a board that processes share through a directory, one file per agent.
// It reads every *.json file there, so an emitter in another language only has
// to write one, but it replaces and evicts only the files that it names itself.
type Dir struct {
	path    string
	options Options
}

// NewDir returns the board in a directory, which the first Emit creates.
func NewDir(path string, o Options) *Dir { return &Dir{path, o.withDefaults()} }

// fileName hashes the id, which is anyone's text and no safe path.
func fileName(agentID string) string { return fmt.Sprintf("%x.json", sha256.Sum256([]byte(agentID))) }

// Emit replaces the agent's file atomically, unless it holds a later signal.
func (d *Dir) Emit(ctx context.Context, s Signal) error {
	if err := d.options.admit(s); err != nil {
		return err
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.path, 0o777); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(d.path, ".lock"), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", d.path, err)
	}
	defer lock.Close()

	name := fileName(s.AgentID)
	held, err := d.read(name)
	if err == nil && held.EmittedAt.After(s.EmittedAt) {
		return nil
	}
	if errors.Is(err, os.ErrNotExist) {
		if err := d.makeRoom(); err != nil {
			return err
		}
	}
	return maybe.WriteFile(filepath.Join(d.path, name), append(data, '\n'), 0o644)
}

func (d *Dir) makeRoom() error {
	names, err := d.names()
	if err != nil || len(names) < d.options.MaxAgents {
		return err
	}
	own := map[string]Signal{}
	for _, name := range names {
		if s, err := d.read(name); err == nil && name == fileName(s.AgentID) {
			own[name] = s
		}
	}
	for len(own) >= d.options.MaxAgents {
		name, err := d.options.evictee(own)
		if err != nil {
			return err
		}
		if err := os.Remove(filepath.Join(d.path, name)); err != nil {
			return err
		}
		delete(own, name)
	}
	return nil
}

// List reads the directory. A missing one is an error, not an empty roster.
func (d *Dir) List(ctx context.Context) (Roster, error) {
	names, err := d.names()
	if err != nil {
		return Roster{}, err
	}
	newest := map[string]Signal{}
	var skipped []string
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return Roster{}, err
		}
		switch s, err := d.read(name); {
		case errors.Is(err, os.ErrNotExist): // evicted since the listing
		case err != nil:
			skipped = append(skipped, fmt.Sprintf("%q: %v", name, err))
		case s.EmittedAt.After(newest[s.AgentID].EmittedAt):
			newest[s.AgentID] = s
		}
	}
	roster := d.options.roster(newest)
	roster.Skipped = skipped
	return roster, nil
}

func (d *Dir) names() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	var names []string
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".json") && !strings.HasPrefix(e.Name(), ".") {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (d *Dir) read(name string) (Signal, error) {
	path := filepath.Join(d.path, name)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Signal{}, errors.New("not a regular file") // opening a pipe would block
	}
	f, err := os.Open(path)
	if err != nil {
		return Signal{}, err
	}
	defer f.Close()
	s, _, err := Read(f)
	if err != nil {
		return Signal{}, err
	}
	return s, s.CheckClock(d.options.Now())
}
