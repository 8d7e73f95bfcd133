package redis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
)

const boundaryName = "Redis"

// The faults that fit. Redis never answers with an error after it has acted, or before it does.
var (
	readFaults  = faults.AnyCall
	writeFaults = faults.AnyCall | faults.Of(faults.Delay, faults.Refuse, faults.ReadOnly)
	// An arrival is something that the server sends in its own time. It has happened before the gate hears of it.
	arrivalFaults = faults.Of(faults.KillAfter, faults.LoseReply, faults.FreezeAfter, faults.Terminate, faults.Overtake)
	waitFaults    = faults.Of(faults.KillBefore, faults.LoseRequest, faults.FreezeBefore, faults.SecondWorker, faults.Terminate, faults.Outage)
)

// refusals holds the error with which a real server would make each fault.
var refusals = map[faults.Kind]frame{
	faults.Refuse:   errorFrame("OOM command not allowed when used memory > 'maxmemory'."),
	faults.ReadOnly: errorFrame("READONLY You can't write against a read only replica."),
	faults.Outage:   errorFrame("LOADING Redis is loading the dataset in memory"),
}

func newStep(name, action string, mayWrite bool) faults.Step {
	step := faults.Step{Seam: faults.Store, Boundary: boundaryName, Name: name, Action: action, Writes: mayWrite, Faults: readFaults}
	if mayWrite {
		step.Faults = writeFaults
	}
	return step
}

// stepName is the command and its first key, as "HSET job:?".
func (c *call) stepName() string { return string(c.appendName(nil)) }

func (c *call) appendName(name []byte) []byte {
	switch {
	case c.script != nil:
		name = append(append(name, "script "...), c.script.name...)
	case c.name == "FCALL" || c.name == "FCALL_RO":
		name = appendWithoutIDs(append(append(name, c.name...), ' '), c.word(1))
	default:
		name = append(name, c.name...)
	}
	if len(c.keys) == 0 {
		return name
	}
	return appendWithoutIDs(append(name, ' '), c.firstKey())
}

// firstKey does not depend on the order of keys that a client may give in any, as Celery does its queues.
func (c *call) firstKey() string {
	if c.role != subscribes && (c.last >= 0 || c.gap != 1) {
		return c.keys[0]
	}
	first, firstName := c.keys[0], withoutIDs(c.keys[0])
	for _, key := range c.keys[1:] {
		name := withoutIDs(key)
		if cmp.Or(strings.Count(name, "?")-strings.Count(firstName, "?"), strings.Compare(name, firstName)) < 0 {
			first, firstName = key, name
		}
	}
	return first
}

func (c *call) step() faults.Step {
	name := c.stepName()
	step := newStep(name, "sends Redis "+name, c.mayWrite())
	if c.script != nil {
		step.Action = "runs the Redis " + name
	}
	step.Prepares = c.name == "XGROUP CREATE" || c.name == "FUNCTION LOAD" || c.name == "FT.CREATE"
	return step
}

// steps remembers a session's steps by their names, of which a program has few.
type steps struct {
	known map[string]*faults.Step
	name  []byte
}

func (s *steps) of(c *call) *faults.Step {
	const most = 1024
	s.name = c.appendName(s.name[:0])
	// EVAL and EVAL_RO of one script share a name.
	if step := s.known[string(s.name)]; step != nil && step.Writes == c.mayWrite() {
		return step
	}
	if s.known == nil || len(s.known) == most {
		s.known = map[string]*faults.Step{}
	}
	step := c.step()
	s.known[step.Name] = &step
	return &step
}

// waitSteps are the two halves of a blocking read. Most waits end with nothing, and their number differs from
// run to run. So the reply that brings something is a step of its own, at which a fault can be aimed.
func (c *call) waitSteps() (wait, wake faults.Step) {
	name := c.stepName()
	wait = newStep(name, "waits on Redis with "+name, c.mayWrite())
	wake = newStep("reply to "+name, "gets Redis's reply to "+name, c.mayWrite())
	wait.Faults, wake.Faults = waitFaults, arrivalFaults
	return wait, wake
}

func messageStep(channel string) faults.Step {
	name := "message on " + withoutIDs(channel)
	step := newStep(name, "gets a Redis "+name, false)
	step.Faults = arrivalFaults
	return step
}

// transactionStep is named for the first few different commands.
func transactionStep(calls []*call, watched bool) faults.Step {
	const most = 3
	var names []string
	mayWrite := false
	for _, c := range calls {
		mayWrite = mayWrite || c.mayWrite()
		if len(names) <= most && !slices.Contains(names, c.stepName()) {
			names = append(names, c.stepName())
		}
	}
	if len(names) > most {
		names[most] = "..."
	}
	list := strings.Join(names, " + ")
	step := newStep(strings.TrimSpace("MULTI "+list), fmt.Sprintf("commits a Redis transaction (%s)", list), mayWrite)
	if watched {
		step.Faults |= faults.Of(faults.Conflict)
	}
	return step
}

var separators = bytesOf(":/.{}|@= ")

// withoutIDs returns a key with a ? for each part that may differ from run to run, as in "job:order-?:lock".
func withoutIDs(key string) string { return string(appendWithoutIDs(nil, key)) }

func appendWithoutIDs(name []byte, key string) []byte {
	longest := len(name) + 80
	for key != "" && len(name) < longest {
		end := separators.index(key)
		name = append(name, partWithoutID(key[:end])...)
		if end < len(key) {
			name = append(name, key[end])
			end++
		}
		key = key[end:]
	}
	return name[:min(len(name), longest)]
}

// partWithoutID keeps the plain words with which a part begins.
func partWithoutID(part string) string {
	var digits, capitals int
	for i := range len(part) {
		switch b := part[i]; {
		case b <= ' ' || b > '~':
			return "?"
		case isDigit(b):
			digits++
		case 'A' <= b && b <= 'Z':
			capitals++
		}
	}
	switch {
	case capitals > 0 && (digits > 0 || len(part) >= 16 && capitals*5 >= len(part)):
		return "?"
	case digits == 0 && (len(part) < 8 || !isHex(part)):
		return part
	case digits == len(part):
		return "?"
	}
	kept := 0
	for {
		end := strings.IndexAny(part[kept:], "-_")
		if end < 0 || isHex(part[kept:kept+end]) || strings.ContainsAny(part[kept:kept+end], "0123456789") {
			return part[:kept] + "?"
		}
		kept += end + 1
	}
}

func isDigit(b byte) bool    { return '0' <= b && b <= '9' }
func isHex(word string) bool { return word != "" && strings.Trim(word, "0123456789abcdef") == "" }
