//go:build linux

package chaos_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
)

func TestLocalWritesMeetFaults(t *testing.T) {
	t.Parallel()
	staged := func(o *setup) { o.SetupCmd = `echo a pending >"$STATE_DIR/a.job"` }
	results := searched(t, "rewrites-in-place", withKeys, withRecords, staged, only(faults.KillAfter, faults.KillBefore)).require(t, "lost, forgotten")
	assert.Contains(t, results.String(), "worker-1 is killed after it truncates a.job")
	assert.Contains(t, results.String(), "write a new file and rename it")
	searched(t, "rewrites-in-place", withKeys, withRecords, staged, only(faults.DiskFull)).require(t, "lost, forgotten")
	searched(t, "renames", withKeys, withRecords, staged).require(t, "pass")
	searched(t, "inbox-then-outbox", withKeys, only(faults.KillAfter)).require(t, "lost, phantom")
}

func TestAKillWhileALaterMessageOvertakes(t *testing.T) {
	t.Parallel()
	kinds := only(faults.Overtake)
	results := searched(t, "commits-own-offset", withKeys, kinds).require(t, "phantom")
	assert.Equal(t, "overtake(kill) at POST /effects (for m0)", results[0].Scenario)
	searched(t, "commits-in-order", withKeys, kinds).require(t, "pass")
}

func TestSIGTERM(t *testing.T) {
	t.Parallel()
	searched(t, "acks-a-dead-child", withKeys, withRecords, only(faults.Terminate)).require(t, "phantom")
	searched(t, "acks-a-good-child", withKeys, withRecords, only(faults.Terminate)).require(t, "pass")
}

func TestAFinalRefusal(t *testing.T) {
	t.Parallel()
	declines := only(faults.Decline)
	searched(t, "takes-402-for-done", withKeys, withRecords, declines).require(t, "phantom")
	searched(t, "takes-402-for-done", withKeys, declines).require(t, "phantom")
	searched(t, "fails-half-done", withKeys, withRecords, declines).require(t, "denied")
	searched(t, "marks-after", declines, func(o *setup) { o.Records = `cat "$STATE_DIR/a.job"` }).require(t, "pass")
	for _, subject := range []string{"stable-key", "reports-402-once", "retries-for-ever"} {
		assert.Zero(t, searched(t, subject, withKeys, declines).require(t, "pass").coverage().Escalating)
	}
}

func TestAPassSaysWhatFollowsARefusalForGood(t *testing.T) {
	t.Parallel()
	thenIdle := func(script string) option { return command("sh", "-c", script+" && exec sleep 1000000") }
	for _, c := range []struct {
		then    string
		subject string
		with    []option
	}{
		{"keeps sending it", "retries-for-ever", nil},
		{"never gets to the jobs behind it", "in-turn", nil},
		{"exits each time that it takes the job", "", []option{serving, thenIdle(subjectInShell("stable-key"))}},
		{"exits each time that it takes the job, and never gets to the jobs behind it", "", []option{serving, thenIdle(subjectInShell("in-turn"))}},
	} {
		results := searched(t, c.subject, append(c.with, withKeys, only(faults.Decline))...).require(t, "pass")
		assert.Contains(t, results.String(), "the program then "+c.then+"\n")
	}
	assert.NotContains(t, searched(t, "stable-key", withKeys, only(faults.Decline)).require(t, "pass").String(), "declined for good")
}

func TestAProgramWithNoEffectIsJudgedOnItsData(t *testing.T) {
	t.Parallel()
	results := searched(t, "appends-payout", only(faults.KillAfter)).require(t, "diverged")
	assert.Equal(t, "payouts", results[0].Findings[0].Name)
	searched(t, "replaces-payouts").require(t, "pass")
	searched(t, "drafts-beside", only(faults.KillAfter)).require(t, "pass")
}

func TestAProgramWithEffectsIsJudgedOnTheDataThatIsNamed(t *testing.T) {
	t.Parallel()
	again := only(faults.Redeliver)
	assert.Contains(t, searched(t, "pays-and-notifies", withKeys, again).require(t, "pass").String(), "--same payouts makes that a failure")
	searched(t, "pays-and-notifies", withKeys, again, func(o *setup) { o.Same = []string{"payouts"} }).require(t, "diverged")
	refused(t, "--same payout names nothing that the clean run left; it left payouts", "pays-and-notifies", func(o *setup) { o.Same = []string{"payout"} })

	checked := func(command string) option { return func(o *setup) { o.Check = []string{"true", command} } }
	results := searched(t, "pays-and-notifies", withKeys, again, checked(`! uniq -d "$STATE_DIR/payouts" | grep .`)).require(t, "invariant")
	assert.Equal(t, "alice 500", results[0].Findings[0].Detail)
	refused(t, "with no fault at all, --check fails: no", "pays-and-notifies", checked("echo no; false"))
}

