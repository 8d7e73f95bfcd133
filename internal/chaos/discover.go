package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dataset"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// otherDay is how far ahead one clean run's clock starts, so that whatever is made from the date or the hour is seen to differ.
const otherDay = 26*time.Hour + 13*time.Minute + 7*time.Second

// discover makes the clean runs, which show the jobs, the steps and the data. If no
// search can follow, it returns the run that says why.
func (s *search) discover(ctx context.Context) (*outcome, error) {
	bad, err := s.runClean(ctx)
	if ctx.Err() != nil || (bad == nil || !bad.expiredRecords()) && !errors.Is(err, errOtherDay) {
		return bad, err
	}
	s.discovery = discovery{plainClock: true}
	s.remarks.add(untested, "what the program does hours later: its clean runs agree only while their clocks stay near the real time")
	return s.runClean(ctx)
}

// expiredRecords reports whether a server's records were final, and some were gone after it had been watched for longer.
func (o *outcome) expiredRecords() bool {
	return o.watched && !slices.Contains(o.Violations(), check.Duplicate) &&
		slices.ContainsFunc(o.Records.Jobs, func(record subject.Record) bool { return record.Status == history.Silent })
}

// errOtherDay says that the clean runs may disagree only because their clocks were moved.
var errOtherDay = errors.New("the clean runs disagree")

// runClean makes one run alone. Two more go side by side, which shows what differs
// from run to run, and whether runs get in each other's way.
func (s *search) runClean(ctx context.Context) (*outcome, error) {
	s.lanes = s.parallel()
	var watch watchLength
	first, err := s.play(ctx, nil, start{})
	if err == nil && first.actsLate() {
		watch = patientWatch
		first, err = s.play(ctx, nil, start{watch: watch})
	}
	if err != nil {
		return nil, err
	}
	if err := s.vet(first); err != nil {
		return nil, err
	}
	if first.Verdict != check.Pass {
		return first, nil
	}
	s.cleanTime = first.took

	var (
		others [2]*outcome
		errs   [2]error
		ahead  [2]time.Duration
		group  sync.WaitGroup
	)
	if s.sharesClock() && !s.plainClock {
		ahead[1] = otherDay
	}
	for i := range others {
		group.Go(func() { others[i], errs[i] = s.play(ctx, nil, start{ahead: ahead[i], watch: watch}) })
		if s.lanes == 1 {
			group.Wait()
		}
	}
	group.Wait()
	for i := range others {
		if errs[i] == nil && ahead[i] == 0 && slices.Contains(others[i].Violations(), check.Duplicate) {
			return others[i], nil
		}
		if differs(first, others[i], errs[i]) != nil && s.parallel() > 1 && ctx.Err() == nil {
			s.lanes = 1
			others[i], errs[i] = s.play(ctx, nil, start{ahead: ahead[i], watch: watch})
		}
		switch err := differs(first, others[i], errs[i]); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errs[i] == nil && others[i].overdue:
			return others[i], nil
		case err != nil && (ahead[i] > 0 || s.Serve && s.traced && !s.plainClock && errs[i] == nil && others[i].Effects > 0):
			return nil, errOtherDay
		case err != nil:
			return nil, fmt.Errorf("%w%s; keep state in $STATE_DIR, a --state path or $DATABASE_URL, and give an upstream a --reset command: %w",
				errLasts, s.suspects(), err)
		}
	}
	const worthADatabase = 150 * time.Millisecond
	switch {
	case s.lanes < s.parallel():
		s.remarks.add(noted, "runs went one at a time, because two side by side got in each other's way; keep files in $STATE_DIR and use no fixed port")
	case s.ownClock != "" && s.shared == "" && s.Parallel == 0 && first.took > worthADatabase:
		s.lanes = mostOnOneServer // its waits are real, and leave the cores idle
	}
	if bad := s.learn([]*outcome{first, others[0], others[1]}); bad != nil {
		return bad, nil
	}
	s.runTomorrow(ctx)
	s.watchForADay(ctx)
	return s.watchPatiently(ctx), nil
}

