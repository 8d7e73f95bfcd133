package mutation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGate(t *testing.T) {
	survivor := Survivor{File: "a.go", Line: 7, Column: 17, Code: "\tif a <= b && c <= d {"}
	excuse := Excuse{File: "a.go", Code: "c <= d", Why: "they are never equal"}
	score := func(killed int) Score { return Score{Package: "a", Killed: killed, Survivors: []Survivor{survivor}} }

	assert.NoError(t, score(19).Gate(95, excuse))
	assert.NoError(t, Score{Killed: 1}.Gate(100))
	assert.ErrorContains(t, score(18).Gate(95, excuse), "18 of 19 mutants killed (94.7%)", "an excuse is no kill")
	assert.ErrorContains(t, score(99).Gate(95), "unexplained: a.go:7:17: if a <= b && c <= d {")
	assert.ErrorContains(t, Score{Killed: 1}.Gate(95, excuse), "fits no survivor")
	assert.Error(t, Score{}.Gate(0), "no mutants is no pass")
	for _, other := range []Excuse{{"a.go", "a <= b", "the line's other operator"}, {"b.go", "c <= d", "another file"}, {"a.go", "c <= d", ""}, {"a.go", "", "anything"}} {
		assert.ErrorContains(t, score(99).Gate(95, other), "unexplained", other)
	}
}

func TestGremlinsAnswersAreNotTakenOnTrust(t *testing.T) {
	report := func(mutations ...string) []byte {
		return fmt.Appendf(nil, `{"files": [{"file_name": "till.go", "mutations": [%s]}]}`, strings.Join(mutations, ","))
	}
	at := func(kind, status string, line, column int) string {
		return fmt.Sprintf(`{"type": %q, "status": %q, "line": %d, "column": %d}`, kind, status, line, column)
	}
	runner := &Runner{Dir: "testdata", Flags: []string{"-run=Refused$"}}
	score, err := runner.score(t.Context(), "till", report(
		at("CONDITIONALS_NEGATION", "NOT COVERED", 23, 11),
		at("CONDITIONALS_BOUNDARY", "TIMED OUT", 23, 11),
		at("ARITHMETIC_BASE", "LIVED", 26, 18),
		at("ARITHMETIC_BASE", "KILLED", 26, 18),
		at("ARITHMETIC_BASE", "KILLED", 30, 50),
	))
	require.NoError(t, err)
	assert.Equal(t, Score{Package: "till", Killed: 2, Uncompilable: 1, Survivors: []Survivor{
		{File: "till/till.go", Line: 23, Column: 11, Code: "\tif cents >= left {"},
		{File: "till/till.go", Line: 26, Column: 18, Code: "\tt[order] = left + cents"},
	}}, score)

	for want, text := range map[string][]byte{
		"left the mutant SKIPPED": report(at("ARITHMETIC_BASE", "SKIPPED", 26, 18)),
		"no operator here":        report(at("ARITHMETIC_BASE", "KILLED", 99, 1)),
		"read gremlins' report":   []byte("{"),
	} {
		_, err := runner.score(t.Context(), "till", text)
		assert.ErrorContains(t, err, want)
	}
}

func TestATimeoutCountsAgainstTheScore(t *testing.T) {
	var count tally
	require.NoError(t, count.add(Survivor{}, ErrTimeout))
	require.NoError(t, count.add(Survivor{}, errFailed))
	assert.InDelta(t, 50, count.Percent(), 0)
	assert.Contains(t, count.Survivors[0].String(), "(timed out)")
}
