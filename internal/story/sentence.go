package story

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
)

// actor is what the words for a step depend on, of its actor's earlier steps.
type actor struct {
	lastCall *Step
	// held is the call at which it was signalled, until that call is made.
	held *Step
	// signalled says that its process has had SIGTERM, and ended that the process which made held is gone.
	signalled, ended bool
}

// describe puts each step into words, and hides those that have nothing to say.
func (s *Story) describe(run *check.Run) {
	records, actors := map[string]history.Event{}, map[string]*actor{}
	steps := make([]*Step, 0, len(s.steps))
	for _, step := range s.steps {
		if actors[step.Actor] == nil {
			actors[step.Actor] = &actor{}
		}
		if step.Type == history.Observed {
			step.observe(records[step.Job].Status)
			records[step.Job] = step.Event
		} else {
			actors[step.Actor].describe(step)
		}
		// With two jobs, it matters which worker has the other one.
		if step.Type == history.Started && step.Text == "" && len(run.Jobs) == 2 && step.Job == run.Jobs[1].ID {
			step.Text = "starts on another job, " + step.Job
		}
		step.hidden = step.hidden || step.Text == ""
		steps = append(steps, step)

		if record, ok := records[step.Job]; ok && step.Type == history.Returned && step.Err != "" && len(run.Jobs) <= 1 {
			held := "of outcome, state and memory, the database holds: " + cmp.Or(record.Detail, "none")
			steps = append(steps, &Step{Event: history.Event{At: step.At}, Text: held})
		}
	}
	s.steps = steps
}

func (a *actor) describe(s *Step) {
	switch s.Type {
	case history.Called:
		s.Text, a.lastCall = s.called(), s
		s.hidden = s.atSeam() && s.call.Idle && s.Fault == "" && s.Err == ""
		if a.held != nil && a.held.Step == s.Step {
			// A request to a provider is on its way already when the signal comes.
			if a.ended && s.call.Wrote && s.call.Seam == string(faults.Provider) {
				s.Text = "has a call from before it ended arrive" + aside(s.Step) + s.answer()
			} else if a.ended && s.kind() == faults.LoseRequest {
				s.Text = "loses the call that it was making when it ended" + aside(s.Step)
			}
			a.held = nil
		}
	case history.Killed:
		s.Text, a.signalled, a.ended = s.killed(), false, true
		if call := a.lastCall; s.afterWrite() && call != nil && call.Step == s.Step && call.Err == "" && len(call.effects) == 0 {
			call.hidden, s.struck = true, true
		}
	case history.Returned:
		switch {
		case s.Err != "" && a.signalled:
			s.Text = "stops: " + s.Err
		case s.Err != "":
			s.Text = "gives up: " + s.Err
		case a.signalled:
			s.Text = "shuts down"
		}
		a.signalled, a.ended = false, true
	case history.Signalled:
		s.Text, a.held, a.signalled, a.ended = s.happening(), s, true, false
	default:
		s.Text = cmp.Or(s.Text, s.happening())
	}
}

// observe words a new status. Only the change of a final one is worth telling.
func (s *Step) observe(before history.Status) {
	switch before {
	case s.Status:
	case history.Done, history.Failed:
		s.Text = fmt.Sprintf("the record of %s changes from %s to %s", s.Job, before, statusName(s.Status))
	default:
		s.Text, s.drawn = fmt.Sprintf("the record of %s is now %s", s.Job, statusName(s.Status)), true
	}
}

func statusName(s history.Status) string { return cmp.Or(string(s), "missing") }

