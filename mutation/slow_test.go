//go:build mutation

package mutation_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/mutation"
)

func TestGuards(t *testing.T) { project.Check(t, guards()...) }

func TestGremlins(t *testing.T) {
	for _, pkg := range []struct {
		name, dir string
		excuses   []mutation.Excuse
	}{
		{"checker", "scenarios/check", checkerSurvivors},
		{"protocol", "protocol", protocolSurvivors},
		{"payments", "payments", paymentsSurvivors},
	} {
		t.Run(pkg.name, func(t *testing.T) {
			score, err := mutation.Gremlins(t.Context(), "..", pkg.dir)
			require.NoError(t, err)
			t.Log(score)
			if err := score.Gate(95, pkg.excuses...); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestGremlinsScoresAnotherModule(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"lib/go.mod":  "module lib\n",
		"lib/lib.go":  "package lib\n\nconst Most = 10\n",
		"shop/go.mod": "module shop\n\ngo 1.26\n\nrequire lib v0.0.0\n\nreplace lib => ../lib\n",
		"shop/size/size.go": `package size

import "lib"

func Name(n int) string {
	switch {
	case n > lib.Most:
		return "too " + "big"
	}
	return "fine"
}
`,
		"shop/size/size_test.go": `package size

import "testing"

func TestName(t *testing.T) {
	if Name(99) != "too big" {
		t.Fail()
	}
}
`,
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	score, err := mutation.Gremlins(t.Context(), filepath.Join(dir, "shop"), "./size")
	require.NoError(t, err)
	assert.Equal(t, mutation.Score{Package: "size", Killed: 1, Uncompilable: 1, Survivors: []mutation.Survivor{
		{File: "size/size.go", Line: 7, Column: 9, Code: "\tcase n >= lib.Most:"},
	}}, score)
}
