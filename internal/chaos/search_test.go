//go:build linux

package chaos_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/report"
)

// correctPrograms and brokenPrograms hold the verdicts of the released version.
var correctPrograms = map[string][]option{
	"stable-key":        {withKeys},
	"equal-jobs":        {withKeys},
	"escalates":         {withRecords},
	"escalates-loudly":  {withRecords},
	"kept-random-name":  {withKeys},
	"random-amount":     {withKeys, only(faults.KillAfter)},
	"two-steps":         {withKeys, only(faults.KillAfter, faults.KillBefore)},
	"two-amounts":       {configured("provider.kind = 'keyed'\njobs.a = 2"), only(faults.KillAfter, faults.KillBefore)},
	"undoes-half":       {withKeys, withRecords, only(faults.Refuse)},
	"reserves":          {withKeys, only(faults.KillAfter, faults.KillBefore)},
	"retries-for-ever":  {withKeys},
	"twice":             {configured("provider.kind = 'keyed'\njobs = {a = 2, unused = 0}"), only(faults.KillAfter)},
	"waits-for-landing": {configured("provider.landing = '50ms'"), only(faults.Delay, faults.ErrorBefore)},
	"follows-reversal":  {configured("provider = {kind = 'keyed', reversal = '20ms'}"), withRecords, only(faults.Reverse)},
	"waits-its-turn":    {withKeys, twoWorkers, only(faults.FreezeAfter)},
	"keyed-lease":       {withKeys, withRecords, twoWorkers, only(faults.SecondWorker, faults.FreezeBefore, faults.FreezeAfter)},
}

func TestCorrectProgramsPass(t *testing.T) {
	t.Parallel()
	for subject, with := range correctPrograms {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			results := searched(t, subject, with...).require(t, "pass")
			assert.Equal(t, report.ExitOK, report.ExitCode(results))
			assert.Equal(t, results.coverage().Planned, results.coverage().Fired)
		})
	}
}

const post = " at POST /effects"

