// Package serverless runs the on-call agent in AWS Lambda. A function is frozen
// between invocations, so all work is done inside one, and what is left over waits
// in the database for the next.
package serverless

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/anchor-harness/anchor/oncall"
)

// requestWork bounds the work that is begun while a webhook or a person waits for the answer.
const requestWork = 5 * time.Second

// Event is a Function URL's request or a schedule's event.
type Event struct {
	events.LambdaFunctionURLRequest
	DetailType string `json:"detail-type"`
}

// Function is a Lambda handler.
type Function struct {
	Agent *oncall.Agent
	// Handler is the console's, the same that a server would use.
	Handler http.Handler
	Logger  *slog.Logger
}

// Invoke handles one event. The same event may come twice.
func (f Function) Invoke(ctx context.Context, event Event) (*events.LambdaFunctionURLResponse, error) {
	// Half of the time is kept back, for a request to the cloud to finish in.
	budget := time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		budget = time.Until(deadline) / 2
	}
	switch method := event.RequestContext.HTTP.Method; {
	case event.DetailType == "Scheduled Event":
		return nil, f.work(ctx, budget, true)
	case method == "":
		return nil, errors.New("the event is neither a Function URL's request nor a scheduled event")
	}

	request, err := requestOf(ctx, event.LambdaFunctionURLRequest)
	if err != nil {
		return nil, err
	}
	w := &response{header: http.Header{}}
	f.Handler.ServeHTTP(w, request)
	w.WriteHeader(http.StatusOK)
	// What was stored stays stored, so the answer stands whatever becomes of the work.
	if request.Method == http.MethodPost && w.status < http.StatusBadRequest {
		if err := f.work(ctx, min(budget, requestWork), false); err != nil {
			f.Logger.WarnContext(ctx, "work failed, and is left to the next sweep", "error", err)
		}
	}
	return w.event(), nil
}

// work cancels, and sets no deadline, because a deadline would cut short a send as well.
func (f Function) work(ctx context.Context, budget time.Duration, scheduled bool) error {
	if scheduled {
		if err := f.Agent.Beat(ctx); err != nil {
			f.Logger.WarnContext(ctx, "the presence signal was not emitted", "error", err)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(budget, cancel).Stop()
	if err := f.Agent.Work(ctx); ctx.Err() == nil {
		return err
	}
	return nil // out of time, which is no failure
}

func requestOf(ctx context.Context, event events.LambdaFunctionURLRequest) (*http.Request, error) {
	body := []byte(event.Body)
	if event.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(event.Body); err != nil {
			return nil, fmt.Errorf("decode the request's body: %w", err)
		}
	}
	address := url.URL{Scheme: "https", Host: event.RequestContext.DomainName, Path: event.RawPath, RawQuery: event.RawQueryString}
	request, err := http.NewRequestWithContext(ctx, event.RequestContext.HTTP.Method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range event.Headers {
		request.Header.Set(name, value)
	}
	if len(event.Cookies) > 0 {
		request.Header.Set("Cookie", strings.Join(event.Cookies, "; "))
	}
	request.Header.Set("X-Forwarded-Proto", "https")
	return request, nil
}

// response buffers a reply, which is a Function URL's default mode. The library's
// adapter needs streaming, which is not offered in a VPC or in every region.
type response struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *response) Header() http.Header { return r.header }

func (r *response) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *response) event() *events.LambdaFunctionURLResponse {
	out := &events.LambdaFunctionURLResponse{
		StatusCode: r.status, Headers: map[string]string{}, Cookies: r.header.Values("Set-Cookie"),
		Body: base64.StdEncoding.EncodeToString(r.Bytes()), IsBase64Encoded: true,
	}
	r.header.Del("Set-Cookie")
	for name, values := range r.header {
		out.Headers[name] = strings.Join(values, ", ")
	}
	return out
}
