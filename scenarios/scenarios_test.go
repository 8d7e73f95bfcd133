package scenarios_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/internal/catalog"
	"github.com/anchor-harness/anchor/scenarios"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/random"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// TestMain makes the random runs the same each time, unless -rapid.seed is given.
func TestMain(m *testing.M) {
	if name := os.Getenv(leakVariable); name != "" {
		scenarios.Main(leakySubjects()[name])
	}
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// recorder is a test whose failures are kept, not reported.
type recorder struct {
	testing.TB
	failures string
	skipped  bool
}

func (r *recorder) Error(args ...any)                 { r.failures += fmt.Sprintln(args...) }
func (r *recorder) Errorf(format string, args ...any) { r.Error(fmt.Sprintf(format, args...)) }
func (r *recorder) Fatal(args ...any)                 { r.Error(args...); r.FailNow() }
func (r *recorder) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }
func (r *recorder) Skipf(string, ...any)              { r.skipped = true; runtime.Goexit() }
func (r *recorder) Failed() bool                      { return r.failures != "" }
func (*recorder) FailNow()                            { runtime.Goexit() }
func (*recorder) Logf(string, ...any)                 {}
func (*recorder) Log(...any)                          {}

func record(t *testing.T, test func(testing.TB)) *recorder {
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r
}

func checked(t *testing.T, s subject.Subject, options ...scenarios.Option) *recorder {
	return record(t, func(t testing.TB) {
		shallow := scenarios.With(explore.Options{Bounds: explore.Bounds{Depth: 2}})
		scenarios.Check(t, s, append([]scenarios.Option{shallow}, options...)...)
	})
}

func TestCheckFailsWhatIsNotAPass(t *testing.T) {
	keyed := scenarios.Against("keyed")
	assert.Empty(t, checked(t, control.Outbox(), keyed).failures)
	for want, r := range map[string]*recorder{
		"duplicate: job-1":             checked(t, control.Outbox()),
		"even when nothing goes wrong": checked(t, control.EscalateAlways(), keyed),
		"budget ran out":               checked(t, control.Outbox(), keyed, scenarios.With(explore.Options{Budget: 1})),
		`unknown provider "keyd"`:      checked(t, control.Outbox(), scenarios.Against("keyd")),
		"needs both Handle":            checked(t, subject.Subject{Name: "empty"}),
	} {
		assert.Contains(t, r.failures, want)
	}
}

func TestTheLineToPasteRunsOneSchedule(t *testing.T) {
	plain := scenarios.Against("plain")
	line := regexp.MustCompile(`ANCHOR_REPLAY='(.*)' go test -run '\^` + t.Name()).FindStringSubmatch(checked(t, control.Outbox(), plain).failures)
	require.NotNil(t, line)
	t.Setenv("ANCHOR_REPLAY", line[1])
	again := checked(t, control.Outbox(), plain).failures
	assert.Contains(t, again, "duplicate: job-1")
	assert.NotContains(t, again, "schedules")

	t.Setenv("ANCHOR_REPLAY", "v1 explore subject=outbox scenario=plain seed=0 jobs=1 workers=1 faults=none")
	assert.True(t, checked(t, control.Outbox(), plain).skipped, "one schedule that passes is not a pass")
}

func TestEachBrokenInvariantGetsALineToPaste(t *testing.T) {
	never := func(status history.Status) subject.Invariant {
		return subject.Invariant{Name: "never-" + string(status), Check: func(run subject.Run) error {
			if run.Records.Jobs[0].Status == status {
				return fmt.Errorf("the job is %s", status)
			}
			return nil
		}}
	}
	s, keyed := control.IdempotencyKey(), scenarios.Against("keyed")
	s.Invariants = []subject.Invariant{never(history.Done), never(history.Failed)}
	line := regexp.MustCompile(`also invariant never-failed: ANCHOR_REPLAY='(.*)' go test`).FindStringSubmatch(checked(t, s, keyed).failures)
	require.NotNil(t, line)
	t.Setenv("ANCHOR_REPLAY", line[1])
	assert.Contains(t, checked(t, s, keyed).failures, "the job is failed")
}

func TestAnchorSurvivesLongRandomRuns(t *testing.T) { random.Check(t, catalog.Anchor()) }

func TestARandomFailureIsShrunk(t *testing.T) {
	t.Chdir(t.TempDir()) // rapid saves the failure
	failures := record(t, func(t testing.TB) { random.Check(t, control.RecordThenAct(), "plain") }).failures
	assert.Regexp(t, `phantom: job-1(?s:.*)jobs=1 workers=1 faults=[^, ]+' go test`, failures)
}