var brokenPrograms = []struct {
	subject, violations, plan, fix string
	with                           []option
}{
	{"naive", "duplicate", "kill-after" + post, "drops repeats of a key", nil},
	{"naive", "duplicate", "redeliver at queue.finish", "send an Idempotency-Key", []option{withKeys, only(faults.Redeliver)}},
	{"stable-key", "duplicate", "kill-after" + post, "ignores Idempotency-Key", []option{only(faults.KillAfter)}},
	{"stable-key", "duplicate", "kill-after" + post, "expired", []option{configured("provider = {kind = 'keyed', key_lifetime = '300ms'}"), only(faults.KillAfter)}},
	{"stable-key", "stuck", "error-after" + post, "restart", []option{configured("provider = {kind = 'keyed', stored_errors = true}"), only(faults.ErrorAfter)}},
	{"stable-key", "phantom", "reverse" + post, "undone later", []option{configured("provider = {kind = 'keyed', reversal = '20ms'}"), only(faults.Reverse)}},
	{"fresh-key", "duplicate", "kill-after" + post, "changes between attempts", []option{withKeys, only(faults.KillAfter)}},
	{"checks-first", "duplicate", "delay" + post, "finding nothing", nil},
	{"checks-first", "duplicate", "kill-after" + post, "repeats of a key", []option{configured("provider.lag = '1m'"), only(faults.KillAfter)}},
	{"checks-first", "phantom", "rival at GET /effects", "marker", []option{configured("provider.rivals = true"), only(faults.Rival)}},
	{"checks-first", "duplicate", "second-worker" + post, "conditional write", []option{twoWorkers, only(faults.SecondWorker)}},
	{"waits-for-landing", "duplicate", "delay" + post, "finding nothing", []option{only(faults.Delay)}},
	{"marks-first", "phantom", "kill-before" + post, "stored before the request", nil},
	{"swallow", "phantom", "lose-request" + post, "went on as if", []option{withKeys}},
	{"gives-up", "denied", "lose-reply" + post, "not a failure", []option{withKeys, withRecords}},
	{"leaves-pending", "lost, forgotten", "kill-after" + post, "pending", []option{withRecords}},
	{"stale-lock", "stuck", "kill-after" + post, "lock", []option{withKeys, only(faults.KillAfter)}},
	{"random-name", "duplicate", "kill-after" + post, "same name", []option{only(faults.KillAfter)}},
	{"forgets-name", "duplicate, phantom", "kill-before" + post, "same name", []option{withKeys, only(faults.KillBefore)}},
	{"forgets-amount", "duplicate, phantom", "kill-before" + post, "an amount", []option{withKeys, only(faults.KillBefore)}},
	{"skips-a-step", "phantom", "kill-before" + post, "", []option{withKeys, only(faults.KillBefore)}},
	{"repeats-amount", "duplicate, lost", "kill-before" + post + " #2", "an amount", []option{configured("provider.kind = 'keyed'\njobs.a = 2"), only(faults.KillBefore)}},
	{"other-charge", "duplicate, phantom", "kill-before at POST /v1/refunds", "a charge", []option{configured("provider.kind = 'stripe'"), only(faults.KillBefore)}},
	{"fails-half-done", "denied", "refuse" + post + " #2", "has been undone", []option{withKeys, withRecords, only(faults.Refuse)}},
	{"stamps-request", "stuck", "kill-after" + post, "other fields", []option{withKeys, only(faults.KillAfter)}},
	{"stamps-refund", "stuck", "kill-after at POST /v1/refunds", "other fields", []option{configured("provider.kind = 'stripe'"), only(faults.KillAfter)}},
	{"resends-on-timeout", "duplicate", "lose-reply" + post, "a timeout", []option{withRecords, only(faults.LoseReply)}},
	{"resends-on-timeout", "duplicate", "delay" + post, "a timeout", []option{withRecords, only(faults.Delay)}},
	{"resends-on-504", "duplicate", "error-after" + post, "a 504", []option{withRecords, only(faults.ErrorAfter)}},
	{"forgets-cents", "duplicate, phantom", "kill-before" + post, "an amount", []option{withKeys, only(faults.KillBefore)}},
	{"other-way", "duplicate", "kill-after" + post, "kind of effect", []option{withKeys, only(faults.KillAfter)}},
	{"lease", "duplicate", "freeze-after" + post, "lease", []option{withRecords, twoWorkers, only(faults.FreezeAfter)}},
	{"races-in-a-file", "duplicate", "second-worker at queue.start", "conditional write", []option{twoWorkers, only(faults.SecondWorker)}},
	{"reopens", "regressed", "no fault", "conditional on the status", []option{withKeys, serving, func(o *setup) {
		o.Records = `touch "$STATE_DIR/a.job"; tee "$STATE_DIR/seen" <"$STATE_DIR/a.job"`
	}}},
	{"twice", "duplicate", "no fault", "[jobs]", []option{withKeys}},
	{"one-key", "phantom", "no fault", "key of its own", []option{withKeys}},
	{"stable-key", "phantom", "no fault", "[jobs]", []option{configured("jobs.b = 1")}},
	{"stable-key", "duplicate", "no fault", "[jobs]", []option{configured("jobs.a = 0")}},
	{"stable-key", "forgotten", "no fault", "--records", []option{withRecords}},
}

func TestBrokenProgramsFail(t *testing.T) {
	t.Parallel()
	for _, c := range brokenPrograms {
		t.Run(c.subject+"/"+c.plan, func(t *testing.T) {
			t.Parallel()
			results := searched(t, c.subject, c.with...)
			assert.Subset(t, strings.Split(results.violations(), ", "), strings.Split(c.violations, ", "), "%s", results)
			require.Equal(t, report.ExitViolation, report.ExitCode(results))
			assert.Contains(t, withoutParams(results[0]), c.plan)
			assert.Contains(t, results[0].Chaos.Fix, c.fix)
			assert.False(t, results[0].Chaos.Unconfirmed)
		})
	}
}

