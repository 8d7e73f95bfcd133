package protocol

import (
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// Instant is the Lag of evidence that never trails the effect.
	Instant = time.Nanosecond
	// Forever is the Retention or KeyLifetime of something that is never dropped.
	Forever = time.Duration(math.MaxInt64)
)

// Guarantees are what a provider promises. A zero field promises nothing, which
// is safe and costs escalations. A false promise can cost a duplicate.
type Guarantees struct {
	// Landing is the longest that a request can take effect after its sender has
	// given up on it.
	Landing time.Duration
	// KeyLifetime is how long after a key's first use the provider drops repeats.
	// It needs Landing, unless it is Forever.
	KeyLifetime time.Duration
	// UniqueName says that the request takes a name, derived from the marker, that
	// the provider refuses to give out twice and that nobody can free.
	UniqueName bool
	// Lag is the longest that an effect can stay hidden from Verify.
	Lag time.Duration
	// Retention is how long the evidence that Verify reads is kept, unedited.
	// Declaring it, with Landing and Lag, allows absence to be proven.
	Retention time.Duration
	// Reversal is how long the provider may still undo an effect. Sweeps keep
	// verifying it for that long.
	Reversal time.Duration
}

// ProvesAbsence reports whether a complete, empty read shows that nothing
// happened and nothing will. The read began sinceDeadline after the last
// attempt's deadline, and ended sinceSent after the first doubtful one was sent.
func (g Guarantees) ProvesAbsence(sinceDeadline, sinceSent time.Duration) bool {
	return g.Landing > 0 && g.Lag > 0 && sinceDeadline >= g.Landing+g.Lag && sinceSent < g.Retention
}

// deduplicates reports whether the provider drops a repeat whose deadline comes
// sinceFirstUse after the key's first use.
func (g Guarantees) deduplicates(sinceFirstUse time.Duration) bool {
	return g.UniqueName || g.KeyLifetime == Forever || g.Landing > 0 && sinceFirstUse+g.Landing < g.KeyLifetime
}

func (g Guarantees) validate() error {
	switch {
	case g.KeyLifetime < 0 || g.Retention < 0:
		return fmt.Errorf("%w: KeyLifetime and Retention cannot be negative", ErrInvalid)
	case g.KeyLifetime > 0 && g.KeyLifetime != Forever && g.Landing == 0:
		return fmt.Errorf("%w: KeyLifetime needs Landing, or a resend could land after the key has expired", ErrInvalid)
	case g.Retention > 0 && (g.Landing == 0 || g.Lag == 0):
		return fmt.Errorf("%w: Retention needs Landing and Lag (protocol.Instant if there is none)", ErrInvalid)
	}
	return errors.Join(checkDuration("Landing", g.Landing), checkDuration("Lag", g.Lag), checkDuration("Reversal", g.Reversal))
}
