package redis

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// role is what a command is to the proxy.
type role int

const (
	plumbing    role = iota // it touches no data, as in a handshake, and is no step
	reads                   // it reads data
	writes                  // it may change data
	runsScript              // it runs a script or a function, which may do either
	publishes               // it sends a message
	subscribes              // it begins or ends subscriptions, and has a reply for each
	unsupported             // it would take the connection or the server out of the proxy's sight
)

// roles holds the commands of which the server's flags do not say enough.
var roles = map[string]role{
	"EVAL": runsScript, "EVALSHA": runsScript, "FCALL": runsScript,
	"EVAL_RO": reads, "EVALSHA_RO": reads, "FCALL_RO": reads,
	"PUBLISH": publishes, "SPUBLISH": publishes,
	"SUBSCRIBE": subscribes, "PSUBSCRIBE": subscribes, "SSUBSCRIBE": subscribes,
	"UNSUBSCRIBE": subscribes, "PUNSUBSCRIBE": subscribes, "SUNSUBSCRIBE": subscribes,
	"WAIT": reads, "WAITAOF": reads,
	"MONITOR": unsupported, "SYNC": unsupported, "PSYNC": unsupported, "REPLCONF": unsupported, "REPLICAOF": unsupported,
	"SLAVEOF": unsupported, "FAILOVER": unsupported, "MIGRATE": unsupported, "SHUTDOWN": unsupported,
	"SCRIPT DEBUG": unsupported, "CLIENT PAUSE": unsupported,
}

// spec is what the server says of a command.
type spec struct {
	role             role
	blocks           bool
	hasSubcommands   bool
	first, last, gap int // the positions of its keys
}

// specs holds each command by its name in capitals, as "GET" and "XGROUP CREATE".
type specs map[string]spec

// add takes in a reply to COMMAND.
func (s specs) add(commands frame) {
	const subcommandsAt = 9 // since Redis 7
	for entry := range commands.each {
		fields := entry.items()
		name := strings.ToUpper(strings.ReplaceAll(fields[0].text(), "|", " "))
		flags := fields[2].texts()
		found := spec{first: fields[3].number(), last: fields[4].number(), gap: fields[5].number()}
		found.blocks = slices.Contains(flags, "blocking")
		switch special, isSpecial := roles[name]; {
		case isSpecial:
			found.role = special
		case slices.Contains(flags, "write"):
			found.role = writes
		case slices.Contains(flags, "readonly"):
			found.role = reads
		}
		if len(fields) > subcommandsAt && fields[subcommandsAt].count() > 0 {
			found.hasSubcommands = true
			s.add(fields[subcommandsAt])
		}
		s[name] = found
	}
}

// command is a client's request.
type command struct {
	spec
	raw frame
	// name is its key in specs, and words begin with it as the client wrote it.
	name  string
	words []string
	keys  []string
}

// parse reads a request that has at least one word.
func (c *command) parse(raw frame, s specs) {
	c.raw, c.words = raw, raw.appendWords(c.words)
	c.name = strings.ToUpper(c.words[0])
	c.spec = s[c.name]
	if c.hasSubcommands && len(c.words) > 1 {
		c.name += " " + strings.ToUpper(c.words[1])
		c.spec = s[c.name]
	}
	c.keys = c.findKeys()
}

// word returns the word at this position, or nothing. The last one is at -1.
func (c *command) word(i int) string {
	if i < 0 {
		i += len(c.words)
	}
	if i < 0 || i >= len(c.words) {
		return ""
	}
	return c.words[i]
}

// is reports whether the command begins with these words, on a server that may not know of subcommands.
func (c *command) is(name, subcommand string) bool {
	return strings.EqualFold(c.words[0], name) && strings.EqualFold(c.word(1), subcommand)
}

// option returns the first position of a keyword, from the given one on, or 0.
func (c *command) option(keyword string, from int) int {
	for i := from; i < len(c.words); i++ {
		if strings.EqualFold(c.words[i], keyword) {
			return i
		}
	}
	return 0
}

func (c *command) readsStreams() bool { return c.name == "XREAD" || c.name == "XREADGROUP" }

// streamOption is option for the stream reads, whose group and consumer could be named like a keyword.
func (c *command) streamOption(keyword string) int {
	if c.is("XREADGROUP", "GROUP") {
		return c.option(keyword, 4)
	}
	return c.option(keyword, 1)
}

// findKeys returns the keys or channels that the command names.
func (c *command) findKeys() (keys []string) {
	counted := func(at int) []string {
		n, _ := strconv.Atoi(c.word(at))
		rest := c.words[min(at+1, len(c.words)):]
		return rest[:max(min(n, len(rest)), 0)]
	}
	switch c.name {
	case "EVAL", "EVALSHA", "FCALL", "EVAL_RO", "EVALSHA_RO", "FCALL_RO", "BLMPOP", "BZMPOP":
		return counted(2)
	case "LMPOP", "ZMPOP", "ZUNION", "ZINTER", "ZDIFF", "SINTERCARD", "ZINTERCARD":
		return counted(1)
	case "XREAD", "XREADGROUP":
		rest := c.words[c.streamOption("STREAMS")+1:]
		return rest[:len(rest)/2]
	}
	switch c.role {
	case publishes:
		return c.words[1:min(2, len(c.words))]
	case subscribes:
		return c.words[1:]
	}
	last := c.last
	if last < 0 {
		last += len(c.words)
	}
	if c.first > 0 && c.first == last && last < len(c.words) {
		return c.words[last : last+1]
	}
	for i := c.first; i > 0 && i <= last && i < len(c.words); i += max(c.gap, 1) {
		keys = append(keys, c.words[i])
	}
	return keys
}

// waits reports whether the command may block, and for how long at most, if that is known and limited.
func (c *command) waits() (time.Duration, bool) {
	read := func(at int, unit time.Duration) time.Duration {
		n, _ := strconv.ParseFloat(c.word(at), 64)
		return time.Duration(n * float64(unit))
	}
	switch c.name {
	case "BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX":
		return read(-1, time.Second), true
	case "BLMPOP", "BZMPOP":
		return read(1, time.Second), true
	case "WAIT", "WAITAOF":
		return read(-1, time.Millisecond), true
	case "XREAD", "XREADGROUP":
		at := c.streamOption("BLOCK")
		return read(at+1, time.Millisecond), at > 0 && at < c.streamOption("STREAMS")
	}
	return 0, c.blocks
}

func (c *command) mayWrite() bool {
	return c.role == writes || c.role == runsScript || c.role == publishes
}

// foundNothing reports whether the reply is empty. A stream read names its streams even so.
func (c *command) foundNothing(reply frame) bool {
	if !c.readsStreams() || !reply.isAggregate() {
		return reply.isEmpty()
	}
	parts := reply.items()
	if reply[0] != '%' {
		parts = nil
		for stream := range reply.each {
			parts = append(parts, stream.items()...)
		}
	}
	return !slices.ContainsFunc(parts, func(part frame) bool { return part.count() > 0 })
}
