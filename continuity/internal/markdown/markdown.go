// Package markdown says what each line of a file is, by goldmark's block
// structure, so that no reader takes a fenced or commented sample for an entry.
package markdown

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Kind is the role of a line.
type Kind uint8

// The kinds of line.
const (
	Blank   Kind = iota // also fence delimiters and bare list or quote markers
	Text                // prose, at any depth
	Heading             // only outside lists and quotes
	Code
	Comment
	Rule
)

// Line is one line of a file.
type Line struct {
	Number int    // from 1
	Raw    string // as written
	Text   string // without block markers and inline comments
	Kind   Kind
	Level  uint8 // of a heading
	Depth  uint8 // how many list items enclose it
	Opens  bool  // first line of its paragraph, fence or comment
	Item   bool  // first line of a list item
	Quoted bool
}

// Document is a parsed file.
type Document struct {
	Lines []Line
	// Unclosed is the line of a fence or comment that swallows the rest of the file, or 0.
	Unclosed int
}

// guarded lets a block parser open only where allow agrees.
type guarded struct {
	parser.BlockParser
	allow func(line []byte, pc parser.Context) bool
}

func (g guarded) Open(parent ast.Node, r text.Reader, pc parser.Context) (ast.Node, parser.State) {
	if line, _ := r.PeekLine(); !g.allow(line, pc) {
		return nil, parser.NoChildren
	}
	return g.BlockParser.Open(parent, r, pc)
}

// shallow bounds nesting, whose cost is quadratic.
func shallow(_ []byte, pc parser.Context) bool { return len(pc.OpenedBlocks()) < 32 }

// isComment keeps other HTML, such as </details>, from hiding the heading below it.
func isComment(line []byte, _ parser.Context) bool {
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("<!--"))
}

// blocks leaves out setext headings, because in these files "---" under a line
// is a rule, and all inline parsing, which nothing needs.
var blocks = parser.NewParser(parser.WithBlockParsers(
	util.Prioritized(parser.NewThematicBreakParser(), 200),
	util.Prioritized(guarded{parser.NewListParser(), shallow}, 300),
	util.Prioritized(parser.NewListItemParser(), 400),
	util.Prioritized(parser.NewCodeBlockParser(), 500),
	util.Prioritized(parser.NewATXHeadingParser(), 600),
	util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
	util.Prioritized(guarded{parser.NewBlockquoteParser(), shallow}, 800),
	util.Prioritized(guarded{parser.NewHTMLBlockParser(), isComment}, 900),
	util.Prioritized(parser.NewParagraphParser(), 1000),
))

// Parse reads text whose lines end in "\n".
func Parse(source string) Document {
	if source == "" {
		return Document{}
	}
	w := walker{Document: Document{Lines: make([]Line, 0, strings.Count(source, "\n")+1)}}
	w.source = make([]byte, 0, len(source)+16)
	for raw := range strings.Lines(source) {
		raw = strings.TrimSuffix(raw, "\n")
		w.Lines = append(w.Lines, Line{Number: len(w.Lines) + 1, Raw: raw})
		w.starts = append(w.starts, len(w.source))
		w.source = append(append(w.source, asMeant(raw)...), '\n')
	}
	// A heading after the end stays a heading unless something is still open.
	w.end = len(w.source)
	w.source = append(w.source, "\n# end\n"...)
	root := blocks.Parse(text.NewReader(w.source))
	if last := root.LastChild(); last.Kind() != ast.KindHeading {
		w.Unclosed = w.at(last.Pos()).Number
	}
	w.walk(root, 0, false)
	return w.Document
}

var (
	tightHeading = regexp.MustCompile(`^(#{2,6})([\pL\[])`)
	dashBullet   = regexp.MustCompile(`^(\s*)[\p{Pd}•−] `)
)

// asMeant repairs what an editor or a hurried writer does to block markers.
func asMeant(line string) string {
	line = strings.ReplaceAll(line, "\u00a0", " ")
	if rest := strings.TrimLeft(line, "#"); len(rest) < len(line) && !strings.HasPrefix(rest, " ") {
		return tightHeading.ReplaceAllString(line, "$1 $2")
	}
	if rest := strings.TrimLeft(line, " \t"); strings.HasPrefix(rest, "\xe2") {
		return dashBullet.ReplaceAllString(line, "$1- ")
	}
	return line
}

