package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/anchor-harness/anchor/continuity"
)

// page collects the text for a person.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *page) notes(notes []string) {
	for _, note := range notes {
		p.line("note: %s", note)
	}
}

// printable keeps the files' text from sending control codes to a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, text)
}

// show prints a result: as JSON if that was asked for, and otherwise as text writes it.
func show[T any](inv *invocation, result T, text func(*page)) error {
	if inv.json {
		return printJSON(inv, result)
	}
	var p page
	text(&p)
	_, err := io.WriteString(inv.stdout, printable(p.String()))
	return err
}

// printJSON prints an object, with the version of the output format unless it starts with one of its own.
func printJSON[T any](inv *invocation, object T) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(data, []byte(`{"version":`)) {
		data = append([]byte(`{"version":1,`), data[1:]...)
	}
	return writeIndented(inv.stdout, json.RawMessage(data))
}

func writeIndented[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (inv *invocation) note(format string, args ...any) {
	fmt.Fprintln(inv.stderr, printable("anchor-continuity: "+fmt.Sprintf(format, args...)))
}

func (inv *invocation) noteRecovery(r *continuity.Receipt) {
	if r == nil {
		return
	}
	inv.note("finished the interrupted shutdown of Run %d", r.Run)
	for _, warning := range r.Warnings {
		inv.note("%s", warning)
	}
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func listOrNone(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ", ")
}

// validity is the result of checking a file that the user names.
type validity[P any] struct {
	File     string `json:"file"`
	Valid    bool   `json:"valid"`
	Problems []P    `json:"problems"`
	Warnings []P    `json:"warnings,omitempty"`
}

func showValidity[P any](inv *invocation, file string, problems, warnings []P) error {
	verdict := "valid"
	if len(problems) > 0 {
		verdict, inv.exitCode = "invalid", exitInvalid
	}
	return show(inv, validity[P]{file, len(problems) == 0, append([]P{}, problems...), warnings}, func(p *page) {
		p.line("%s is %s", file, verdict)
		for _, problem := range problems {
			p.line("  %v", problem)
		}
		for _, warning := range warnings {
			p.line("  warning: %v", warning)
		}
	})
}

// validate reports what read finds wrong with a file.
func validate[T any](inv *invocation, path string, read func(io.Reader) (T, error)) error {
	f, err := inv.open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var problems []string
	if _, err := read(f); err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	return showValidity(inv, path, problems, nil)
}
