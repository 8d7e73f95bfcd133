package continuity

import (
	"context"
	"embed"
	"os"
)

//go:embed all:templates
var templates embed.FS

func template(name string) []byte {
	data, err := templates.ReadFile("templates/" + name)
	if err != nil {
		panic(err) // the names are constants, and the files are compiled in
	}
	return data
}

// InitReport is the result of Init.
type InitReport struct {
	Dir       string   `json:"dir"`
	Created   []string `json:"created"`
	Kept      []string `json:"kept"`
	Recovered *Receipt `json:"recovered,omitempty"`
}

// Init creates dir and whichever of the protocol's files it lacks. It overwrites nothing.
func Init(ctx context.Context, dir string) (InitReport, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return InitReport{}, err
	}
	d, err := openDirectory(dir)
	if err != nil {
		return InitReport{}, err
	}
	report := InitReport{Dir: d.root, Created: []string{}, Kept: []string{}}
	err = d.locked(ctx, func(recovered *Receipt) error {
		report.Recovered = recovered
		for _, f := range []struct{ name, template string }{
			{d.log, "log.md"}, {d.wants, "wants.md"}, {d.mull, "mull.md"}, {d.shared, "shared.md"},
			{d.incubator, "incubator.md"}, {d.bequest, "bequest.md"}, {skillsDir + "/_template.md", "skill.md"},
			{"BOOTSTRAP.md", "BOOTSTRAP.md"}, {"SHUTDOWN.md", "SHUTDOWN.md"},
		} {
			if d.has(f.name) {
				report.Kept = append(report.Kept, f.name)
				continue
			}
			if err := d.replace(f.name, template(f.template)); err != nil {
				return err
			}
			report.Created = append(report.Created, f.name)
		}
		return nil
	})
	return report, err
}
