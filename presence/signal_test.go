package presence_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/presence"
)

const full = `{"anchor_version":"0","agent_id":"a","emitted_at":"2026-05-01T08:00:00Z","presence":{"status":"idle"},` +
	`"continuity":{"has_context":true,"session_id":"s","context_depth":4,"last_active_at":"2026-05-01T07:00:00Z"}}`

func fields(ps []presence.Problem) string {
	var names []string
	for _, p := range ps {
		names = append(names, p.Field)
	}
	return strings.Join(names, " ")
}

func TestParseNamesTheFieldAndAgreesWithTheSchema(t *testing.T) {
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(presence.Schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("signal.json", doc))
	schema := compiler.MustCompile("signal.json")

	for _, c := range []struct{ old, with, invalid, warned string }{
		{`"0"`, `0`, "anchor_version", ""},
		{`"0"`, `"1"`, "anchor_version", ""},
		{`"a"`, `""`, "agent_id", ""},
		{`"a"`, `null`, "agent_id", ""},
		{`"a"`, `"` + strings.Repeat("é", 256) + `"`, "", ""},
		{`"a"`, `"` + strings.Repeat("é", 257) + `"`, "agent_id", ""},
		{`"agent_id"`, `"Agent_ID"`, "agent_id", "Agent_ID"},
		{`T08:00:00Z`, ``, "emitted_at", ""},
		{`T08:00:00Z`, `T08:00:00`, "emitted_at", ""},
		{`T08:00:00Z`, `T8:00:00Z`, "emitted_at", ""},
		{`05-01T08`, `02-30T08`, "emitted_at", ""},
		{`T08:00:00Z`, `t10:00:00.25+02:00`, "", ""},
		{`"idle"`, `"Idle"`, "presence.status", ""},
		{`{"status":"idle"}`, `{}`, "presence.status", ""},
		{`{"status":"idle"}`, `"idle"`, "presence", ""},
		{`true`, `"true"`, "continuity.has_context", ""},
		{`true`, `null`, "", ""},
		{`true`, `false`, "", "continuity.has_context"},
		{`"s"`, `7`, "continuity.session_id", ""},
		{`:4`, `:-1`, "continuity.context_depth", ""},
		{`:4`, `:1.5`, "continuity.context_depth", ""},
		{`:4`, `:1e30`, "continuity.context_depth", ""},
		{`:4`, `:4.0`, "", ""},
		{`T07`, `T09`, "", "continuity.last_active_at"},
		{`"continuity":`, `"continuity":null,"x":`, "", ""},
		{`"continuity":`, `"continuity":{},"x":`, "", ""},
		{`"continuity":`, `"continuity":[],"x":`, "continuity", ""},
		{`"presence"`, `"trustScore":1,"operating":1,"x":{"rank":2},"presence"`, "", "trustScore x.rank"},
		{`"a","emitted_at":"2026`, `1,"emitted_at":"26`, "agent_id emitted_at", ""},
	} {
		text := strings.Replace(full, c.old, c.with, 1)
		require.NotEqual(t, full, text)
		_, warnings, err := presence.Parse([]byte(text))
		assert.Equal(t, c.warned, fields(warnings), text)
		if c.invalid == "" {
			assert.NoError(t, err, text)
		} else if invalid := new(presence.InvalidError); assert.ErrorAs(t, err, &invalid, text) {
			assert.Equal(t, c.invalid, fields(invalid.Problems), text)
		}
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, c.invalid == "", schema.Validate(instance) == nil, "schema on %s", text)
	}
}

func TestParseWholeDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"": "not JSON", "null": "JSON object", "[]": "JSON object", full + "\n{}": "line 2",
		"\"\xff\"": "UTF-8", full + strings.Repeat(" ", presence.MaxSignalBytes): "limit",
	} {
		_, _, err := presence.Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
	s, _, err := presence.Parse([]byte("\ufeff" + strings.Replace(full, `"presence"`, `"score":9,"presence"`, 1) + "\r\n"))
	require.NoError(t, err)
	out, err := json.Marshal(s)
	require.NoError(t, err)
	assert.Equal(t, full, string(out), "the rating must not be passed on")
}

func TestRoundTripKeepsUnstatedApartFromFalseAndZero(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := presence.Signal{
			AgentID:   rapid.StringN(1, presence.MaxIDLength, -1).Draw(t, "id"),
			EmittedAt: time.Unix(0, rapid.Int64Min(1).Draw(t, "at")).UTC(),
			Status:    presence.Active,
		}
		if rapid.Bool().Draw(t, "continuity") {
			s.Continuity = &presence.Continuity{
				HasContext:   rapid.Ptr(rapid.Bool(), true).Draw(t, "has"),
				ContextDepth: rapid.Ptr(rapid.Int64Range(0, 1<<53-1), true).Draw(t, "depth"),
			}
		}
		data, err := json.Marshal(s)
		require.NoError(t, err)
		var back presence.Signal
		require.NoError(t, json.Unmarshal(data, &back))
		require.Equal(t, s, back)
	})
}

// Readers differ on which value of a repeated key counts.
func TestARepeatedFieldIsInvalid(t *testing.T) {
	for old, want := range map[string]string{`"agent_id"`: "agent_id", `"status"`: "presence.status", `"session_id"`: "continuity.session_id"} {
		_, _, err := presence.Parse([]byte(strings.Replace(full, old, old+`:"other",`+old, 1)))
		assert.EqualError(t, err, "invalid signal: "+want+": is repeated")
	}
}
