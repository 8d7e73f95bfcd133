package redis

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// The limits are those of Redis itself.
const (
	maxValue   = 512 << 20
	maxLine    = 64 << 10
	maxBacklog = 1 << 30
)

// protocolError says why bytes are not RESP.
type protocolError string

func (e protocolError) Error() string { return "Protocol error: " + string(e) }

// frame is one whole value of RESP2 or RESP3, as it was sent.
type frame string

// cursor finds the end of a frame, and goes on where it stopped when more bytes have come.
type cursor struct {
	at int
	// pending counts the values that are still to come, less the first.
	pending int
	// request allows only an array of strings.
	request bool
}

// advance reports whether data holds the whole frame, which then ends at c.at.
func advance[T ~string | ~[]byte](c *cursor, data T) (bool, error) {
	for ; c.pending >= 0; c.pending-- {
		if skipStrings(c, data); c.pending < 0 {
			break
		}
		end := c.at
		for end < len(data) && data[end] != '\n' {
			end++
		}
		switch {
		case c.request && end-c.at > maxLine:
			return false, protocolError("a line is longer than 64 KiB")
		case c.request && c.at > 0 && c.at < len(data) && data[c.at] != '$':
			return false, protocolError(fmt.Sprintf("expected '$', got %q", data[c.at]))
		case end == len(data):
			return false, nil
		case end-c.at < 2 || data[end-1] != '\r':
			return false, protocolError("a line does not end in CRLF")
		}

		kind, next := data[c.at], end+1
		n, isLength := length(data[c.at+1 : end-1])
		switch kind {
		case '$', '=', '!':
			if !isLength || c.request && (n < 0 || n > maxValue) {
				return false, protocolError("the length of a value must be from 0 to 512 MiB")
			}
			if n >= 0 {
				next += n + 2
			}
			if next > len(data) {
				return false, nil
			}
			if data[next-2] != '\r' || data[next-1] != '\n' {
				return false, protocolError("a value is longer than its length says")
			}
		case '*', '~', '>', '%', '|':
			if !isLength || c.request && n > maxBacklog/len("$0\r\n\r\n") {
				return false, protocolError("the length of an array is no number, or more than 1 GiB can hold")
			}
			c.pending += valuesIn(kind, n)
		case '+', '-', ':', '_', '#', ',', '(':
		default:
			return false, protocolError(fmt.Sprintf("no value begins with %q", kind))
		}
		c.at = next
	}
	return true, nil
}

// skipStrings is the quick way over whole strings of under 100 bytes, which most values are. It leaves all else to advance.
func skipStrings[T ~string | ~[]byte](c *cursor, data T) {
	at, pending := c.at, c.pending
	for ; pending >= 0 && at+len("$0\r\n\r\n") <= len(data) && data[at] == '$' && isDigit(data[at+1]); pending-- {
		n, end := int(data[at+1]-'0'), at+2
		if isDigit(data[end]) {
			n, end = n*10+int(data[end]-'0'), end+1
		}
		next := end + 2 + n + 2
		if next > len(data) || data[end] != '\r' || data[end+1] != '\n' || data[next-2] != '\r' || data[next-1] != '\n' {
			break
		}
		at = next
	}
	c.at, c.pending = at, pending
}

// length reads a count, or the -1 of a null.
func length[T ~string | ~[]byte](text T) (n int, ok bool) {
	if len(text) == 2 && text[0] == '-' && text[1] == '1' {
		return -1, true
	}
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 || n > maxBacklog/10 {
			return 0, false
		}
		n = n*10 + int(digit)
	}
	return n, len(text) > 0
}

func valuesIn(kind byte, n int) int {
	n = max(n, 0)
	switch kind {
	case '%':
		return 2 * n
	case '|': // attributes come before the value that they describe
		return 2*n + 1
	}
	return n
}

func splitInline(data []byte) (size int, _ frame, _ error) {
	const tlsHandshake = 0x16
	line, _, whole := bytes.Cut(data, []byte("\n"))
	switch {
	case data[0] == tlsHandshake:
		return 0, "", protocolError("this server does not speak TLS")
	case len(line) > maxLine:
		return 0, "", protocolError("an inline command is longer than 64 KiB")
	case !whole:
		return 0, "", nil
	}
	words, err := splitWords(string(line))
	if err != nil {
		return 0, "", err
	}
	return len(line) + 1, encode(words...), nil
}

