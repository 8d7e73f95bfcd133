package report_test

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// group makes a run stand for three of a search, of which the worst had six effects.
func group(s *script, chaos report.Chaos) report.Result {
	r := s.result()
	r.Scenario, r.Runs, r.Effects, r.Seconds, r.Replay = "plan of "+chaos.Cause, 3, 6, 1.5, "v1 chaos faults=none"
	r.Chaos, r.Documented = &chaos, chaos.Accepted != ""
	return r
}

func duplicated() *script {
	return newScript().act("w", faults.LoseReply).act("w", "").record(history.Done)
}

func rest(coverage report.Coverage) report.Result {
	r := group(newScript().act("w", "").record(history.Done), report.Chaos{Coverage: &coverage})
	r.Scenario, r.NotApplicable = "other runs", []check.Violation{check.Forgotten, check.Denied, check.Torn, check.LostUpdate, check.Regressed}
	return r
}

func written(t *testing.T, format func(io.Writer, []report.Result) error, results []report.Result) []byte {
	var out strings.Builder
	require.NoError(t, format(&out, results))
	return []byte(out.String())
}

func searchText(results ...report.Result) string {
	var out strings.Builder
	report.Search(&out, results, "anchor", false)
	return out.String()
}

func TestTheViewsAgree(t *testing.T) {
	coverage := report.Coverage{Jobs: []string{"job"}, Planned: 9, Fired: 8, Escalating: 2, Failing: 1, NotCovered: []string{"port 5672"}, LeftOut: []string{"40 like plans"}}
	duplicate := group(duplicated(), report.Chaos{Cause: "a 503 at POST /effects", Fix: "send a key"})
	accepted := group(duplicated(), report.Chaos{Cause: "a lost reply at DATA", Accepted: "a second mail does no harm"})
	diverging := newScript().act("w", "").record(history.Done)
	diverging.Found = []check.Finding{{Violation: check.Diverged, Name: "wallets", Detail: "wallets differs", Differences: []check.Difference{{Want: "id=2"}, {Row: "id=1", Column: "balance", Got: "1000", Want: "500"}}}}
	diverged := group(diverging, report.Chaos{Cause: "a kill after a commit"})
	doubtful, overLimit, untraced := rest(coverage), rest(coverage), rest(coverage)
	doubtful.Verdict, doubtful.Doubts = check.Inconclusive, []string{"cut short"}
	assert.NotContains(t, searchText(doubtful), " 1. ", "a run that passed explains no doubt")
	doubtful.Run.Doubts = doubtful.Doubts
	overLimit.Verdict, overLimit.Unexpected = check.Fail, "2 runs ended in an escalation"
	untraced.Chaos.Coverage.NetworkOnly = true

	for conclusion, results := range map[string][]report.Result{
		"PASS":                                {rest(coverage)},
		"PASS (network faults only)":          {untraced},
		"PASS, but for 1 accepted finding":    {accepted, rest(coverage)},
		"FAIL: duplicate, diverged":           {duplicate, accepted, diverged, doubtful},
		"FAIL: 2 runs ended in an escalation": {overLimit},
		"INCONCLUSIVE: cut short":             {accepted, doubtful},
	} {
		t.Run(conclusion, func(t *testing.T) {
			text := searchText(results...)
			_, page := render(t, report.Page{}, results...)
			var doc struct {
				Verdict, Conclusion string
				Results             []report.Result
			}
			require.NoError(t, json.Unmarshal(written(t, report.JSON, results), &doc))
			var suite struct {
				Failures int     `xml:"failures,attr"`
				Errors   int     `xml:"errors,attr"`
				Time     float64 `xml:"time,attr"`
				Output   string  `xml:"system-out"`
				Cases    []struct {
					Failure string `xml:"failure"`
					Error   string `xml:"error"`
					Output  string `xml:"system-out"`
				} `xml:"testcase"`
			}
			require.NoError(t, xml.Unmarshal(written(t, report.JUnit, results), &suite))
			table, err := csv.NewReader(strings.NewReader(string(written(t, report.CSV, results)))).ReadAll()
			require.NoError(t, err)

			verdict := strings.ToLower(regexp.MustCompile(`^\w+`).FindString(conclusion))
			assert.Equal(t, map[string]int{"pass": 0, "fail": 1, "inconclusive": 3}[verdict], report.ExitCode(results))
			assert.Equal(t, []string{verdict, conclusion}, []string{doc.Verdict, doc.Conclusion})
			assert.Equal(t, []string{conclusion}, texts(page, "header", "p."+verdict))
			assert.Equal(t, verdict == "fail", suite.Failures > 0)
			assert.Equal(t, verdict == "pass", suite.Failures+suite.Errors == 0)
			assert.InDelta(t, 1.5*float64(len(results)), suite.Time, 0.001)

			const unchecked = "forgotten, denied, torn, lost-update, regressed"
			extent := fmt.Sprintf("1 job, 0 boundaries, 8 of 9 planned faults fired, %d runs; a job was escalated in 2 and given up in 1.", 3*len(results))
			assert.True(t, strings.HasSuffix(text, suite.Output) && strings.HasSuffix(text, extent+"\n"+conclusion+"\n"), text)
			assert.Equal(t, []string{extent}, texts(page, ".extent"))
			for _, caveat := range []string{"port 5672", "40 like plans"} {
				assert.Contains(t, suite.Output, "- "+caveat+"\n")
				assert.Contains(t, texts(page, ".notes", "div"), caveat)
			}

			sections := find(page, "section")
			for i, r := range doc.Results {
				cell := func(column string) string { return table[i+1][slices.Index(table[0], column)] }
				violations := strings.Trim(fmt.Sprint(r.Violations), "[]")
				assert.Equal(t, []string{string(r.Verdict), violations, "3", r.Chaos.Cause, r.Chaos.Accepted}, []string{cell("verdict"), cell("violations"), cell("runs"), cell("cause"), cell("accepted")})
				assert.Equal(t, strings.ReplaceAll(unchecked, ",", ""), cell("not_applicable"))
				assert.Equal(t, "["+cell("not_applicable")+"]", fmt.Sprint(r.NotApplicable))
				listed := texts(find(page, ".groups", "tbody", "tr")[i], "td")
				assert.Contains(t, listed[0], violations)
				assert.Equal(t, r.Chaos.Accepted != "", strings.HasPrefix(listed[0], "accepted"))
				assert.Equal(t, "3", listed[2])
				if r.Verdict == check.Pass {
					continue
				}

				told := suite.Cases[i].Failure + suite.Cases[i].Error + suite.Cases[i].Output
				assert.Contains(t, text, "\n"+told)
				assert.NotContains(t, told+texts(sections[i])[0], "6 effects", "a heading is about the run that is told")
				for _, fact := range slices.Concat(r.Story, r.Doubts, []string{r.Chaos.Cause, r.Chaos.Accepted, r.Chaos.Fix, r.Unexpected, r.Replay}) {
					assert.Contains(t, told, fact)
					assert.Contains(t, texts(sections[i])[0], fact)
				}
				assert.Equal(t, strings.Fields(violations), append([]string{}, texts(sections[i], ".row", "span.violation")...))
			}
		})
	}

	const difference = "wallets, row id=1: balance is 1000, and 500 in a clean run"
	_, page := render(t, report.Page{}, diverged, rest(coverage))
	assert.Equal(t, []string{"wallets: it lacks id=2", difference}, texts(page, ".timeline", ".fail", ".difference"))
	assert.Contains(t, searchText(diverged, rest(coverage)), "\n    "+difference+"\n")
	assert.Contains(t, searchText(accepted, rest(coverage)), ": ACCEPTED 2 effects, duplicate\n")
}

