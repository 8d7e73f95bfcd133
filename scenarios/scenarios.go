// Package scenarios is the front door of the harness, for a protocol of your own.
// Describe it as a [subject.Subject], then give it to [Check] in a test, or to
// [Main] for the whole command line.
package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchor-harness/anchor/internal/cli"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/internal/kit"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Option changes what [Check] covers.
type Option func(*config)

type config struct {
	against []explore.Scenario
	names   []string
	options explore.Options
}

// Against picks standard providers by name, such as "keyed". A protocol that
// relies on a trait should be checked against the providers that have it.
func Against(names ...string) Option { return func(c *config) { c.names = append(c.names, names...) } }

// AgainstScenario adds providers of your own.
func AgainstScenario(scenarios ...explore.Scenario) Option {
	return func(c *config) { c.against = append(c.against, scenarios...) }
}

// With sets the bounds, the budget and the explorer's other options.
func With(options explore.Options) Option { return func(c *config) { c.options = options } }

// Check runs the subject through every schedule within the bounds: by default any three
// things going wrong, against each standard provider that keeps its word. It fails the test with the
// shortest counterexample, and also if a search proves nothing, or if the subject
// cannot get a job done when nothing goes wrong.
//
// With ANCHOR_REPLAY set to a replay line that names this subject, it runs only that schedule.
func Check(t testing.TB, s subject.Subject, options ...Option) {
	t.Helper()
	var c config
	for _, option := range options {
		option(&c)
	}
	against, err := kit.Providers(c.names, c.against)
	kit.Must(t, err)
	if kit.Replayed(t, s, against, c.options.DB) {
		return
	}
	results, err := explore.Run(t.Context(), []subject.Subject{s}, against, c.options)
	kit.Must(t, err)
	kit.Report(t, results)
}

// Main runs the commands compare, explore, replay and the others on these subjects,
// and exits. It must be the first thing that main does.
func Main(subjects ...subject.Subject) {
	cli.App{Name: strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"), Subjects: subjects}.Main()
}
