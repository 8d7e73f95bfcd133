package continuity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockFile     = stateDir + "/lock"
	journalFile  = stateDir + "/shutdown.json"
	receiptsFile = stateDir + "/receipts.json"

	lockWait = time.Minute
)

// afterWrite runs after each change on disk. Tests kill the process there.
var afterWrite = func() {}

// locked runs f alone in the directory, after finishing any interrupted
// shutdown. The system frees the lock of a killed process, so none is ever stale.
func (d directory) locked(ctx context.Context, f func(recovered *Receipt) error) error {
	if err := os.MkdirAll(d.path(stateDir), 0o777); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(d.path(lockFile), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("wait for other commands in %s: %w", d.root, err)
	}
	defer lock.Close()
	recovered, err := d.resume()
	if err != nil {
		return fmt.Errorf("finish the interrupted shutdown in %s: %w", d.path(journalFile), err)
	}
	return f(recovered)
}

// staging is a file's next contents, written beside it so that a rename replaces it whole.
type staging struct{ target, staged string }

func (d directory) staging(name string) staging {
	target := d.path(name)
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved // write through a link, not over it
	}
	return staging{target, filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+".staged")}
}

func (s staging) write(data []byte) error {
	if err := os.MkdirAll(filepath.Dir(s.target), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(s.staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	afterWrite()
	if info, err := os.Stat(s.target); err == nil {
		if err := f.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := f.Write(data); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return settle(s.staged)
}

func (s staging) waiting() bool {
	_, err := os.Lstat(s.staged)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s staging) publish() error {
	if err := os.Rename(s.staged, s.target); err != nil {
		return err
	}
	return settle(s.target)
}

// settle makes the creation, renaming or removal of path survive a power cut.
func settle(path string) error {
	defer afterWrite()
	if runtime.GOOS == "windows" { // which cannot sync a directory
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// replace writes a file atomically. The caller holds the lock.
func (d directory) replace(name string, data []byte) error {
	s := d.staging(name)
	if err := s.write(data); err != nil {
		return err
	}
	return s.publish()
}