// splitWords reads an inline command, in which quotes keep a word together.
func splitWords(line string) (words []string, err error) {
	const space = " \t\r"
	for line = strings.TrimLeft(line, space); line != ""; line = strings.TrimLeft(line, space) {
		end := strings.IndexAny(line, space+`"'`)
		if end < 0 {
			return append(words, line), nil
		}
		word, rest := line[:end], line[end:]
		if rest[0] == '"' || rest[0] == '\'' {
			quoted, after, closed := unquote(rest)
			if !closed || after != "" && !strings.Contains(space, after[:1]) {
				return nil, protocolError("unbalanced quotes in request")
			}
			word, rest = word+quoted, after
		}
		words, line = append(words, word), rest
	}
	return words, nil
}

var escapes = map[byte]byte{'n': '\n', 'r': '\r', 't': '\t', 'b': '\b', 'a': '\a'}

// unquote reads from the opening quote to the closing one. Only double quotes know escapes other than the quote's own.
func unquote(text string) (word, rest string, closed bool) {
	var out []byte
	for i, quote := 1, text[0]; i < len(text); i++ {
		b := text[i]
		if b == quote {
			return string(out), text[i+1:], true
		}
		if b == '\\' && i+1 < len(text) && (quote == '"' || text[i+1] == quote) {
			i++
			b = text[i]
			code, err := strconv.ParseUint(text[i+1:min(i+3, len(text))], 16, 8)
			if escaped, known := escapes[b]; known {
				b = escaped
			} else if b == 'x' && err == nil {
				b, i = byte(code), i+2
			}
		}
		out = append(out, b)
	}
	return "", "", false
}

// encode returns a command.
func encode(words ...string) frame {
	out := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
	}
	return frame(out)
}

func array(items []frame) frame {
	out := fmt.Appendf(nil, "*%d\r\n", len(items))
	for _, item := range items {
		out = append(out, item...)
	}
	return frame(out)
}

func errorFrame(text string) frame { return frame("-" + text + "\r\n") }

// cut returns the first line without its type, and what follows it.
func (f frame) cut() (head string, body frame) {
	end := strings.IndexByte(string(f), '\n')
	return string(f[1 : end-1]), f[end+1:]
}

func (f frame) isError() bool { return f[0] == '-' || f[0] == '!' }
func (f frame) isPush() bool  { return f[0] == '>' }
func (f frame) isNull() bool  { return f[0] == '_' || f == "$-1\r\n" || f == "*-1\r\n" }

func (f frame) isAggregate() bool {
	return f[0] == '*' || f[0] == '~' || f[0] == '>' || f[0] == '%'
}

// text returns a string, an error or a number.
func (f frame) text() string {
	head, body := f.cut()
	switch {
	case f.isNull() || f.isAggregate():
		return ""
	case f[0] == '$' || f[0] == '=' || f[0] == '!':
		return string(body[:max(len(body)-2, 0)])
	}
	return head
}

func (f frame) number() int {
	n, _ := strconv.Atoi(f.text())
	return n
}

// count returns the number of an aggregate's entries.
func (f frame) count() int {
	if !f.isAggregate() {
		return 0
	}
	head, _ := f.cut()
	n, _ := length(head)
	return max(n, 0)
}

// each yields the values of an aggregate. Those of a map are its keys and values in turn.
func (f frame) each(yield func(frame) bool) {
	if !f.isAggregate() {
		return
	}
	for _, rest := f.cut(); rest != ""; {
		var c cursor
		_, _ = advance(&c, rest) // the frame has been checked as a whole
		if !yield(rest[:c.at]) {
			return
		}
		rest = rest[c.at:]
	}
}

func (f frame) items() []frame {
	items := make([]frame, 0, f.count())
	for item := range f.each {
		items = append(items, item)
	}
	return items
}

func (f frame) texts() []string {
	texts := make([]string, 0, f.count())
	for item := range f.each {
		texts = append(texts, item.text())
	}
	return texts
}

// appendWords is texts for a request, which is known to hold only strings.
func (f frame) appendWords(words []string) []string {
	for _, rest := f.cut(); rest != ""; {
		n, at := 0, len("$")
		for ; rest[at] != '\r'; at++ {
			n = n*10 + int(rest[at]-'0')
		}
		rest = rest[at+2:]
		words, rest = append(words, string(rest[:n])), rest[n+2:]
	}
	return words
}

// isEmpty reports whether a reply holds nothing but nulls, zeros and OK.
func (f frame) isEmpty() bool {
	for item := range f.each {
		if !item.isEmpty() {
			return false
		}
	}
	return f.isAggregate() || f.isNull() || f == ":0\r\n" || f == "#f\r\n" || f == "+OK\r\n"
}
