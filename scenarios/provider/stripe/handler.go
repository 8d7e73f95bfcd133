package stripe

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/anchor-harness/anchor/scenarios/provider"
)

const maxBody = 1 << 20

// Handler serves the API over a [provider.API]. All that lasts is in the ledger,
// so any number of handlers may share one; a handler only knows which keys it is
// working on. It starts no goroutine and reads no clock.
//
// Each POST /v1/refunds that passes validation is one call of Act, with the
// request's context. If the provider gives no answer, neither does the handler:
// it drops the connection.
type Handler struct {
	api    provider.API
	config Config
	// amend is set by a Server, which holds the ledger itself.
	amend func(id string, edit func(detail string) string) error
	inUse sync.Map
}

// NewHandler returns a handler over a provider that has this package's [Traits], or variations of them.
func NewHandler(api provider.API, config Config) *Handler { return &Handler{api: api, config: config} }

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.serve(w, r) != nil {
		panic(http.ErrAbortHandler)
	}
}

// Transport returns a transport that answers every request from a new [Handler],
// on the calling goroutine and without a socket, as the explorer requires.
func Transport(api provider.API, config Config) http.RoundTripper { return NewHandler(api, config) }

// RoundTrip implements [http.RoundTripper]. If the provider gives no answer, it returns that error.
func (h *Handler) RoundTrip(r *http.Request) (*http.Response, error) {
	served := r.WithContext(r.Context()) // a copy, for the form to be parsed into
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	if err := h.serve(recorder, served); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

// serve writes an answer, or returns why there is none.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	body, err := h.route(w.Header(), r)
	if answer, ok := errors.AsType[*provider.Error](err); ok {
		err = translate(answer)
	}
	status := http.StatusOK
	if f, ok := errors.AsType[*failure](err); ok {
		status, body = f.status, marshal(map[string]*failure{"error": f})
		if f.replayed {
			w.Header().Set(replayedHeader, "true")
		}
		if f.shouldRetry != "" {
			w.Header().Set("Stripe-Should-Retry", f.shouldRetry)
		}
	} else if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left is no concern of the ledger
	return nil
}

func (h *Handler) route(header http.Header, r *http.Request) ([]byte, error) {
	key, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		key, _, _ = r.BasicAuth()
	}
	if !h.config.accepts(key) {
		return nil, invalid("", "", "Invalid API Key provided.").with(http.StatusUnauthorized)
	}
	if err := r.ParseForm(); err != nil {
		return nil, invalid("", "", "The request is not form-encoded, or is over %d bytes.", maxBody)
	}

	// The third part of a path is an id.
	parts, id := strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/"), ""
	if len(parts) > 2 {
		id, parts[2] = parts[2], "ID"
	}
	switch ctx := r.Context(); r.Method + " /" + strings.Join(parts, "/") {
	case "POST /v1/refunds":
		return h.create(ctx, r.Form, r.Header.Get("Idempotency-Key"), header)
	case "GET /v1/refunds":
		return h.list(ctx, r.Form)
	case "GET /v1/refunds/ID":
		return h.retrieve(ctx, id)
	case "POST /v1/refunds/ID/cancel":
		return h.cancel(ctx, id)
	case "GET /v1/charges/ID":
		return h.retrieveCharge(ctx, id)
	case "POST /v1/refunds/ID":
		if h.amend != nil {
			return h.update(ctx, id, r.Form)
		}
	}
	return nil, invalid("", "", "Unrecognized request URL (%s: %s). This stand-in serves refunds only.", r.Method, r.URL.Path).with(http.StatusNotFound)
}
