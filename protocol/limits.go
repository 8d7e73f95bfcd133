package protocol

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits, in bytes unless they are durations. Names are indexed, and PostgreSQL
// limits an index entry to about 2,700 bytes.
const (
	maxName     = 256 // scope, kind, operator
	maxID       = 1024
	maxRequest  = 1 << 20
	maxDetail   = 4 << 10
	maxMemory   = 64 << 10
	maxCites    = 1000
	maxDuration = 10 * 365 * 24 * time.Hour // keeps sums of durations from overflowing
)

func checkName(what, name string, limit int) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: %s is empty", ErrInvalid, what)
	case len(name) > limit:
		return fmt.Errorf("%w: %s is %d bytes long, over the limit of %d", ErrInvalid, what, len(name), limit)
	case !isText(name):
		return fmt.Errorf("%w: %s %q is not UTF-8 text", ErrInvalid, what, name)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

func checkDuration(what string, d time.Duration) error {
	if d < 0 || d > maxDuration {
		return fmt.Errorf("%w: %s is %v, not between 0 and 10 years", ErrInvalid, what, d)
	}
	return nil
}

// storable makes text that every database accepts. It is for what arrives after
// the effect, when it is too late to refuse.
func storable(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	if isText(text) {
		return text
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
