// Package inbound makes the HTTP requests that bring a program its work, such as webhooks.
package inbound

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
	"github.com/anchor-harness/anchor/internal/textfile"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

// maxAnswer is the most of the program's answer that is read.
const maxAnswer = 1 << 20

// Request is one request to the program.
type Request struct {
	Method string
	// Target holds its path and query.
	Target *url.URL
	Header http.Header
	Body   []byte
	// StripeSecret, if set, signs each attempt as Stripe would.
	StripeSecret string
}

var (
	specParts = regexp.MustCompile(`(?s)^\s*([A-Za-z]+)\s+(/\S*)\s*(.*?)\s*$`)
	formBody  = regexp.MustCompile(`^[^\s=&]+=[^\s&]*(&[^\s=&]+=[^\s&]*)*$`)
)

// Parse reads the value of --deliver, which is METHOD PATH BODY. The body may be left out, or be @FILE.
// Each header is written as "Name: value".
func Parse(spec string, headers []string, stripeSecret string) (faults.Delivery, error) {
	parts := specParts.FindStringSubmatch(spec)
	if parts == nil {
		return faults.Delivery{}, errors.New(`a delivery is a method, a path and a body, as in 'POST /hook {"id": "evt_1"}' or 'POST /hook @event.json'`)
	}
	target, err := url.ParseRequestURI(parts[2])
	if err != nil {
		return faults.Delivery{}, fmt.Errorf("the path of a delivery: %w", errors.Unwrap(err))
	}
	r := Request{Method: strings.ToUpper(parts[1]), Target: target, Body: []byte(parts[3]), StripeSecret: stripeSecret}
	if r.Header, err = parseHeaders(headers); err != nil {
		return faults.Delivery{}, err
	}
	if file, ok := strings.CutPrefix(parts[3], "@"); ok {
		if r.Body, err = textfile.Read(file, httpproxy.MaxBody); err != nil {
			return faults.Delivery{}, fmt.Errorf("the body of %s: %w", r.name(), err)
		}
	}
	if r.Header.Get("Content-Type") == "" && len(r.Body) > 0 {
		kind, err := contentType(r.Body)
		if err != nil {
			return faults.Delivery{}, fmt.Errorf("the body of %s %w", r.name(), err)
		}
		r.Header.Set("Content-Type", kind)
	}
	return r.Delivery(jobOf(r.Body)), nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// Its text may be a secret.
			return nil, fmt.Errorf("header %d of the deliveries is not one line of the form 'Name: value'", i+1)
		}
		header.Add(name, value)
	}
	return header, nil
}

func contentType(body []byte) (string, error) {
	switch text := bytes.TrimSpace(body); {
	case bytes.HasPrefix(text, []byte("{")), bytes.HasPrefix(text, []byte("[")):
		if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
			return "", fmt.Errorf("is not valid JSON (%w); to send it as it is, give it a Content-Type header", err)
		}
		return "application/json", nil
	case formBody.Match(text):
		return "application/x-www-form-urlencoded", nil
	}
	return http.DetectContentType(body), nil
}

func jobOf(body []byte) string {
	if json.Valid(body) {
		return strings.TrimSpace(cmp.Or(gjson.GetBytes(body, "job").String(), gjson.GetBytes(body, "id").String()))
	}
	form, _ := url.ParseQuery(string(body)) // what is no form names no job
	return strings.TrimSpace(cmp.Or(form.Get("job"), form.Get("id")))
}

func (r Request) name() string {
	return httpproxy.Call{Request: &http.Request{Method: r.Method, URL: r.Target}}.Name()
}

// Delivery returns the request as the work of this job.
func (r Request) Delivery(job string) faults.Delivery {
	return faults.Delivery{Name: r.name(), Job: job, Send: r.send}
}

var tryLater = []int{http.StatusConflict, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests, http.StatusServiceUnavailable}

func (r Request) send(ctx context.Context, dial func() (net.Conn, error), now time.Time) (faults.Outcome, error) {
	conn, err := dial()
	if err != nil {
		return faults.Outcome{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	request := &http.Request{
		Method: r.Method, URL: r.Target, Host: cmp.Or(r.Header.Get("Host"), conn.RemoteAddr().String()),
		Header: r.Header.Clone(), ContentLength: int64(len(r.Body)), Close: true,
	}
	if len(r.Body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(r.Body))
	}
	if r.StripeSecret != "" {
		request.Header.Set("Stripe-Signature", stripe.Event(r.Body).Signature(r.StripeSecret, now))
	}
	// A program may answer and hang up before it has read everything.
	writeErr := request.Write(conn)
	for in := bufio.NewReader(io.LimitReader(conn, maxAnswer)); ; {
		response, err := http.ReadResponse(in, request)
		if err != nil {
			return faults.Outcome{}, cmp.Or(ctx.Err(), writeErr, err)
		}
		// The status is the answer, whatever becomes of the body. To hang up before that ends could cancel the handler.
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		switch code := response.StatusCode; {
		case code >= http.StatusMultipleChoices:
			return faults.Outcome{Err: httpproxy.Status(response), Idle: slices.Contains(tryLater, code)}, nil
		case code >= http.StatusOK:
			return faults.Outcome{Detail: httpproxy.Status(response)}, nil
		}
	}
}