// withoutParams returns the plans that showed a finding, as the released version named them.
func withoutParams(r report.Result) (plans []string) {
	for _, plan := range append(r.Chaos.Plans, r.Scenario) {
		plans = append(plans, regexp.MustCompile(`^([a-z-]+)\(.*?\)`).ReplaceAllString(plan, "$1"))
	}
	return plans
}

func TestFindingsWithOneCauseAreGroupedAndReplay(t *testing.T) {
	t.Parallel()
	results := searched(t, "marks-after", withRecords, func(o *setup) { o.Skip = []string{"create *", "write *", "rename *"} }).require(t, "duplicate")
	require.Len(t, results, 2)
	assert.Equal(t, []string{
		"kill-after at POST /effects", "lose-reply at POST /effects", "error-after at POST /effects",
		"delay at POST /effects", "error-before at POST /effects", "lose-replies at POST /effects", "terminate at POST /effects",
	}, results[0].Chaos.Plans)
	assert.Equal(t, 7, results[0].Runs)
	assert.Equal(t, []report.Boundary{
		{Name: "POST /effects", Seam: "provider", Occurrence: 1, Fired: 13, Violations: []check.Violation{check.Duplicate}},
		{Name: "queue.finish", Seam: "queue", Occurrence: 1, Fired: 1},
	}, results.coverage().Boundaries)

	line := must(replay.Parse(results[0].Replay))
	for subject, want := range map[string]string{"marks-after": "duplicate", "escalates": "pass"} {
		replayed(t, line.Faults.String(), subject, withRecords).require(t, want)
	}
	assert.Contains(t, replayed(t, "kill-after:POST+/gone", "escalates").require(t, "inconclusive").String(), "never fired")
}

func TestAStoryTellsOfARefusal(t *testing.T) {
	t.Parallel()
	results := searched(t, "swallow", only(faults.Refuse)).require(t, "phantom")
	assert.Equal(t, []string{"worker-1 calls POST /effects, but it is turned down for now"}, results[0].Story)
}

func TestABugThatNeedsTwoFaults(t *testing.T) {
	t.Parallel()
	kinds := only(faults.KillAfter, faults.LoseRequest)
	searched(t, "trusts-errors", kinds).require(t, "pass")
	results := searched(t, "trusts-errors", kinds, func(o *setup) { o.Faults = 2 }).require(t, "duplicate")
	assert.Equal(t, "kill-after at POST /effects, then lose-request at GET /effects", results[0].Scenario)
}

func TestWhatProvesNothingNeverPasses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		subject, reason string
		with            []option
	}{
		{"nothing", "asked for no effect", nil},
		{"nothing", "asked for no effect", []option{func(o *setup) { o.Records = "echo a done" }}},
		{"nothing", "asked for no effect", []option{func(o *setup) { o.SetupCmd = subjectInShell("naive") }}},
		{"reads-once-ever", "kill-after at GET /effects never fired", []option{withKeys, only(faults.KillAfter, faults.Refuse, faults.Redeliver)}},
		{"stable-key", "declared as 0", []option{func(o *setup) { o.Records = "echo a done; echo b failed" }}},
		{"stable-key", "no fault fired", []option{withKeys, only(faults.RollBack)}},
		{"stable-key", "budget", []option{withKeys, func(o *setup) { o.Budget.Duration = time.Nanosecond }}},
		{"hangs-on-error", "budget", []option{withKeys, untraced, func(o *setup) { o.Budget.Duration = time.Second }}},
		{"escalates", "no such table", []option{only(faults.KillAfter), func(o *setup) {
			o.Records = `grep done "$STATE_DIR"/a.job || { echo no such table >&2; exit 1; }`
		}}},
	} {
		t.Run(c.subject+"/"+c.reason, func(t *testing.T) {
			t.Parallel()
			results := searched(t, c.subject, c.with...).require(t, "inconclusive")
			assert.Equal(t, report.ExitInconclusive, report.ExitCode(results))
			assert.Contains(t, results.String(), c.reason)
		})
	}
}

