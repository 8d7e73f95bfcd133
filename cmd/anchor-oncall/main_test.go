package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/demo"
	"github.com/anchor-harness/anchor/oncall/runbook"
)

const (
	asProgram    = "ANCHOR_TEST_AS_PROGRAM"
	orders       = "0b1f6c3e-5a52-4d0e-9c41-7e2a8d90f001"
	token        = "the-console-token-0123"
	webhookToken = "the-webhook-token-0123"
)

// TestMain lets the test binary play the program, as a child process.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	// No test may find a real account through the settings of whoever runs it.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix) || strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv(asProgram, "1")
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func self(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// workplace enters a directory with the demo's runbook, and points the variables at a stand-in.
func workplace(t *testing.T, handler http.Handler, moreRunbook string) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("runbook.toml", []byte(demo.Runbook+moreRunbook), 0o600))
	for name, value := range map[string]string{
		"DB": "oncall.db", "RUNBOOK": "runbook.toml", "PASSWORD_DIR": "passwords", "POLL": "20ms", "RATE": "1000",
		"CLOUD_URL": listen(t, handler), "CLOUD_KEY": cloudsim.Key, "TOKEN": token, "WEBHOOK_TOKEN": webhookToken,
	} {
		t.Setenv(envPrefix+name, value)
	}
}

func alertJSON(name, startsAt string) string {
	return fmt.Sprintf(`{"alerts": [{"status": "firing", "startsAt": %q,
		"labels": {"alertname": "%s", "cluster": "orders", "severity": "page", "user": "reporter"}}]}`, startsAt, name)
}

var lockedOut = alertJSON("AdminLockedOut", "2026-01-31T09:30:00Z")

