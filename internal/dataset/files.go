package dataset

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
)

// maxText is the size above which a file is compared by its digest.
const maxText = 64 << 20

// Files returns the data in the files under the roots. A file is named by its path within the first
// root, or else by its path from its root's parent. A root may be a file, and need not exist.
func Files(roots ...string) faults.Snapshotter { return files(roots) }

type files []string

func (roots files) Snapshot(ctx context.Context) (tables []faults.Table, err error) {
	seen := map[string]bool{}
	for i, given := range roots {
		root, err := filepath.EvalSymlinks(given)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || seen[path] {
				return errors.Join(unlessGone(err), ctx.Err())
			}
			seen[path] = true
			name, _ := filepath.Rel(root, path) // it is within
			if i > 0 || name == "." {
				name = filepath.Join(filepath.Base(given), name)
			}
			found, err := readEntry(ctx, path, filepath.ToSlash(name), entry)
			if unlessGone(err) != nil {
				return fmt.Errorf("read %s: %w", name, err)
			}
			tables = append(tables, found...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// unlessGone excuses a file that a program which is still running has just removed.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func readEntry(ctx context.Context, path, name string, entry fs.DirEntry) ([]faults.Table, error) {
	if entry.Type() == fs.ModeSymlink {
		target, err := os.Readlink(path)
		return []faults.Table{oneValue(name, "link", target)}, err
	}
	if !entry.Type().IsRegular() || isCompanion(path) {
		return nil, nil
	}
	switch database, err := isSQLite(path); {
	case err != nil:
		return nil, err
	case database:
		return readSQLite(ctx, path, name)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxText+1))
	switch {
	case err != nil:
		return nil, err
	case len(content) == 0 && (isLockFile(name) || isDatabaseFile(name)):
		return nil, nil
	case len(content) == 0:
		return []faults.Table{oneValue(name, "line", "(empty file)")}, nil
	case len(content) <= maxText && utf8.Valid(content) && bytes.IndexByte(content, 0) < 0 && bytes.Count(content, []byte("\n")) <= MaxRows:
		return []faults.Table{textTable(name, string(content))}, nil
	}
	digest := sha256.New()
	size, err := io.Copy(digest, io.MultiReader(bytes.NewReader(content), file))
	// An archive holds times, so its digest is often masked. Its rough size then still shows that it is cut short.
	rough := fmt.Sprintf("under %d KiB", 1<<bits.Len64(uint64(size)>>10))
	return []faults.Table{{
		Name: name, Columns: []faults.Column{{Name: "digest"}, {Name: "size"}}, Rows: [][]string{{fmt.Sprintf("%x", digest.Sum(nil)[:12]), rough}},
	}}, err
}

func isLockFile(name string) bool {
	return slices.ContainsFunc(words(filepath.Base(name)), func(w string) bool { return w == "lock" || w == "lck" || w == "lockfile" })
}

func oneValue(name, column, value string) faults.Table {
	return faults.Table{Name: name, Columns: []faults.Column{{Name: column}}, Rows: [][]string{{value}}}
}

// textTable gives a row for each line, or for each entry of a JSON document.
// A column without a name holds JSON objects, whose fields are the real columns.
func textTable(name, text string) faults.Table {
	text = strings.TrimPrefix(text, "\uFEFF")
	table := faults.Table{Name: name, Columns: []faults.Column{{}}}
	if isDocument(text) && !slices.Contains([]string{".jsonl", ".ndjson", ".log"}, filepath.Ext(name)) {
		table.Rows = entries(gjson.Parse(text))
		return table
	}
	for line := range strings.Lines(text) {
		table.Rows = append(table.Rows, []string{strings.TrimRight(line, "\r\n")})
	}
	return table
}
