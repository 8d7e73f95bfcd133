package chaos

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
)

// gaps lists what this program did, or could do, that a pass does not speak for.
func (t *tally) gaps(intermittent []string) []string {
	gaps := []string{}
	add := func(applies bool, format string, args ...any) {
		if applies {
			gaps = append(gaps, fmt.Sprintf(format, args...))
		}
	}
	addList := func(about topic, format string) {
		add(t.remarks.has(about), format, strings.Join(t.remarks.list(about), ", "))
	}
	add(!t.traced, "local files, SQLite, the clock, and connections to anything but the proxies: the program was not traced")
	addList(otherFile, "writes to %s, which met no fault (--state PATH)")
	addList(mappedFile, "writes to %s through memory, which make no call and so met no fault")
	gaps = append(gaps, t.clues()...)
	add(len(t.allowed.names) > 0, "calls to %s, which were let through", strings.Join(t.allowed.names, ", "))
	for _, name := range abridged(slices.Collect(maps.Keys(t.differing))) {
		add(t.differing[name] != "", "data that ended otherwise than in a clean run: %s; --same %s makes that a failure", t.differing[name], name)
	}
	addList(bookkeeping, "bookkeeping that ended otherwise than in a clean run: %s; --same NAME makes that a failure")
	masked := t.baseline.Masked()
	add(t.judgesData() && len(masked) > 0, "data that cannot be compared, as it differs between clean runs: %s", strings.Join(masked, ", "))
	addList(skipped, "steps that match %s (--skip)")

	add(t.traced && !t.sharesClock(), "leases and timeouts by the clock of %s, which does not jump; after a late restart only a duplicate counts",
		strings.Join(slices.DeleteFunc(append(t.remarks.list(localServer), t.ownClock), func(name string) bool { return name == "" }), ", "))
	add(t.silence() == 0 && !t.noEffects, "timeouts (--silence)")
	addList(stillWaiting, "a timeout at %s: the command was still waiting after "+faults.ShortDuration(t.silence())+" (--silence)")
	add(t.keyed && t.slowRestart() <= t.downtime() && t.downtime() == 0, "keys and fields that are made from the clock (--slow-restart)")
	add(t.KeyLifetime > max(t.slowRestart(), t.downtime()), "the expiry of keys, which comes after the latest restart (--slow-restart)")
	add(t.remarks.has(afterDecline), "a job that is declined for good, which need not be finished; the program then %s",
		strings.Join(t.remarks.list(afterDecline), ", and "))
	unbroken := slices.DeleteFunc(t.remarks.all(afterFault), func(name string) bool { return slices.Contains(t.remarks.all(compensation), name) })
	add(len(unbroken) > 0 && t.Faults == 1, "faults at %s, which the program only sends after another fault (--faults 2)", strings.Join(abridged(unbroken), ", "))
	gaps = append(gaps, t.remarks.list(untested)...)

	add(t.Records == "" && !t.noEffects && !t.Serve, "the command's own records (--records); a final exit 0 was taken to say that every job is done")
	add(t.Records == "" && !t.noEffects && t.Serve, "the server's own records (--records); it was held only to the effects of the clean run")
	add(t.Workers == 1, "a second copy of the program (--workers 2)")
	add(t.Workers > 1, "takeovers after more than %s (--freeze)", faults.ShortDuration(t.freeze()))
	add(t.Serve && !t.traced, "what a server does more than %v after its work is done (--linger)", t.Linger)
	add(t.skipped == "", "more faults in one run (--faults %d)", t.Faults+1)
	add(t.skipped != "", "%s", t.skipped)
	add(len(t.Kinds) > 0, "faults other than %v (--scenario)", t.Kinds)
	add(len(intermittent) > 0, "%d faults that missed in %d runs each, at calls that come and go with timing: %s",
		len(intermittent), tries, strings.Join(abridged(intermittent), "; "))
	return gaps
}

func (t *tally) notes() []string {
	notes := t.remarks.list(noted)
	if t.noEffects && len(t.Same)+len(t.Checks) == 0 {
		notes = append(notes, "the program has no outside effect, so it was judged on all of its data: "+tableNames(t.clean[0].tables)+
			"; --same NAME narrows that")
	}
	if t.remarks.has(compensation) {
		notes = append(notes, "what the program sends only after a decline met faults too, as a second one: "+strings.Join(t.remarks.list(compensation), ", "))
	}
	if clean := t.clean[0]; clean.Escalations+clean.Failures > 0 {
		notes = append(notes, fmt.Sprintf("even with no fault, %d jobs were escalated and %d given up", clean.Escalations, clean.Failures))
	}
	if slices.ContainsFunc(t.expected, func(j job) bool { return j.random }) {
		notes = append(notes, "the jobs' names differ from run to run, so they were matched by their order")
	}
	for _, j := range t.expected {
		if _, declared := t.Jobs[j.name]; j.want > 1 && !declared {
			notes = append(notes, fmt.Sprintf("%d different requests for %s name no job, and were taken for as many jobs", j.want, j.name))
		}
	}
	if hidden := slices.DeleteFunc(slices.Clone(t.hidden), func(name string) bool { return os.Getenv(name) == "" }); len(hidden) > 0 {
		notes = append(notes, "the command did not get your "+strings.Join(abridged(hidden), ", ")+", which may lead to real data or money")
	}
	for _, pattern := range t.Skip {
		if !slices.Contains(t.remarks.list(skipped), pattern) {
			notes = append(notes, "--skip "+pattern+" matched nothing")
		}
	}
	for i, a := range t.Accept {
		if !t.accepted[i] && t.Shard.Of == 0 {
			notes = append(notes, fmt.Sprintf("accept %d (%s) in the configuration matched nothing", i+1, a.Violation))
		}
	}
	return notes
}
