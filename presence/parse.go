package presence

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Schema is a JSON Schema (draft 2020-12) for the signals that Parse accepts.
//
//go:embed signal.schema.json
var Schema string

// Read is Parse on a stream, of which it reads little more than MaxSignalBytes.
func Read(r io.Reader) (s Signal, warnings []Problem, err error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSignalBytes+1))
	if err != nil {
		return Signal{}, nil, fmt.Errorf("read signal: %w", err)
	}
	return Parse(data)
}

// Parse reads one signal. The error is an *InvalidError that names every bad
// field. Warnings are about signals that are valid but suspect. Unknown fields
// are dropped, so a rating cannot travel through this package.
func Parse(data []byte) (s Signal, warnings []Problem, err error) {
	var d decoder
	root, ok := d.document(data)
	if !ok {
		return Signal{}, nil, d.errors.err()
	}
	if v, ok := field[string](root, "anchor_version", required, `the string "0"`); ok && v != Version {
		// The other fields of another version may mean anything.
		d.errors.add("anchor_version", "version %.20q is not supported; this reader knows %q", v, Version)
		return Signal{}, nil, d.errors.err()
	}
	s.AgentID, _ = field[string](root, "agent_id", required, "a string")
	s.EmittedAt = root.time("emitted_at", required)
	if p, ok := root.object("presence", required); ok {
		status, _ := field[Status](p, "status", required, "a string")
		s.Status = status
		p.finish()
	}
	if c, ok := root.object("continuity", optional); ok {
		s.Continuity = c.continuity()
		c.finish()
	}
	root.finish()
	for _, p := range s.problems() {
		if !slices.ContainsFunc(d.errors, func(e Problem) bool { return strings.HasPrefix(p.Field, e.Field) }) {
			d.errors = append(d.errors, p)
		}
	}
	if err := d.errors.err(); err != nil {
		return Signal{}, d.warnings, err
	}
	if c := s.Continuity; c != nil {
		if c.HasContext != nil && !*c.HasContext && (c.SessionID != "" || c.ContextDepth != nil || !c.LastActiveAt.IsZero()) {
			d.warnings.add("continuity.has_context", "is false beside context metadata; the boolean wins")
		}
		if c.LastActiveAt.After(s.EmittedAt) {
			d.warnings.add("continuity.last_active_at", "is after emitted_at")
		}
	}
	return s, d.warnings, nil
}

const required, optional = true, false

type decoder struct{ errors, warnings problems }

// object holds the members not yet read. encoding/json's struct decoding would
// ignore the case of keys and stop at the first bad field.
type object struct {
	*decoder
	prefix  string
	members map[string]json.RawMessage
}

// refuseRepeats looks in the object's text for a known field that stands twice, since readers differ on which counts.
func (o object) refuseRepeats(text []byte) {
	d, seen := json.NewDecoder(bytes.NewReader(text)), map[string]int{}
	_, err := d.Token()
	for err == nil && d.More() {
		key, _ := d.Token() // the text is known to be an object
		name, _ := key.(string)
		if seen[name]++; seen[name] == 2 && slices.Contains(knownNames, name) {
			o.errors.add(o.prefix+name, "is repeated")
		}
		err = d.Decode(new(json.RawMessage))
	}
}

func (d *decoder) document(data []byte) (object, bool) {
	root := object{decoder: d}
	if len(data) > MaxSignalBytes {
		d.errors.add("", "larger than the limit of %d bytes", MaxSignalBytes)
		return root, false
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		d.errors.add("", "not UTF-8 text")
		return root, false
	}
	err = json.Unmarshal(data, &root.members)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		d.errors.add("", "not JSON: line %d: %v", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	} else if err != nil || root.members == nil {
		d.errors.add("", "must be a JSON object")
	}
	if len(d.errors) > 0 {
		return root, false
	}
	root.refuseRepeats(data)
	return root, true
}

func field[T any](o object, name string, needed bool, want string) (value T, ok bool) {
	raw, present := o.members[name]
	delete(o.members, name)
	if !present || string(raw) == "null" {
		if needed {
			o.errors.add(o.prefix+name, "is required")
		}
		return value, false
	}
	if json.Unmarshal(raw, &value) != nil {
		o.errors.add(o.prefix+name, "must be %s", want)
		return value, false
	}
	return value, true
}

func (o object) object(name string, needed bool) (object, bool) {
	text := o.members[name]
	members, ok := field[map[string]json.RawMessage](o, name, needed, "an object")
	inner := object{o.decoder, o.prefix + name + ".", members}
	if ok {
		inner.refuseRepeats(text)
	}
	return inner, ok
}

// rfc3339 rules out what time.Parse forgives, such as a one-digit hour.
var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

func (o object) time(name string, needed bool) time.Time {
	const want = "an RFC 3339 time with a zone, such as 2026-03-04T10:00:00Z"
	text, ok := field[string](o, name, needed, want)
	if !ok {
		return time.Time{}
	}
	upper := strings.ToUpper(text)
	t, err := time.Parse(time.RFC3339, upper)
	if err != nil || !rfc3339.MatchString(upper) {
		o.errors.add(o.prefix+name, "must be %s, not %.40q", want, text)
	}
	return t.UTC()
}

func (o object) continuity() *Continuity {
	c := &Continuity{}
	if has, ok := field[bool](o, "has_context", optional, "true or false"); ok {
		c.HasContext = &has
	}
	c.SessionID, _ = field[string](o, "session_id", optional, "a string")
	if depth, ok := field[float64](o, "context_depth", optional, "a whole number"); ok {
		if depth != math.Trunc(depth) {
			o.errors.add(o.prefix+"context_depth", "must be a whole number")
		}
		// Clamped to just outside the valid range, which validation then reports.
		c.ContextDepth = new(int64(max(-1, min(depth, float64(maxDepth+1)))))
	}
	c.LastActiveAt = o.time("last_active_at", optional)
	return c
}

var (
	wordStart  = regexp.MustCompile(`([a-z])([A-Z])`)
	ratingName = regexp.MustCompile(`(?i)(^|[^a-z])(score|rating|rank|ranking|reputation|reliability|trust|confidence|quality|success|accuracy|priority|weight)s?($|[^a-z])`)
	knownNames = []string{"anchor_version", "agent_id", "emitted_at", "presence", "status", "continuity", "has_context", "session_id", "context_depth", "last_active_at"}
)

// finish warns about the unknown members that deserve it.
func (o object) finish() { o.unknown(3) }

func (o object) unknown(depth int) {
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		quoted := fmt.Sprintf("%.60q", name)
		path := o.prefix + quoted[1:len(quoted)-1]
		inner := object{decoder: o.decoder, prefix: path + "."}
		switch lower := strings.ToLower(name); {
		case lower != name && slices.Contains(knownNames, lower):
			o.warnings.add(path, "is ignored: keys are case-sensitive, write %q", lower)
		case ratingName.MatchString(wordStart.ReplaceAllString(name, "${1}_$2")):
			o.warnings.add(path, "looks like an assessment of the agent, which v0 forbids (name heuristic); it is ignored")
		case depth > 0 && json.Unmarshal(o.members[name], &inner.members) == nil:
			inner.unknown(depth - 1)
		}
	}
}