func (s *Step) called() string {
	action := s.call.Action
	switch s.kind() {
	case faults.LoseRequest:
		return action + ", but the call is lost on the way" + s.silence()
	case faults.Delay:
		return action + ", but it times out while still on its way" + s.silence()
	case faults.Conflict:
		return action + ", but the database undoes that, to run it again"
	case faults.Outage:
		return action + ", but the other side is down"
	case faults.ReadOnly:
		return action + ", but the store is read-only"
	case faults.RollBack:
		return action + ", but the write fails and is rolled back"
	case faults.DiskFull:
		return action + ", but the disk is full"
	case faults.Locked:
		return action + ", but someone else holds the lock"
	case faults.Refuse:
		return action + ", but it is turned down for now" + s.refusal()
	case faults.Decline:
		return action + ", but it is turned down for good" + s.refusal()
	case faults.LoseReply, faults.LoseReplies:
		if s.params.Cut {
			return action + s.answer() + ", but the reply breaks off midway"
		}
		return action + s.answer() + ", but the reply is lost" + s.silence()
	case faults.ErrorAfter:
		if s.atSeam() || len(s.call.Made)+len(s.call.Undid) == 0 && !s.call.Repeated {
			return action + "; it takes effect, but the reply is " + s.serverError()
		}
		return action + s.changes() + ", but the reply is " + s.serverError()
	case faults.ErrorBefore:
		return action + "; the reply is " + s.serverError() + ", but the provider will act on it later"
	case faults.Reverse:
		return action + s.answer() + ", and will be undone later"
	case faults.Rival:
		return action + " just after someone else has done the same action" + s.answer()
	case faults.SecondWorker:
		return action + " as a second worker gets the same job" + s.answer()
	}
	return action + s.answer()
}

// answer says what the other side made of a call.
func (s *Step) answer() string {
	if text, ok := s.seamAnswer(); ok {
		return text
	}
	if s.Err != "" {
		return s.changes() + `; the answer is "` + s.Err + `"`
	}
	return cmp.Or(s.changes(), aside(s.Detail))
}

// changes says what a call did to the ledger.
func (s *Step) changes() (text string) {
	if len(s.call.Made) > 0 {
		text = "; it takes effect"
		if s.Job != "" && s.forOneJob() {
			text += " for " + s.Job
		}
		text += " as " + list(s.call.Made)
	} else if s.call.Repeated {
		text = "; the other side knows the request, and only repeats its answer"
	}
	if len(s.call.Undid) > 0 {
		text += "; it undoes " + list(s.call.Undid)
	}
	return text
}

func (s *Step) forOneJob() bool {
	for _, f := range s.effects {
		if f.Job != s.effects[0].Job {
			return false
		}
	}
	return true
}

func (s *Step) serverError() string {
	if s.params.Status != 0 {
		return fmt.Sprint("a ", s.params.Status)
	}
	return "a server error"
}

func (s *Step) refusal() string {
	if s.params.Status != 0 {
		return ", with " + s.serverError()
	}
	return aside(strings.TrimPrefix(s.Err, "provider: "))
}

func (s *Step) silence() string {
	if s.params.Silent == 0 {
		return ""
	}
	return ", and the connection stays silent for up to " + inWords(s.params.Silent)
}

// afterWrite reports whether a kill came after a step at the program's own store, where no reply is waited for.
func (s *Step) afterWrite() bool {
	return s.kind() == faults.KillAfter && !s.atSeam() && s.call.Seam == string(faults.Store)
}

func (s *Step) killed() string {
	killed := "is killed" + aside(s.Detail)
	switch {
	case s.kind() == faults.KillBefore:
		return killed + " just before it " + s.call.Action
	case s.afterWrite():
		return killed + " after it " + s.call.Action
	case s.kind() == faults.KillAfter && s.call.Seam == string(faults.Queue):
		return killed + " just after it answers"
	case s.kind() == faults.KillAfter:
		return killed + " before it hears the reply"
	case s.kind() == faults.Terminate:
		return killed + ", as its grace period is over"
	case s.kind() == faults.Overtake:
		return killed + " while that call still waits"
	}
	return killed
}

