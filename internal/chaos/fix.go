package chaos

import (
	"slices"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
)

// fix suggests a cure for a run's first finding. It is empty unless the run's own history supports one.
func (s *search) fix(o *outcome) string {
	const markedEarly = "what was stored before the request made the job look done; store it as pending, and as done only once the provider has confirmed it"
	first, why := o.Findings[0], o.trigger()
	switch v := first.Violation; {
	case v == check.Regressed:
		return "make each update conditional on the status that it expects, so that a late writer cannot undo a final one"
	case why == noTrigger:
		return fixClean(o)
	case v == check.Duplicate:
		return s.fixDuplicate(o, first.Job)
	case o.ledger.mismatch:
		return "the provider refused an Idempotency-Key that came again with other fields; send the very same request each time, with no timestamp or attempt number in it"
	case why == reversed:
		return "a success can be undone later: check recent effects again on each pass, and correct the record"
	case why == rivalled:
		return "that an effect exists does not make it yours: send a marker with the request, and look for that"
	case why == shutDown && v != check.Stuck:
		return "on SIGTERM, finish the job or leave it open; a task that the signal ended is not done"
	case why == raced && v == check.Diverged:
		return "let the database decide the race: a unique key, a conditional update or a row lock, in the transaction that does the work"
	case why == redelivered && v == check.Diverged:
		return "store the delivery's id under a unique key, in the same transaction as its work, and do nothing if it is there"
	case why == reordered && v == check.Diverged:
		return "deliveries come in any order: compare a version or a time before overwriting; if the order is meant to matter, accept this finding for the fault delay"
	case why != interrupted && why != timedOut && why != gateway && why != declined:
		return ""
	case v == check.Stuck:
		return "make a restart succeed from whatever the last start left behind: a row that exists, a lock, a half-written file"
	case v == check.Denied:
		return fixDenied(o, first.Job)
	case v == check.Phantom && why == declined && s.Records == "":
		return "the job was declined, and exit 0 says that every job is done; exit with another status, or show the outcome with --records"
	case s.betweenWrites(o) && s.Serve && s.Submit != "":
		return "the fault fell between two writes that belong together; take a job in a way that leaves a copy in the queue, and remove that in the transaction that does the work"
	case s.betweenWrites(o):
		return "the fault fell between two writes that belong together; make them one transaction, or write a new file and rename it"
	case v == check.Phantom && o.wroteBeforeAsking() && s.Records == "" && !s.Serve:
		return markedEarly + "; if it does, and leaves the job to a person, show that with --records, since exit 0 says that every job is done"
	case v == check.Phantom && o.wroteBeforeAsking():
		return markedEarly
	case v == check.Phantom && o.trace.starts == 1 && !s.Serve:
		return "the request failed, and the program went on as if it had not; check each reply, and exit with another status than 0 if a job is not done"
	case (v == check.Lost || v == check.Forgotten) && s.Records != "" && !s.Serve:
		return "never finish with a job unsettled: on each start take up the pending ones, and exit with another status than 0 if a write fails"
	case v == check.Lost && s.Serve:
		return "acknowledge a job only once its effect is confirmed, and have it tried again after an error or a restart"
	}
	return ""
}

func fixClean(o *outcome) string {
	switch v := o.Findings[0].Violation; {
	case v == check.Denied:
		return "make --records print done for a job whose request succeeded; if a later request undoes it, name that under undo in anchor.toml"
	case v == check.Duplicate:
		return "if these are two jobs, give each a name of its own in the request; if one job needs them all, declare the count under [jobs] in anchor.toml"
	case slices.Contains(o.Violations(), check.Forgotten):
		return "make --records print each job under the name that its request carries, with a final status"
	case v == check.Phantom:
		return "see that each job's request succeeds, under a key of its own; a job that needs no effect is declared as 0 under [jobs] in anchor.toml"
	}
	return ""
}

