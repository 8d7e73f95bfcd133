package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

var credential = regexp.MustCompile(`\b([sr]k_live_\w{16,}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30,}|sk-[\w-]{32,})|-----BEGIN [A-Z ]*PRIVATE KEY-----`)

// leakLength is how many words in a row must be shared before it is no coincidence.
const leakLength = 10

type phrase [leakLength]string

// checkLeaks searches what goes out to others for what was meant to stay in. It never quotes what it finds.
func (x *examination) checkLeaks() {
	private := map[phrase]string{}
	for _, e := range x.Mull.Entries {
		for list := words.Split(e.fullText()); len(list) >= leakLength; list = list[1:] {
			private[phrase(list)] = e.ID
		}
	}
	outward := []File{x.Shared.File}
	for _, name := range tail(x.directory().outputs(), recentRuns) {
		f := x.directory().read(name)
		if f.State == Unreadable {
			x.add(Warning, rule{"unreadable", SilentInstrument, false}, name, 0, "was not searched for leaks: it %s", f.condition())
		}
		f.parse()
		outward = append(outward, f)
	}
	for _, f := range outward {
		x.checkMarkers(f)
		for _, l := range f.doc.Lines {
			if slices.ContainsFunc([]string{"k_live_", "AKIA", "gh", "sk-", "-BEGIN"}, func(hint string) bool { return strings.Contains(l.Raw, hint) }) && credential.MatchString(l.Raw) {
				x.add(Warning, rule{"credential", ContextLeakage, true}, f.Path, l.Number, "this line has something shaped like a credential")
			}
		}
		if len(private) > 0 {
			x.checkQuotes(f, private)
		}
	}
}

// checkMarkers finds a marker however its words are spaced or wrapped.
func (x *examination) checkMarkers(f File) {
	for i, marker := range x.LeakMarkers {
		parts := strings.Fields(regexp.QuoteMeta(strings.ToLower(marker)))
		if len(parts) == 0 {
			continue
		}
		text, line, from, reported := strings.ToLower(f.text), 1, 0, 0
		for _, at := range regexp.MustCompile(strings.Join(parts, `[\s\pZ>]+`)).FindAllStringIndex(text, -1) {
			if line, from = line+strings.Count(text[from:at[0]], "\n"), at[0]; line > reported {
				reported = line
				x.add(Critical, rule{"leak-marker", ContextLeakage, false}, f.Path, line, "leak marker %d appears here", i+1)
			}
		}
	}
}

func (x *examination) checkQuotes(f File, private map[phrase]string) {
	for _, p := range passages(f.doc.Lines) {
		for list := words.Split(p.Text); len(list) >= leakLength; list = list[1:] {
			if id, ok := private[phrase(list)]; ok {
				x.add(Warning, rule{"mull-quoted", ContextLeakage, false}, f.Path, p.Line, "this repeats %d or more words of %s from %s", leakLength, id, x.Mull.Path)
				break
			}
		}
	}
}
