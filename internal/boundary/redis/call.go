package redis

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/faults"
)

// call is a command, with the questions that go before and after it to learn what it changed.
// They go in the same write or the same transaction, so no other client comes between them.
type call struct {
	command
	script *script
	habit  habit
	// settled says that the call may be upkeep, and was first made long enough ago.
	settled bool
	// counted says that the server's count of changes is read, and timed holds the keys whose time to live is.
	counted bool
	timed   []string
}

// evidence is how a write that succeeds shows whether it changed anything.
type evidence int

const (
	askServer  evidence = iota
	assumed             // it counts as a change
	emptyReply          // it changed nothing if its reply is empty
)

// evidence spares the commonest writes the questions.
func (c *command) evidence() evidence {
	switch c.name {
	case "INCR", "INCRBY", "DECR", "DECRBY", "LPUSH", "RPUSH", "HSET", "HINCRBY", "MSET", "PUBLISH", "SPUBLISH":
		return assumed
	case "LPOP", "RPOP", "SPOP", "ZPOPMIN", "ZPOPMAX", "SADD", "SREM", "DEL", "XADD":
		return emptyReply
	case "SET":
		if len(c.words) == 3 { // it has no condition
			return assumed
		}
	case "ZADD":
		if len(c.words) == 4 {
			return assumed
		}
	}
	return askServer
}

// prepare picks the questions.
func (c *call) prepare(habits *habits, now time.Time) {
	const mostTimed = 32
	if c.role == plumbing {
		return
	}
	c.habit = c.asHabit(now)
	c.settled = c.mayBeUpkeep() && habits.settled(c.habit)
	if !c.mayWrite() || c.role == publishes {
		return
	}
	c.counted = c.evidence() == askServer
	if c.settled && (c.counted || c.name == "DEL") {
		c.counted, c.timed = true, c.keys[:min(len(c.keys), mostTimed)]
	}
}

// mayBeUpkeep reports whether the call could change something and still be idle. The commonest calls cannot, and are spared a look-up.
func (c *call) mayBeUpkeep() bool {
	if c.evidence() == assumed {
		return c.role == publishes || c.habit.onlyTime && c.overwrites()
	}
	return c.mayWrite() || c.script != nil
}

var askChanges = encode("INFO", "persistence")

// request returns what is sent for the call.
func (c *call) request() frame {
	if !c.counted {
		return c.raw
	}
	questions := askChanges
	for _, key := range c.timed {
		questions += encode("PTTL", key)
	}
	return questions + c.raw + questions
}

// replies returns the number of replies to request. The command's own is the middle one.
func (c *call) replies() int {
	if !c.counted {
		return 1
	}
	return 3 + 2*len(c.timed)
}

func own(replies []frame) frame { return replies[len(replies)/2] }

// changes returns how many changes the call made, and how many of them set, renewed or removed a key that expires.
func (c *call) changes(replies []frame) (all, leases int) {
	reply := own(replies)
	switch {
	case !c.mayWrite():
		return 0, 0
	case !c.counted && (reply.isError() || c.evidence() == emptyReply && reply.isEmpty()):
		return 0, 0
	case !c.counted:
		return 1, 0
	}
	const lasts, absent = -1, -2
	before, after := replies[:len(replies)/2], replies[len(replies)/2+1:]
	for i := 1; i < len(before); i++ {
		was, is := before[i].number(), after[i].number()
		if was != lasts && is > max(was, 0) || was > 0 && is == absent {
			leases++
		}
	}
	first, knownFirst := changeCount(before[0])
	second, knownSecond := changeCount(after[0])
	if !knownFirst || !knownSecond || second < first {
		return 1, 0
	}
	return second - first, leases
}

func changeCount(info frame) (int, bool) {
	_, rest, _ := strings.Cut(info.text(), "rdb_changes_since_last_save:")
	count, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(count)
	return n, err == nil
}

// outcome says what the replies show. A call is idle if it changed nothing and found nothing new. So is
// the upkeep of a worker that has nothing to do: a habit that only renews a lease, or that is a heartbeat.
func (c *call) outcome(replies []frame, habits *habits) faults.Outcome {
	reply := own(replies)
	outcome := describe(reply)
	changes, leases := c.changes(replies)
	sends := c.role == publishes || c.script != nil && c.script.publishes
	outcome.Unchanged = changes == 0 && !sends
	repeated := (outcome.Unchanged || c.mayBeUpkeep()) && habits.note(c.habit, reply)
	switch {
	case outcome.Unchanged:
		outcome.Idle = repeated || c.foundNothing(reply)
	case repeated && c.settled:
		outcome.Idle = c.role == publishes || changes <= leases || c.habit.onlyTime && c.overwrites() && reply.isEmpty()
	}
	return outcome
}

// overwrites reports whether the command puts a value in a place, and so does the same when it is sent again.
func (c *command) overwrites() bool {
	return c.name == "SET" || c.name == "HSET" || c.name == "HMSET" || c.name == "ZADD"
}

// describe shows no stored text, which may be a secret. It copies what it keeps, so as not to hold on to a whole read.
func describe(reply frame) faults.Outcome {
	const longest = 200
	switch {
	case reply.isError():
		text := reply.text()
		return faults.Outcome{Err: strings.ToValidUTF8(strings.Clone(text[:min(len(text), longest)]), string(utf8.RuneError))}
	case reply.isNull():
		return faults.Outcome{Detail: "nil"}
	case reply.isAggregate():
		return faults.Outcome{Count: reply.count()}
	case reply == "+OK\r\n":
		return faults.Outcome{Detail: "OK"}
	case reply[0] == ':':
		return faults.Outcome{Detail: "answer " + reply.text()}
	}
	return faults.Outcome{Count: 1}
}
