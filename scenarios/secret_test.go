package scenarios_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/scenarios"
	"github.com/anchor-harness/anchor/scenarios/random"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// leakVariable makes the test binary a command line for the leaky subject that it names.
const leakVariable = "ANCHOR_TEST_LEAK"

var errLeak = errors.New("sent Bearer hush1234567890abcdef sk_live_hush1234567890abcdef postgres://app:hush-word@db/app")

// leaks holds each way in which a subject's words reach the output.
var leaks = map[string]func(s *subject.Subject, fail func() error){
	"setup": func(s *subject.Subject, fail func() error) {
		s.Setup = func(context.Context, *subject.Env) error { return fail() }
	},
	"handle": func(s *subject.Subject, fail func() error) {
		s.Handle = func(context.Context, *subject.Env, subject.Job) (string, error) { return "", fail() }
	},
	"records": func(s *subject.Subject, fail func() error) {
		s.Records = func(context.Context, *subject.Env, []subject.Job) (subject.Records, error) {
			return subject.Records{}, fail()
		}
	},
	"invariant": func(s *subject.Subject, fail func() error) {
		s.Invariants = []subject.Invariant{{Name: "rule", Check: func(subject.Run) error { return fail() }}}
	},
}

func leakySubjects() map[string]subject.Subject {
	subjects := map[string]subject.Subject{}
	for where, leak := range leaks {
		for how, fail := range map[string]func() error{"error": func() error { return errLeak }, "panic": func() error { panic(errLeak) }} {
			s := control.IdempotencyKey()
			leak(&s, fail)
			subjects[where+"-"+how] = s
		}
	}
	return subjects
}

func expectMasked(t *testing.T, output string) {
	t.Helper()
	assert.Contains(t, output, secret.Placeholder)
	assert.NotContains(t, output, "hush")
}

func TestASubjectsSecretsAreMasked(t *testing.T) {
	t.Chdir(t.TempDir()) // rapid saves the failure
	for name, s := range leakySubjects() {
		t.Run(name+"/Check", func(t *testing.T) { expectMasked(t, checked(t, s, scenarios.Against("keyed")).failures) })
		t.Run(name+"/replay", func(t *testing.T) {
			t.Setenv("ANCHOR_REPLAY", "v1 explore subject="+s.Name+" scenario=keyed seed=0 jobs=1 workers=1 faults=none")
			expectMasked(t, checked(t, s, scenarios.Against("keyed")).failures)
		})
		t.Run(name+"/random", func(t *testing.T) {
			expectMasked(t, record(t, func(t testing.TB) { random.Check(t, s, "keyed") }).failures)
		})
	}
}

func TestMainMasksASubjectsSecrets(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	for _, args := range [][]string{{"explore", "--scenario", "keyed"}, {"compare", "--scenario", "kill-process"}} {
		for _, name := range []string{"handle-panic", "invariant-error"} {
			main := exec.CommandContext(t.Context(), self, args...)
			main.Env = append(os.Environ(), leakVariable+"="+name)
			output, err := main.CombinedOutput()
			require.Error(t, err)
			expectMasked(t, string(output))
		}
	}
}
