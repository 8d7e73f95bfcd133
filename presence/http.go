package presence

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

type failure struct {
	Error    string    `json:"error"`
	Problems []Problem `json:"problems,omitempty"`
}

// Handler serves a board at whatever path it is mounted on: POST takes one
// signal and GET returns the Roster. It authenticates nobody. A browser's
// cross-origin POST is refused, so a web page cannot write to a loopback server.
func Handler(b Board) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead:
			roster, err := b.List(r.Context())
			if err != nil {
				fail(w, err)
				return
			}
			reply(w, http.StatusOK, roster)
		case http.MethodPost:
			s, _, err := Read(r.Body)
			if err == nil {
				err = b.Emit(r.Context(), s)
			}
			if err != nil {
				fail(w, err)
				return
			}
			w.WriteHeader(http.StatusNoContent)
		default:
			w.Header().Set("Allow", "GET, HEAD, POST")
			reply(w, http.StatusMethodNotAllowed, failure{Error: "use GET to list and POST to emit"})
		}
	}))
}

func fail(w http.ResponseWriter, err error) {
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		reply(w, http.StatusBadRequest, failure{err.Error(), invalid.Problems})
	} else if errors.Is(err, ErrFull) {
		reply(w, http.StatusInsufficientStorage, failure{Error: err.Error()})
	} else { // the cause may name the server's files
		reply(w, http.StatusInternalServerError, failure{Error: "the board is unavailable"})
	}
}

func reply[T Roster | failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}

// Client is the board behind a Handler. The server's window decides who is present.
type Client struct {
	URL  string
	HTTP *http.Client // nil: one that gives up after ten seconds
}

const maxReplyBytes = 64 << 20

var defaultHTTP = &http.Client{Timeout: 10 * time.Second}

// Emit posts s.
func (c Client) Emit(ctx context.Context, s Signal) error {
	data, err := s.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = c.do(ctx, http.MethodPost, data, http.StatusNoContent)
	return err
}

// List fetches the roster.
func (c Client) List(ctx context.Context) (Roster, error) {
	data, err := c.do(ctx, http.MethodGet, nil, http.StatusOK)
	if err != nil {
		return Roster{}, err
	}
	var roster Roster
	if err := json.Unmarshal(data, &roster); err != nil {
		return Roster{}, fmt.Errorf("the reply is not a roster: %w", err)
	}
	if roster.Agents == nil {
		return Roster{}, errors.New(`the reply is not a roster: it has no "agents"`)
	}
	return roster, nil
}

func (c Client) do(ctx context.Context, method string, body []byte, want int) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL, bytes.NewReader(body))
	if err != nil { // it would quote the URL, password and all
		return nil, errors.New("the board's URL is malformed: write / ? # % and space in a password as %2F %3F %23 %25 and %20")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := cmp.Or(c.HTTP, defaultHTTP).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil || resp.StatusCode == want {
		return data, err
	}
	var f failure
	switch {
	case json.Unmarshal(data, &f) == nil && len(f.Problems) > 0:
		return nil, &InvalidError{f.Problems}
	case resp.StatusCode == http.StatusInsufficientStorage:
		return nil, ErrFull
	}
	return nil, fmt.Errorf("%s %s: status %d, expected %d", method, req.URL.Redacted(), resp.StatusCode, want)
}
