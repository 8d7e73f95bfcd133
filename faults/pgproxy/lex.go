package pgproxy

import "strings"

type tokenKind int

const (
	endOfText tokenKind = iota
	word                // a keyword or bare identifier, in lower case
	quoted              // an identifier that was in double quotes, without them
	literal             // a string, number or parameter
	symbol
)

type token struct {
	kind tokenKind
	text string
}

var placeholder = token{literal, "?"}

func (t token) is(text string) bool { return t.text == text && (t.kind == word || t.kind == symbol) }

// lexer follows PostgreSQL's lexical rules, with standard_conforming_strings on.
// Text that breaks them still yields tokens: it is for the server to object.
type lexer struct{ rest string }

func (l *lexer) next() token {
	l.skipSpace()
	if l.rest == "" {
		return token{}
	}
	switch c := l.rest[0]; {
	case c == '\'':
		l.quote(false)
		return placeholder
	case c == '"':
		return token{quoted, l.quote(false)}
	case c == '$':
		return l.dollar()
	case isDigit(c), c == '.' && len(l.rest) > 1 && isDigit(l.rest[1]):
		l.number()
		return placeholder
	case isLetter(c):
		return l.word()
	}
	for _, operator := range [...]string{"::", "<=", ">=", "<>", "!=", "||", "->>", "->", "=>", "@>", "<@"} {
		if strings.HasPrefix(l.rest, operator) {
			return token{symbol, l.take(len(operator))}
		}
	}
	return token{symbol, l.take(1)}
}

func (l *lexer) take(n int) string {
	n = min(n, len(l.rest))
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

// span returns where the bytes that match end, looking from an offset.
func (l *lexer) span(from int, match func(byte) bool) int {
	for from < len(l.rest) && match(l.rest[from]) {
		from++
	}
	return from
}

func (l *lexer) skipSpace() {
	for {
		l.take(l.span(0, func(c byte) bool { return c <= ' ' }))
		switch {
		case strings.HasPrefix(l.rest, "--"):
			l.take(l.span(0, func(c byte) bool { return c != '\n' && c != '\r' }))
		case strings.HasPrefix(l.rest, "/*"):
			l.blockComment()
		default:
			return
		}
	}
}

func (l *lexer) blockComment() {
	l.take(2)
	for depth := 1; depth > 0 && l.rest != ""; {
		switch {
		case strings.HasPrefix(l.rest, "/*"):
			depth++
			l.take(2)
		case strings.HasPrefix(l.rest, "*/"):
			depth--
			l.take(2)
		default:
			l.take(1)
		}
	}
}

// quote takes text between a pair of the quote that comes next, and returns the inside.
func (l *lexer) quote(backslashes bool) string {
	mark := l.take(1)[0]
	for i := 0; i < len(l.rest); i++ {
		switch c := l.rest[i]; {
		case c == '\\' && backslashes, c == mark && i+1 < len(l.rest) && l.rest[i+1] == mark:
			i++
		case c == mark:
			return l.take(i + 1)[:i]
		}
	}
	return l.take(len(l.rest))
}

// dollar takes a parameter such as $1, or a string such as $tag$text$tag$.
func (l *lexer) dollar() token {
	if end := l.span(1, isDigit); end > 1 {
		l.take(end)
		return placeholder
	}
	end := l.span(1, isAlphanumeric)
	if !strings.HasPrefix(l.rest[end:], "$") {
		return token{symbol, l.take(1)}
	}
	tag := l.take(end + 1)
	_, l.rest, _ = strings.Cut(l.rest, tag)
	return placeholder
}

func (l *lexer) number() {
	digits := l.take(l.span(0, func(c byte) bool { return isAlphanumeric(c) || c == '.' }))
	if digits[len(digits)-1]|0x20 == 'e' && len(l.rest) > 1 && (l.rest[0] == '-' || l.rest[0] == '+') && isDigit(l.rest[1]) {
		l.take(l.span(1, isDigit))
	}
}

func (l *lexer) word() token {
	text := strings.ToLower(l.take(l.span(0, func(c byte) bool { return isAlphanumeric(c) || c == '$' })))
	if text == "u" && strings.HasPrefix(l.rest, "&'") {
		l.take(1)
	}
	if len(text) == 1 && strings.ContainsAny(text, "benux") && strings.HasPrefix(l.rest, "'") {
		l.quote(text == "e")
		return placeholder
	}
	return token{word, text}
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
