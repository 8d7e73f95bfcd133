package capability

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tools(t *testing.T, list string) Manifest {
	m, err := Read(strings.NewReader("\ufeff" + `{"capabilities": {"tools": [` + list + `]}}`))
	require.NoError(t, err)
	return m
}

func TestStates(t *testing.T) {
	const a, b, c = `{"name": "a"}`, `{"name": "b"}`, `{"name": "c"}`
	for list, want := range map[string]State{
		a: Static, "": Contracting, a + "," + b: Growing, b + "," + c: Growing, b: Maintaining, `{"name": "a", "status": "broken"}`: Maintaining,
	} {
		assert.Equal(t, want, Compare(tools(t, a), tools(t, list)).State, list)
	}
	assert.Equal(t, Static, Compare(tools(t, `{"name": "caf\u00e9"}`), tools(t, `{"name": "cafe\u0301"}`)).State)
	d := Compare(tools(t, `{"name": "a", "z": 9007199254740993, "same": {"x": 1, "y": 2}}`), tools(t, `{"name": "a", "z": 9007199254740992, "same": {"y": 2, "x": 1}, "b": null}`))
	assert.Equal(t, []string{"b", "z"}, d.Changed[0].Fields)
}

func TestInvalidManifestsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "it is empty",
		"{\n,":                               "line 2: not JSON",
		`[]`:                                 "an object",
		`{}`:                                 "capabilities: is required",
		`{"run": "1"}`:                       `"run" has string where a whole number belongs`,
		`{"capabilities": {"tool": []}}`:     `"tool" is not one of tools`,
		`{"capabilities": {"tools": {}}}`:    "capabilities.tools: must be a list",
		`{"capabilities": {"tools": ["a"]}}`: "capabilities.tools[0]: must be an object",
		`{"capabilities": {"tools": [], "tools": []}}`:                `key "tools" is repeated`,
		`{"capabilities": {"tools": [{"name": "a"}, {"name": "a"}]}}`: `the name "a" is repeated`,
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
	_, err := Read(strings.NewReader(Template))
	assert.NoError(t, err)
}

func TestLatestGoesByRunAndNeverGuesses(t *testing.T) {
	dir := t.TempDir()
	save := func(name, run string) string {
		path := filepath.Join(dir, "capabilities", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(`{"capabilities": {}, "run": `+run+`}`), 0o666))
		return path
	}
	ninth := save("9.json", "9")
	_, _, err := Latest(dir)
	require.ErrorContains(t, err, "needs two manifests")
	tenth := save("10.json", "10")
	save("8.json", "8")
	older, newer, err := Latest(dir)
	require.NoError(t, err)
	assert.Equal(t, []string{ninth, tenth}, []string{older, newer})
	save("copy.json", "9")
	_, _, err = Latest(dir)
	assert.ErrorContains(t, err, "cannot tell")
}
