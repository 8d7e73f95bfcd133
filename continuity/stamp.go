package continuity

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// RunNumber counts an agent's runs.
type RunNumber int

// NoRun is the number of an entry that names no run. It is null in JSON.
const NoRun RunNumber = -1

// MarshalJSON writes NoRun as null.
func (n RunNumber) MarshalJSON() ([]byte, error) {
	if n == NoRun {
		return []byte("null"), nil
	}
	return strconv.AppendInt(nil, int64(n), 10), nil
}

// UnmarshalJSON reads null as NoRun.
func (n *RunNumber) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		*n = NoRun
		return nil
	}
	number, err := strconv.Atoi(string(data))
	*n = RunNumber(number)
	return err
}

// Stamp is when an entry says that it was written. Each part is optional.
type Stamp struct {
	Run   RunNumber `json:"run"`
	Date  string    `json:"date,omitempty"` // YYYY-MM-DD
	Clock string    `json:"time,omitempty"` // HH:MM, in UTC
}

var (
	runPattern   = regexp.MustCompile(`(?i)\brun\s*#?(\d{1,9})\b`)
	datePattern  = regexp.MustCompile(`(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:(?:T|\D{1,12}?)([01]?\d|2[0-3]):([0-5]\d))?`)
	otherDate    = regexp.MustCompile(`(?i)\d+[-/.]\d+[-/.]\d+|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d`)
	startsAsDate = regexp.MustCompile(`^\d{4}[-/.]\d\d?[-/.]\d`)
)

// parseStamp reads folded text.
func parseStamp(text string) Stamp {
	s := Stamp{Run: NoRun}
	if m := runPattern.FindStringSubmatch(text); m != nil {
		s.Run = RunNumber(atoi(m[1]))
	}
	if m := datePattern.FindStringSubmatch(text); m != nil {
		if t, err := time.Parse("2006-1-2", m[1]+"-"+m[2]+"-"+m[3]); err == nil {
			s.Date = t.Format(time.DateOnly)
			if m[4] != "" {
				s.Clock = fmt.Sprintf("%02d:%s", atoi(m[4]), m[5])
			}
		}
	}
	return s
}

// atoi reads digits that a pattern has already matched.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// stamp reads an entry's heading, and reports a date that it will not guess at.
func (f *File) stamp(s section) Stamp {
	stamp := parseStamp(s.title)
	if stamp.Date == "" && otherDate.MatchString(s.title) {
		f.problem(Warning, "bad-date", s.head.Number, "the date in %q is not a real YYYY-MM-DD date, so the entry counts as undated", s.head.Text)
	}
	return stamp
}

func stampAt(run RunNumber, t time.Time) Stamp {
	return Stamp{run, t.UTC().Format(time.DateOnly), t.UTC().Format("15:04")}
}

// Time is the earliest moment that the stamp can mean, or zero without a date.
func (s Stamp) Time() time.Time {
	t, _ := time.Parse("2006-01-02 15:04", s.Date+" "+cmp.Or(s.Clock, "00:00"))
	return t
}

// after reports whether s is certainly later than other.
func (s Stamp) after(other Stamp) bool {
	switch {
	case s.Run != NoRun && other.Run != NoRun:
		return s.Run > other.Run
	case s.Date == "" || other.Date == "":
		return false
	case s.Date != other.Date:
		return s.Date > other.Date
	}
	return other.Clock != "" && s.Clock > other.Clock
}

func (s Stamp) String() string {
	if s.Run == NoRun {
		return "the run of " + s.Date
	}
	return fmt.Sprintf("Run %d", s.Run)
}
