package mutation

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// copyModule leaves out other packages' tests, which gremlins would run for coverage.
func copyModule(ctx context.Context, to, root, pkg string) error {
	source := os.DirFS(root)
	err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o700)
		case !entry.Type().IsRegular(), strings.HasSuffix(name, "_test.go") && path.Dir(name) != pkg:
			return nil
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, name), text, 0o600)
	})
	if err != nil {
		return err
	}
	return keepReplacements(ctx, to, root)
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
