package mutation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errFailed = errors.New("the test failed")

// quickFlags leave out vet, whose complaints about a mutant would read as a
// failure, and the debugging data that takes half of a link's time.
const quickFlags = "-count=1 -vet=off -ldflags=-s"

// goCommand runs a Go tool in dir. goflags reach any build that a test starts itself, too.
func goCommand(ctx context.Context, dir, goflags string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append(cmd.Environ(),
		"GOFLAGS="+strings.Join([]string{quickFlags, os.Getenv("GOFLAGS"), goflags}, " "),
		// Left alone, rapid would shrink each failure for half a minute, save it in
		// the source tree, and replay it against the next mutant.
		"RAPID_SEED="+cmp.Or(os.Getenv("RAPID_SEED"), "1"), "RAPID_NOFAILFILE=1", "RAPID_SHRINKTIME=1ms")
	return cmd
}

// withOverlay runs the go command with these files in place of the real ones.
// An exit code is no error: the output says more.
func (r *Runner) withOverlay(ctx context.Context, files map[string]string, args ...string) (output []byte, ok bool, err error) {
	dir, err := os.MkdirTemp("", "mutant-")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(dir)
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range files {
		overlay.Replace[path] = filepath.Join(dir, strconv.Itoa(len(overlay.Replace))+"-"+filepath.Base(path))
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return nil, false, err
		}
	}
	index, _ := json.Marshal(overlay)
	indexPath := filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(indexPath, index, 0o600); err != nil {
		return nil, false, err
	}

	output, err = goCommand(ctx, r.Dir, `"-overlay=`+indexPath+`"`, append([]string{"go"}, args...)...).CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return output, false, ctx.Err()
	}
	return output, err == nil, err
}

// test runs one test, or all of the package's if name is empty. It returns nil
// only for a pass, and errFailed only for a failure that the test itself reported.
func (r *Runner) test(ctx context.Context, pkg, name string, files map[string]string) error {
	name = strings.ReplaceAll(name, " ", "_")
	args := []string{"test", "-json", "-failfast", "-timeout=" + cmp.Or(r.Timeout, time.Minute).String()}
	if name != "" {
		args = append(args, "-run=^"+strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^")+"$")
	}
	output, ok, err := r.withOverlay(ctx, files, append(append(args, r.Flags...), pkg)...)
	if err != nil {
		return err
	}

	run := readEvents(output, name)
	switch {
	case run.buildFailed:
		err = ErrBuild
	case run.timedOut:
		err = ErrTimeout
	case !ok && (run.failed && !run.passed || name == ""):
		err = errFailed
	case run.passed && ok:
		return nil
	case run.skipped:
		err = fmt.Errorf("%w: %s was skipped", ErrNotRun, name)
	case ok:
		err = fmt.Errorf("%w: %s has no test %s", ErrNotRun, pkg, name)
	default:
		err = fmt.Errorf("%w: the test binary failed outside %s", ErrNotRun, name)
	}
	return fmt.Errorf("%w\n%s", err, excerpt(run.text.String()))
}

// compile returns ErrBuild unless each edited package compiles. The test may build
// one by itself, as a program to run, and would then fail for that alone.
func (r *Runner) compile(ctx context.Context, files map[string]string) error {
	args := []string{"list", "-export"}
	for i, flag := range r.Flags {
		if name, _, joined := strings.Cut(strings.TrimLeft(flag, "-"), "="); name == "tags" && joined {
			args = append(args, flag)
		} else if name == "tags" && i+1 < len(r.Flags) {
			args = append(args, flag, r.Flags[i+1])
		}
	}
	flags := len(args)
	for path := range files {
		if filepath.Ext(path) == ".go" {
			args = append(args, filepath.Dir(path))
		}
	}
	if len(args) == flags {
		return nil
	}
	output, ok, err := r.withOverlay(ctx, files, args...)
	if err == nil && !ok {
		err = fmt.Errorf("%w\n%s", ErrBuild, excerpt(string(output)))
	}
	return err
}

// testRun is what `go test -json` said about one test.
type testRun struct {
	passed, failed, skipped bool
	buildFailed, timedOut   bool
	text                    strings.Builder
}

func readEvents(output []byte, name string) *testRun {
	run := &testRun{}
	for line := range bytes.Lines(output) {
		var e struct{ Action, Test, Output string }
		if json.Unmarshal(line, &e) != nil {
			e.Output = string(line)
		}
		run.text.WriteString(e.Output)
		switch {
		case e.Action == "build-fail":
			run.buildFailed = true
		case strings.HasPrefix(e.Output, "panic: test timed out"), strings.HasPrefix(e.Output, "*** Test killed"):
			run.timedOut = true
		case e.Action == "skip" && (e.Test == name || strings.HasPrefix(name, e.Test+"/")):
			run.skipped = true
		case e.Test != name:
		case e.Action == "pass":
			run.passed = true
		case strings.HasPrefix(strings.TrimSpace(e.Output), "--- FAIL: "+name+" "):
			// The action "fail" is also given to whichever test was running when the binary died.
			run.failed = true
		}
	}
	return run
}

func excerpt(text string) string {
	const most = 30
	lines := strings.SplitAfterN(text, "\n", most+1)
	return strings.TrimSpace(strings.Join(lines[:min(len(lines), most)], ""))
}
