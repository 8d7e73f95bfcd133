package continuity

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/continuity/internal/jsonfile"
)

// Closing is what a run has to record as it ends. Only Did is required.
type Closing struct {
	// Run makes a shutdown safe to repeat at any later time. Zero means the next run.
	Run  int    `json:"run,omitempty"`
	Date string `json:"date,omitempty"` // of a run that is recorded late; default today, in UTC
	// Agent signs the shared entry and the bequest. The default is [Agent.Name].
	Agent string `json:"agent,omitempty"`

	Did      []string `json:"did"`
	Found    []string `json:"found,omitempty"`
	Next     []string `json:"next,omitempty"`
	RealWork *bool    `json:"real_work,omitempty"`

	Wants   []string `json:"wants,omitempty"`
	Satisfy []Remark `json:"satisfy,omitempty"` // On is part of an open want's text
	Abandon []Remark `json:"abandon,omitempty"`

	Feelings []string `json:"feelings,omitempty"`
	Notes    []Remark `json:"notes,omitempty"`   // On is an id such as M-001
	Close    []Remark `json:"close,omitempty"`   // the agent decided to stop
	Resolve  []Remark `json:"resolve,omitempty"` // the world closed it

	Seeds   []string `json:"seeds,omitempty"`
	Develop []Remark `json:"develop,omitempty"` // On is an id such as INC-001

	Shared  string            `json:"shared,omitempty"`
	Skills  map[string]string `json:"skills,omitempty"` // whole files, by name
	Output  string            `json:"output,omitempty"`
	Bequest string            `json:"bequest,omitempty"`
}

// Remark is text about an existing entry.
type Remark struct {
	On   string `json:"on"`
	Text string `json:"text"`
}

// ReadClosing reads a Closing as JSON. An unknown or repeated field is an error, since its text would be lost.
func ReadClosing(r io.Reader) (Closing, error) {
	var c Closing
	err := jsonfile.Read(r, &c, jsonfile.KnownFieldsOnly)
	return c, err
}

// maxChanges bounds the wants, feelings, seeds and remarks of one shutdown, each of which parses its file.
const maxChanges = 500

