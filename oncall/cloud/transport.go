package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

const (
	maxReply  = 32 << 20
	readTries = 4
	// codeAlreadyExists is a gRPC code, which the API puts in an error's body.
	codeAlreadyExists = 6
)

// onceOnlyClient turns off each way in which net/http resends: a reused
// connection, HTTP/2's stream resets, and redirects.
func onceOnlyClient() *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, Protocols: &protocols},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type request struct {
	method, path  string
	body          any
	key, password Secret
}

// read repeats a GET for as long as it is told to come back later.
func (a *API) read(ctx context.Context, path string, key Secret, into any) error {
	for try := 1; ; try++ {
		err := a.send(ctx, request{method: http.MethodGet, path: path, key: key}, into)
		if refusal, ok := errors.AsType[*protocol.Refusal](err); !ok || refusal.RetryAfter == 0 || try == readTries {
			return err
		}
	}
}

func (a *API) send(ctx context.Context, r request, into any) error {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return &protocol.Refusal{Err: err}
		}
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(traced, r.method, a.base+r.path, bytes.NewReader(body))
	if err != nil {
		return &protocol.Refusal{Err: err}
	}
	req.Header.Set("Authorization", "Bearer "+string(r.key))
	req.Header.Set("Cc-Version", Version)
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if err := a.pace.wait(ctx); err != nil {
		return err
	}

	resp, err := a.client.Do(req)
	if err != nil {
		// Unwrapped, it loses the URL. It may still quote a malformed reply.
		cause := Quote(cmp.Or(errors.Unwrap(err), err).Error(), r.key, r.password)
		if !connected.Load() {
			return &protocol.Refusal{Err: errors.New("no connection to the Cloud API: " + cause), Temporary: true}
		}
		return errors.New("no reply came from the Cloud API: " + cause)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if resp.StatusCode != http.StatusOK {
		return a.failure(resp, reply, r)
	}
	if err == nil {
		err = json.Unmarshal(reply, into)
	}
	if err != nil {
		return fmt.Errorf("read the Cloud API's reply: %w", err)
	}
	return nil
}

// failure sorts an answer other than success. Whatever it does not recognise is doubt.
func (a *API) failure(resp *http.Response, reply []byte, r request) error {
	var status struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(reply, &status) // the specification leaves these bodies untyped
	message := Quote(cmp.Or(status.Message, string(reply)), r.key, r.password)
	err := fmt.Errorf("the Cloud API answered %d: %s", resp.StatusCode, message)
	// Believed without a limit, one wrong header would stop the agent for good.
	wait := min(protocol.ParseRetryAfter(resp.Header.Get("Retry-After"), time.Now()), time.Hour)
	a.pace.pause(wait)

	switch code := resp.StatusCode; {
	case code/100 != 4:
		return err
	case code == http.StatusTooManyRequests, strings.Contains(message, "rate limit exceeded"):
		wait = cmp.Or(wait, time.Second)
		a.pace.pause(wait)
		return &protocol.Refusal{Err: err, Temporary: true, RetryAfter: wait}
	case status.Code == codeAlreadyExists, saysExists(message):
		return fmt.Errorf("%w: %w", protocol.ErrExists, err)
	case code == http.StatusBadRequest, code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusNotFound:
		return &protocol.Refusal{Err: err}
	}
	return err
}
