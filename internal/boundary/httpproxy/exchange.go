package httpproxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"sync"

	"github.com/anchor-harness/anchor/faults"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// exchange answers one request, or hangs up without a word.
func (p *Proxy) exchange(w http.ResponseWriter, r *http.Request, route Route) {
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("anchor's proxy passes at most %d MiB in a request", MaxBody>>20), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	out := &streamWriter{ResponseWriter: w, work: workOf(r)}
	defer out.end()
	w.Header()["Content-Type"] = nil // no guessing
	relay := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			// ReverseProxy tidies these, and a transparent proxy must not.
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := pr.In.Header[name]; ok {
					pr.Out.Header[name] = values
				}
			}
			pr.Out.Header.Del("Expect") // the body is here already
		},
		Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
			// A call that has arrived goes on, whatever becomes of its client.
			exchange := route.Serve(Call{request.WithContext(p.closing), payload})
			response, err := p.through(exchange)
			if response == nil {
				return nil, err
			}
			out.mayIdle = (r.Method == http.MethodGet || exchange.Listens) && IsStream(response)
			if err != nil {
				cutShort(response, out)
			}
			body := response.Body
			context.AfterFunc(r.Context(), func() { body.Close() }) // only a stream is left, which nobody hears
			return response, nil
		}),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     silent,
		BufferPool:   buffers{},
	}
	relay.ServeHTTP(out, r)
}

// cutShort has the connection close in the middle of the reply's body, or before that of a stream which need never end.
func cutShort(response *http.Response, out *streamWriter) {
	var body []byte
	if !out.mayIdle {
		body, _ = io.ReadAll(io.LimitReader(response.Body, MaxBody)) // it is to fail anyway
	}
	response.Body.Close()
	cut := len(body) / 2
	// Events are sent whole, and a client that stumbles over half of one would not show what it does with the others.
	if _, rest, found := bytes.Cut(body[cut:], []byte("\n\n")); found && len(rest) > 0 && IsStream(response) {
		cut = len(body) - len(rest)
	}
	response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:cut]), hangUp{out}))
}

// hangUp is a reader that fails, once the client has all that came before.
type hangUp struct{ out *streamWriter }

func (h hangUp) Read([]byte) (int, error) { return 0, cmp.Or(h.out.FlushError(), faults.ErrNoReply) }

// through makes one call under whatever fault it meets. A reply that comes with an error is to be cut short.
func (p *Proxy) through(exchange Exchange) (*http.Response, error) {
	var reply Reply
	fault, fate, err := faults.Cross(p.Host, faults.Call{
		Step:    exchange.Step,
		Handles: faults.Of(faults.Decline),
		Send: func(fault faults.Kind) (_ faults.Outcome, err error) {
			reply, err = exchange.Do(fault)
			return reply.Outcome, err
		},
		SendLate: sync.OnceFunc(func() { p.sendLate(exchange) }),
	})
	switch {
	case errors.Is(err, faults.ErrNoReply) && p.Host.Params().Cut && reply.Response != nil && reply.ContentLength != 0:
		return reply.Response, err
	case err != nil:
		reply.discard()
		return nil, err
	case fate == faults.Passed, fault == faults.Decline:
		return reply.Response, nil
	}

	status, message := p.Host.Params().Status, "the server failed"
	switch {
	case fault == faults.Outage:
		status, message = http.StatusServiceUnavailable, "the service is unavailable"
	case fault == faults.Refuse:
		status, message = cmp.Or(status, http.StatusTooManyRequests), "too many requests; nothing was done"
	case status == 0 && reply.Response != nil && reply.StatusCode >= http.StatusInternalServerError:
		return reply.Response, nil // the service's own error says whether it is kept under the key
	}
	reply.discard()
	failure := exchange.Failure
	if failure == nil {
		failure = Failure
	}
	return failure(cmp.Or(status, http.StatusInternalServerError), message), nil
}

// sendLate makes a call whose client has moved on.
func (p *Proxy) sendLate(exchange Exchange) {
	if !p.admit() {
		return
	}
	defer p.running.Done()
	defer p.Run.Busy()()
	reply, err := exchange.Do(faults.None)
	reply.discard()
	if err != nil {
		reply.Outcome = faults.Outcome{Err: err.Error()}
	}
	p.Host.Landed(exchange.Step, reply.Outcome)
}

func (r Reply) discard() {
	if r.Response != nil {
		r.Body.Close()
	}
}

// Failure returns an error in the shape that Stripe's, OpenAI's and Anthropic's clients expect.
func Failure(status int, message string) *http.Response {
	kind := "invalid_request_error"
	switch {
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		kind = "api_error"
	}
	body, _ := json.Marshal(map[string]map[string]string{"error": {"type": kind, "message": message}})
	return Response(status, http.Header{"Content-Type": {"application/json"}}, body)
}

// Response returns a reply that is whole already.
func Response(status int, header http.Header, body []byte) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}

// buffers spares each reply the allocation of its copying buffer.
type buffers struct{}

var bufferPool = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (buffers) Get() []byte  { return bufferPool.Get().(*[32 << 10]byte)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*[32 << 10]byte)(b)) }