func TestABoundaryThatComesAndGoesIsListed(t *testing.T) {
	t.Parallel()
	results := searched(t, "reads-now-and-then", withKeys, only(faults.KillAfter, faults.Refuse)).require(t, "pass")
	assert.Contains(t, results.String(), "come and go with timing: GET /effects")
}

func TestFlawsInTheSetUpAreErrors(t *testing.T) {
	t.Parallel()
	for cause, apply := range map[string]option{
		"name the command": command(),
		`"no-such-program": executable file not found`: command("no-such-program"),
		"exited with status 7; its output ends: oops":  command("sh", "-c", "echo oops; exit 7"),
		"printed more than 64 MiB":                     func(o *setup) { o.Command, o.Trace = []string{"yes"}, false },
		"live payment key":                             command("env", "KEY=sk_live_x", "true"),
		"needs --serve":                                command("sleep", "1000d"),
		"expects never to end":                         func(o *setup) { o.Serve, o.Records = true, "true" },
		"something lasts from run to run":              command(subjectCommand("remembers-outside")...),
		`--records: line 2 is "a maybe"`:               func(o *setup) { o.Records = "echo; echo a maybe" },
		"--records exited with status 127":             func(o *setup) { o.Records = "no-such-program" },
		"--records or --check asked for an effect":     func(o *setup) { o.Records = subjectInShell("naive") },
		"--setup-cmd exited with status 1":             func(o *setup) { o.SetupCmd = "false" },
		"--submit exited with status 1":                func(o *setup) { o.Submit = "false" },
		"--setup needs --db":                           func(o *setup) { o.Setup = "schema.sql" },
		"postgres:// URL":                              func(o *setup) { o.DB = "app.db" },
		"--workers must":                               func(o *setup) { o.Workers = 3 },
		"--faults must":                                func(o *setup) { o.Faults = 0 },
		"must be JSON that names a job":                command(subjectCommand("sends", "POST", "$API_URL/effects", "", "{}")...),
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			refused(t, cause, "stable-key", apply)
		})
	}
}

func TestRecordsThatAreCutShortDoNotQuoteTheWorker(t *testing.T) {
	t.Parallel()
	_, err := setUp(t, "", command("echo", "the worker's words"), func(o *setup) { o.Records = "yes" }).run(t, chaos.Search)
	require.ErrorContains(t, err, "--records")
	assert.NotContains(t, err.Error(), "the worker's words")
}

func TestRunsThatGetInEachOthersWayGoOneAtATime(t *testing.T) {
	t.Parallel()
	// The second run keeps the lock until the third has tripped over it.
	script := `mkdir lock || { mkdir tripped; exit 1; }
if ! mkdir first; then until [ -d tripped ]; do sleep 0.01; done; fi
rmdir lock; exec ` + subjectInShell("stable-key")
	results := searched(t, "", withKeys, only(faults.KillAfter), command("sh", "-c", script)).require(t, "pass")
	assert.Contains(t, results.String(), "runs went one at a time")
}

func TestRestartsThatRunOutOnlyOnceAreNoFinding(t *testing.T) {
	t.Parallel()
	script := `if [ -d "$STATE_DIR/bad" ]; then exit 1; fi
if ! mkdir "$STATE_DIR/started" && mkdir once; then mkdir "$STATE_DIR/bad"; exit 1; fi
exec ` + subjectInShell("stable-key")
	results := searched(t, "", withKeys, only(faults.KillAfter), command("sh", "-c", script)).require(t, "inconclusive")
	assert.Contains(t, results.String(), "not when the run was repeated alone")
}

