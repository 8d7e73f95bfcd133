package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// output holds the flags that say where results go.
type output struct {
	json, csv, stories bool
	html, junit, dir   string
}

func (o *output) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print the results as JSON")
	flags.BoolVar(&o.csv, "csv", false, "print the results as CSV")
	flags.BoolVar(&o.stories, "stories", false, "tell the story of runs that pass, too")
	flags.StringVar(&o.html, "html", "", "also write the table and each failure's timeline to this `file`, one offline page")
	flags.StringVar(&o.junit, "junit", "", "also write a JUnit report to this `file`")
	flags.StringVar(&o.dir, "out", "", "save each run's history and log in this `directory`")
}

// validate finds, before the runs, what would lose their results afterwards.
func (o *output) validate() error {
	if o.json && o.csv {
		return errors.New("--json and --csv both print to standard output; choose one")
	}
	if o.dir != "" {
		if err := os.MkdirAll(o.dir, 0o777); err != nil {
			return fmt.Errorf("--out: %w", err)
		}
	}
	if o.html != "" && o.junit != "" && filepath.Clean(o.html) == filepath.Clean(o.junit) {
		return errors.New("--html and --junit name the same file")
	}
	return cmp.Or(checkFile("--html", o.html), checkFile("--junit", o.junit))
}

func checkFile(flag, path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s: %s is a directory", flag, path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("%s: there is no directory %s", flag, filepath.Dir(path))
	}
	return nil
}

// emit writes the results wherever they were asked for, and sets the exit code.
// text prints them for a person.
func (inv *invocation) emit(o output, results []report.Result, text func()) error {
	inv.exitCode = report.ExitCode(results)
	// Files come first: a reader such as `head` ends the process by closing its pipe.
	err := inv.writeFiles(o, results)
	switch {
	case o.json:
		return errors.Join(err, report.JSON(inv.stdout, results))
	case o.csv:
		return errors.Join(err, report.CSV(inv.stdout, results))
	}
	text()
	return err
}

func (inv *invocation) writeFiles(o output, results []report.Result) (err error) {
	if o.dir != "" {
		err = report.Save(o.dir, results)
	}
	page := report.Page{Program: inv.Name, Summaries: map[string]string{}, All: o.stories}
	for _, s := range inv.compareSubjects() {
		page.Summaries[s.Name] = s.Summary
	}
	return errors.Join(err, writeReport(o.html, results, page.HTML), writeReport(o.junit, results, report.JUnit))
}

func writeReport(path string, results []report.Result, format func(io.Writer, []report.Result) error) error {
	if path == "" {
		return nil
	}
	var text bytes.Buffer
	if err := format(&text, results); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

// status shows one line of progress, in place, if standard error is a terminal.
// An empty text clears it. Drawing in place takes control codes, so it shows nothing to those who want none.
func (inv *invocation) status(text string) {
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return
	}
	if file, ok := inv.stderr.(*os.File); ok && isatty.IsTerminal(file.Fd()) {
		fmt.Fprintf(file, "\r\x1b[K%s", text)
	}
}

func (inv *invocation) printSummaries(subjects []subject.Subject) {
	for _, s := range subjects {
		if s.Summary != "" {
			fmt.Fprintln(inv.stdout, report.Printable("  "+s.Name+": "+s.Summary))
		}
	}
	fmt.Fprintln(inv.stdout)
}
