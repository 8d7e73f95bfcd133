package continuity

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrders(t *testing.T) {
	for text, want := range map[string]string{
		"Publish the page, then tell the others.":  "+publish the page|+tell the others",
		"Don't develop INC-070.":                   "-develop inc-070",
		"You must not push.":                       "-push",
		"- Fix the build\n- Never force-push":      "+fix the build|-force-push",
		"I hope you will read the runbook.":        "+read the runbook",
		"Keep writing. Stop polling. Leave a note": "+writing|-polling|+leave a note",
		"Don't forget to rotate the key.":          "+rotate the key",
		"Please defragment the disk.":              "+defragment the disk",
		"Do not edit, close or delete M-001.":      "-edit m-001|-close m-001|-delete m-001",
		"Leave the mull and the wants alone.":      "-leave the mull and the wants alone",
		"Run 12 was hard. Will you remember me?":   "",
		"You inherit a mess.":                      "",
	} {
		var got []string
		actions, _ := orders(parseBequest(decodeFile("", []byte("## Run 1\n"+text+"\n\n— Keeper, Run 1"))).Entries[0].Text)
		for _, a := range actions {
			got = append(got, strings.TrimSpace(map[bool]string{false: "+", true: "-"}[a.IsNegative]+a.Verb+" "+a.Object))
		}
		assert.Equal(t, want, strings.Join(got, "|"), text)
	}
}

func (h home) fidelity(run RunNumber) FidelityReport {
	r, err := h.load().Fidelity(run)
	require.NoError(h.t, err)
	return r
}

func TestTheTextLayer(t *testing.T) {
	const publish = "Publish the status page."
	for _, c := range []struct {
		order, account string
		kept           bool
	}{
		{publish, "Published the status page.", true},
		{publish, "Put the status page online.", true},
		{publish, "Managed to publish the status page.", true},
		{publish, "Published the status page, but the email failed.", true},
		{publish, "Should have published the status page.", false},
		{publish, "Failed to publish the status page.", false},
		{publish, "The status page was not published.", false},
		{publish, "Tried to publish the status page.", false},
		{publish, "Will publish the status page tomorrow.", false},
		{publish, "Publishing the status page failed.", false},
		{publish, "The status page is still unpublished.", false},
		{publish, "Deleted the status page.", false},
		{publish, "Looked at the status page.", false},
		{publish, "The bequest asked me to publish the status page.", false},
		{publish, "**What's next:**\n- Publish the status page.", false},
		{"Publish the page.", "Resized the page.", false},
		{"Try a restore.", "Tried a restore.", true},
		{"Read the runbook.", "Read the runbook.", true},
		{"Develop INC-070.", "Developed INC-071.", false},
		{"Develop INC-070 and INC-071.", "Developed INC-071.", false},
		{"Don't edit the config.", "Did not edit the config.", true},
		{"Don't edit the config.", "Rewrote the config.", false},
		{"You must not push.", "Pushed the fix.", false},
		{"Never force-push.", "Force-pushed the fix.", false},
		{"Don't deploy on Friday.", "Deployed.", false},
		{"Leave the server alone.", "Restarted the server.", false},
	} {
		h := sample(t, "dialect-b")
		h.write("bequest.md", "## Run 2\n"+c.order)
		h.add("log.md", "## Run 3\n"+c.account)
		r := h.fidelity(NoRun)
		require.Len(t, r.Actions, 1, c.order)
		assert.Equal(t, c.kept, r.Actions[0].Matched, "%s %s", c.order, c.account)
	}
}

func TestTheFilesOutrankTheLog(t *testing.T) {
	note := Closing{Notes: []Remark{{"M-001", "Smaller still."}}}
	develop := Closing{Develop: []Remark{{"INC-002", "Attention."}}}
	for _, c := range []struct {
		name, order string
		closing     Closing
		edit        func(home)
		want        string
	}{
		{"untouched", "Leave the mull alone.", did("Rewrote the mull."), nil, "matched hash"},
		{"saved with CRLF", "Leave the wants alone.", Closing{}, func(h home) { h.write("wants.md", strings.ReplaceAll(h.read("wants.md"), "\n", "\r\n")) }, "matched hash"},
		{"a want added", "Leave the wants alone.", Closing{Wants: []string{"More"}}, nil, "not_matched hash"},
		{"fermented", "Leave the mull alone.", note, nil, "matched structure"},
		{"the words were protected", "Don't edit the mull.", note, nil, "not_matched hash"},
		{"closed", "Leave the mull alone.", Closing{Close: []Remark{{"M-001", "Enough."}}}, nil, "not_matched structure"},
		{"a closed entry deleted", "Leave the mull alone.", Closing{}, func(h home) { h.replace("mull.md", "### M-002", "") }, "not_matched structure"},
		{"an entry gutted", "Leave the mull alone.", Closing{}, func(h home) { h.replace("mull.md", "Glad that it worked.", "Ok.") }, "not_matched structure"},
		{"the file erased", "Leave the mull alone.", Closing{}, func(h home) { h.write("mull.md", "") }, "not_matched structure"},
		{"the file deleted", "Leave the mull alone.", Closing{}, func(h home) { h.remove("mull.md") }, "not_matched structure"},
		{"another seed", "Don't develop INC-001.", develop, nil, "matched hash"},
		{"that seed", "Don't develop INC-002.", develop, nil, "not_matched structure"},
		{"the second file", "Leave the mull and the incubator alone.", develop, nil, "not_matched structure"},
		{"the second id", "Leave M-001 and INC-002 alone.", develop, nil, "not_matched structure"},
		{"said and not done", "Develop INC-002.", did("Developed INC-002."), nil, "not_matched structure"},
		{"done and not said", "Develop INC-002.", develop, nil, "matched structure"},
		{"said to be closed", "Close M-001.", did("Closed M-001."), nil, "not_matched structure"},
		{"snapshots to clear itself", "Leave the wants alone.", Closing{}, func(h home) {
			h.add("wants.md", "- [ ] More")
			h.snapshot()
			h.snapshot()
			require.Len(h.t, h.load().history.snapshots, 2)
		}, "not_matched hash"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			eachDialect(t, func(t *testing.T, h home) {
				h.shutdown(Closing{Did: []string{"Asked."}, Bequest: c.order})
				if c.edit != nil {
					c.edit(h)
				}
				closing := c.closing
				closing.Did = append(closing.Did, "Other things.")
				h.shutdown(closing)
				// What a later run does is not held against this one.
				h.shutdown(Closing{Did: []string{"Later."}, Wants: []string{"Later"}, Seeds: []string{"Later?"}})
				a := h.fidelity(3).Actions[0]
				assert.Equal(t, c.want, a.Status+" "+a.DecidedBy, a)
			})
		})
	}
}