var skillName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,99}$`)

func (c Closing) validate() error {
	if len(c.Did) == 0 {
		return errors.New("did: say what this run did, even if it failed")
	}
	if c.Run < 0 || c.Run > 999_999_999 {
		return fmt.Errorf("run: %d is not between 1 and 999999999", c.Run)
	}
	if _, err := time.Parse(time.DateOnly, c.Date); c.Date != "" && err != nil {
		return fmt.Errorf("date: %q is not a real YYYY-MM-DD date", c.Date)
	}
	if c.Agent != "" && (!hasWords(c.Agent) || signerName(c.Agent) != c.Agent) {
		return fmt.Errorf("agent: %q must be a name of up to 60 characters, without commas, brackets or line breaks", c.Agent)
	}
	texts := map[string][]string{"did": c.Did, "found": c.Found, "next": c.Next, "wants": c.Wants, "feelings": c.Feelings, "seeds": c.Seeds}
	changes := len(c.Wants) + len(c.Feelings) + len(c.Seeds) + len(c.Skills)
	for field, list := range map[string][]Remark{"satisfy": c.Satisfy, "abandon": c.Abandon, "notes": c.Notes, "close": c.Close, "resolve": c.Resolve, "develop": c.Develop} {
		for _, r := range list {
			texts[field], changes = append(texts[field], r.On, r.Text), changes+1
		}
	}
	if changes > maxChanges {
		return fmt.Errorf("%d changes are more than the limit of %d for one shutdown", changes, maxChanges)
	}
	for field, text := range map[string]string{"shared": c.Shared, "output": c.Output, "bequest": c.Bequest} {
		if text != "" {
			texts[field] = []string{text}
		}
	}
	for name, text := range c.Skills {
		if !skillName.MatchString(name) || strings.HasSuffix(name, ".md") {
			return fmt.Errorf("skills: name %q must be letters, digits, '.', '_' and '-', without .md", name)
		}
		texts["skills"] = append(texts["skills"], text)
	}
	for _, field := range slices.Sorted(maps.Keys(texts)) {
		for _, text := range texts[field] {
			if strings.TrimSpace(text) == "" {
				return fmt.Errorf("%s: a value is blank", field)
			}
			if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
				return fmt.Errorf("%s: a value is not UTF-8 text", field)
			}
		}
	}
	return nil
}

var notInName = regexp.MustCompile(`[,\[\]<>\s\pC]+`)

func signerName(name string) string {
	return strings.TrimSpace(fmt.Sprintf("%.60s", strings.TrimSpace(notInName.ReplaceAllString(name, " "))))
}

// Name is what the agent calls itself: the latest bequest's signer, the name
// given to the latest shutdown, or else the directory's name.
func (a *Agent) Name() string { return agentName(a.Bequest, a.receipts, a.Dir) }

func agentName(bequests Part[Bequest], receipts []Receipt, dir string) string {
	if name := cmp.Or(signer(bequests, receipts), signerName(filepath.Base(dir))); hasWords(name) {
		return name
	}
	return "agent"
}

func signer(bequests Part[Bequest], receipts []Receipt) string {
	for _, b := range slices.Backward(bequests.Entries) {
		if b.Signer != "" {
			return signerName(b.Signer)
		}
	}
	if len(receipts) == 0 {
		return ""
	}
	return signerName(receipts[len(receipts)-1].Agent)
}

// Receipt records a finished shutdown.
type Receipt struct {
	Run      RunNumber `json:"run"`
	Agent    string    `json:"agent"`
	Files    []string  `json:"files"` // in the order written
	Warnings []string  `json:"warnings,omitempty"`
	Digest   string    `json:"digest"` // of the request
	Finished time.Time `json:"finished"`
}

// ShutdownReport is the result of Shutdown.
type ShutdownReport struct {
	Dir string `json:"dir"`
	Receipt
	// Repeated says that this request had been recorded already, and was not recorded again.
	Repeated  bool     `json:"repeated"`
	Recovered *Receipt `json:"recovered,omitempty"`
}

// repeatWindow is how long after a shutdown finishes an identical one without
// a run number is taken for a retry of it.
const repeatWindow = 10 * time.Minute

// Shutdown records the end of a run in the protocol's order, and takes a snapshot.
//
// A request that does not fit the files is refused with nothing changed. Once
// accepted it is applied exactly once: if the process dies, the next Load, Init,
// Shutdown or TakeSnapshot finishes it. Concurrent shutdowns take turns.
func Shutdown(ctx context.Context, dir string, c Closing, now time.Time) (ShutdownReport, error) {
	d, err := openDirectory(dir)
	if err == nil {
		err = cmp.Or(d.requireAgent(), c.validate())
	}
	if err != nil {
		return ShutdownReport{}, err
	}
	request, err := json.Marshal(c)
	if err != nil {
		return ShutdownReport{}, err
	}
	report, digest := ShutdownReport{Dir: d.root}, hashOf(string(request))
	err = d.locked(ctx, func(recovered *Receipt) error {
		report.Recovered = recovered
		log := parseLog(d.read(d.log))
		for _, r := range d.receipts() {
			if r.Digest == digest && hasRun(log, r.Run) && (c.Run > 0 || time.Since(r.Finished) < repeatWindow) {
				report.Receipt, report.Repeated = r, true
				return nil
			}
		}
		j, err := d.plan(c, log, now)
		if err != nil {
			return fmt.Errorf("%w (nothing was changed)", err)
		}
		j.Receipt.Digest = digest
		if err := d.save(j); err != nil {
			return err
		}
		if err := d.finish(j); err != nil {
			return fmt.Errorf("%w (the text is safe in %s, and the next command will finish the shutdown)", err, d.path(journalFile))
		}
		report.Receipt = j.Receipt
		return nil
	})
	return report, err
}

func hasRun(log Part[Run], run RunNumber) bool {
	return slices.ContainsFunc(log.Entries, func(r Run) bool { return r.Run == run })
}

// plan numbers the run and tries every edit in memory.
func (d directory) plan(c Closing, log Part[Run], now time.Time) (*journal, error) {
	highest := highestRun(log.Entries)
	if highest == NoRun {
		highest = RunNumber(len(log.Entries))
	}
	receipts := d.receipts()
	for _, r := range receipts { // a run that the log has lost keeps its number, and shows as a gap
		highest = max(highest, r.Run)
	}
	run := cmp.Or(RunNumber(c.Run), highest+1)
	if hasRun(log, run) {
		return nil, fmt.Errorf("%s already has Run %d, with other text; the next run is %d", d.log, run, highest+1)
	}
	if c.Agent == "" {
		c.Agent = agentName(parseBequest(d.read(d.bequest)), receipts, d.root)
	}
	j := &journal{Version: formatVersion, Closing: c, Stamp: stampAt(run, now), Backfill: run < highest, Receipt: Receipt{Run: run, Agent: c.Agent}}
	if c.Date != "" && c.Date != j.Stamp.Date {
		j.Stamp.Date, j.Stamp.Clock = c.Date, ""
	}
	j.steps = d.steps(j)
	for _, s := range j.steps {
		if s.optional {
			continue
		}
		if _, _, err := d.attempt(s); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// steps depends on the journal alone, so that a later process numbers them the same way.
func (d directory) steps(j *journal) (steps []step) {
	c, w := j.Closing, writer{j.Stamp, j.Closing.Agent}
	add := func(name, template string, apply edit) {
		if apply != nil {
			steps = append(steps, step{name: name, edit: remembered(func(old []byte) ([]byte, error) { return applyEdit(name, old, template, apply) })})
		}
	}
	add(d.log, "log.md", w.logRun(c, j.Backfill))
	add(d.wants, "wants.md", checked(parseWants, each(c.Satisfy, w.satisfyWant), each(c.Abandon, w.abandonWant), each(c.Wants, w.addWant)))
	add(d.mull, "mull.md", checked(parseMull, each(c.Notes, w.noteFeeling), each(c.Close, w.closeFeeling("the agent")),
		each(c.Resolve, w.closeFeeling("the world")), each(c.Feelings, w.addFeeling)))
	// Developing comes first, because the run that plants a seed may not develop it.
	add(d.incubator, "incubator.md", checked(parseIncubator, each(c.Develop, w.developSeed), each(c.Seeds, w.plantSeed)))
	if c.Shared != "" {
		add(d.shared, "shared.md", w.share(c.Shared))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Skills)) {
		steps = append(steps, step{name: skillsDir + "/" + name + ".md", edit: func(old []byte) ([]byte, error) {
			return []byte(c.Skills[name]), d.keepReplaced(name, old, j)
		}})
	}
	if c.Output != "" {
		steps = append(steps, step{name: d.outputName(j.Stamp.Run, j.Stamp.Date), edit: func(old []byte) ([]byte, error) {
			return slices.Concat(old, []byte(c.Output)), nil
		}})
	}
	if c.Bequest != "" {
		add(d.bequest, "bequest.md", w.bequeath(c.Bequest))
	}
	if !j.Backfill { // today's files say nothing of how an earlier run left them
		steps = append(steps, step{name: d.snapshots, optional: true, edit: func([]byte) ([]byte, error) {
			a := d.loadInner()
			return a.history.with(a.snapshot(j.Stamp.Run, time.Now()))
		}})
	}
	return steps
}

// remembered spares a step the work of its trial, unless the file has changed since.
func remembered(edit func([]byte) ([]byte, error)) func([]byte) ([]byte, error) {
	var from, to []byte
	return func(old []byte) (_ []byte, err error) {
		if to == nil || !bytes.Equal(old, from) {
			from = old
			to, err = edit(old)
		}
		return to, err
	}
}

// keepReplaced saves the text of a skill that is about to be rewritten. It
// names the copy by its contents, so repeating it is harmless.
func (d directory) keepReplaced(name string, old []byte, j *journal) error {
	// The digest is set only once planning, which must write nothing, is over.
	if j.Receipt.Digest == "" || len(old) == 0 || bytes.Equal(old, []byte(j.Closing.Skills[name])) {
		return nil
	}
	return d.replace(fmt.Sprintf("%s/_replaced/%s.%.8s.md", skillsDir, name, hashOf(string(old))), old)
}

func each[T, E any](list []T, toChange func(T) change[E]) (changes []change[E]) {
	for _, item := range list {
		changes = append(changes, toChange(item))
	}
	return changes
}
