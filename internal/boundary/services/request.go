package services

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/aws"
	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
	"github.com/anchor-harness/anchor/internal/boundary/mcp"
)

// request is a call to an upstream, as its protocol reads it.
type request struct {
	httpproxy.Call
	name string
	// operations are the names by which a pattern can pick it, beside its method and path.
	operations []string
	// role is the one that it has unless anchor.toml says otherwise.
	role role
	// polls says that an empty reply means that nothing happened, and listens that the reply need never end.
	polls, listens bool

	// content is what equal requests have in common, and key is the idempotency key.
	content, key string
	// same, if set, is shared by the requests that are one effect unless their replies name several.
	same string
	// fields is the path in its JSON at which its job and amount are, and form returns the values of its form and query.
	fields string
	form   func() url.Values
	// unnamed, if set, is its job if it names none. noID tells the user that its reply names no effect.
	unnamed, noID string

	// read takes in the reply to a request for an effect, or every reply if readsAll says so, and leaves it to be passed on.
	// If the answer is pending, later gets the rest.
	read     func(response *http.Response, later func(answer)) answer
	readsAll bool
	failure  func(status int, message string) *http.Response
}

// sharesPath reports whether the request is one of many operations at its path.
func (r *request) sharesPath() bool { return r.name != r.Name() }

// answer is what a reply says.
type answer struct {
	// header and body are where fields are looked up.
	header http.Header
	body   []byte
	// id names the effect unless anchor.toml says otherwise. Sure says that it is the effect's own, and not perhaps an account's.
	id   gjson.Result
	sure bool
	// refused says why the server turned the request down, and broken why its effects are not known.
	refused string
	broken  error
	// unchanged says that the client is to ask again, and pending that the answer is still to come.
	unchanged, pending bool
}

func (u *upstream) read(call httpproxy.Call) *request {
	r := &request{
		Call: call, name: call.Name(), polls: true,
		content: call.URL.RequestURI() + string(call.Payload), key: call.Header.Get("Idempotency-Key"),
		form: sync.OnceValue(func() url.Values {
			form, _ := url.ParseQuery(string(call.Payload) + "&" + call.URL.RawQuery)
			return form
		}),
		read:    func(response *http.Response, _ func(answer)) answer { return readWhole(response) },
		failure: httpproxy.Failure,
	}
	r.noID = fmt.Sprintf(`replies to %s have no "id" of their own, so each one counts as a new effect; id in anchor.toml can name another field`, r.name)
	if call.Writes() {
		r.role = acts
	}
	readOAuth(r)
	if call.Method == http.MethodPut || call.Method == http.MethodDelete {
		r.same = call.URL.RequestURI() // as HTTP has it
	}

	if op, ok := aws.Parse(call, r.form); ok {
		readAWS(r, op)
		return r
	}
	switch m, isRPC := mcp.Parse(call.Payload); {
	case isRPC && m.IsMCP():
		u.readMCP(r, m)
	case isRPC:
		r.operations = []string{m.Method}
	case call.Method == http.MethodDelete && call.Header.Get("Mcp-Session-Id") != "":
		r.role = reads // it only ends an MCP session
	case mcp.IsBatch(call.Payload):
		u.tell(faults.Doubt, "%s holds a batch of MCP messages, whose tool calls are not read", r.name)
	}
	return r
}

// readOAuth knows that to ask for a token does no harm, unless that uses up the grant.
func readOAuth(r *request) {
	if !bytes.Contains(r.Payload, []byte("grant_type")) {
		return
	}
	parameter := func(name string) string { return cmp.Or(gjson.GetBytes(r.Payload, name).Str, r.form().Get(name)) }
	switch parameter("grant_type") {
	case "client_credentials", "password", "urn:ietf:params:oauth:grant-type:jwt-bearer":
		r.role = reads
	case "refresh_token":
		r.read = func(response *http.Response, _ func(answer)) answer {
			got := readWhole(response)
			if next := gjson.GetBytes(got.body, "refresh_token").Str; next == "" || next == parameter("refresh_token") {
				r.same = r.content
			}
			return got
		}
	}
}

