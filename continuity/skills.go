package continuity

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/continuity/internal/markdown"
)

// Skill is one file below skills/.
type Skill struct {
	File
	Name     string
	Summary  string
	Triggers string

	text []Passage
}

func parseSkill(f File) Skill {
	f.parse()
	s := Skill{Name: f.Path, text: passages(f.doc.Lines)}
	if i := slices.IndexFunc(f.doc.Lines, func(l markdown.Line) bool { return l.Level == 1 }); i >= 0 {
		s.Name = f.doc.Lines[i].Text
	}
	if i := slices.IndexFunc(f.doc.Lines, func(l markdown.Line) bool { return l.Quoted && isContent(l) }); i >= 0 {
		s.Summary = f.doc.Lines[i].Text
	}
	s.Triggers = joinText(labelled(s.text, "trigger"))
	if len(s.text) > 0 {
		f.State = Read
	}
	s.File = f
	return s
}

func (d directory) skills() Part[Skill] {
	p := Part[Skill]{File: File{Path: skillsDir, State: Empty}}
	err := fs.WalkDir(os.DirFS(d.root), skillsDir, func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == skillsDir && !e.IsDir():
			return errors.New("not a directory")
		case strings.HasPrefix(e.Name(), "_") || strings.HasPrefix(e.Name(), "."):
			if e.IsDir() {
				return fs.SkipDir
			}
		case !e.IsDir() && strings.EqualFold(path.Ext(name), ".md"):
			p.Entries = append(p.Entries, parseSkill(d.read(name)))
			p.State = Read
		}
		return nil
	})
	if err != nil {
		p.fail(err)
	}
	p.Count = len(p.Entries)
	return p
}