func TestOnlyABoundaryAtWhichEveryRunPassedIsOK(t *testing.T) {
	duplicate := []check.Violation{check.Duplicate}
	boundaries := slices.Repeat([]report.Boundary{{Name: "read", Seam: "store", Fired: 2}}, 40)
	boundaries = append(boundaries,
		report.Boundary{Name: "slow", Seam: "store", Fired: 3, Undecided: 2},
		report.Boundary{Name: "mail", Seam: "provider", Fired: 3, Violations: duplicate, Accepted: duplicate},
		report.Boundary{Name: "pay", Seam: "provider", Fired: 3, Violations: duplicate})
	result := rest(report.Coverage{Boundaries: boundaries})
	assert.Regexp(t, `ok +read\n3 +2 inconclusive +slow\n3 +duplicate \(accepted\) +mail\n3 +duplicate +pay\nand 13 more`, searchText(result))
	_, page := render(t, report.Page{}, result)
	assert.Equal(t, []string{"ok", "2 inconclusive", "duplicate (accepted)", "duplicate"}, texts(page, ".boundaries", ".verdict")[39:])
}

func TestARecordThatWasOnlyReadAtTheEndHasARedRow(t *testing.T) {
	phantom, denied := newScript().call("w", provider.ActStep, faults.LoseRequest), newScript().act("w", faults.LoseReply)
	phantom.Records.Jobs[0].Status, denied.Records.Jobs[0].Status = history.Done, history.Failed
	_, page := render(t, report.Page{}, phantom.result(), denied.result())
	assert.Equal(t, []string{"phantom", "denied"}, texts(page, ".timeline", "div.fail", "span.violation"))
	assert.Subset(t, texts(page, ".notes", ""), []string{"given up", "job"})
}

func TestADuplicateNamesItsKindIfThereAreSeveral(t *testing.T) {
	s := duplicated().land(func(e *provider.Effect) { e.Kind = "mail" })
	assert.Equal(t, "job asked for 1 effect of kind pay and got 2", s.result().Findings[0].Detail)
	assert.Equal(t, "job asked for 1 effect and got 2", duplicated().result().Findings[0].Detail)
}

func TestACellThatEscalatesLinksToThatSchedule(t *testing.T) {
	explored := passed
	explored.Runs, explored.Exploration = 4, &report.Exploration{Escalating: 1, Escalation: "v1 explore x"}
	escalating := newScript().act("w", faults.LoseReply).record(history.Unknown).result()
	_, page := render(t, report.Page{Escalations: map[string]report.Result{"v1 explore x": escalating}}, explored)
	assert.Len(t, find(page, "a.cell"), 1)
	assert.Contains(t, rows(page), "unknown: the record of job is now unknown")
	assert.Contains(t, texts(page, "code"), "anchor replay 'v1 explore x'")
}

func TestAFurtherExampleNamesItsInvariant(t *testing.T) {
	explored := failed
	explored.Exploration = &report.Exploration{Examples: []report.Example{{Violation: check.Invariant, Name: "recorded-first", Replay: "v1 explore y"}}}
	assert.Contains(t, searchText(explored), "also invariant recorded-first")
}
