package chaos

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/anchor-harness/anchor/internal/tracer"
)

// A path that --state names is the user's own. It is put back as it was before each run, and when the search ends.

const (
	maxStateBytes = 1 << 30
	maxStateFiles = 100_000
)

// savedPath is a copy of what a path held.
type savedPath struct {
	root    string
	entries map[string]savedEntry
}

type savedEntry struct {
	info fs.FileInfo
	// content is the file that holds a copy, or a link's target.
	content string
}

func (s *search) saveState() error {
	workDir, err := filepath.Abs(s.Dir)
	if err != nil {
		return err
	}
	s.State = slices.Clone(s.State)
	for i, path := range s.State {
		if !filepath.IsAbs(path) {
			path = filepath.Join(workDir, path)
		}
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		for _, kept := range []string{workDir, s.Scratch} {
			kept, _ = filepath.EvalSymlinks(kept)
			if inside, err := filepath.Rel(path, kept); err == nil && filepath.IsLocal(inside) {
				return fmt.Errorf("--state %s holds %s, and is put back as it was before each run; name only the program's own files", s.State[i], kept)
			}
		}
		saved, err := savePath(filepath.Clean(path), s.Scratch)
		if err != nil {
			return fmt.Errorf("--state %s: %w", s.State[i], err)
		}
		s.State[i], s.saved, s.shared = saved.root, append(s.saved, saved), "a --state path"
	}
	return nil
}

func (s *search) restoreState() (err error) {
	for _, saved := range s.saved {
		err = errors.Join(err, saved.restore())
	}
	return err
}

// walk visits what is at the path, and beside a file, the journals and drafts that are named after it.
func (p *savedPath) walk(visit func(path string, info fs.FileInfo) error) error {
	roots := []string{p.root}
	siblings, _ := os.ReadDir(filepath.Dir(p.root)) // the directory may not exist yet
	for _, sibling := range siblings {
		if path := filepath.Join(filepath.Dir(p.root), sibling.Name()); !sibling.IsDir() && tracer.IsCompanion(path, p.root) {
			roots = append(roots, path)
		}
	}
	for _, root := range roots {
		err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			return visit(path, info)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func savePath(root, scratch string) (*savedPath, error) {
	dir, err := os.MkdirTemp(scratch, "saved-")
	if err != nil {
		return nil, err
	}
	p, size := &savedPath{root: root, entries: map[string]savedEntry{}}, int64(0)
	return p, p.walk(func(path string, info fs.FileInfo) (err error) {
		entry := savedEntry{info: info}
		size += info.Size()
		switch {
		case size > maxStateBytes || len(p.entries) == maxStateFiles:
			return fmt.Errorf("it holds more than %d MiB or %d files", maxStateBytes>>20, maxStateFiles)
		case info.Mode().IsRegular():
			entry.content = filepath.Join(dir, strconv.Itoa(len(p.entries)))
			err = copyFile(path, entry.content, 0o600)
		case info.Mode()&fs.ModeSymlink != 0:
			entry.content, err = os.Readlink(path)
		}
		p.entries[path] = entry
		return err
	})
}

// restore removes what is new, and writes again what has changed or is gone.
func (p *savedPath) restore() error {
	intact := map[string]bool{}
	err := p.walk(func(path string, info fs.FileInfo) error {
		entry, known := p.entries[path]
		was := entry.info
		intact[path] = known && was.Mode().Type() == info.Mode().Type() &&
			(info.IsDir() || was.Size() == info.Size() && was.ModTime().Equal(info.ModTime()) && was.Mode() == info.Mode() && os.SameFile(was, info))
		// A file that was changed in place is put back in place, since it may have other names.
		if intact[path] || known && was.Mode().IsRegular() && was.Mode() == info.Mode() && os.SameFile(was, info) && was.Mode()&0o200 != 0 {
			return nil
		}
		return os.RemoveAll(path)
	})
	// A directory sorts before what it holds.
	for _, path := range slices.Sorted(maps.Keys(p.entries)) {
		if err == nil && !intact[path] {
			err = p.rewrite(path)
		}
	}
	return err
}

func (p *savedPath) rewrite(path string) (err error) {
	entry := p.entries[path]
	switch mode := entry.info.Mode(); {
	case mode.IsDir():
		err = errors.Join(os.Mkdir(path, mode.Perm()), os.Chmod(path, mode))
	case mode&fs.ModeSymlink != 0:
		err = os.Symlink(entry.content, path)
	case mode.IsRegular():
		err = errors.Join(copyFile(entry.content, path, mode.Perm()), os.Chmod(path, mode.Perm()), os.Chtimes(path, entry.info.ModTime(), entry.info.ModTime()))
	default:
		return nil // a socket or a pipe holds nothing
	}
	if err == nil {
		keepOwner(path, entry.info)
		entry.info, err = os.Lstat(path)
		p.entries[path] = entry
	}
	return err
}

func copyFile(from, to string, mode fs.FileMode) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
