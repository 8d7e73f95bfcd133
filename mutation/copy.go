package mutation

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func copyModule(ctx context.Context, to, root, pkg string) error {
	if err := os.CopyFS(to, moduleFS{os.DirFS(root), pkg}); err != nil {
		return err
	}
	return keepReplacements(ctx, to, root)
}

// moduleFS hides other packages' tests, which gremlins would run for coverage, and
// links, through which a change to the copy could reach the original.
type moduleFS struct {
	fs.FS
	pkg string
}

func (m moduleFS) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(m.FS, dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return entry.Name() == ".git" || entry.Name() == "node_modules"
		}
		return !entry.Type().IsRegular() || strings.HasSuffix(entry.Name(), "_test.go") && dir != m.pkg
	}), err
}

// keepReplacements points the copy's relative replace lines where the original's point.
func keepReplacements(ctx context.Context, to, root string) error {
	text, err := goCommand(ctx, to, "", "go", "mod", "edit", "-json").Output()
	if err != nil {
		return fmt.Errorf("read the go.mod in %s: %w", root, err)
	}
	var file struct {
		Replace []struct {
			Old, New struct{ Path, Version string }
		}
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return err
	}
	for _, r := range file.Replace {
		if !strings.HasPrefix(r.New.Path, ".") {
			continue
		}
		target, err := filepath.Abs(filepath.Join(root, r.New.Path))
		if err != nil {
			return err
		}
		old := strings.TrimSuffix(r.Old.Path+"@"+r.Old.Version, "@")
		if output, err := goCommand(ctx, to, "", "go", "mod", "edit", "-replace="+old+"="+target).CombinedOutput(); err != nil {
			return fmt.Errorf("replace %s: %w\n%s", old, err, output)
		}
	}
	return nil
}