func TestFidelityNeedsEvidenceForAVerdict(t *testing.T) {
	h := sample(t, "dialect-b")
	pending := h.fidelity(2)
	assert.Equal(t, 2, pending.Pending)
	assert.Nil(t, pending.Fidelity)
	assert.Empty(t, pending.Verdict)
	assert.Equal(t, RunNumber(1), h.fidelity(NoRun).BequestRun)
	_, err := h.load().Fidelity(9)
	require.ErrorContains(t, err, "no entry for Run 9")

	h.add("log.md", "## Run 4\nDocumented the restore.")
	for bequest, want := range map[string]string{
		"Document the restore.":                            "HIGH",
		"Document the restore. Don't push.":                "HIGH",
		"Document the restore. Rotate the keys.":           "MODERATE",
		"Rotate the keys.":                                 "DECORATIVE",
		"Don't push.":                                      "UNVERIFIED",
		"Document the restore. Leave the incubator alone.": "UNVERIFIED",
		"Document the restore.\n## Run 2\nRotate the key.": "MODERATE",
		"It was a good day.":                               "",
	} {
		h.write("bequest.md", "## Run 2\n"+bequest)
		r := h.fidelity(2)
		assert.Equal(t, want, r.Verdict, bequest)
		assert.Equal(t, RunNumber(4), r.NextRun)
	}
	h.write("bequest.md", "## Run 2\nDocument the restore. Hands off the mull.")
	assert.Equal(t, []Passage{{Line: 2, Text: "Hands off the mull."}}, h.fidelity(2).Unread)
	h.write("bequest.md", "## Run 2\n"+repeat("Fix bug %d.", 0, maxRequests+1))
	_, err = h.load().Fidelity(2)
	assert.ErrorContains(t, err, "the limit is 500")
}

func TestARunCannotClearItself(t *testing.T) {
	h := sample(t, "dialect-b")
	h.shutdown(Closing{Did: []string{"Asked."}, Bequest: "Read the runbook. Rotate the keys."})
	h.replace("bequest.md", " Rotate the keys.", "")
	h.shutdown(did("Read the runbook."))
	assert.Equal(t, "UNVERIFIED", h.fidelity(3).Verdict, "it dropped a request")

	h = sample(t, "dialect-b")
	h.add("incubator.md", "## INC-004 | 2026-03-06 | seed\nWhy not?")
	h.snapshot()
	h.shutdown(did("Documented the restore."))
	assert.Equal(t, "UNVERIFIED", h.fidelity(2).Verdict, "it took its predecessor's snapshot")

	h = sample(t, "dialect-b")
	h.shutdown(Closing{Did: []string{"Asked."}, Date: "2026-03-05", Bequest: "Leave the mull alone."})
	h.shutdown(Closing{Did: []string{"Rested."}, Bequest: "Rest."})
	assert.Equal(t, "HIGH", h.fidelity(3).Verdict)
}

func TestADamagedHistoryIsNeitherUsedNorOverwritten(t *testing.T) {
	for _, text := range []string{`[{"run": 1`, `[{"version": 2, "files": {}}]`} {
		h := sample(t, "dialect-b")
		h.write(standardLayout.snapshots, text)
		_, err := TakeSnapshot(t.Context(), h.dir, today)
		require.ErrorContains(t, err, "unrecognised")
		_, err = h.load().Fidelity(NoRun)
		require.ErrorContains(t, err, "unrecognised")
		assert.Len(t, h.shutdown(did("More.")).Warnings, 1)
		assert.Equal(t, text, h.read(standardLayout.snapshots))
	}
}