func readWhole(response *http.Response) answer {
	got := answer{header: response.Header}
	if !httpproxy.IsStream(response) {
		got.body, got.broken = httpproxy.ReadWhole(response)
		got.id = gjson.GetBytes(got.body, "id")
	}
	switch code := response.StatusCode; {
	case code >= http.StatusInternalServerError:
		got.broken = cmp.Or(got.broken, errors.New(httpproxy.Status(response)))
	case code >= http.StatusBadRequest:
		got.refused = httpproxy.Status(response)
	}
	got.unchanged = response.StatusCode == http.StatusTemporaryRedirect || response.StatusCode == http.StatusPermanentRedirect
	return got
}

func readAWS(r *request, op aws.Operation) {
	r.name, r.operations, r.failure = op.String(), []string{op.Name, op.String()}, op.Failure
	r.content, r.key, r.same, r.polls = op.Content, op.Key, "", op.Reads() || op.Polls()
	r.noID = fmt.Sprintf("replies to %s name no effect, so each one counts as a new one; id in anchor.toml can name a field", r.name)
	switch {
	case op.Reads():
		r.role = reads
	case op.Consumes():
		r.role = writes
	default:
		r.role = acts
	}
	if op.Idempotent() {
		r.same = op.Content
	}
	r.read = func(response *http.Response, _ func(answer)) answer {
		got := readWhole(response)
		got.body = op.Fields(got.body)
		got.id, got.sure = text(aws.EffectID(got.body)), true
		return got
	}
}

// values returns what the request holds: the parts of its path, the texts in its query, form and JSON, and the numbers in its JSON.
func (r *request) values() (path, texts, numbers []string) {
	for _, values := range r.form() {
		texts = append(texts, values...)
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Payload))
	decoder.UseNumber()
	for {
		switch token, err := decoder.Token(); value := token.(type) {
		case string:
			texts = append(texts, value)
		case json.Number:
			numbers = append(numbers, value.String())
		default:
			if err != nil {
				return strings.Split(r.URL.Path, "/"), texts, numbers
			}
		}
	}
}

// jobPath is the field that names the request's job, or each of its jobs.
func (u *upstream) jobPath(r *request) string {
	if u.Job == "" && gjson.GetBytes(r.Payload, "0.job").Exists() {
		return "#.job"
	}
	return cmp.Or(u.Job, r.fields+"job")
}

// ask returns an effect for each job that the request or its answer names. Without a name, equal requests are one job.
func (u *upstream) ask(r *request, kind string, got answer) []faults.Effect {
	path := u.jobPath(r)
	jobs := text(r.URL.Path)
	if path != "path:" {
		jobs = firstSet(field(path, r.Header, r.Payload), text(r.form().Get(path)), field(path, got.header, got.body))
	}
	effect := faults.Effect{Kind: kind, Key: r.key, Request: fingerprint(r.name, r.content, r.key)}
	if !jobs.IsArray() {
		effect.Job = strings.TrimSpace(jobs.String())
		effect.Amount = cmp.Or(amountText(gjson.GetBytes(r.Payload, r.fields+"amount")), r.form().Get("amount"))
		if effect.Job == "" {
			effect.Job, effect.Guessed = cmp.Or(r.unnamed, fmt.Sprintf("%s %08x", r.name, crc32.ChecksumIEEE([]byte(cmp.Or(r.same, r.content))))), true
		}
		return []faults.Effect{effect}
	}

	// Each job's amount stands beside its name.
	names := jobs.Array()
	amounts := gjson.GetBytes(r.Payload, path[:strings.LastIndex(path, ".")+1]+"amount").Array()
	effects := make([]faults.Effect, len(names))
	for i, name := range names {
		effects[i] = effect
		effects[i].Job = strings.TrimSpace(name.String())
		if len(amounts) == len(names) {
			effects[i].Amount = amountText(amounts[i])
		}
	}
	return effects
}

func firstSet(values ...gjson.Result) gjson.Result {
	if i := slices.IndexFunc(values, func(v gjson.Result) bool { return v.String() != "" && len(v.Array()) > 0 }); i >= 0 {
		return values[i]
	}
	return gjson.Result{}
}

// checkJob tells the user if the request's job had to be guessed.
func (u *upstream) checkJob(r *request, asked faults.Effect) {
	switch {
	case !asked.Guessed:
	case u.Job != "":
		u.tell(faults.Doubt, "%s has no field %s, which should name its job", r.name, u.Job)
	case r.unnamed == "" && r.same == "":
		u.tell(faults.Note, `%s has no field "job", so equal requests count as one job; job in anchor.toml can name another field`, r.name)
	}
}