func TestAStatePathIsBrokenAndPutBack(t *testing.T) {
	t.Parallel()
	var data string
	seeded := func(o *setup) {
		data = filepath.Join(o.dir, "data")
		require.NoError(t, os.Mkdir(data, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(data, "sent"), []byte("no\n"), 0o600))
	}
	results := searched(t, "keeps-state-elsewhere", withKeys, seeded, only(faults.KillAfter), func(o *setup) { o.State = []string{"data"} })
	assert.Contains(t, results.require(t, "lost, phantom").String(), "truncates")
	assert.Equal(t, "no\n", string(must(os.ReadFile(filepath.Join(data, "sent")))))
	assert.NoFileExists(t, filepath.Join(data, "new"))

	searched(t, "keeps-state-elsewhere", withKeys, seeded, only(faults.Refuse), func(o *setup) {
		o.State = []string{"data/sent", "data/new"}
		require.NoError(t, os.WriteFile(filepath.Join(data, "sent.bak"), []byte("mine"), 0o600))
	})
	assert.Equal(t, "mine", string(must(os.ReadFile(filepath.Join(data, "sent.bak")))), "a file beside it is state too")

	refused(t, "data/sent", "keeps-state-elsewhere", withKeys, seeded)
	refused(t, "name only the program's own files", "stable-key", func(o *setup) { o.State = []string{"."} })
}

func TestAStateFileKeepsItsOtherNamesAndItsOwner(t *testing.T) {
	t.Parallel()
	owner := os.Getuid()
	if owner == 0 {
		owner = 65534 // only root can change a file of another user's
	}
	var dir string
	script := `echo new >>data/linked; echo new >data/draft; mv data/draft data/replaced; exec ` + subjectInShell("stable-key")
	searched(t, "", withKeys, command("sh", "-c", script), only(faults.Refuse), func(o *setup) {
		dir, o.State = o.dir, []string{"data"}
		require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
		for _, name := range []string{"data/linked", "data/replaced"} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("old"), 0o600))
			require.NoError(t, os.Chown(filepath.Join(dir, name), owner, -1))
		}
		require.NoError(t, os.Link(filepath.Join(dir, "data/linked"), filepath.Join(dir, "outside")))
	}).require(t, "pass")
	for _, name := range []string{"data/linked", "data/replaced", "outside"} {
		assert.Equal(t, "old", string(must(os.ReadFile(filepath.Join(dir, name)))), name)
		assert.EqualValues(t, owner, must(os.Stat(filepath.Join(dir, name))).Sys().(*syscall.Stat_t).Uid, name)
	}
}

func TestAPassNamesWhatItDidNotBreak(t *testing.T) {
	t.Parallel()
	assert.Contains(t, searched(t, "writes-a-cache", withKeys, only(faults.KillAfter)).require(t, "pass").String(), "cache.bin, which met no fault")
	assert.NotContains(t, searched(t, "stable-key", withKeys, only(faults.KillAfter)).require(t, "pass").String(), "which met no fault")
}

func TestAnArchiveOfTheSetUpsFilesHoldsTheirTimes(t *testing.T) {
	t.Parallel()
	uploads := func(o *setup) { o.SetupCmd = `cd "$STATE_DIR" && printf %30000s >upload` }
	archive := func(script string) option {
		return command("sh", "-ec", `cd "$STATE_DIR"; [ -e a.tar ] || { `+script+`; }`)
	}
	results := searched(t, "", uploads, archive("tar cf a.tmp upload; mv a.tmp a.tar"), only(faults.KillAfter)).require(t, "pass")
	assert.Contains(t, results.String(), "differs between clean runs: a.tar.digest")
	assert.Contains(t, searched(t, "", uploads, archive("tar cf a.tar upload"), only(faults.KillAfter), func(o *setup) { o.Skip = []string{"create *"} }).require(t, "diverged").String(), "size is under")
}
