package report_test

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/report"
)

var (
	passed       = report.Result{Verdict: check.Pass}
	failed       = report.Result{Verdict: check.Fail, Violations: []check.Violation{check.Duplicate}}
	meantToFail  = report.Result{Verdict: check.Fail, Documented: true}
	oddPass      = report.Result{Verdict: check.Pass, Documented: true, Unexpected: "should have failed"}
	inconclusive = report.Result{Verdict: check.Inconclusive, Documented: true}
)

func TestExitCode(t *testing.T) {
	cutShort := meantToFail
	cutShort.Doubts = []string{"cut short"}
	for want, cases := range map[int][][]report.Result{
		0: {{passed}, {passed, meantToFail}},
		1: {{failed}, {oddPass}, {inconclusive, failed}},
		3: {nil, {passed, inconclusive}, {cutShort}},
	} {
		for _, results := range cases {
			assert.Equal(t, want, report.ExitCode(results), results)
		}
	}
}

func TestJUnitAgreesWithTheExitCode(t *testing.T) {
	hostile := failed
	hostile.Subject, hostile.Story = `<a b="c">`, []string{"]]> & \x00"}
	var out bytes.Buffer
	require.NoError(t, report.JUnit(&out, []report.Result{passed, hostile, meantToFail, oddPass, inconclusive}))
	var suite struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Cases    []struct {
			Class   string `xml:"classname,attr"`
			Failure string `xml:"failure"`
		} `xml:"testcase"`
	}
	require.NoError(t, xml.Unmarshal(out.Bytes(), &suite))
	assert.Equal(t, []int{5, 2, 1}, []int{suite.Tests, suite.Failures, suite.Errors})
	assert.Equal(t, hostile.Subject, suite.Cases[1].Class)
	assert.Contains(t, suite.Cases[1].Failure, "]]> &")
}

func TestASubjectsTextStaysText(t *testing.T) {
	r := failed
	r.Subject, r.Scenario, r.Story = "=cmd()", "../up", []string{"one\nFAKE\x1b[2J"}
	results := []report.Result{r}

	var out bytes.Buffer
	require.NoError(t, report.CSV(&out, results))
	rows, err := csv.NewReader(&out).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, "'=cmd()", rows[1][0])

	report.Stories(&out, results, "anchor", false)
	assert.Contains(t, out.String(), "1. one FAKE [2J\n")

	dir := filepath.Join(t.TempDir(), "out")
	require.NoError(t, report.Save(dir, results))
	saved, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, saved, 1)
}

func TestAStoryLeavesOutPollingAndFoldsRetries(t *testing.T) {
	call := func(step, fault string) history.Event {
		return history.Event{Type: history.Called, Actor: "w", Step: step, Fault: fault}
	}
	assert.Equal(t, []string{
		"w sends the request, but the call is lost on the way (2 times)",
		"w reads the intent",
		"w reads the audit log, which shows nothing",
		"w is killed just before it records the outcome",
	}, report.Story(history.History{
		{Type: history.Started, Actor: "w", Count: 1},
		call("provider.act", "lose-request"), call("provider.act", "lose-request"),
		call("store.get", ""), call("provider.list", ""), call("store.get", ""), call("provider.list", ""),
		call("embedder.embed", ""),
		{Type: history.Killed, Actor: "w", Step: "store.commit", Fault: "kill-before"},
	}))
}

func TestALongStoryLosesItsMiddle(t *testing.T) {
	var h history.History
	for i := range 100 {
		h = append(h, history.Event{Type: history.Called, Actor: "w", Step: fmt.Sprint("s", i)})
	}
	story := report.Story(h)
	require.Len(t, story, 40)
	assert.Equal(t, []string{"w calls s19", "(61 more steps)", "w calls s81"}, story[19:22])
}
