package continuity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
	"github.com/anchor-harness/anchor/continuity/internal/words"
)

const (
	changeVerbList = "add alter append change close delete develop edit erase modify open overwrite plant remove reopen resolve rewrite touch update write"
	leaveVerbList  = "leave keep preserve protect avoid let"
)

var (
	// commandVerbs are matched as written, since "Running helped" is no order.
	commandVerbs = strings.Fields(changeVerbList + " " + leaveVerbList + ` answer archive ask build call check clean commit compare confirm contact
		continue create deploy document draft email explore find finish fix follow give go implement investigate learn look make measure merge
		move post publish push read rebuild record refund release remember repair reply report rerun restart retry review revisit rotate run save send share
		ship start stop take talk tell test think try use verify visit watch`)
	changeVerbs = words.NewSet(changeVerbList)
	leaveVerbs  = words.NewSet(leaveVerbList)
	removeVerbs = words.NewSet("delete erase remove")

	// leadIn is what may stand before the verb of an order.
	leadIn   = regexp.MustCompile(`^(?:(?:please|also|and|or|but|then|now|next|first|finally|so|just|always|maybe|(?:remember|try|be sure|make sure|(?:don't|do not|never) forget) to|i (?:hope|want|ask|need|would like|'d like)(?: that)?|i'd like|you'll|you(?: (?:should|must|can|could|will|might|may|need to|have to|ought to|to))?)\s+)*`)
	denial   = regexp.MustCompile(`^(?:do not|don't|dont|never|not(?: to)?|(?:should|must|wo)n't)\s+(?:ever\s+)?`)
	notOrder = regexp.MustCompile(`^\S+ (?:\d+\b|n\b|(?:\S+ )?(?:is|was|were|are|has|had|went|failed|passed)\b)`)
	joiner   = regexp.MustCompile(`[;:,]\s+|\s+-+\s+|\s+(?:and|but|then|or)\s+`)
	opener   = regexp.MustCompile(`^(?:if|when|once|after|before|while|in|for|on|at|tomorrow|today|next|first|finally|then|also|please|whatever|above|dear|successor|todo|note)\b`)
)

// Action is one thing that a bequest asks for, with what became of it.
type Action struct {
	Verb       string `json:"verb"`
	Object     string `json:"object"`
	Raw        string `json:"raw"`
	Line       int    `json:"line"`
	IsNegative bool   `json:"is_negative"`

	Status    string `json:"status"` // matched, not_matched or pending
	Matched   bool   `json:"matched"`
	DecidedBy string `json:"decided_by,omitempty"` // text, hash, structure or silence

	MatchEvidence string `json:"match_evidence,omitempty"`
	Layers
}

// orders extracts the imperatives of a bequest, and returns apart the sentences that have none.
func orders(text []Passage) (actions []Action, unread []Passage) {
	actions, unread = []Action{}, []Passage{}
	for _, p := range text {
		for _, sentence := range words.Sentences(p.Text) {
			found, raw := sentenceOrders(sentence), words.Cut(sentence, 500)
			if len(found) == 0 {
				unread = append(unread, Passage{Line: p.Line, Text: raw})
			}
			for _, a := range found {
				a.Raw, a.Line = raw, p.Line
				actions = append(actions, a)
			}
		}
	}
	return actions, unread
}

func sentenceOrders(sentence string) (actions []Action) {
	text := strings.ToLower(strings.TrimRight(markdown.Fold(strings.ReplaceAll(sentence, "—", " — ")), ".! "))
	if strings.HasSuffix(text, "?") {
		return nil
	}
	start, joint := 0, ""
	for _, cut := range append(joiner.FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		clause := strings.TrimSpace(text[start:cut[0]])
		a, ok := readOrder(clause)
		last := len(actions) - 1
		listed := last >= 0 && (joint == ", " || joint == " and " || joint == " or ")
		switch {
		// After a statement, "and check it" is more of the statement.
		case ok && (last >= 0 || opener.MatchString(text) || joint != " and " && joint != " or "):
			// In "don't edit, close or delete it", the denial and the object belong to every verb.
			if listed && actions[last].IsNegative && (actions[last].Object == "" || joint == " or ") {
				a.IsNegative = true
			}
			for i := last; listed && a.Object != "" && i >= 0 && actions[i].Object == "" && actions[i].IsNegative == a.IsNegative; i-- {
				actions[i].Object = a.Object
			}
			actions = append(actions, a)
		case listed && len(actions[last].Object) < 120:
			actions[last].Object = words.Cut(actions[last].Object+joint+clause, 120)
		}
		start, joint = cut[1], text[cut[0]:cut[1]]
	}
	return actions
}

func readOrder(clause string) (Action, bool) {
	lead := leadIn.FindString(clause)
	rest := clause[len(lead):]
	// After "please" or "you must", any word is a verb.
	plain := strings.HasSuffix(lead, "please ") || strings.HasSuffix(lead, "you must ") || strings.HasSuffix(lead, "you should ")
	denied := denial.FindString(rest)
	rest = rest[len(denied):]
	verb, object, _ := strings.Cut(rest, " ")
	if denied == "" && !plain && (!slices.Contains(commandVerbs, verb) || notOrder.MatchString(rest)) || verb == "" {
		return Action{}, false
	}
	a := Action{Verb: verb, Object: words.Cut(object, 120), IsNegative: denied != "" || leaveVerbs.Has(verb)}
	next, tail, _ := strings.Cut(object, " ")
	switch gerund := strings.HasSuffix(next, "ing") && !strings.HasSuffix(next, "thing"); {
	case gerund && (verb == "keep" || verb == "avoid" || verb == "stop"):
		a.Verb, a.Object, a.IsNegative = next, words.Cut(tail, 120), (verb != "keep") != (denied != "")
	case denied != "" && leaveVerbs.Has(verb), verb == "leave" && (next == "a" || next == "an"), verb == "keep" && next == "a":
		a.IsNegative = false // "don't leave it broken" and "leave a note" ask for something to be done
	}
	return a, true
}
