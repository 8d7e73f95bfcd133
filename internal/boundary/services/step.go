package services

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// role is what a request does to the effects.
type role int

const (
	reads  role = iota
	writes      // it may change something that is not counted
	acts
	undoes
)

func newStep(variable, name string, role role) faults.Step {
	step := faults.Step{
		Seam: faults.Provider, Boundary: variable, Name: name,
		Writes: role != reads, Effect: role == acts || role == undoes, Faults: faults.AnyCall | faults.Of(faults.Refuse),
	}
	if step.Writes {
		step.Faults |= faults.Of(faults.ErrorAfter, faults.Delay, faults.ErrorBefore)
	}
	if role == acts {
		step.Alias = provider.ActStep // as the other runners know it
		step.Faults |= faults.Of(faults.Decline)
	}
	return step
}

const (
	declinedMessage = "the request was declined, and nothing was done"
	repeatedDetail  = "no new effect: the answer repeats an earlier one"
)

// plainReply describes a reply by its status alone.
func plainReply(response *http.Response) httpproxy.Reply {
	if response.StatusCode >= http.StatusBadRequest {
		return httpproxy.Reply{Response: response, Outcome: faults.Outcome{Err: httpproxy.Status(response)}}
	}
	return httpproxy.Reply{Response: response, Outcome: faults.Outcome{Detail: httpproxy.Status(response)}}
}

// maxIdleBody is far more than any way of saying that there is nothing.
const maxIdleBody = 16 << 10

func foundNothing(method string, response *http.Response) (nothing bool) {
	switch code := response.StatusCode; {
	case code == http.StatusNotModified, code == http.StatusNotFound:
		return true
	case method != http.MethodGet && method != http.MethodPost:
		return false
	case code == http.StatusNoContent:
		return true
	case code != http.StatusOK, response.ContentLength > maxIdleBody, httpproxy.IsStream(response):
		return false
	case response.ContentLength == 0:
		return method == http.MethodGet
	case response.ContentLength < 0 && !strings.Contains(httpproxy.MediaType(response), "json"):
		return false // it may never end
	}
	httpproxy.Peek(response, func(body io.Reader) {
		var err error
		if response.Header.Get("Content-Encoding") == "gzip" {
			if body, err = gzip.NewReader(body); err != nil {
				return
			}
		}
		var value json.RawMessage
		nothing = json.NewDecoder(io.LimitReader(body, maxIdleBody)).Decode(&value) == nil && isEmpty(gjson.ParseBytes(value), digestDepth)
	})
	return nothing
}

// isEmpty reports whether the value is null, an empty list or object, or a wrapping of such, as {"data": [], "has_more": false} is.
func isEmpty(value gjson.Result, depth int) bool {
	if !value.IsObject() {
		return value.Type == gjson.Null || value.IsArray() && !value.Get("0").Exists()
	}
	if depth == 0 || value.Get("id").Exists() {
		return false // it is a thing, whose own lists may well be empty
	}
	var emptyList, fullList, scalar bool
	for _, member := range value.ForEach {
		switch empty := isEmpty(member, depth-1); {
		case member.IsArray():
			emptyList, fullList = emptyList || empty, fullList || !empty
		case member.IsObject() && empty:
			emptyList = emptyList || strings.Contains(member.Raw, "[")
		case member.IsObject():
			scalar, fullList = true, fullList || strings.Contains(member.Raw, "[") || member.Get("id").Exists()
		case !empty:
			scalar = true
		}
	}
	return !fullList && (emptyList || !scalar)
}
