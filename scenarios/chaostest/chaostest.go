// Package chaostest runs a chaos search of a Go function inside `go test`.
//
// The function runs in a process of its own, which is the test binary again, so that it can
// really be killed. It finds its surroundings as any program under `anchor chaos` does: in
// API_URL, STATE_DIR and DATABASE_URL.
package chaostest

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/chaosconfig"
	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// Program is the code to break. It needs Run or Serve.
type Program struct {
	// Run does the jobs. After an error or a kill it is called again, in a new process.
	Run func() error
	// Serve, in place of Run, returns the handler of a service, to which the configuration's deliveries are sent.
	Serve func() http.Handler
	// Check, if set, is called at the end of each run, in a process of its own. An error is a violation.
	Check func() error
	// Upstream, if set, returns a fresh handler for each run, which stands at API_URL in place of the simulated provider.
	Upstream func() http.Handler
	// Config is the text of an anchor.toml.
	Config string
}

const (
	replayVariable = "ANCHOR_REPLAY"
	// roleVariable tells a child process which call of Check it is for, and what to do there.
	roleVariable = "ANCHOR_CHAOSTEST"
)

// calls counts those of Check, by test.
var calls = struct {
	sync.Mutex
	by map[*testing.T]int
}{by: map[*testing.T]int{}}

// Check breaks the program at each of its steps, and fails the test unless the search passes.
// Each failure comes with a command that repeats its run.
//
// What the test does before it calls Check, it also does in each of the program's processes, so keep that short.
func Check(t *testing.T, p Program) {
	t.Helper()
	calls.Lock()
	calls.by[t]++
	call := fmt.Sprint(t.Name(), "#", calls.by[t])
	calls.Unlock()
	if role, isChild := os.LookupEnv(roleVariable); isChild {
		p.play(role, call)
		return
	}

	results, replayed, err := p.search(t, call)
	if err != nil {
		t.Fatal(secret.Mask(err.Error()))
	}
	secret.MaskAll(&results)
	var text strings.Builder
	report.Search(&text, results, "anchor", false)
	story := replayCommand.ReplaceAllString(text.String(), replayVariable+"=$1 go test -run "+strings.ReplaceAll(process.ShellLine(pattern(t)), "$", "$$"))
	story += "Each flag that is named here is a key of Program.Config, as workers = 2 or provider.kind = \"keyed\".\n"
	switch {
	case report.ExitCode(results) != report.ExitOK:
		t.Error("\n" + story)
	case replayed:
		// One run must not pass for the search that the test stands for.
		t.Skipf("the run in %s passes; unset it to run the search", replayVariable)
	default:
		t.Log("\n" + story)
	}
}

var replayCommand = regexp.MustCompile(`anchor replay ('[^']*')`)

func (p Program) search(t *testing.T, call string) (results []report.Result, replayed bool, err error) {
	config, err := p.configure(t, call)
	if err != nil {
		return nil, false, err
	}
	var line replay.Line
	if text := os.Getenv(replayVariable); text != "" {
		if line, err = replay.Parse(text); err != nil {
			return nil, false, fmt.Errorf("%s: %w", replayVariable, err)
		}
	}
	replayed = line.Runner == chaos.Runner && line.Get("test") == call

	var upstream *freshServer
	if p.Upstream != nil {
		upstream = startFreshServer(t, p.Upstream, &config)
	}
	err = config.With(t.Context(), func(options chaos.Options) (err error) {
		if upstream != nil {
			options.Boundaries = append(options.Boundaries, upstream)
		}
		options.Replay = []replay.Field{{Name: "test", Value: call}}
		if replayed {
			options.Accept = nil
			results, err = chaos.Replay(t.Context(), options, line.Faults)
		} else {
			results, err = chaos.Search(t.Context(), options)
		}
		return err
	})
	return results, replayed, err
}

func (p Program) configure(t *testing.T, call string) (chaosconfig.Config, error) {
	config, err := chaosconfig.Parse([]byte(p.Config))
	if err != nil {
		return config, fmt.Errorf("Program.Config: %w", err)
	}
	if (p.Run == nil) == (p.Serve == nil) {
		return config, errRunOrServe
	}
	self, err := os.Executable()
	command := func(role string) []string {
		return []string{"env", roleVariable + "=" + role + " " + call, self, "-test.run=" + pattern(t)}
	}
	config.Command, config.Subject, config.Serve = command(worker), t.Name(), config.Serve || p.Serve != nil
	if p.Check != nil {
		config.Check = append(config.Check, process.ShellLine(command(checker)...))
	}
	return config, err
}

// pattern makes `go test -run` pick this test alone.
func pattern(t *testing.T) string {
	parts := strings.Split(t.Name(), "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}