func fixDenied(o *outcome, job string) string {
	i, found := o.trace.struck()
	if !found {
		return ""
	}
	at := o.trace.calls[i]
	if at.step.Effect && at.fault.Request() != faults.Never && slices.ContainsFunc(o.ledger.effects, func(e effect) bool { return e.Job == job && e.step == at.step.Name }) {
		return "a timeout, a lost connection or a 5xx is not a failure: check with the provider or resend under the same key, and otherwise record unknown"
	}
	return "record failed only once every earlier effect of the job has been undone, and the undoing confirmed"
}

// betweenWrites reports whether the run's fault fell between two writes to the program's own data, which in a clean run follow each other.
func (s *search) betweenWrites(o *outcome) bool {
	i, found := o.trace.struck()
	if !found {
		return false
	}
	at := o.trace.calls[i]
	stores := func(c call) bool { return c.wrote && c.step.Seam == faults.Store }
	changes := slices.DeleteFunc(slices.Clone(s.clean[0].trace.calls), func(c call) bool { return c.step.Seam == faults.Store && !c.wrote })
	first := slices.IndexFunc(changes, func(c call) bool { return c.step.Name == at.step.Name && c.nth == at.nth })
	if !at.wrote {
		first--
	}
	return first >= 0 && first+1 < len(changes) && stores(changes[first]) && stores(changes[first+1])
}

// wroteBeforeAsking reports whether the program stored something before the fault, and after its restart asked for no effect.
func (o *outcome) wroteBeforeAsking() bool {
	i, found := o.trace.struck()
	return found && o.trace.starts > 1 && !slices.ContainsFunc(o.trace.calls[i+1:], func(c call) bool { return c.step.Effect })
}

func (s *search) fixDuplicate(o *outcome, job string) string {
	const escalate = "store an intent before the request, and after a doubtful attempt look for its marker or record unknown; never just send again"
	if slices.Contains(o.ledger.undoneTwice, job) {
		return "a compensation is an effect too: send it under a key that is derived from the job"
	}
	first, second, doubled := o.doubled(job)
	switch why := o.trigger(); {
	case !doubled && s.Jobs[job] == 0 && slices.Contains(o.Violations(), check.Denied):
		return fixDenied(o, job)
	case !doubled:
		return "this is a job, an amount, a charge or a kind of effect that the clean run did not have; send the same request after a restart, under the same name"
	case first.KeyHonoured && first.Key == "":
		return "send an Idempotency-Key that is derived from the job, so that every attempt has the same one"
	case first.Key != second.Key && why == muchLater:
		return "the Idempotency-Key changes with the clock; derive it from the job alone, or store it before the first request and read it back"
	case first.Key != second.Key:
		return "the Idempotency-Key changes between attempts; derive it from the job alone"
	case first.KeyHonoured:
		return "the key had expired; after its lifetime, look for the marker or record unknown"
	case why == frozen:
		return "a lease that has run out does not stop its holder; take over only under the same idempotency key, or record unknown"
	case why == raced:
		return "claim the job with one conditional write before the request, so that only one worker sends it"
	case why == timedOut, why == gateway:
		return "a timeout, a 502, a 503 or a 504 may come after the effect; resend only under a key that the provider honours, or record unknown"
	case first.Key != "":
		return "this provider ignores Idempotency-Key; if yours honours it, add --provider keyed, and otherwise " + escalate
	case second.late && o.trace.has(func(step faults.Step) bool { return step.Seam == faults.Provider && !step.Writes }):
		return "finding nothing does not prove that nothing will land; resend only under a stable key, or record unknown"
	}
	return "if the service drops repeats of a key, send one that is derived from the job; otherwise " + escalate
}

// doubled returns the job's first two effects of one kind.
func (o *outcome) doubled(job string) (first, second effect, found bool) {
	byKind := map[string]effect{}
	for i, e := range o.ledger.effects {
		if o.Ledger[i].Job != job || e.Foreign {
			continue
		}
		if first, seen := byKind[e.Kind]; seen {
			return first, e, true
		}
		byKind[e.Kind] = e
	}
	return effect{}, effect{}, false
}