func command(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errOut bytes.Buffer
	code = run(t.Context(), args, strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

func incidents(t *testing.T) []incidentJSON {
	code, out, errOut := command(t, "", "incidents", "--json")
	require.Zero(t, code, errOut)
	var list listJSON
	require.NoError(t, json.Unmarshal([]byte(out), &list))
	return list.Incidents
}

func TestAFileHandledTwiceActsOnce(t *testing.T) {
	sim := cloudsim.New(cloudsim.Options{RepeatNames: true})
	workplace(t, sim, "")
	for range 2 {
		code, out, errOut := command(t, lockedOut, "handle", "-")
		require.Zero(t, code, errOut)
		assert.Contains(t, out, "  done  AdminLockedOut\n")
	}
	require.Len(t, sim.Effects(), 1)
	assert.FileExists(t, filepath.Join("passwords", sim.Effects()[0].Target))
}

func TestApprovalFromTheCommandLine(t *testing.T) {
	sim := cloudsim.New(cloudsim.Options{})
	sim.Seed(cloud.Change{Op: cloud.CreateUser, Cluster: orders, Name: "reporter"})
	workplace(t, sim, "")
	_, out, _ := command(t, alertJSON("CredentialLeaked", "2026-01-31T09:30:00Z"), "handle", "-")
	_, printed, found := strings.Cut(out, "anchor-oncall ")
	require.True(t, found, out)
	approve := append(strings.Fields(printed), "--operator", "night shift")

	code, _, errOut := command(t, "", approve[0], approve[1], "another-digest", "--operator", "a")
	assert.Equal(t, exitUsage, code)
	assert.Contains(t, errOut, "not the one that was shown")
	code, _, errOut = command(t, "", approve...)
	require.Zero(t, code, errOut)
	assert.Equal(t, oncall.StateDone, incidents(t)[0].State)
	assert.Len(t, sim.Effects(), 2)
}

func TestAnActionInDoubtExitsUnfinished(t *testing.T) {
	workplace(t, cloudsim.New(cloudsim.Options{Before: func(cloud.Change) cloudsim.Fault { return cloudsim.LoseRequest }}), "")
	code, _, errOut := command(t, lockedOut, "handle", "-", "--wait", "100ms")
	assert.Equal(t, exitUnfinished, code)
	assert.Contains(t, errOut, "not finished after 100ms")
}

func TestAlertTextCannotDriveTheTerminal(t *testing.T) {
	workplace(t, http.NotFoundHandler(), "")
	_, out, _ := command(t, alertJSON(`a\u001b[2J\nb`, "2026-01-31T09:30:00Z"), "handle", "-")
	assert.Contains(t, out, "escalated  a [2J b\n")
}

func TestABadSetUpIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	for _, c := range []struct{ unset, args, want string }{
		{"TOKEN", "serve", "ANCHOR_ONCALL_TOKEN"},
		{"WEBHOOK_TOKEN", "serve", "the webhook needs a token"},
		{"CLOUD_KEY", "serve", "ANCHOR_ONCALL_CLOUD_KEY"},
		{"PASSWORD_DIR", "serve", "so give one of --password-dir"},
		{"DB", "serve", "give --db"},
		{"", "serve --runbook bad.toml", "bad.toml:2: unknown key alow"},
		{"", "check bad.toml", "bad.toml:2: unknown key alow"},
		{"", "serve --password-command x", "give only one of"},
		{"", "serve --embedder titan", "local, bedrock or openai"},
		{"", "serve --embed-model m", "need --embedder openai"},
		{"", "serve --ccloud ccloud", "would ignore --cloud-url"},
		{"", "serve --poll -1s", "--poll"},
		{"", "handle bad.toml", "bad.toml: line 1 is not JSON"},
		{"", "handle invalid.json", "invalid.json: alert 2: \"noon\" is not a time"},
		{"", "lambda", "do not last"},
		{"", "incidents", "oncall.db"},
		{"", "serve postgres://u:hunter2@db.invalid/x", "u:xxxxx@"},
	} {
		t.Run(c.args+" "+c.unset, func(t *testing.T) {
			workplace(t, http.NotFoundHandler(), "")
			require.NoError(t, os.WriteFile("bad.toml", []byte("version = 1\nalow = []\n"), 0o600))
			require.NoError(t, os.WriteFile("invalid.json", []byte(lockedOut+alertJSON("DiskFull", "noon")), 0o600))
			t.Setenv(envPrefix+c.unset, "")
			code, _, errOut := command(t, "", strings.Fields(c.args)...)
			assert.Equal(t, exitUsage, code)
			assert.Contains(t, errOut, c.want)
			assert.NoFileExists(t, "oncall.db")
		})
	}
}

// It only builds back ends, which makes no request.
func TestCCloudNeedsAKeyOnlyToCreateUsers(t *testing.T) {
	s := settings{ccloud: self(t), cloudURL: cloud.DefaultURL}
	creates := &runbook.Runbook{Allow: []cloud.Op{cloud.CreateUser}}
	_, err := s.backend(&runbook.Runbook{Allow: []cloud.Op{cloud.DeleteUser}})
	require.NoError(t, err)
	_, err = s.backend(creates)
	require.ErrorContains(t, err, "would show the password")

	t.Setenv(envPrefix+"CLOUD_KEY", cloudsim.Key)
	backend, err := s.backend(creates)
	require.NoError(t, err)
	assert.IsType(t, &cloud.CLI{}, backend)
}

func TestTheConsoleListensOnLoopbackByDefault(t *testing.T) {
	assert.Equal(t, "127.0.0.1:8470", serveCommand().Flag("listen").DefValue)
}

func TestALotIsDecidedOnceFromTheCommandLine(t *testing.T) {
	for verb, effects := range map[string]int{"approve": 12, "dismiss": 10} {
		t.Run(verb, func(t *testing.T) {
			sim := cloudsim.New(cloudsim.Options{})
			workplace(t, sim, "")
			var alerts string
			for i := range 12 {
				alerts += strings.Replace(lockedOut, "reporter", fmt.Sprint("u", i), 1)
			}
			_, out, _ := command(t, alerts, "handle", "-")
			require.Len(t, sim.Effects(), 10)
			assert.Regexp(t, `Creates the SQL user anchor1_\w+ on orders. The cloud gives it the admin role`, out)
			_, out, _ = command(t, "", "incidents", "--state", "awaiting-approval", "--limit", "1")
			assert.Equal(t, 2, strings.Count(out, "Creates the SQL user"), "each action that the lot's digest covers is shown")
			printed := regexp.MustCompile(`(?m)^  anchor-oncall (` + verb + ` .*)`).FindStringSubmatch(out)
			require.NotNil(t, printed, out)
			args := append(strings.Fields(printed[1]), "--operator", "night shift")

			code, _, errOut := command(t, "", slices.Replace(slices.Clone(args), 2, 3, "another-digest")...)
			assert.Equal(t, exitUsage, code)
			assert.Contains(t, errOut, "not those that were shown")
			code, out, errOut = command(t, "", args...)
			require.Zero(t, code, errOut)
			assert.Equal(t, 2, strings.Count(out, "(night shift)"))
			assert.Len(t, sim.Effects(), effects)
		})
	}
}

func TestASignalEndsAReadThatDoesNot(t *testing.T) {
	workplace(t, http.NotFoundHandler(), "")
	ctx, signal := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	go func() {
		fmt.Fprint(feed, `{"alerts": [`)
		signal()
	}()
	assert.Equal(t, exitInterrupted, run(ctx, []string{"handle", "-"}, stdin, io.Discard, io.Discard))
}

func TestAnEscalatedIncidentIsDismissedFromTheCommandLine(t *testing.T) {
	workplace(t, http.NotFoundHandler(), "")
	_, out, _ := command(t, alertJSON("DiskFull", "2026-01-31T09:30:00Z"), "handle", "-")
	id := incidents(t)[0].ID
	assert.Contains(t, out, "anchor-oncall dismiss "+id+` "" --reason`)
	_, _, errOut := command(t, "", "dismiss", "another", "", "--reason", "a drill", "--operator", "a")
	assert.Contains(t, errOut, "neither an incident nor a lot")
	_, out, _ = command(t, "", "dismiss", id, "", "--reason", "a drill", "--operator", "a")
	assert.Regexp(t, `(?s)closed.*Dismissed: a drill \(a\)`, out)
}
