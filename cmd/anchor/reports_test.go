package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/report"
)

const reportsGuide = "docs/reports.md"

func TestTheReportsGuideRuns(t *testing.T) {
	dir := t.TempDir()
	run := func(code int, args ...string) *program {
		p := newProgram(t, args...)
		p.Dir = dir
		require.NoError(t, p.Start())
		p.requireEnd(t, code)
		return p
	}
	blocks := guidetest.Blocks(t, reportsGuide, "sh")
	commands := strings.Split(blocks[0], "\n")
	assert.Len(t, run(0, strings.Fields(commands[0])[1:]...).results(t), 2)
	for name, want := range map[string]string{
		"report.html":                  `<span class="tag violation">duplicate</span>`,
		"junit.xml":                    `classname="control"`,
		"runs/lost-reply.control.json": `"ledger"`,
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Contains(t, string(text), want)
	}
	assert.Contains(t, run(0, strings.Fields(commands[1])[1:]...).stdout.String(), guidetest.Blocks(t, reportsGuide, "csv")[0])

	line := strings.Split(blocks[1], "'")[1]
	run(1, "replay", line)
	run(3, "replay", line+"#9")
}

func TestTheReportsGuideNamesEveryField(t *testing.T) {
	text := guidetest.Read(t, reportsGuide)
	for _, saved := range []reflect.Type{reflect.TypeFor[report.Result](), reflect.TypeFor[check.Run](), reflect.TypeFor[check.Finding](), reflect.TypeFor[history.Event]()} {
		for field := range saved.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" {
				assert.True(t, strings.Contains(text, "`"+name+"`"), "%s.%s", saved, name)
			}
		}
	}
}

func TestReportsAreWrittenEvenIfNobodyReadsTheOutput(t *testing.T) {
	page := filepath.Join(t.TempDir(), "report.html")
	p := newProgram(t, "compare", "--scenario", "lost-reply", "--html", page)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	p.Stdout = writer
	_ = p.Run()
	assert.FileExists(t, page)
}

func TestABadReportPathIsRefusedBeforeTheRuns(t *testing.T) {
	dir := t.TempDir()
	for cause, args := range map[string][]string{
		"--html: there is no directory": {"--html", filepath.Join(dir, "missing", "report.html")},
		"is a directory":                {"--html", dir},
		"name the same file":            {"--html", filepath.Join(dir, "r"), "--junit", filepath.Join(dir, "r")},
	} {
		requireOneLine(t, anchor(t, 2, append([]string{"compare"}, args...)...), cause)
	}
}