type walker struct {
	Document
	source []byte
	starts []int // offset of each line in source
	end    int
}

func (w *walker) at(offset int) *Line {
	if offset >= w.end {
		return &Line{}
	}
	i, exact := slices.BinarySearch(w.starts, offset)
	if !exact {
		i--
	}
	return &w.Lines[max(i, 0)]
}

func (w *walker) walk(parent ast.Node, depth uint8, quoted bool) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		kind, level := Text, uint8(0)
		var segments []text.Segment
		if lines := node.Lines(); lines.Len() > 0 {
			segments = lines.Sliced(0, lines.Len())
		}
		switch n := node.(type) {
		case *ast.List:
			w.walk(n, depth, quoted)
		case *ast.ListItem:
			w.walk(n, depth+1, quoted)
		case *ast.Blockquote:
			w.walk(n, depth, true)
		case *ast.ThematicBreak:
			if depth == 0 && !quoted {
				w.at(n.Pos()).Kind = Rule
			}
		case *ast.Heading:
			if depth == 0 && !quoted {
				kind, level = Heading, uint8(n.Level)
			}
		case *ast.FencedCodeBlock:
			kind = Code
		case *ast.HTMLBlock:
			kind = Comment
			if n.HasClosure() {
				segments = append(slices.Clip(segments), n.ClosureLine)
			}
		}
		for i, s := range segments {
			l := w.at(s.Start)
			l.Kind, l.Level, l.Depth, l.Quoted, l.Opens = kind, level, depth, quoted, i == 0
			l.Item = i == 0 && parent.Kind() == ast.KindListItem && node.PreviousSibling() == nil
			l.setText(string(bytes.TrimSpace(w.source[s.Start:s.Stop])))
		}
	}
}

var inlineComment = regexp.MustCompile(`<!--.*?-->`)

func (l *Line) setText(s string) {
	l.Text = s
	if l.Kind != Code && strings.Contains(s, "<!--") {
		rest := strings.TrimSpace(inlineComment.ReplaceAllString(s, ""))
		if l.Kind != Comment {
			l.Text = rest
		} else if l.Opens && rest != "" && !strings.Contains(rest, "<!--") {
			l.Kind, l.Text = Text, rest // prose after a comment on the same line
		}
	}
	if l.Kind == Text && l.Text == "" {
		l.Kind = Blank
	}
}

// isDash reports whether r is any of the dashes that people type.
func isDash(r rune) bool { return r == '-' || r > 0x7f && (r == '−' || unicode.Is(unicode.Pd, r)) }

// Fold drops emphasis and code marks and makes every dash a hyphen, for matching.
func Fold(s string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		switch {
		case r == '*' || r == '`' || r == '\u200b' || r == '\ufeff':
			return -1
		case isDash(r):
			return '-'
		case r == '’':
			return '\''
		}
		return r
	}, s), " \t_")
}

// Escape returns prose that cannot open a heading, fence, comment or rule, and
// that does not look like a placeholder.
func Escape(prose string) string {
	return opensInItem.ReplaceAllString(opensBlock.ReplaceAllString(prose, `$1\$2`), `$1\$2`)
}

// Unescape undoes Escape on one line.
func Unescape(line string) string {
	if len(line) > 1 && line[0] == '\\' && opensBlock.MatchString(line[1:]) {
		return line[1:]
	}
	return line
}

// These take the spaces and dashes that asMeant repairs for the real ones.
var opensBlock = regexp.MustCompile("(?m)^([ \t\u00a0]*)([#<\\[(>]|```|~~~|---|___|\\*\\*\\*|[_*]\\(|\\.\\.\\.)")

var opensInItem = regexp.MustCompile(`(?m)^([ \t\x{a0}]*(?:(?:[-*+\p{Pd}•−]|\d+[.)])[ \t\x{a0}]+)+)(<!--|>|~~~|\x60{3})`)