// runTomorrow finds out whether a late restart can be held to the clean runs' data. A daily job rightly does more on a new day.
func (s *search) runTomorrow(ctx context.Context) {
	if s.Serve || !s.noEffects || !s.sharesClock() || s.plainClock || s.slowRestart() == 0 {
		return
	}
	o, err := s.play(ctx, faults.Plan{{Kind: faults.Redeliver, Params: faults.Params{Down: s.slowRestart()}, Step: faults.Finish.Name}}, start{})
	if s.idleTomorrow = err == nil && o.Verdict == check.Pass; !s.idleTomorrow {
		s.remarks.add(untested, "a restart on another day, since the program then changes its data even if its work was done")
	}
}

// watchForADay finds the effects that are due hours after a server's others, such as reminders. A late restart brings those too.
func (s *search) watchForADay(ctx context.Context) {
	if !s.Serve || s.noEffects || !s.sharesClock() || s.plainClock || s.slowRestart() <= longLease {
		return
	}
	o, err := s.play(ctx, nil, start{watch: dayWatch})
	if err != nil {
		return // the runs with a late restart will show it
	}
	s.laterKinds = map[string]bool{}
	for _, e := range o.ledger.effects {
		if s.clean[0].ledger.askedAt[e.Kind] == nil {
			s.laterKinds[e.Kind] = true
			s.remarks.add(untested, "the effect "+e.Kind+", which comes hours after the others, and met no fault")
		}
	}
}

// actsLate reports whether a server had no effect until it seemed to be done, so that long leaps may have disturbed a slow job.
func (o *outcome) actsLate() bool {
	first := slices.IndexFunc(o.trace.calls, func(c call) bool { return c.step.Effect })
	return first >= 0 && o.trace.calls[first].watching
}

// watchPatiently makes one more clean run, for a reaper that counts its polls and so never acts during a few long leaps.
// It returns the run if that has a duplicate. Its other chores may rightly leave other data than the short runs do.
func (s *search) watchPatiently(ctx context.Context) *outcome {
	if !s.Serve || !s.sharesClock() || s.plainClock || s.noEffects {
		return nil
	}
	if o, err := s.play(ctx, nil, start{watch: patientWatch}); err == nil && slices.Contains(o.Violations(), check.Duplicate) {
		return o
	}
	return nil
}

// suspects continues a sentence with the files that the program wrote outside its state.
func (s *search) suspects() string {
	if files := s.remarks.list(otherFile); len(files) > 0 {
		return " (it writes to " + strings.Join(files, ", ") + ", where these runs have left their jobs done; undo that before the next search)"
	}
	return ""
}

// learn takes in clean runs that agree. It returns the first if they leave nothing to judge.
func (s *search) learn(clean []*outcome) (bad *outcome) {
	first := clean[0]
	s.findLeading(first)
	s.expected, s.noEffects, s.varying = first.seen, first.JudgedOnData, map[string]bool{}
	s.pollers = map[string]bool{}
	for _, c := range first.trace.calls {
		if !c.watching || c.step.Effect {
			s.workTime = c.at
		}
		if c.watching && !c.worked && c.step.Seam == faults.Store {
			s.pollers[c.step.Name] = true
		}
	}
	var data [][]faults.Table
	for i, o := range clean {
		s.expected.loosen(o.seen)
		if i == 1 { // the third may be on another day
			s.randomNames = slices.ContainsFunc(s.expected, func(j job) bool { return j.random })
		}
		s.cleanTime = max(s.cleanTime, o.took)
		data = append(data, o.tables)
		for name := range o.trace.counts {
			for _, other := range clean {
				s.varying[name] = s.varying[name] || other.trace.count(name).calls != o.trace.count(name).calls
			}
		}
	}
	s.clean, s.baseline = clean, dataset.Learn(data)
	if s.judgesData() && !s.canTellDataApart(first.tables) {
		first.doubt("the program's data differs between clean runs, so it cannot be compared: " + strings.Join(abridged(s.baseline.Masked()), ", ") +
			"; give a rule of your own with --check")
		return first
	}
	return nil
}

