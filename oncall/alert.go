package oncall

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on alerts, in bytes. Text beyond the last two is cut, since Alertmanager
// would never stop sending a group that was refused for one wordy alert.
const (
	// MaxAlertsBytes is the size of the largest webhook or file that is read.
	MaxAlertsBytes = 16 << 20
	maxLabels      = 64 << 10
	maxAnnotations = 32 << 10
	maxSituation   = 2000
)

// ErrTooLarge is how [ReadAlerts] refuses more than [MaxAlertsBytes].
var ErrTooLarge = fmt.Errorf("the alerts are over the limit of %d MiB", MaxAlertsBytes>>20)

// Alert is one alert of an Alertmanager webhook.
type Alert struct {
	// Status is "firing" or "resolved".
	Status      string            `json:"status"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations,omitempty"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt,omitzero"`
}

// The values of an alert's Status.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

// Webhook is the body that Alertmanager posts, less what the agent does not use.
type Webhook struct {
	Version string  `json:"version,omitempty"`
	Status  string  `json:"status,omitempty"`
	Alerts  []Alert `json:"alerts"`
	// Truncated counts the alerts that Alertmanager's max_alerts left out.
	Truncated int `json:"truncatedAlerts,omitempty"`
}

// Receipt is the answer to a webhook.
type Receipt struct {
	// Incidents has the id of each alert's incident.
	Incidents []string `json:"incidents"`
}

// ReadAlerts reads one webhook body, or several in a row as a log of them has it.
// The result holds all their alerts, in order.
func ReadAlerts(r io.Reader) (Webhook, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxAlertsBytes+1))
	if err != nil {
		return Webhook{}, err
	}
	if len(text) > MaxAlertsBytes {
		return Webhook{}, ErrTooLarge
	}
	var all Webhook
	decoder := json.NewDecoder(bytes.NewReader(text))
	for bodies := 0; ; bodies++ {
		var body Webhook
		switch err := decoder.Decode(&body); {
		case errors.Is(err, io.EOF) && bodies > 0:
			return all, nil
		case err != nil:
			return Webhook{}, jsonError(text, err)
		case body.Version != "" && body.Version != "4":
			return Webhook{}, fmt.Errorf("the webhook has version %.20q, and only 4 is understood", body.Version)
		case body.Alerts == nil:
			return Webhook{}, errors.New(`there is no list "alerts": give the body of an Alertmanager webhook`)
		}
		all.Truncated += body.Truncated
		for _, alert := range body.Alerts {
			alert.Status = cmp.Or(alert.Status, body.Status)
			if alert, err = alert.clean(); err != nil {
				return Webhook{}, fmt.Errorf("alert %d: %w", len(all.Alerts)+1, err)
			}
			all.Alerts = append(all.Alerts, alert)
		}
	}
}

func jsonError(text []byte, err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("there is nothing to read: give the body of an Alertmanager webhook")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n"))
		return fmt.Errorf("line %d is not JSON: %w", line, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("in an Alertmanager webhook, %s is not a JSON %s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	}
	if bad, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%.40q is not a time such as 2026-01-31T09:30:00Z", bad.Value)
	}
	return fmt.Errorf("not an Alertmanager webhook: %w", err)
}

// clean checks the alert and gives it the one form in which it is stored.
func (a Alert) clean() (Alert, error) {
	a.Status = strings.ToLower(strings.TrimSpace(a.Status))
	// Alertmanager's API keeps milliseconds, so more digits do not survive every path.
	a.StartsAt, a.EndsAt = a.StartsAt.UTC().Truncate(time.Millisecond), a.EndsAt.UTC()
	a.Labels = maps.Clone(a.Labels)
	maps.DeleteFunc(a.Labels, func(_, value string) bool { return value == "" }) // as Prometheus does
	size := 0
	for name, value := range a.Labels {
		size += len(name) + len(value)
	}
	switch {
	case a.Status != Firing && a.Status != Resolved:
		return a, fmt.Errorf("status is %.20q, not firing or resolved", a.Status)
	case len(a.Labels) == 0:
		return a, errors.New("it has no labels")
	case size > maxLabels:
		return a, fmt.Errorf("its labels are over the limit of %d KiB", maxLabels>>10)
	case a.StartsAt.IsZero():
		return a, errors.New("it has no startsAt, by which a repeat is told from a new firing")
	case a.Status == Resolved && a.EndsAt.IsZero():
		return a, errors.New("it is resolved, but has no endsAt")
	case a.Status == Firing:
		a.EndsAt = time.Time{} // only a guess at when it will time out
	}

	given, room := a.Annotations, maxAnnotations
	a.Annotations = map[string]string{}
	// Shortest first, so that one long annotation cannot crowd out the summary.
	byLength := func(x, y string) int { return cmp.Or(cmp.Compare(len(given[x]), len(given[y])), cmp.Compare(x, y)) }
	for _, name := range slices.SortedFunc(maps.Keys(given), byLength) {
		if room -= len(name); room > 0 {
			a.Annotations[name] = cut(given[name], room)
			room -= len(given[name])
		}
	}
	return a, nil
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-min(limit, len("…"))], "") + "…"
}

// Name is the alert's name.
func (a Alert) Name() string { return cmp.Or(a.Labels["alertname"], "(unnamed alert)") }

// Summary is the alert's own one line about itself, if it has one.
func (a Alert) Summary() string {
	return cut(cmp.Or(a.Annotations["summary"], a.Annotations["message"], a.Annotations["description"]), 300)
}

var wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// Situation is the text by which the alert is remembered and recalled. Labels are
// left out, or any two alerts about one cluster would look alike.
func (a Alert) Situation() string {
	parts := []string{wordBreak.ReplaceAllString(a.Labels["alertname"], "$1$3 $2$4"),
		a.Annotations["summary"], a.Annotations["message"], a.Annotations["description"]}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return cut(strings.Join(strings.Fields(strings.Join(parts, ". ")), " "), maxSituation)
}

// fingerprint names the set of labels. The sender's own is only 64 bits, and a file may have none.
func (a Alert) fingerprint() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a.Labels)) {
		parts = append(parts, name, a.Labels[name])
	}
	return digest(parts...)
}

// digest is 128 bits of SHA-256 over parts that cannot run into each other.
func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
