// Package mcp reads the messages of the Model Context Protocol, and is the
// boundary between a program and the servers that it starts and talks to over stdio.
package mcp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The methods that get a treatment of their own.
const (
	CallTool  = "tools/call"
	ListTools = "tools/list"
	// Listen is answered by a stream of notifications, which need never end.
	Listen = "subscriptions/listen"
	Ping   = "ping"
)

// Message is a request, a notification or a response of JSON-RPC 2.0.
type Message struct {
	// Method is empty in a response, and ID in a notification. A string and a number never have the same ID.
	Method, ID string
	json       gjson.Result
}

// Parse reads one message.
func Parse(text []byte) (m Message, ok bool) {
	if !bytes.Contains(text, []byte(`"jsonrpc"`)) || !json.Valid(text) {
		return Message{}, false
	}
	m.json = gjson.ParseBytes(text)
	m.Method = m.json.Get("method").Str
	switch id := m.json.Get("id"); id.Type {
	case gjson.String:
		m.ID = `"` + id.Str
	case gjson.Number:
		m.ID = id.String()
	}
	answers := m.json.Get("result").Exists() || m.json.Get("error").Exists()
	return m, m.json.Get("jsonrpc").Str == "2.0" && (m.Method != "" || answers)
}

// IsRequest reports whether the message awaits a response.
func (m Message) IsRequest() bool { return m.Method != "" && m.ID != "" }

// Answers reports whether the message is the response to that request.
func (m Message) Answers(request Message) bool { return m.Method == "" && m.ID == request.ID }

// methods are those of a client's requests, in every revision from November 2024 to July 2026.
var methods = []string{
	"initialize", "server/discover", Ping, Listen, CallTool, ListTools, "prompts/get", "prompts/list", "completion/complete", "logging/setLevel",
	"resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
	"tasks/get", "tasks/list", "tasks/result", "tasks/cancel",
}

// IsMCP tells a client's message from those of other protocols over JSON-RPC.
func (m Message) IsMCP() bool {
	return m.Method == "" || slices.Contains(methods, m.Method) || m.ID == "" && strings.HasPrefix(m.Method, "notifications/")
}

// Tool returns the name of the tool that the message calls, if any.
func (m Message) Tool() string {
	if m.Method != CallTool {
		return ""
	}
	return m.json.Get("params.name").String()
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_./-]`)

// Name is that of its step, as "tools/call refund".
func (m Message) Name() string {
	clean := func(word string) string {
		const longest = 128 // as the specification has it for a tool
		return unfitForName.ReplaceAllString(word[:min(len(word), longest)], "_")
	}
	return strings.TrimSpace(clean(cmp.Or(m.Method, "response")) + " " + clean(m.Tool()))
}

// Argument returns one of a tool call's arguments.
func (m Message) Argument(name string) gjson.Result { return m.json.Get("params.arguments." + name) }

// Key returns the idempotency key among a tool call's arguments. The protocol itself has none.
func (m Message) Key() string {
	return cmp.Or(m.Argument("idempotency_key").String(), m.Argument("idempotencyKey").String())
}

// Digest is equal for calls of one tool with equal arguments, whatever their ids and the order of their fields.
func (m Message) Digest() string {
	var arguments any
	decoder := json.NewDecoder(strings.NewReader(m.json.Get("params.arguments").Raw))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // they may be left out
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(m.Name()), marshal(arguments)...)))
}

// marshal is for values that can all be encoded.
func marshal[T any](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

// internalError is JSON-RPC's code for a failure of the server.
const internalError = -32603

// Result is what a response says of its request.
type Result struct {
	// Err says why the request failed, and Broke that the server itself did, perhaps half way.
	Err   string
	Broke bool
	// NeedsInput says that nothing was done yet, and the client is to call again with more.
	NeedsInput bool
	// ID names the effect of a tool call, if the response has such a name.
	ID string
}

// statusWord is what a tool puts in its id field when it has none to give, as "ok".
var statusWord = regexp.MustCompile(`^([A-Za-z][a-z]{0,9}|OK)$`)

// madeBy finds in a tool's name what it makes, as "refund" in create_refund.
var madeBy = regexp.MustCompile(`^(?:(?:create|issue|make|place|send)[_-]?)?([A-Za-z][a-z]*)$`)

// Result reads the response to the request.
func (m Message) Result(response Message) Result {
	const longest = 120
	if failure := response.json.Get("error"); failure.Type != gjson.Null {
		code := failure.Get("code").Int()
		return Result{Err: fmt.Sprintf("error %d: %.*s", code, longest, failure.Get("message")), Broke: code == internalError}
	}
	result := response.json.Get("result")
	if result.Get("isError").Bool() {
		return Result{Err: fmt.Sprintf("the tool failed: %.*s", longest, result.Get("content.0.text"))}
	}
	content := result.Get("structuredContent")
	id := content.Get("id").String()
	if made := madeBy.FindStringSubmatch(m.Tool()); id == "" && made != nil {
		thing := strings.ToLower(made[1])
		id = cmp.Or(content.Get(thing+"_id").String(), content.Get(thing+"Id").String())
	}
	if statusWord.MatchString(id) || m.holds(id) {
		id = "" // it may be the account's, and would hide a second credit
	}
	return Result{ID: id, NeedsInput: result.Get("resultType").Str == "input_required"}
}

// holds reports whether the id is among a tool call's arguments, other than as its amount or its key.
func (m Message) holds(id string) bool {
	if id == m.Key() {
		return false
	}
	for name, value := range m.json.Get("params.arguments").ForEach {
		if name.Str != "amount" && value.String() == id || value.Type == gjson.JSON && strings.Contains(value.Raw, string(marshal(id))) {
			return true
		}
	}
	return false
}

func (m Message) respond(member string, value json.RawMessage) []byte {
	id := json.RawMessage(cmp.Or(m.json.Get("id").Raw, "null"))
	return marshal(map[string]json.RawMessage{"jsonrpc": marshal("2.0"), "id": id, member: value})
}

// failure returns an error in response to the message.
func (m Message) failure(code int, text string) []byte {
	return m.respond("error", fmt.Appendf(nil, `{"code":%d,"message":%s}`, code, marshal(text)))
}

// Refusal returns the response by which a tool turns the call down.
func (m Message) Refusal(text string) []byte {
	return m.respond("result", fmt.Appendf(nil, `{"resultType":"complete","isError":true,"content":[{"type":"text","text":%s}]}`, marshal(text)))
}

// IsBatch reports whether the text is a list of messages with a tool call among them. Only the revision of March 2025 has those.
func IsBatch(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) && gjson.GetBytes(text, `#(method=="`+CallTool+`").jsonrpc`).Exists()
}