// happening words an event that is no call.
func (s *Step) happening() string {
	switch s.Type {
	case history.Started:
		return s.started()
	case history.Frozen:
		if s.kind() == faults.FreezeBefore {
			return "is frozen" + aside(s.Detail) + " past its deadline, just as it " + s.call.Action
		}
		return "is frozen" + aside(s.Detail) + " past its deadline"
	case history.Thawed:
		return "wakes up" + aside(s.Detail)
	case history.Signalled:
		return "gets SIGTERM just as it " + s.call.Action
	case history.Waiting:
		return s.waiting()
	case history.Received:
		if s.Count > 1 || s.Fault != "" {
			return "is sent " + s.delivery() + " again" + aside(s.Step)
		}
		return "is sent " + s.delivery() + aside(s.Step)
	case history.Answered:
		return s.answered()
	case history.Database:
		return "the database " + s.Detail
	case history.Delivered:
		return "has its held request arrive at last" + aside(s.Step)
	case history.Stuck:
		return "never finishes: " + s.Detail
	}
	return ""
}

func (s *Step) started() string {
	switch {
	case s.kind() == faults.Redeliver:
		return "is given the same job again" + aside(s.Detail)
	case s.kind() == faults.SecondWorker:
		return "starts on the same jobs" + aside(s.Detail)
	case s.Count > 1:
		return "is started again" + aside(s.Detail)
	}
	return ""
}

func (s *Step) waiting() string {
	text := "is held up just as it " + s.call.Action
	switch {
	case s.call.Seam == string(faults.Queue):
		return "is not yet sent " + s.delivery() + ", which later ones overtake"
	case s.params.Silent > 0:
		return s.call.Action + ", and hears nothing for up to " + inWords(s.params.Silent)
	case s.params.AtReply:
		text = "is kept waiting for the reply after it " + s.call.Action
	}
	switch {
	case s.params.Twice:
		text += ", while the same delivery comes again"
	case s.kind() == faults.Overtake:
		text += ", while the rest of the program goes on"
	}
	return text
}

func (s *Step) delivery() string {
	if s.Job == "" {
		return "the delivery"
	}
	return "the delivery of " + s.Job
}

func (s *Step) answered() string {
	text := "accepts " + s.delivery() + aside(s.Detail)
	if s.Err != "" {
		text = "does not accept " + s.delivery() + aside(s.Err)
	}
	switch {
	case s.kind() == faults.Redeliver:
		text += ", which will be sent again all the same"
	case s.kind().Reply() == faults.Dropped:
		text += ", but its answer is lost"
	}
	return text
}

func aside(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func list(ids []string) string {
	const most = 4
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:most-1], ", "), len(ids)-most+1)
	}
	return strings.Join(ids, ", ")
}

func inWords(d time.Duration) string {
	return cmp.Or(map[time.Duration]string{time.Minute: "a minute", time.Hour: "an hour", 24 * time.Hour: "a day"}[d], faults.ShortDuration(d))
}

// Differences words the ways in which a finding's table differs from a clean run's.
func Differences(f check.Finding) (lines []string) {
	const most = 8
	for _, d := range f.Differences[:min(len(f.Differences), most)] {
		place := f.Name
		if d.Row != "" {
			place += ", row " + d.Row
		}
		switch {
		case d.Column != "":
			lines = append(lines, fmt.Sprintf("%s: %s is %s, and %s in a clean run", place, d.Column, cmp.Or(d.Got, "empty"), cmp.Or(d.Want, "empty")))
		case d.Got == "":
			lines = append(lines, place+": it lacks "+d.Want)
		case d.Want == "":
			lines = append(lines, place+": it also has "+d.Got)
		default:
			lines = append(lines, fmt.Sprintf("%s is %s, and %s in a clean run", place, d.Got, d.Want))
		}
	}
	if more := len(f.Differences) - most; more > 0 {
		lines = append(lines, "and "+Count(more, "more difference", "more differences"))
	}
	return lines
}
