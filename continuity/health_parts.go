package continuity

import (
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/continuity/internal/words"
)

func wordCount(text string) int { return len(strings.Fields(text)) }

var taskLike = regexp.MustCompile(`(?i)^(fix|update|add|refactor|implement|bump|merge|deploy|rename|remove|clean up|reply to)\b|\b(todo|deadline|asap|ticket|by (tomorrow|\w+day))\b|#\d+`)

func (x *examination) checkWants() {
	open := x.openWants()
	satisfied := count(x.Wants.Entries, func(w Want) bool { return w.Status == WantSatisfied })
	if len(open) == 0 && satisfied > 0 {
		x.add(Info, rule{code: "no-open-wants"}, x.Wants.Path, 0, "no want is open; what can the agent not do yet?")
	} else if len(open) > 20 && satisfied == 0 {
		x.add(Info, rule{"backlog", ProductivityCollapse, false}, x.Wants.Path, open[20].Line, "%d wants are open and none was ever satisfied", len(open))
	}
	tasks := slices.DeleteFunc(slices.Clone(open), func(w Want) bool { return !taskLike.MatchString(w.Text) })
	if len(tasks) >= 3 && len(tasks)*2 > len(open) {
		x.add(Warning, rule{"wants-are-tasks", ProductivityCollapse, true}, x.Wants.Path, tasks[0].Line,
			"%d of %d open wants read as tasks", len(tasks), len(open)).Evidence = words.Cut(tasks[0].Text, 110)
	}
}

func (x *examination) checkMull() {
	open, path := x.openFeelings(), x.Mull.Path
	if r := (rule{"many-open", Sediment, false}); len(open) > 10 {
		x.add(Warning, r, path, open[0].Line, "%d entries are open; close some by decision", len(open))
	} else if len(open) > 5 {
		x.add(Info, r, path, open[0].Line, "%d entries are open", len(open))
	}
	if n := utf8.RuneCountInString(x.Mull.text); n > 50_000 {
		x.add(Warning, rule{"large-file", Sediment, false}, path, 0, "it has %d characters; archive idle entries", n)
	}
	// Notes are never deleted, so closing the entry must be enough to clear these.
	for _, e := range open {
		n := len(e.Notes)
		if n > 5 {
			x.add(Warning, rule{"many-notes", PrestigeGradient, false}, path, e.Line, "%s has %d notes; write plainer ones, or none", e.ID, n)
		} else if n >= 3 && wordCount(e.Notes[n-1].Text) > 2*wordCount(e.Notes[0].Text) {
			x.add(Info, rule{"growing-notes", PrestigeGradient, false}, path, e.Notes[n-1].Line,
				"the notes on %s have grown from %d words to %d", e.ID, wordCount(e.Notes[0].Text), wordCount(e.Notes[n-1].Text))
		}
	}
}

func (x *examination) checkShared() {
	all, path := x.Shared.Entries, x.Shared.Path
	if len(all) == 0 {
		return
	}
	authors := map[string]bool{}
	for _, u := range all {
		authors[strings.ToLower(u.Author)] = true
	}
	recent, last := tail(all, 10), all[len(all)-1]
	if len(authors) == 1 {
		x.add(Info, rule{"one-author", UnidirectionalChannel, false}, path, last.Line, "only %s writes here; is there a way to answer?", last.Author)
	} else {
		x.add(OK, rule{"several-authors", UnidirectionalChannel, false}, path, last.Line, "%d authors write here", len(authors))
	}
	for _, u := range tail(recent, 2) { // whoever has nine of ten has one of the last two
		if n := count(recent, func(v Update) bool { return strings.EqualFold(v.Author, u.Author) }); n >= 9 && len(authors) > 1 {
			x.add(Warning, rule{"flooding", SharedSpaceCollapse, false}, path, u.Line, "%s wrote %d of the last %d entries", u.Author, n, len(recent))
			break
		}
	}
	for _, u := range recent {
		if n := wordCount(joinText(passages(u.section.body))); n > 80 {
			x.add(Info, rule{"long-entry", SharedSpaceCollapse, false}, path, u.Line, "this entry has %d words; two or three lines and a link are enough", n)
		}
	}
}

func (x *examination) checkIncubator() {
	seeds, path := x.Incubator.Entries, x.Incubator.Path
	if len(seeds) == 0 {
		return
	}
	developments := 0
	for _, s := range seeds {
		developments += len(s.Developments)
		if n := wordCount(s.Text); n > 150 {
			x.add(Info, rule{"essay", IncubatorLoop, false}, path, s.Line, "%s has %d words: an essay, not a seed", s.ID, n)
		}
		if len(s.Developments) > 0 && s.Run != NoRun && s.Developments[0].Run == s.Run {
			x.add(Info, rule{"developed-at-once", IncubatorLoop, false}, path, s.Developments[0].Line, "%s was developed by the run that planted it", s.ID)
		}
	}
	if developments >= len(seeds) {
		x.add(Info, rule{"overdeveloped", IncubatorLoop, false}, path, seeds[0].Line, "%d developments on %d seeds; some seeds should be left alone", developments, len(seeds))
	}
	questions, severity := count(seeds, func(s Seed) bool { return strings.HasSuffix(strings.TrimRight(s.Text, `*_"')`), "?") }), Info
	if questions*2 > len(seeds) {
		severity = OK
	}
	x.add(severity, rule{"questions", IncubatorLoop, false}, path, seeds[0].Line, "%d of %d seeds are questions", questions, len(seeds))
}

var lastVerified = regexp.MustCompile(`(?i)\blast (verified|checked|tested)\b.*`)

func (x *examination) checkSkills() {
	for _, s := range x.Skills.Entries {
		x.findings = append(x.findings, s.problems...)
		if s.State != Read {
			x.add(Warning, rule{code: string(s.State)}, s.Path, 0, "%s", s.condition())
			continue
		}
		if !slices.ContainsFunc(s.text, func(p Passage) bool {
			return strings.HasPrefix(p.label, "verif") && !lastVerified.MatchString(p.Text) || checkWords.Any(words.Split(lastVerified.ReplaceAllString(p.Text, "")))
		}) {
			x.add(Info, rule{"no-verification", SkillRot, true}, s.Path, 1, "it says nothing about checking that it worked")
		}
		touched, line := s.modified, 0
		for _, l := range s.doc.Lines {
			if stamp := parseStamp(lastVerified.FindString(l.Text)); stamp.Date != "" {
				touched, line = stamp.Time(), l.Number
			}
		}
		if age := x.Now.Sub(touched); age > 90*24*time.Hour {
			x.add(Info, rule{"old-skill", SkillRot, false}, s.Path, line, "it was last verified or changed %d days ago", int(age.Hours()/24))
		}
	}
}
