package redis

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// settleTime is how long ago a request must first have been made for its repeats to count as upkeep.
	settleTime = time.Second
	// A poll is short, and a program has few kinds of them.
	maxHabitSize = 64 << 10
	maxHabits    = 1 << 16
	// shortestTime is the length of a date, and of the seconds since 1970. A token is longer.
	shortestTime = 10
)

// habit is a request, whatever times and tokens it holds. The zero value is one that is not remembered.
type habit struct {
	id uint64
	// at is when it was made, in nanoseconds since 1970.
	at int64
	// onlyTime says that it holds a time, and no token.
	onlyTime bool
}

// habits remembers the requests of one party, and the last reply to each.
type habits struct {
	mu   sync.Mutex
	seen map[uint64]sighting
}

type sighting struct {
	first int64
	reply uint64
}

var seed = maphash.MakeSeed()

func (c *command) asHabit(now time.Time) habit {
	if len(c.raw) > maxHabitSize {
		return habit{}
	}
	words := c.words
	if c.name == "EVAL" { // its text is no value
		return findHabit(now, append([]string{c.word(1)}, c.keys...), words[min(2, len(words)):], true)
	}
	if c.name == "EVALSHA" {
		return findHabit(now, append([]string{c.word(1)}, c.keys...), words, true)
	}
	// Elsewhere a token is the id of a job, and another job is no repeat.
	return findHabit(now, c.keys, words, c.role == runsScript || c.role == publishes || c.name == "SET")
}

// findHabit returns the habit with exactly these names, and these values but for their times and perhaps their tokens.
func findHabit(now time.Time, names, values []string, skipTokens bool) habit {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, name := range names {
		hash.WriteString(name)
		hash.WriteByte(0)
	}
	var times, tokens bool
	for _, value := range values {
		kept := 0
		for at := 0; len(value)-at >= shortestTime; {
			word := value[at : at+max(wordLength(value[at:]), 1)]
			at += len(word)
			switch {
			case isTime(word):
				times = true
			case skipTokens && isToken(word):
				tokens = true
			default:
				continue
			}
			hash.WriteString(value[kept : at-len(word)])
			kept = at
		}
		hash.WriteString(value[kept:])
		hash.WriteByte(0)
	}
	return habit{id: hash.Sum64(), at: now.UnixNano(), onlyTime: times && !tokens}
}

// settled reports whether the party first made the request at least settleTime ago.
func (h *habits) settled(found habit) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	last, known := h.seen[found.id]
	return known && time.Duration(found.at-last.first) >= settleTime
}

// note records the reply, and reports whether it is the same as the last time.
func (h *habits) note(found habit, reply frame) (repeated bool) {
	if found.id == 0 {
		return false
	}
	sum := maphash.String(seed, string(reply))
	h.mu.Lock()
	defer h.mu.Unlock()
	last, known := h.seen[found.id]
	if known && last.reply == sum {
		return true
	}
	if !known {
		last.first = found.at
	}
	if h.seen == nil {
		h.seen = map[uint64]sighting{}
	} else if len(h.seen) == maxHabits {
		clear(h.seen)
	}
	h.seen[found.id] = sighting{last.first, sum}
	return false
}

var (
	wordBytes  = bytesOf("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-:.+/=_")
	digitBytes = bytesOf("0123456789")
)

// wordLength measures the start of text that could be a time, a UUID or Base64.
func wordLength(text string) int {
	for i := range len(text) {
		if !wordBytes[text[i]] {
			return i
		}
	}
	return len(text)
}

// isTime knows the seconds since 1970 and their fractions, and ISO 8601.
func isTime(word string) bool {
	if len(word) < shortestTime || word[0] != '1' && word[0] != '2' || strings.Trim(word, "0123456789-:.+TZ") != "" {
		return false
	}
	digits := len(word) - len(strings.TrimLeft(word, "0123456789"))
	return slices.Contains([]int{10, 13, 16, 19}, digits) || digits == 4 && word[4] == '-'
}

func isToken(word string) bool { return len(word) >= 16 && digitBytes.index(word) < len(word) }