func TestAcceptedFindingsDoNotFail(t *testing.T) {
	t.Parallel()
	const accept = "[[accept]]\nviolation = 'Duplicate'\nreason = 'at least once'\n"
	kinds := only(faults.KillAfter, faults.Redeliver)
	all := searched(t, "naive", configured(accept+"[[accept]]\nviolation = 'lost'\nreason = 'x'"), kinds).require(t, "duplicate")
	assert.Equal(t, report.ExitOK, report.ExitCode(all))
	assert.Contains(t, all.String(), "accepted: at least once")
	assert.Contains(t, all.String(), "accept 2 (lost) in the configuration matched nothing")

	for _, narrowed := range []string{"fault = 'kill-after'", "boundary = 'POST *'"} {
		some := searched(t, "naive", configured(accept+narrowed), kinds)
		assert.Equal(t, report.ExitViolation, report.ExitCode(some))
		require.Len(t, some, 3)
		assert.Equal(t, []bool{true, false}, []bool{some[0].Documented, some[1].Documented})
	}
	assert.Equal(t, report.ExitViolation, report.ExitCode(searched(t, "twice", configured(accept))), "no search followed")
}

func TestALongStatementIsAcceptedUnderTheNameThatTheFirstReleaseGaveIt(t *testing.T) {
	t.Parallel()
	accept := configured(`accept = [{violation = "forgotten", reason = "known", boundary = "insert into jobs select job, status from (select ? as job, ? as status) as outcome wh...27f65e9b"}]`)
	results := searched(t, "sql-ignores-long", withKeys, withDatabase(t), accept, only(faults.RollBack))
	assert.Equal(t, report.ExitOK, report.ExitCode(results.require(t, "forgotten")))
}

func TestAnAcceptedFindingHidesNoOther(t *testing.T) {
	t.Parallel()
	accept := configured("[[accept]]\nviolation = 'duplicate'\nreason = 'at least once'")
	results := searched(t, "fails-when-refused", accept, withRecords, only(faults.KillAfter, faults.Refuse), func(o *setup) { o.Faults = 2 })
	assert.Equal(t, report.ExitViolation, report.ExitCode(results.require(t, "duplicate, denied")))

	results = searched(t, "fails-on-504", accept, withRecords, only(faults.ErrorAfter))
	assert.Equal(t, report.ExitViolation, report.ExitCode(results.require(t, "denied")))
	assert.Contains(t, results[0].Story[0], "the reply is a 504")
}

func TestAWriteInsideATransactionMeetsFaults(t *testing.T) {
	t.Parallel()
	results := searched(t, "sql-error-means-done", withKeys, withDatabase(t), only(faults.LoseRequest)).require(t, "lost")
	assert.Equal(t, "lose-request at insert into jobs values (?)", results[0].Scenario)
}

func TestEscalationsAreCapped(t *testing.T) {
	t.Parallel()
	for limit, code := range map[string]int{"5": report.ExitOK, "4": report.ExitViolation} {
		results := searched(t, "escalates", configured("max_escalations = "+limit), withRecords, only(faults.KillAfter, faults.KillBefore))
		assert.Equal(t, 5, results.coverage().Escalating)
		if code == report.ExitViolation {
			assert.Contains(t, results[0].Replay, "faults=kill-after:POST", "it shows a run that escalated")
		}
		assert.Equal(t, code, report.ExitCode(results))
	}
}

func TestEffectsOfTheSetUpAreNotTheSubjects(t *testing.T) {
	t.Parallel()
	noise := func(o *setup) { o.SetupCmd = subjectInShell("naive") }
	searched(t, "stable-key", withKeys, noise, only(faults.KillAfter)).require(t, "pass")
}

