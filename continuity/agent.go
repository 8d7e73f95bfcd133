// Package continuity implements the Continuity Protocol: an agent that starts
// blank on every run keeps its state in a few Markdown files, which it reads in
// a fixed order at the start and updates at the end.
//
// [Init] creates the files, [Shutdown] updates them so that a kill loses
// nothing, and [Load] parses them for the inspectors, which are methods of [Agent].
package continuity

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Agent is one consistent reading of an agent directory.
type Agent struct {
	Dir string // absolute

	Log       Part[Run]
	Wants     Part[Want]
	Mull      Part[Feeling]
	Incubator Part[Seed]
	Shared    Part[Update]
	Bequest   Part[Bequest]
	Skills    Part[Skill]

	// Recovered is the interrupted shutdown that Load finished first, if there was one.
	Recovered *Receipt

	layout    layout
	selfModel File
	history   history
	receipts  []Receipt
}

// Part is one of the protocol's files with its entries, in file order.
type Part[E any] struct {
	File
	Entries []E
}

// layout holds slash-separated paths below the agent directory.
type layout struct {
	log, wants, mull, incubator, shared, bequest, selfModel, snapshots, outputs, outputPrefix string
	digests                                                                                   []string
}

const (
	skillsDir = "skills"
	stateDir  = ".continuity"
)

var (
	standardLayout = layout{
		log: "log.md", wants: "wants.md", mull: "mull.md", incubator: "incubator.md", shared: "shared.md",
		bequest: "bequest.md", selfModel: "self_model.md", snapshots: "inheritance_state.json",
		outputs: "runs", outputPrefix: "run_", digests: []string{"digest.md", "builder_state.md"},
	}
	// splitLayout is the one that the protocol's author uses.
	splitLayout = layout{
		log: "quintlets/builder_research_log.md", wants: "q_mind/wants.md", mull: "q_mind/mull.md",
		incubator: "q_mind/incubator.md", shared: "quintlets/SHARED_REPORT.md", bequest: "q_mind/bequest.md",
		selfModel: "q_mind/self_model.md", snapshots: "quintlets/inheritance_state.json",
		outputs: "quintlets", outputPrefix: "builder_", digests: []string{"q_mind/builder_state.md", "quintlets/builder_state.md"},
	}
)

// directory is an agent directory that is known to exist.
type directory struct {
	root string
	layout
}

func openDirectory(dir string) (directory, error) {
	if dir == "" {
		return directory{}, errors.New("no agent directory was given")
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return directory{}, err
	}
	if info, err := os.Stat(root); err != nil {
		return directory{}, fmt.Errorf("agent directory: %w", err)
	} else if !info.IsDir() {
		return directory{}, fmt.Errorf("%s is a file; give the agent's directory", root)
	}
	d := directory{root, standardLayout}
	if !d.has(d.log) && d.has(path.Dir(splitLayout.mull)) {
		d.layout = splitLayout
	}
	return d, nil
}

func (d directory) path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d directory) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

func (d directory) requireAgent() error {
	if slices.ContainsFunc([]string{d.log, d.wants, d.mull, d.incubator, d.shared, d.bequest}, d.has) {
		return nil
	}
	return fmt.Errorf("%s is not an agent directory: it has no %s or other protocol file (init creates them)", d.root, d.log)
}

// Load reads an agent directory, after finishing any interrupted shutdown. A
// file that is missing or unusable is no error: its State says so.
func Load(ctx context.Context, dir string) (*Agent, error) {
	d, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	// Reading creates no lock file. If a writer made one meanwhile, read again under it.
	if !d.has(lockFile) && !d.has(journalFile) {
		if a := d.load(); !d.has(lockFile) {
			return a, nil
		}
	}
	var a *Agent
	err = d.locked(ctx, func(recovered *Receipt) error {
		a = d.load()
		a.Recovered = recovered
		return nil
	})
	return a, err
}

func (d directory) load() *Agent {
	a := d.loadInner()
	a.Log, a.Wants, a.Bequest = parseLog(d.read(d.log)), parseWants(a.Wants.File), parseBequest(a.Bequest.File)
	a.Shared, a.Skills, a.receipts = parseShared(d.read(d.shared)), d.skills(), d.receipts()
	return a
}

// loadInner reads no more than a snapshot needs.
func (d directory) loadInner() *Agent {
	return &Agent{
		Dir:       d.root,
		Wants:     Part[Want]{File: d.read(d.wants)},
		Bequest:   Part[Bequest]{File: d.read(d.bequest)},
		Mull:      parseMull(d.read(d.mull)),
		Incubator: parseIncubator(d.read(d.incubator)),
		layout:    d.layout,
		selfModel: d.read(d.selfModel),
		history:   parseHistory(d.read(d.snapshots)),
	}
}

func (a *Agent) directory() directory { return directory{a.Dir, a.layout} }

// Files lists the six required parts and then the bequest.
func (a *Agent) Files() []File {
	return []File{a.Log.File, a.Wants.File, a.Mull.File, a.Shared.File, a.Incubator.File, a.Skills.File, a.Bequest.File}
}

// need fails unless every file was understood, so that no tool answers from a file that it could not read.
func (a *Agent) need(files ...File) error {
	if err := a.directory().requireAgent(); err != nil {
		return err
	}
	var errs []error
	for _, f := range files {
		if !f.usable() {
			errs = append(errs, fmt.Errorf("%s %s", a.directory().path(f.Path), f.condition()))
		}
	}
	return errors.Join(errs...)
}

// outputs lists the files that hold runs' full output, oldest first.
func (d directory) outputs() (names []string) {
	entries, _ := os.ReadDir(d.path(d.layout.outputs)) // outputs are optional
	for _, e := range entries {
		rest, ok := strings.CutPrefix(e.Name(), d.outputPrefix)
		if ok && !e.IsDir() && parseStamp(rest).Date != "" {
			names = append(names, path.Join(d.layout.outputs, e.Name()))
		}
	}
	return names
}

func (d directory) outputName(run RunNumber, date string) string {
	return fmt.Sprintf("%s/%s%s_%04d.md", d.layout.outputs, d.outputPrefix, date, run)
}
