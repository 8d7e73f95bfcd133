package continuity

import (
	"regexp"
	"strings"
)

// Update is an entry of the shared file.
type Update struct {
	Entry
	Author string
}

var updateTitle = regexp.MustCompile(`(?i)^(.*?\S)\s*[-|,:(\s\x{fffd}]+(\d{1,4}[-/.]\d\d?[-/.]\d|yyyy)`)

// spacedTitle is the usual form, in which a name may hold a date of its own, as a model's does.
var spacedTitle = regexp.MustCompile(`^(.*?\S)\s+[-|]+\s+\d{4}[-/.]\d`)

func (f *File) newUpdate(s section) Update {
	m := spacedTitle.FindStringSubmatch(s.title)
	if m == nil {
		m = updateTitle.FindStringSubmatch(s.title)
	}
	afterName := s
	afterName.title = s.title[len(m[1]):]
	u := Update{Entry{f.stamp(afterName), s.head.Number, s}, strings.Trim(m[1], "[] ")}
	if u.Run == NoRun {
		u.Run = parseStamp(m[1]).Run
	}
	return u
}

func parseShared(f File) Part[Update] {
	var list []Update
	for _, s := range f.outline(grammar{isEntry: func(title string, _ bool) bool { return updateTitle.MatchString(title) }}) {
		if s.head.Level == 1 && s.head.Number == 1 {
			continue // a dated title
		}
		list = append(list, f.newUpdate(s))
	}
	return part(f, list, "### name — 2026-03-04")
}
