package check

import (
	"cmp"
	"strconv"

	"github.com/anchor-harness/anchor/scenarios/history"
)

// checkOutcomes holds each job's record against its effects.
func (c *checker) checkOutcomes() {
	for i, record := range c.Records.Jobs {
		t, job := &c.tallies[i], c.Jobs[i].ID
		if c.Unjudged[job] {
			continue
		}
		c.observe(i, record.Status, never)
		c.checkSideEffects(i, record.Status)

		switch record.Status {
		case history.Unknown:
			c.Escalations++
		case history.Failed:
			c.Failures++
			if t.standing > 0 {
				c.find(Denied, job, "%s is recorded as failed, but its effect stands", job)
			} else if !c.troubled && t.want > 0 && t.reversedAt == never {
				c.doubt("nothing went wrong, and yet %s was given up", job)
			}
		case history.Done:
			if t.standing == 0 && t.want > 0 {
				c.find(Phantom, job, "%s is recorded as done, but %s", job, t.whyNoEffect())
			} else if t.standing < t.want {
				c.find(Lost, job, "%s asked for %d effects and got %d", job, t.want, t.standing)
			}
		case history.Silent, history.Pending:
			switch {
			case t.stuck || c.stuck: // the subject has not finished with it, which is reported already
			case t.standing > 0:
				c.find(Forgotten, job, "%s took effect, but its record is %s", job, describe(record.Status))
			case t.want > 0:
				c.find(Lost, job, "%s has no effect, and its record is %s", job, describe(record.Status))
			}
		default:
			c.doubt("%s has the status %q, which means nothing", job, record.Status)
		}

		switch {
		case c.Records.KeepsMemories && record.Status == history.Done && !record.Remembered:
			c.find(Torn, job, "%s is recorded as done, but there is no memory of it", job)
		case record.Remembered && record.Status != history.Done && (record.Status != history.Unknown || t.standing == 0):
			c.find(Torn, job, "%s is remembered as done, but its record is %s", job, describe(record.Status))
		}
	}
}

func (t *tally) whyNoEffect() string {
	switch {
	case t.reversedAt != never:
		return "its effect was reversed"
	case t.foreign:
		return "someone else did it"
	}
	return "it had no effect"
}

// span is the range in which a resource's total agrees with the outcomes.
type span struct {
	resource  string
	low, high int64
	// want is the total if each job that is done counts once.
	want int64
	done int
}

// checkState holds each resource's total against the jobs that are recorded as
// done. A job that is escalated, or took effect twice, may count for anything
// between its record and its effects.
func (c *checker) checkState() {
	if c.Records.Totals == nil {
		return
	}
	var spans []span
	positions := map[string]int{}
	for i, record := range c.Records.Jobs {
		job, t := c.Jobs[i], &c.tallies[i]
		at, ok := positions[job.Resource]
		if !ok {
			at, spans = len(spans), append(spans, span{resource: job.Resource})
			positions[job.Resource] = at
		}
		s := &spans[at]
		var recorded, actual int64
		switch record.Status {
		case history.Done:
			recorded = job.Amount * int64(t.want)
			actual = recorded
			if t.standing > t.want {
				actual = t.amount
			}
			s.done++
		case history.Unknown:
			actual = t.amount
		}
		s.want += recorded
		s.low += min(recorded, actual)
		s.high += max(recorded, actual)
	}

	for _, s := range spans {
		total := c.Records.Totals[s.resource]
		if s.low <= total && total <= s.high {
			continue
		}
		violation := Torn
		if s.done > 1 && (total < s.want) == (s.want > 0) {
			violation = LostUpdate
		}
		c.find(violation, "", "the total of %s is recorded as %d, but the %s done add up to %d", s.resource, total, plural(s.done, "job"), s.want)
	}
}

func describe(status history.Status) string { return cmp.Or(string(status), "missing") }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
