//go:build linux && (amd64 || arm64)

package tracer

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// state knows which paths hold the program's state, and what they are called in steps.
type state struct {
	roots []string
	// here is the current directory, which is the same in every run, whatever it is called.
	here string
	// renamed holds, for a path that will differ in another run, the name of its last part.
	renamed map[string]string
	// logs holds whether each file that is named like a log has turned out to be one.
	logs map[string]bool
}

func newState(roots []string) state {
	s := state{renamed: map[string]string{}, logs: map[string]bool{}}
	if here, err := os.Getwd(); err == nil {
		s.here = realPath(here)
	}
	for _, root := range roots {
		s.roots = append(s.roots, realPath(root))
	}
	return s
}

// realPath follows the symbolic links in as much of a path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(realPath(dir), filepath.Base(path))
	}
	return path
}

func within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return found && (rest == "" || rest[0] == '/')
}

// base returns the directory that a path of the state is named from. A file that is
// state by itself brings the temporary files and journals that are named after it.
func (s *state) base(path string) (dir string, found bool) {
	for i, root := range s.roots {
		switch {
		case i == 0 && path != root && within(path, root):
			return root, true
		case within(path, root), i > 0 && IsCompanion(path, root):
			return filepath.Dir(root), true
		}
	}
	return "", false
}

func (s *state) holds(path string) bool {
	_, found := s.base(path)
	return found
}

// name returns what a path is called in every run: from its base if it is state, and in full if not.
func (s *state) name(path string) string {
	base, inside := s.base(path)
	if !inside && within(path, s.here) {
		base = strings.TrimSuffix(s.here, "/")
	}
	var parts []string
	for ; len(path) > max(len(base), 1); path = filepath.Dir(path) {
		part, known := s.renamed[path]
		if !known {
			part = stableName(filepath.Base(path))
		}
		parts = append(parts, part)
	}
	if !inside {
		parts = append(parts, base)
	}
	slices.Reverse(parts)
	return strings.Join(parts, "/")
}

var (
	uuid     = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	date     = regexp.MustCompile(`(19|20)\d\d[-_.]\d\d([-_.]\d\d([T _-]\d\d([-_:.]?\d\d){0,2}(\.\d+)?Z?)?)?`)
	fraction = regexp.MustCompile(`\d{5,}\.\d[A-Za-z0-9]*`)
	word     = regexp.MustCompile(`[A-Za-z0-9]+`)
	numbered = regexp.MustCompile(`^[A-Za-z]*[g-zG-Z][A-Za-z]*\d{1,4}$`)
	digits   = regexp.MustCompile(`\d+`)
	// mkstemp and its kin draw six or more of these.
	drawn      = regexp.MustCompile(`\w{6,}`)
	temporary  = regexp.MustCompile(`(?i)tmp|(^|[^a-z])(temp|part|partial|new)($|[^a-z])`)
	plainWords = regexp.MustCompile(`^[a-z.-]*$`)
	lockName   = regexp.MustCompile(`(?i)\.(lock|lck|pid)$`)
)

// stableName replaces each date, time, hash and long number with an underscore.
func stableName(name string) string {
	for _, pattern := range []*regexp.Regexp{uuid, fraction, date} {
		name = pattern.ReplaceAllString(name, "_")
	}
	name = word.ReplaceAllStringFunc(name, func(w string) string {
		if len(w) >= 8 && digits.MatchString(w) && !numbered.MatchString(w) {
			return "_"
		}
		return digits.ReplaceAllStringFunc(w, func(n string) string {
			if len(n) >= 5 {
				return "_"
			}
			return n
		})
	})
	// A time and a hash with a dot between them are a fraction only if the hash begins with a digit.
	return strings.ReplaceAll(name, "_._", "_")
}

// created notes the name of a new file, if who made it, or how, shows more of it to be arbitrary.
// Private says that it was made as mkstemp makes its files, whose names may look like any word.
func (s *state) created(path string, private bool, ids ...int) {
	name := stableName(filepath.Base(path))
	plain, isTemporary := name, temporary.MatchString(name)
	switch {
	case private && !lockName.MatchString(name):
		name = stableName(drawn.ReplaceAllString(filepath.Base(path), "_"))
	case isTemporary:
		name = word.ReplaceAllStringFunc(name, func(w string) string {
			if len(w) >= 10 || len(w) >= 6 && (digits.MatchString(w) || w != strings.ToLower(w)) {
				return "_"
			}
			return w
		})
	}
	name = digits.ReplaceAllStringFunc(name, func(n string) string {
		// In a container, process ids are as small as the numbers of jobs.
		if id, _ := strconv.Atoi(n); slices.Contains(ids, id) && (isTemporary || id >= 100) {
			return "_"
		}
		return n
	})
	if name != plain {
		s.renamed[path] = name
	}
}

var (
	logName  = regexp.MustCompile(`(?i)\.(log|out|err)$|(^|/)logs?/`)
	logLevel = regexp.MustCompile(`\b(TRACE|DEBUG|INFO|WARN|WARNING)\b|"level": ?("(?i:trace|debug|info|warn)|[1-4]0\b)|\blevel=(trace|debug|info|warn)`)
	// ignored are the paths that hold nothing of a program's own.
	ignored = regexp.MustCompile(`^/(proc|sys|memfd:[^/]*)(/|$)|^/dev/([^/]*$|pts/|fd/|shm/sem\.)|/(__pycache__|hsperfdata_[^/]*|node-compile-cache|v8-compile-cache[^/]*)(/|$)|/etilqs_[^/]*$`)
	cache   = regexp.MustCompile(`(^|/)\.cache(/|$)`)
)