func TestTheCallersDatabaseAndLiveKeysStayOut(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres://real")
	t.Setenv("PAYMENTS", "sk_live_abc")
	t.Setenv("KEPT", "yes")
	script := `test "$DATABASE_URL$PAYMENTS$KEPT" = yes && exec ` + subjectInShell("stable-key")
	results := searched(t, "", withKeys, only(faults.KillAfter), command("sh", "-c", script)).require(t, "pass")
	assert.Contains(t, results.String(), "PAYMENTS")
	assert.NotContains(t, results.String(), "sk_live_abc")
}

func TestEachWriteOfALaterBatchMeetsFaults(t *testing.T) {
	t.Parallel()
	results := searched(t, "settles-in-batches", oneEvent, only(faults.KillAfter)).require(t, "diverged")
	assert.Contains(t, results.String(), "wallet.json #4")
}

func TestNoReductionOrLeapHidesABugThatTakesTime(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		subject, violation, plan string
		with                     []option
	}{
		{"trusts-old-claims", "phantom", "kill-before" + post, []option{only(faults.KillBefore, faults.KillAfter)}},
		{"times-out-by-ticks", "duplicate", "lose-reply" + post, []option{only(faults.LoseReply)}},
		{"drops-late-ack", "duplicate", "disk-full at create acked", []option{serving, only(faults.DiskFull)}},
		{"drops-late-ack", "duplicate", "disk-full at create acked", []option{withRecords, serving, only(faults.DiskFull)}},
		{"reaps-by-count", "duplicate", "no fault", []option{serving}},
	} {
		t.Run(c.subject, func(t *testing.T) {
			t.Parallel()
			results := searched(t, c.subject, append(c.with, withKeys)...)
			assert.Contains(t, results.violations(), c.violation, "%s", results)
			assert.Contains(t, withoutParams(results[0]), c.plan)
		})
	}
}

func TestACompensationMeetsFaultsOnceADeclineHasBroughtItAbout(t *testing.T) {
	t.Parallel()
	saga := []option{withKeys, withRecords, only(faults.Decline, faults.LoseRequest), func(o *setup) { o.Skip = []string{"rename *"} }}
	results := searched(t, "forgets-to-undo", saga...).require(t, "denied")
	assert.Equal(t, "decline at POST /effects #2, then lose-request at DELETE /effects/_", results[0].Scenario)
	text := searched(t, "undoes-half", saga...).require(t, "pass").String()
	assert.Contains(t, text, "met faults too, as a second one: DELETE /effects/_")
	assert.NotContains(t, text, "only sends after another fault")
	results = searched(t, "forgets-to-undo", append(saga, only(faults.LoseRequest))...).require(t, "pass")
	assert.Contains(t, results.String(), "faults at DELETE /effects/_, which the program only sends after another fault")
}

func TestEffectsInAnotherOrderAreNamed(t *testing.T) {
	t.Parallel()
	results := searched(t, "ships-out-of-order", withKeys, only(faults.LoseRequest)).require(t, "pass")
	assert.Contains(t, results.String(), "which was invoice, then effect in some runs, and effect, then invoice in a clean run")
}

func TestALookUpCanFailAloneOrBreakOff(t *testing.T) {
	t.Parallel()
	for status, plan := range map[string]string{"429 Too Many Requests": "refuse", "503 Service Unavailable": "refuse(status=503)"} {
		results := searched(t, "takes-an-error-for-none", arguments(status), only(faults.Refuse)).require(t, "duplicate")
		assert.Equal(t, plan+" at GET /effects #2", results[0].Scenario)
	}
	searched(t, "takes-an-error-for-none", arguments("none"), only(faults.Refuse)).require(t, "pass")
	results := searched(t, "takes-half-an-answer", withKeys, only(faults.LoseReply)).require(t, "duplicate")
	assert.Equal(t, "lose-reply(cut) at GET /effects", results[0].Scenario)
	assert.Contains(t, results.String(), "but the reply breaks off midway")
}
