package faults

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Params are the details of a fault. The zero value is its usual form.
type Params struct {
	// Status is the code of the error that takes the place of a reply.
	Status int
	// Down is how long a worker that is killed stays down, or how much later a job is delivered again.
	Down time.Duration
	// Silent keeps a connection open for so long before its reply is dropped.
	Silent time.Duration
	// Cut has [LoseReply] pass the first half of the reply, where the boundary can.
	Cut bool
	// AtReply has [Overtake] hold the reply, and not the request.
	AtReply bool
	// Twice has the delivery that is being handled come again during [Overtake].
	Twice bool
	// Lose has [Terminate] lose the call, as happens if the signal ends the process that is making it.
	Lose bool
	// Kill ends [Overtake] with the death of the process.
	Kill bool
}

// String writes those that are set, as in "(status=503)" or "(twice;kill)", or nothing.
func (p Params) String() string {
	var parts []string
	add := func(set bool, text string) {
		if set {
			parts = append(parts, text)
		}
	}
	add(p.Status != 0, "status="+strconv.Itoa(p.Status))
	add(p.Down != 0, "down="+ShortDuration(p.Down))
	add(p.Silent != 0, "silent="+ShortDuration(p.Silent))
	add(p.Cut, "cut")
	add(p.AtReply, "reply")
	add(p.Twice, "twice")
	add(p.Lose, "lose")
	add(p.Kill, "kill")
	if parts == nil {
		return ""
	}
	return "(" + strings.Join(parts, ";") + ")"
}

// ShortDuration writes d without trailing zero units, as in "23h59m".
func ShortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func parseParams(text string) (p Params, err error) {
	for part := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(part, "=")
		switch {
		case name == "status":
			p.Status, err = strconv.Atoi(value)
		case name == "down":
			p.Down, err = time.ParseDuration(value)
		case name == "silent":
			p.Silent, err = time.ParseDuration(value)
		case part == "cut":
			p.Cut = true
		case part == "reply":
			p.AtReply = true
		case part == "twice":
			p.Twice = true
		case part == "lose":
			p.Lose = true
		case part == "kill":
			p.Kill = true
		default:
			return p, fmt.Errorf("%q is not one of status=N, down=DURATION, silent=DURATION, cut, reply, twice, lose and kill", part)
		}
		if err != nil || p.Down < 0 || p.Silent < 0 || p.Status != 0 && (p.Status < 400 || p.Status > 599) {
			return p, fmt.Errorf("%q needs a status from 400 to 599, or a duration such as 90s", part)
		}
	}
	return p, nil
}
