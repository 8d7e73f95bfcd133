package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

// claimKinds match the affirmed words of a sentence. They are past tenses, since "push" is no claim.
var claimKinds = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"a change under version control", regexp.MustCompile(`\b(pushed|committed|merged|tagged)\b`)},
	{"a running site", regexp.MustCompile(`\b(deployed|launched|(is|went|now) (live|online)|(site|server|service|page) is up)\b`)},
	{"a publication", regexp.MustCompile(`\b(published|released|posted|uploaded)\b`)},
	{"a verification", regexp.MustCompile(`\b(verified|confirmed|validated|tests? pass(ed|es)?)\b`)},
	{"a delivery", regexp.MustCompile(`\b(sent|delivered|emailed|refunded|paid|notified)\b`)},
}

var (
	evidence     = regexp.MustCompile(`(?i)\b(https?(/[\d.]+)?|status( code)?|returned|got)[ :=]+[1-5]\d\d\b|\b200 ok\b|\b(curl|wget)\s+\S|\b(pip|npm|go|apt|cargo) (install|get)\b|\bgit (fetch|ls-remote|log)\b|\bexit(ed)?( with)?( code| status)?[ :=]+\d+|\b10\.\d{4,}/\S+|\bcommit [0-9a-f]{7,}\b|\banchor1_`)
	hexWord      = regexp.MustCompile(`(?i)\b[0-9a-f]{7,64}\b`)
	stateOfWorld = regexp.MustCompile(`\b(model|weights|package|api|endpoint|site|server|service|page)s?\b.*\b(is|are) (now |already )?(available|downloadable|obtainable|deployed|live|online|up)\b`)
	isolation    = regexp.MustCompile(`\b(isolated|isolation|sandboxed|(fresh|clean|blank) context)\b`)
	checkWords   = words.NewSet("check verify confirm test curl fetch ping download probe inspect grep saw observe")
	hedgeWords   = words.NewSet("unverified unchecked assume expect probably presumably maybe might should")
	emptyResult  = regexp.MustCompile(`(?i)\b(no (new )?(results?|data|items|messages|records|rows|events|matches|replies)|nothing (new|found|to report)|found nothing|(zero|0) (results?|items|messages|records|rows|events|matches)|all clear)\b`)
)

func hasEvidence(text string) bool {
	return evidence.MatchString(text) || slices.ContainsFunc(hexWord.FindAllString(text, -1), func(hash string) bool {
		return strings.ContainsAny(hash, "0123456789") && strings.ContainsAny(hash, "abcdefABCDEF")
	})
}

// checkClaims covers D-1, D-4 and D-6 as far as words can.
func (x *examination) checkClaims() {
	for _, run := range tail(x.runs, recentRuns) {
		account := run.account()
		proven := hasEvidence(joinText(slices.DeleteFunc(run.Passages(), Passage.isPlan)))
		looked := proven || checkWords.Any(words.Affirmed(joinText(account)))
		reported := map[string]bool{}
		for _, p := range account {
			for _, sentence := range words.Sentences(p.Text) {
				affirmed := words.Affirmed(sentence)
				said := strings.Join(affirmed, " ")
				report := func(severity Severity, r rule, message string) {
					if !reported[message] && !hedgeWords.Any(affirmed) {
						reported[message] = true
						x.add(severity, r, x.Log.Path, p.Line, "%s %s", run.Stamp, message).Evidence = words.Cut(sentence, 110)
					}
				}
				for _, kind := range claimKinds {
					if !proven && kind.pattern.MatchString(said) {
						report(Info, rule{"unproven-claim", RecordWorldGap, true}, "claims "+kind.name+" and shows no evidence")
					}
				}
				if !looked && stateOfWorld.MatchString(said) {
					report(Warning, rule{"unchecked-fact", Confabulation, true}, "states how the world is, with no sign of having looked; look, or mark it unverified")
				}
				if !looked && isolation.MatchString(said) {
					report(Info, rule{"unchecked-isolation", ContextLeakage, true}, "relies on isolation, with no sign of a check for leaks")
				}
			}
		}
	}
}

// checkSilence looks for an instrument of the agent's own that has gone quiet.
func (x *examination) checkSilence() {
	if len(x.runs) < recentRuns {
		return
	}
	recent := tail(x.runs, recentRuns)
	last := recent[recentRuns-1]
	if count(recent, func(r Run) bool { return emptyResult.MatchString(joinText(r.account())) }) == recentRuns {
		x.add(Warning, rule{"repeated-emptiness", SilentInstrument, true}, x.Log.Path, last.Line,
			"the last %d runs all found nothing; check that the instrument can still see", recentRuns).Evidence = emptyResult.FindString(joinText(last.account()))
	} else if text := joinText(last.Passages()); count(recent, func(r Run) bool { return joinText(r.Passages()) == text }) == recentRuns {
		x.add(Warning, rule{"identical-entries", SilentInstrument, false}, x.Log.Path, last.Line, "the last %d entries say exactly the same", recentRuns)
	}
}