// canTellDataApart reports whether it would be a violation if all the data were gone.
func (s *search) canTellDataApart(tables []faults.Table) bool {
	return slices.ContainsFunc(s.baseline.Compare(nil), func(f check.Finding) bool { return s.mustBeSame(f, tables) })
}

// differs returns how a later clean run fell short of the first.
func differs(first, later *outcome, err error) error {
	switch {
	case err != nil:
		return err
	case later.Effects != first.Effects || len(later.seen) != len(first.seen):
		return fmt.Errorf("it had %d effects for %d jobs, and the first had %d for %d", later.Effects, len(later.seen), first.Effects, len(first.seen))
	case len(later.Findings) > 0:
		return errors.New(later.Findings[0].Detail)
	case later.Verdict != check.Pass:
		return errors.New(later.reasons()[0])
	}
	return nil
}

// vet keeps the first clean run from passing if it leaves nothing to judge, or if the calls that matter went around the boundaries.
func (s *search) vet(o *outcome) error {
	wroteData := len(o.tables) > 0 && slices.ContainsFunc(o.trace.calls, func(c call) bool { return c.wrote && c.step.Seam == faults.Store })
	toldHow := len(s.Same)+len(s.Checks) > 0
	switch {
	case o.JudgedOnData && !toldHow && (!wroteData || len(s.clues()) > 0):
		// Its records then speak of something that the harness never saw.
		o.Records.Jobs, o.Jobs, o.Ledger, o.Found = nil, nil, nil, nil
		o.doubt(s.nothingToJudge(o))
	case o.Effects == 0 && !o.JudgedOnData && !slices.ContainsFunc(o.seen, func(j job) bool { return len(j.withdrawn) > 0 }):
		o.doubt("the clean run had no effect" + o.clues)
	case o.Verdict == check.Inconclusive && o.Failures > 0 && len(o.doubts) == 0:
		o.doubt(o.reasons()[0] + "; a job that is meant to fail is declared as 0 under [jobs] in anchor.toml")
	}
	for _, boundary := range s.Boundaries {
		d := boundary.Describe()
		if d.Expects != "" && len(o.doubts) == 0 && !o.trace.has(func(step faults.Step) bool { return step.Boundary == d.Expects }) {
			o.doubt("the clean run made no call to " + d.Name + ", so those probably went elsewhere; " + d.Advice)
		}
	}
	for _, pattern := range s.Same {
		if o.Verdict == check.Pass && !slices.ContainsFunc(o.tables, func(t faults.Table) bool { return dataset.Matches(pattern, t.Name, t.Within) }) {
			return fmt.Errorf("--same %s names nothing that the clean run left; it left %s", pattern, tableNames(o.tables))
		}
	}
	return nil
}

// nothingToJudge says what was seen of a program that had no effect and stored nothing, and what to try next.
func (s *search) nothingToJudge(o *outcome) string {
	var steps []string
	for _, c := range o.trace.calls {
		if c.step.Boundary != "" {
			steps = append(steps, c.step.Name)
		}
	}
	text := "the clean run asked for no effect, so "
	switch {
	case o.clues == "" && s.Serve && s.Submit == "" && len(s.Deliveries) == 0:
		text += "it probably had no job; a worker gets its jobs from --submit COMMAND, and a service from --deliver"
	case o.clues == "" && len(s.State) > 0:
		text += "an earlier run has probably left its jobs done in the --state files, from which each run starts; if not, the command must send its calls to $API_URL"
	default:
		text += "its calls probably went elsewhere, or its own files say that its jobs are done; " +
			"the command must send them to $API_URL, or keep its data in $STATE_DIR or $DATABASE_URL"
	}
	if len(steps) > 0 {
		text += "; its steps were " + strings.Join(abridged(steps), ", ")
	}
	if files := s.remarks.list(otherFile); len(files) > 0 {
		text += "; it wrote to " + strings.Join(files, ", ") + ", for which you can add --state PATH"
	}
	return text + o.clues
}

func tableNames(tables []faults.Table) string {
	if len(tables) == 0 {
		return "no data"
	}
	var names []string
	for _, t := range tables {
		names = append(names, t.Name)
	}
	return strings.Join(abridged(names), ", ")
}
