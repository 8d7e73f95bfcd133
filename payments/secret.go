package payments

import (
	"fmt"
	"regexp"
	"strings"
)

const redacted = "[redacted]"

var (
	secretKeyPattern = regexp.MustCompile(`^[sr]k_[[:graph:]]+$`)
	// keyPattern also finds a key that Stripe has partly masked.
	keyPattern = regexp.MustCompile(`\b([sr]k_|whsec_)[\w*]+`)
)

// Secret is an API key or a webhook's signing secret. It does not show when it
// is printed, logged or encoded. Space around it, such as a file's last newline, is ignored.
type Secret string

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, redacted) }

// MarshalText implements [encoding.TextMarshaler].
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

func (s Secret) trimmed() Secret { return Secret(strings.TrimSpace(string(s))) }

// redact takes this secret, and whatever looks like one, out of the text.
func (s Secret) redact(text string) string {
	return keyPattern.ReplaceAllString(strings.ReplaceAll(text, string(s), redacted), redacted)
}
