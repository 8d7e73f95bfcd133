// Package capability compares the Continuity Protocol's capability manifests,
// which list what an agent can do at the end of a run.
package capability

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/anchor-harness/anchor/continuity/internal/jsonfile"
)

// Template is a valid manifest with no capabilities.
const Template = `{
  "agent": "",
  "run": 1,
  "capabilities": {"tools": [], "channels": [], "memory": [], "skills": [], "knowledge": [], "accounts": []}
}
`

var categories = []string{"tools", "channels", "memory", "skills", "knowledge", "accounts"}

// Capability is one entry of a manifest, with its "_category" added. Only "name" is required; other fields are free.
type Capability map[string]any

// ID is the capability's identity: category/name.
func (c Capability) ID() string {
	return norm.NFC.String(fmt.Sprintf("%s/%s", c["_category"], c["name"]))
}

// Manifest is a valid manifest.
type Manifest struct {
	Agent        string
	Run          *int
	Timestamp    time.Time
	Capabilities map[string]Capability // by ID
}

// Read reads a manifest. The error lists every fault, each with its path.
func Read(r io.Reader) (Manifest, error) {
	var doc struct {
		Agent        string         `json:"agent"`
		Run          *int           `json:"run"`
		Timestamp    string         `json:"timestamp"`
		Capabilities map[string]any `json:"capabilities"`
	}
	if err := jsonfile.Read(r, &doc, jsonfile.AnyFields); err != nil {
		return Manifest{}, err
	}
	m := Manifest{Agent: doc.Agent, Run: doc.Run, Capabilities: map[string]Capability{}}
	var errs []error
	fault := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if doc.Timestamp != "" && m.Timestamp.UnmarshalText([]byte(doc.Timestamp)) != nil {
		fault("timestamp: %q is not a time such as 2026-03-04T10:00:00Z", doc.Timestamp)
	}
	if doc.Capabilities == nil {
		fault("capabilities: is required")
	}
	for _, category := range slices.Sorted(maps.Keys(doc.Capabilities)) {
		list, isList := doc.Capabilities[category].([]any)
		if !slices.Contains(categories, category) {
			fault("capabilities: %q is not one of %s", category, strings.Join(categories, ", "))
			continue
		} else if !isList {
			fault("capabilities.%s: must be a list", category)
		}
		for i, element := range list {
			entry, _ := element.(map[string]any)
			name, _ := entry["name"].(string)
			if strings.TrimSpace(name) == "" {
				fault(`capabilities.%s[%d]: must be an object with a "name"`, category, i)
				continue
			}
			entry["_category"] = category
			if m.Capabilities[Capability(entry).ID()] != nil {
				fault("capabilities.%s[%d]: the name %q is repeated", category, i, name)
			}
			m.Capabilities[Capability(entry).ID()] = entry
		}
	}
	return m, errors.Join(errs...)
}

// ReadFile is Read on a file.
func ReadFile(path string) (Manifest, error) {
	f, err := os.Open(path)
	if err != nil {
		return Manifest{}, err
	}
	defer f.Close()
	m, err := Read(f)
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Latest returns the paths of the two newest manifests in an agent's
// capabilities folder, by run number and then by timestamp.
func Latest(agentDir string) (older, newer string, err error) {
	dir := filepath.Join(agentDir, "capabilities")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", "", fmt.Errorf("look for manifests: %w", err)
	}
	manifests, numbered := map[string]Manifest{}, true
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); filepath.Ext(path) == ".json" && !strings.HasPrefix(e.Name(), ".") {
			if manifests[path], err = ReadFile(path); err != nil {
				return "", "", err
			}
			numbered = numbered && manifests[path].Run != nil
		}
	}
	newestFirst := func(a, b string) int {
		x, y := manifests[b], manifests[a]
		if numbered {
			return cmp.Or(cmp.Compare(*x.Run, *y.Run), x.Timestamp.Compare(y.Timestamp))
		}
		if x.Timestamp.IsZero() || y.Timestamp.IsZero() {
			return 0
		}
		return x.Timestamp.Compare(y.Timestamp)
	}
	paths := slices.Sorted(maps.Keys(manifests))
	if len(paths) < 2 {
		return "", "", fmt.Errorf("a comparison needs two manifests, and %s has %d", dir, len(paths))
	}
	slices.SortStableFunc(paths, newestFirst)
	for i, path := range paths[1:] {
		if rival := paths[min(i, 1)]; newestFirst(rival, path) == 0 {
			return "", "", fmt.Errorf(`cannot tell whether %s or %s is newer: give each a distinct "run" or "timestamp"`, rival, path)
		}
	}
	return paths[1], paths[0], nil
}

// State sums up a Delta.
type State string

// The states.
const (
	Growing     State = "GROWING"     // more were gained than lost
	Contracting State = "CONTRACTING" // more were lost than gained
	Maintaining State = "MAINTAINING" // something changed, and the count did not
	Static      State = "STATIC"
)

// Delta is the difference between two manifests. Its lists are sorted by ID.
type Delta struct {
	State       State        `json:"state"`
	Net         int          `json:"net_delta"`
	Total       int          `json:"total_capabilities"`
	New         []Capability `json:"new"`
	Removed     []Capability `json:"removed"`
	Changed     []Change     `json:"changed"`
	StableCount int          `json:"stable_count"`
}

// Change is a capability whose fields differ.
type Change struct {
	Old    Capability `json:"old"`
	New    Capability `json:"new"`
	Fields []string   `json:"fields"`
}

// Value shows a field as JSON.
func (c Capability) Value(field string) string {
	v, ok := c[field]
	if !ok {
		return "(absent)"
	}
	data, _ := json.Marshal(v) // it was read from JSON
	return norm.NFC.String(string(data))
}

// Compare returns what changed from older to newer.
func Compare(older, newer Manifest) Delta {
	d := Delta{State: Static, Total: len(newer.Capabilities), New: []Capability{}, Removed: []Capability{}, Changed: []Change{}}
	for _, id := range union(older.Capabilities, newer.Capabilities) {
		was, is := older.Capabilities[id], newer.Capabilities[id]
		switch fields := slices.DeleteFunc(union(was, is), func(f string) bool { return was.Value(f) == is.Value(f) }); {
		case was == nil:
			d.New = append(d.New, is)
		case is == nil:
			d.Removed = append(d.Removed, was)
		case len(fields) > 0:
			d.Changed = append(d.Changed, Change{was, is, fields})
		default:
			d.StableCount++
		}
	}
	switch d.Net = len(d.New) - len(d.Removed); {
	case d.Net > 0:
		d.State = Growing
	case d.Net < 0:
		d.State = Contracting
	case d.StableCount < d.Total:
		d.State = Maintaining
	}
	return d
}

func union[M ~map[string]V, V any](a, b M) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
