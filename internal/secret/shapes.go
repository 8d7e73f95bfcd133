package secret

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// shape finds credentials by what they look like, or by what comes before them.
type shape struct {
	// clues spare most texts the pattern: each match has one of them, in lower case.
	clues []string
	// pattern's last group that matches is the secret.
	pattern *regexp.Regexp
	// confirm, if set, gets the first group and the secret.
	confirm func(first, secret string) bool
}

const (
	quoted = `\\"((?:[^"\\]|\\[^"])+)\\"|"((?:[^"\\]|\\.)+)"|'([^']+)'`
	token  = `([\w.~+/=%-]+)`
)

var nameClues = []string{"pass", "pwd", "secret", "token", "key", "auth", "credential"}

var shapes = []shape{
	// A password may hold an @ or a / that its owner did not escape, so it runs to the last @.
	{[]string{"://"}, regexp.MustCompile(`://[^\s:/?#@"'\[]*:([^\s"]+)@`), func(_, password string) bool { return !portAndPath.MatchString(password) }},
	{[]string{"%3a%2f%2f"}, regexp.MustCompile(`(?i)%3A%2F%2F[\w.-]*%3A([\w.~%+-]+)%40`), nil},
	{[]string{"@tcp(", "@unix("}, regexp.MustCompile(`\w:([^\s"']+)@(?:tcp|unix)\(`), nil},
	{nameClues, regexp.MustCompile(`([\w.-]+)(?:\\?["'])?(?: ?= ?|: ?| ?=> ?)b?(?:` + quoted + `)`), isCredential},
	{nameClues, regexp.MustCompile(`(?i)([\w.-]*(?:` + strings.Join(nameClues, "|") + `)\w*)(?:=|%3D)([^\s"'&;,)\\]+)`), isCredential},
	{nameClues, regexp.MustCompile(`(?i)\b(x-[\w-]+|api-key|[a-z]+-token): ?` + token), isCredential},
	{[]string{"cookie"}, regexp.MustCompile(`(?i)\bcookie\\?["']?: ?\\?["']?([\w.-]+=[^\r\n"'\\]+)`), nil},
	{[]string{"password '", "identified by"}, regexp.MustCompile(`(?i)\b(?:password|identified by) '([^']+)'`), nil},
	{[]string{"authorization"}, regexp.MustCompile(`(?i)authorization\\?["']?(?:: ?|=|, | => )\[?b?\\?["']?(?:bearer|basic|token|apikey)(?: |\+|%20)` + token), nil},
	{[]string{"bearer"}, regexp.MustCompile(`(?i)\bbearer(?: |\+|%20)` + token), func(_, text string) bool { return len(text) >= 8 && looksRandom(text) }},
	{[]string{"basic "}, regexp.MustCompile(`\bBasic ([A-Za-z0-9+/]{8,}=*)`), isLogin},
	// The keys of Stripe, AWS, GitHub, GitLab, Slack, Google and model vendors, and JSON Web Tokens.
	{[]string{"k_live_", "k_test_", "whsec_"}, regexp.MustCompile(`([sr]k_live_\w{4,}|[sr]k_test_[A-Za-z0-9]{20,}|whsec_[A-Za-z0-9+/=]{20,})`), nil},
	{[]string{"akia", "asia"}, regexp.MustCompile(`\b(A[KS]IA[A-Z0-9]{16})\b`), nil},
	{[]string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"}, regexp.MustCompile(`((?:gh[pousr]_|github_pat_|glpat-)[\w-]{20,})`), nil},
	{[]string{"xox", "aiza", "sk-"}, regexp.MustCompile(`\b(xox[abeprs]-[\w-]{10,}|AIza[\w-]{35}|sk-(?:ant|proj)-[\w-]{20,}|sk-[A-Za-z0-9]{32,})`), nil},
	{[]string{"eyj"}, regexp.MustCompile(`(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)`), nil},
	{[]string{"private key-----"}, regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/=][A-Za-z0-9+/=\s\\]*)`), nil},
}

var (
	// portAndPath is what follows the colon in http://host:8080/users/a@b.
	portAndPath = regexp.MustCompile(`^\d+[/?#,;')]`)
	// standIn is a variable, a parameter of a statement, or a mask.
	standIn = regexp.MustCompile(`^(\$[A-Z_][A-Z_0-9]*|\$\d+|\$[{(].*|\?|%s|%\(\w+|:[a-z_]+|\*+|x{5}|<.*>|None|null|nil|undefined|true|false)$|^` + Placeholder + `$`)
)

func findShapes(text string) (spans []span) {
	offset := 0
	// Only a private key goes over several lines, and a pattern is slow on a whole log.
	pieces := strings.Lines(text)
	if strings.Contains(text, "PRIVATE KEY-----") {
		pieces = slices.Values([]string{text})
	}
	for piece := range pieces {
		lower := strings.ToLower(piece)
		for _, s := range shapes {
			if slices.ContainsFunc(s.clues, func(clue string) bool { return strings.Contains(lower, clue) }) {
				spans = append(spans, s.find(piece, offset)...)
			}
		}
		offset += len(piece)
	}
	return spans
}

func (s shape) find(text string, offset int) (spans []span) {
	for _, groups := range s.pattern.FindAllStringSubmatchIndex(text, -1) {
		last := len(groups) - 2
		for groups[last] < 0 {
			last -= 2
		}
		start, end := groups[last], groups[last+1]
		if found := text[start:end]; !standIn.MatchString(found) && (s.confirm == nil || s.confirm(text[groups[2]:groups[3]], found)) {
			spans = append(spans, span{offset + start, offset + end})
		}
	}
	return spans
}

var (
	passwordName = regexp.MustCompile(`(?i)(password|passwd|passphrase|secret|[_.-]pwd|(^|[_.-])pass)$`)
	tokenName    = regexp.MustCompile(`(?i)(token|(api|access|secret|private|signing|encryption|master|license|account)[_.-]?key|(^|[_.-])auth|credentials?|secret_key_base)$`)
	// otherKey may be a credential's name, as STRIPE_KEY is, or anything else's.
	otherKey = regexp.MustCompile(`(?i)\w[_-]key$`)
	// harmlessToken and harmlessKey name what tells requests or rows apart.
	harmlessToken = regexp.MustCompile(`(?i)(^|[_.-])((idempoten\w*|dedup\w*|fenc\w*|lease|lock|claim|page|next|nextpage|continuation|task)[_.-]?|client|clientrequest)token$`)
	harmlessKey   = regexp.MustCompile(`(?i)(^|[_.-])(idempoten\w*|dedup\w*|lock|job|task|request|cache|partition|public|publishable)[_-]key$`)
)

// isCredential reports whether a value under this name is one. A short token is more often a counter or a word.
func isCredential(name, value string) bool {
	return passwordName.MatchString(name) || tokenName.MatchString(name) && !harmlessToken.MatchString(name) && len(value) >= shortest
}

// isSetting is [isCredential] for the name of a flag or a variable, where a long key of any name is one too.
func isSetting(name, value string) bool {
	if value == "" || standIn.MatchString(value) {
		return false
	}
	return isCredential(name, value) || otherKey.MatchString(name) && !harmlessKey.MatchString(name) && len(value) >= 16 && looksRandom(value)
}

// looksRandom tells a credential from a word.
func looksRandom(text string) bool {
	lower := strings.ToLower(text)
	hasLetter := strings.ToUpper(text) != lower
	return hasLetter && (strings.ContainsAny(text, "0123456789!#%^*") || len(text) >= 20 && lower != text)
}

func isLogin(_, text string) bool {
	decoded, err := base64.StdEncoding.DecodeString(text)
	return err == nil && strings.Contains(string(decoded), ":")
}
