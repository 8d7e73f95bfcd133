// Package kit is what the kits that run under `go test` have in common.
package kit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

const replayVariable = "ANCHOR_REPLAY"

// test is one of package testing or of rapid.
type test interface {
	Helper()
	Fatal(args ...any)
}

// Must ends the test if there is an error, which it shows with its secrets masked.
func Must(t test, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(secret.Mask(err.Error()))
	}
}

// Providers returns the named standard providers and then own. With neither, it
// returns the standard ones that keep their word.
func Providers(names []string, own []explore.Scenario) ([]explore.Scenario, error) {
	standard := explore.Standard()
	if len(names)+len(own) == 0 {
		return slices.DeleteFunc(standard, func(s explore.Scenario) bool { return s.BreaksBound() }), nil
	}
	known := make([]string, len(standard))
	for i, s := range standard {
		known[i] = s.Name
	}
	var picked []explore.Scenario
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("unknown provider %q; choose from %s", name, strings.Join(known, ", "))
		}
		picked = append(picked, standard[i])
	}
	return append(picked, own...), nil
}

// Replayed runs the schedule in ANCHOR_REPLAY, if that is about this subject and
// one of these providers, and reports whether it was.
func Replayed(t testing.TB, s subject.Subject, against []explore.Scenario, db string) bool {
	t.Helper()
	text := os.Getenv(replayVariable)
	if text == "" {
		return false
	}
	line, err := replay.Parse(text)
	if err != nil {
		Must(t, fmt.Errorf("%s: %w", replayVariable, err))
	}
	i := slices.IndexFunc(against, func(s explore.Scenario) bool { return s.Name == line.Get("scenario") })
	if i < 0 || line.Runner != explore.Runner || line.Get("subject") != s.Name {
		return false
	}
	result, err := explore.Replay(t.Context(), s, against[i], line.String(), db)
	Must(t, err)
	if result.Verdict == check.Pass {
		// One schedule must not pass for the search that the test stands for.
		t.Skipf("the schedule in %s passes; unset it to run the search", replayVariable)
	}
	t.Error(Story(t, result))
	return true
}

// Story tells what happened, and how to see it again. It masks the result's secrets, in place.
func Story(t testing.TB, r report.Result) string {
	secret.MaskAll(&r)
	var text strings.Builder
	line := r.Replay
	r.Replay = ""
	var examples []report.Example
	if r.Exploration != nil {
		bare := *r.Exploration
		examples = bare.Examples
		bare.Examples, r.Exploration = nil, &bare
	}
	report.Stories(&text, []report.Result{r}, "", false)
	if r.Verdict == check.Fail {
		text.WriteString("  " + replayCommand(t, line))
	}
	for _, other := range examples {
		if other.Replay != line {
			fmt.Fprintf(&text, "\n  also %s: %s", strings.TrimSpace(string(other.Violation)+" "+other.Name), replayCommand(t, other.Replay))
		}
	}
	return text.String()
}

func replayCommand(t testing.TB, line string) string {
	test, _, _ := strings.Cut(t.Name(), "/")
	return fmt.Sprintf("%s='%s' go test -run '^%s$'", replayVariable, line, test)
}

// Report fails the test unless every search passed. Providers with which the
// subject fails in the same ways share one story.
func Report(t testing.TB, results []report.Result) {
	t.Helper()
	secret.MaskAll(&results)
	var table strings.Builder
	report.ExplorationTable(&table, results)
	t.Logf("schedules of %s:\n%s", report.Deepest(results), &table)
	for i, r := range results {
		switch {
		case r.Verdict == check.Pass && r.Exploration.Useless:
			t.Errorf("%s, %s: the job is escalated or given up even when nothing goes wrong", r.Scenario, r.Subject)
		case r.Verdict == check.Pass:
		case r.Verdict == check.Inconclusive || !slices.ContainsFunc(results[:i], func(s report.Result) bool { return report.FailAlike(s, r) }):
			t.Error(Story(t, r))
		}
	}
}
