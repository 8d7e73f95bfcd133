package continuity

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// MaxFileBytes is the size of the largest file that is read or written.
const MaxFileBytes = 64 << 20

// maxLines bounds memory, which goes by lines more than by bytes.
const maxLines = 2_000_000

var errTooManyLines = fmt.Errorf("more than the limit of %d lines; archive old entries", maxLines)

// checkSize refuses contents that could be written, and then not read.
func checkSize(next []byte) error {
	if len(next) > MaxFileBytes {
		return fmt.Errorf("it would pass the limit of %d MiB; archive old entries", MaxFileBytes>>20)
	}
	return nil
}

// State says what was met at a file's path.
type State string

// The states. Only Read and Empty mean that the file was understood.
const (
	Read         State = "read"         // it has entries
	Empty        State = "empty"        // nothing but template text, or nothing at all
	Missing      State = "missing"      // there is no such file
	Unreadable   State = "unreadable"   // it cannot be opened, or is not text
	Unrecognised State = "unrecognised" // it has text of its own, and none of it is an entry
)

// File describes one of the protocol's files.
type File struct {
	Path   string `json:"file"` // below the agent directory, with slashes
	State  State  `json:"state"`
	Count  int    `json:"entries"`
	Detail string `json:"detail,omitempty"` // why it is unreadable or unrecognised

	text     string // decoded, with "\n" line ends
	modified time.Time
	doc      markdown.Document
	sections []section
	problems []Finding // met while parsing
	stray    int       // first line of text that is neither entry nor template
}

func (f File) usable() bool { return f.State == Read || f.State == Empty }

func (f File) exists() bool { return f.State != Missing && f.State != Unreadable }

// condition completes a sentence that begins with the file's name.
func (f File) condition() string {
	if f.Detail == "" {
		return "is " + string(f.State)
	}
	return fmt.Sprintf("is %s: %s", f.State, f.Detail)
}

func (f *File) fail(err error) {
	if errors.Is(err, fs.ErrNotExist) {
		f.State = Missing
		return
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	f.State, f.Detail = Unreadable, err.Error()
}

func (f *File) problem(severity Severity, code string, line int, format string, args ...any) {
	f.problems = append(f.problems, Finding{Severity: severity, Code: code, File: f.Path, Line: line, Message: fmt.Sprintf(format, args...)})
}

func (f File) problemNotes() (notes []string) {
	for _, p := range f.problems {
		notes = append(notes, fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message))
	}
	return notes
}

func readBytes(path string) ([]byte, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, nil, errors.New("not a regular file")
	case info.Size() > MaxFileBytes:
		return nil, nil, fmt.Errorf("larger than the limit of %d MiB", MaxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	return data, info, err
}

func (d directory) read(name string) File {
	data, info, err := readBytes(d.path(name))
	if err != nil {
		f := File{Path: name}
		f.fail(err)
		return f
	}
	f := decodeFile(name, data)
	f.modified = info.ModTime()
	return f
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func decodeFile(name string, data []byte) File {
	f := File{Path: name, State: Empty}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err == nil && slices.Contains(decoded, 0) {
		err = errors.New("it holds NUL bytes; save it as UTF-8 text")
	}
	text := lineEnds.Replace(string(decoded))
	if strings.Count(text, "\n") > maxLines {
		err = errTooManyLines
	}
	if err != nil {
		f.fail(err)
		return f
	}
	f.text = text
	if i := strings.Index(f.text, "\ufffd"); i >= 0 {
		f.problem(Warning, "encoding", 1+strings.Count(f.text[:i], "\n"), "some bytes are not UTF-8 and were read as \ufffd; save the file as UTF-8")
	}
	return f
}

func (f *File) parse() {
	f.doc = markdown.Parse(f.text)
	if n := f.doc.Unclosed; n > 0 {
		f.problem(Warning, "unclosed-block", n, "a code fence or comment opens here and never closes, which hides the rest of the file")
	}
	for _, l := range f.doc.Lines {
		if strings.HasPrefix(l.Raw, "<<<<<<< ") && l.Kind != markdown.Code {
			f.problem(Warning, "merge-conflict", l.Number, "a merge conflict was left unresolved here")
		}
	}
}

// part settles the state of a parsed file. shape shows what an entry looks like.
func part[E any](f File, entries []E, shape string) Part[E] {
	f.Count = len(entries)
	switch {
	case !f.exists():
	case len(entries) > 0:
		f.State = Read
	case f.stray > 0 || f.doc.Unclosed > 0:
		if f.stray == 0 {
			f.stray = f.doc.Unclosed
		}
		f.State, f.Detail = Unrecognised, fmt.Sprintf("it has text at line %d but no entry such as %q", f.stray, shape)
	}
	return Part[E]{f, entries}
}
