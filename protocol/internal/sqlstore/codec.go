package sqlstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

type rowFunc = func(protocol.Row) error

// marshal writes one line of JSON. Escaping HTML would change the bytes of stored results.
func marshal(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

// storedEvent leaves out the time, which the database writes at the start of the line.
type storedEvent struct {
	*protocol.Event
	At struct{} `json:"at,omitzero"`
}

func parseHistory(history string) ([]protocol.Event, error) {
	var events []protocol.Event
	for line := range strings.Lines(history) {
		stamp, body, _ := strings.Cut(line, " ")
		micros, err := strconv.ParseInt(stamp, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("stored history: %w", err)
		}
		event := protocol.Event{At: time.UnixMicro(micros).UTC()}
		if err := json.Unmarshal([]byte(body), &event); err != nil {
			return nil, fmt.Errorf("stored history: %w", err)
		}
		events = append(events, event)
	}
	return events, nil
}

func packKeys(keys []protocol.Key) (packed []byte) {
	for _, key := range keys {
		packed = append(packed, key[:]...)
	}
	return packed
}

// timeInto scans a timestamp, or microseconds since 1970, into t. NULL is the zero time.
func timeInto(t *time.Time) any { return (*timeColumn)(t) }

type timeColumn time.Time

func (t *timeColumn) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		*t = timeColumn{}
	case int64:
		*t = timeColumn(time.UnixMicro(value).UTC())
	case time.Time:
		*t = timeColumn(value.UTC())
	default:
		return fmt.Errorf("a stored time is a %T", value)
	}
	return nil
}

// KeyInto scans a key into k. NULL is the zero key.
func KeyInto(k *protocol.Key) any { return (*keyColumn)(k) }

type keyColumn protocol.Key

func (k *keyColumn) Scan(value any) error {
	raw, _ := value.([]byte)
	if value != nil && len(raw) != len(k) {
		return fmt.Errorf("a stored key is not %d bytes", len(k))
	}
	*k = keyColumn{}
	copy(k[:], raw)
	return nil
}

func scanIntent(row protocol.Row) (in protocol.Intent, err error) {
	var cites, progress []byte
	err = row.Scan(KeyInto(&in.Key), &in.Scope, &in.Kind, &in.ID, (*[]byte)(&in.Request), &cites,
		(*string)(&in.Status), &in.Version, &progress, timeInto(&in.CreatedAt), timeInto(&in.UpdatedAt),
		timeInto(&in.Deadline), timeInto(&in.Due), timeInto(&in.ReadAt))
	if err != nil {
		return in, err
	}
	for ; len(cites) >= len(in.Key); cites = cites[len(in.Key):] {
		in.Cites = append(in.Cites, protocol.Key(cites))
	}
	if err := json.Unmarshal(progress, &in.Progress); err != nil {
		return in, fmt.Errorf("stored progress of intent %s: %w", in.Key, err)
	}
	return in, nil
}
