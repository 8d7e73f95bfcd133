//go:build unix

package services

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
)

// shop is a server that honours keys.
type shop struct {
	mu       sync.Mutex
	requests int
	ids      map[string]int
}

func (s *shop) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	key := r.Header.Get("Idempotency-Key")
	if s.ids[key] == 0 || key == "" {
		s.ids[key] = s.requests
	}
	switch r.URL.Path {
	case "/accounts/acct_7/credit":
		fmt.Fprint(w, `{"id": "acct_7"}`)
	case "/credit":
		fmt.Fprintf(w, `{"id": 7, "balance": %d}`, s.requests)
	case "/orders/1/refunds":
		fmt.Fprint(w, `{"id": 1}`)
	case "/charges/ch_1/cancel":
		fmt.Fprint(w, `{"id": "ch_1", "status": "cancelled"}`)
	case "/charges/ch_1":
		w.WriteHeader(http.StatusNoContent)
	case "/refunds":
		fmt.Fprintf(w, `{"id": "re_%d"}`, s.ids[key])
	case "/batch": // each job is its own key
		fmt.Fprint(w, gjson.GetBytes(body, `{"results":items.#.{"ref":order}}`).Raw)
	case "/list":
		fmt.Fprint(w, gjson.GetBytes(body, `#.{"id":job}`).Raw)
	case "/rotate":
		fmt.Fprint(w, `{"refresh_token": "r1"}`)
	case "/broken":
		w.WriteHeader(http.StatusBadGateway)
	case "/full":
		w.WriteHeader(http.StatusConflict)
	case "/model":
		fmt.Fprintf(w, "answer %d to %s", s.requests, body)
	default:
		fmt.Fprintf(w, `{"id": "ch_%d", "data": {"ref": %[1]d}}`, s.ids[key])
	}
}

func newShop(t *testing.T) (*shop, string) {
	s := &shop{ids: map[string]int{}}
	return s, upstreamAt(t, s)
}

func TestWhatAnUpstreamsRepliesShow(t *testing.T) {
	t.Parallel()
	type requests [][4]string
	twice := func(method, path, key, body string) requests {
		return requests{{method, path, key, body}, {method, path, key, body}}
	}
	const (
		saga  = "effects = ['POST /charges']\nundo = ['POST /refunds', 'POST /charges/*/cancel', 'DELETE /charges/*']"
		batch = "job = 'items.#.order'\nid = 'results.#.ref'"
	)
	charge := [4]string{"POST", "/charges", "k", jobA}
	for name, c := range map[string]struct {
		config      string
		requests    requests
		want, doubt string
	}{
		"stable key":            {"", requests{charge, charge}, "made a ch_1, repeated a ch_1", ""},
		"no key":                {"", twice("POST", "/charges", "", jobA), "made a ch_1, made a ch_2", ""},
		"no job, no key":        {"", twice("POST", "/charges", "", "amount=5"), "made ? ch_1, made ? ch_2", ""},
		"an empty list":         {"", requests{{"POST", "/charges", "", `{"job": [ ]}`}}, "made ? ch_1", ""},
		"one key for two jobs":  {"", requests{charge, {"POST", "/charges", "k", jobB}}, "made a ch_1, repeated b ch_1", ""},
		"the account's id":      {"", twice("POST", "/accounts/acct_7/credit", "", jobA), "made a acct_7, made a #2", ""},
		"an id from the JSON":   {"", twice("POST", "/credit", "", `{"job": "a", "to": {"account": 7}}`), "made a 7, made a #2", ""},
		"an id from the form":   {"", twice("POST", "/credit", "k", "job=a&account=7"), "made a 7, made a #2", ""},
		"one id, two replies":   {"", twice("POST", "/credit", "", jobA), "made a 7, repeated a 7", "differ in other ways"},
		"perhaps the order's":   {"", twice("POST", "/orders/1/refunds", "k", jobA), "made a 1, repeated a 1", "the request holds it too"},
		"said not to be":        {"id = 'id'", twice("POST", "/orders/1/refunds", "k", jobA), "made a 1, repeated a 1", ""},
		"a put":                 {"", twice("PUT", "/accounts/acct_7/credit", "", jobA), "made a acct_7, repeated a acct_7", ""},
		"a login":               {"", requests{{"POST", "/token", "", "grant_type=client_credentials"}, charge}, "made a ch_2", ""},
		"a token that is spent": {"", twice("POST", "/rotate", "", `{"grant_type": "refresh_token"}`), "made ? #1, made ? #2", ""},
		"a token that lasts":    {"", twice("POST", "/rotate", "", "grant_type=refresh_token&refresh_token=r1"), "made ? #1, repeated ? #1", ""},
		"a refusal":             {"", requests{{"POST", "/full", "", jobA}}, "refused a", ""},
		"a failure":             {"", requests{{"POST", "/broken", "", jobA}}, "", "its effects are not known: 502"},
		"no such job field":     {"job = 'order'", requests{charge}, "made ? ch_1", "no field order"},
		"no such id field":      {"id = 'uuid'", requests{charge}, "made a #1", "no field uuid"},
		"named fields": {
			"effects = ['post /orders/*/charges']\njob = 'meta.order'\nid = 'data.ref'",
			requests{{"POST", "/login"}, {"POST", "/orders/17/charges", "k", `{"meta": {"order": 17}}`}}, "made 17 2", "",
		},

		"undo by id": {
			saga, requests{charge, {"POST", "/charges", "", jobA}, {"POST", "/refunds", "", "charge=ch_1"}},
			"made a ch_1, made a ch_2, undone a ch_1", "",
		},
		"undo of the newest": {
			saga, requests{charge, {"POST", "/charges", "", jobA}, {"POST", "/refunds", "", jobA}},
			"made a ch_1, made a ch_2, undone a ch_2", "",
		},
		"undo with a key": {saga, append(requests{charge}, twice("POST", "/refunds", "r", jobA)...), "made a ch_1, undone a ch_1, repeated a ch_1", ""},
		"undo twice": {
			saga, append(requests{charge, {"POST", "/charges", "", jobA}}, twice("POST", "/refunds", "", "charge=ch_1")...),
			"made a ch_1, made a ch_2, undone a ch_1, undone a", "",
		},
		"cancel twice": {saga, append(requests{charge}, twice("POST", "/charges/ch_1/cancel", "", "")...), "made a ch_1, undone a ch_1, repeated a ch_1", ""},
		"delete twice": {saga, append(requests{charge}, twice("DELETE", "/charges/ch_1", "", "")...), "made a ch_1, undone a ch_1, repeated a ch_1", ""},
		"no revival":   {saga, requests{charge, {"POST", "/refunds", "", jobA}, charge}, "made a ch_1, undone a ch_1, repeated a ch_1", ""},

		"a list with ids": {
			batch, requests{{"POST", "/batch", "", `{"items": [{"order": "a"}, {"order": "b"}]}`}, {"POST", "/batch", "", `{"items": [{"order": "b"}, {"order": "c"}]}`}},
			"made a a, made b b, repeated b b, made c c", "",
		},
		"a list with one id": {"", twice("POST", "/charges", "k", `{"job": ["a", "b"]}`), "made a ch_1, made b #2, repeated a ch_1, repeated b #2", ""},
		"a bare list":        {"", twice("POST", "/list", "", `[{"job": "a"}, {"job": "b"}]`), "made a a, made b b, repeated a a, repeated b b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, config := newShop(t)
			r := open(t, config+c.config)
			for _, request := range c.requests {
				r.do(request[0], request[1], request[2], request[3])
			}
			assert.Equal(t, c.want, r.effects())
			assert.Contains(t, r.told(faults.Doubt), c.doubt)
			assert.Equal(t, c.doubt == "", r.told(faults.Doubt) == "", r.told(faults.Doubt))
		})
	}
}

func TestRequestsWithoutAJobAreToldApartByTheirKeys(t *testing.T) {
	t.Parallel()
	_, config := newShop(t)
	r := open(t, config)
	r.do("POST", "/charges", "k1", "amount=5")
	r.do("POST", "/charges", "k2", "amount=5")
	made := r.Host.Made()
	assert.Equal(t, made[0].Job, made[1].Job)
	assert.NotEqual(t, made[0].Request, made[1].Request)
	assert.Equal(t, "5", made[0].Amount)
	assert.Contains(t, r.told(faults.Note), `POST /charges has no field "job"`)
}

func TestPutsToOneURLAreOneJob(t *testing.T) {
	t.Parallel()
	_, config := newShop(t)
	r := open(t, config)
	r.do("PUT", "/charges/ch_1", "", "plan=basic")
	r.do("PUT", "/charges/ch_1", "", "plan=pro")
	assert.Equal(t, "made ? #1, repeated ? #1", r.effects())
	other := open(t, config)
	other.do("PUT", "/charges/ch_1", "", "plan=pro")
	assert.Equal(t, r.Host.Made()[0].Job, other.Host.Made()[0].Job)
	assert.Contains(t, r.told(faults.Gap), "which of several different requests PUT /charges/_ came last")
}

type foreignHost struct{ boundarytest.Host }

func (*foreignHost) Foreign() bool { return true }

func TestTheUsersOtherCommandsNeedNameNoJob(t *testing.T) {
	t.Parallel()
	_, config := newShop(t)
	r, host := open(t, config+"job = 'order'"), &foreignHost{}
	env, err := r.Instance.Attach(host)
	require.NoError(t, err)
	r.do("POST", boundarytest.Env(env).Get(APIVariable)+"/seed", "", "{}")
	assert.Len(t, host.Made(), 1)
	assert.Empty(t, r.told(faults.Doubt))
}

func TestADeclinedRequestStaysDeclined(t *testing.T) {
	t.Parallel()
	s, config := newShop(t)
	r := open(t, config)
	r.next(faults.Decline)
	assert.Contains(t, r.do("POST", "/charges", "k", jobA), "402")
	assert.Contains(t, r.do("POST", "/charges", "k", jobA), "402")
	assert.Zero(t, s.count())
	r.do("POST", "/charges", "k2", jobA)
	r.next(faults.Decline)
	r.do("POST", "/charges", "k2", jobA)
	assert.Equal(t, "refused a, refused a, made a ch_1, repeated a ch_1", r.effects())
}

func TestAPollThatFindsNothingIsIdle(t *testing.T) {
	t.Parallel()
	r := open(t, upstreamAt(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(string(body[:3]))
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip") // Go's client has asked for it
		w.WriteHeader(status)
		zipped := gzip.NewWriter(w)
		_, _ = zipped.Write(body[3:])
		_ = zipped.Close()
	})))
	for reply, idle := range map[string]bool{
		"204": true, "304": true, "404 {}": true, "200 null": true, "200 [ ]": true, "200 {}": true, `200 {"job": null}`: true,
		`200 {"data": [], "has_more": false, "page": {"size": 20}}`: true, `200 {"result": {"jobs": []}, "ok": true}`: true,
		"200 7": false, "200 [1]": false, `200 {"a": 1}`: false, `200 {"a": [], "b": [1]}`: false, `200 {"id": 1, "tags": []}`: false,
		`200 {"job": {"id": 1}, "errors": []}`: false, "200 no": false, "500 {}": false,
	} {
		heard := r.do("GET", "/poll", "", reply)
		assert.Equal(t, idle, r.last().Outcome.Idle, reply)
		assert.Equal(t, reply, strings.Join(strings.Fields(heard), " "), "the reply is passed on whole")
	}
}

func TestAnOpenStreamLetsTheClockJumpAndCanBeAnEffect(t *testing.T) {
	t.Parallel()
	ended := make(chan struct{})
	r := open(t, upstreamAt(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body) // until it is read, the server does not notice a client leave
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		fmt.Fprintln(w, "data: 1")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		ended <- struct{}{}
	})))
	for _, method := range []string{"GET", "POST"} {
		request, err := http.NewRequestWithContext(t.Context(), method, r.Env.Get(APIVariable), strings.NewReader(jobA))
		require.NoError(t, err)
		response, err := http.DefaultTransport.RoundTrip(request)
		require.NoError(t, err)
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		assert.Equal(t, "data: 1\n", line)
		if method == "GET" {
			r.AwaitQuiet(0)
		} else {
			assert.False(t, r.Run.Quiet(0), "the rest of a reply is on its way")
		}
		response.Body.Close()
		<-ended
	}
	assert.Equal(t, "made a #1", r.effects())
}

func TestEachUpstreamIsResetAndNamesItsSteps(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	_, bank := newShop(t)
	_, mail := newShop(t)
	b := newBoundary(t, bank+fmt.Sprintf("reset = 'echo \"$API_URL\" >>%s'\n", log)+
		strings.Replace(mail, "API_URL", "MAIL", 1)+fmt.Sprintf("reset = 'echo \"$MAIL\" >>%s'\n", log))
	r := reopen(t, b)
	reopen(t, b)
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	urls := strings.Split(bank, "'")[3] + "\n" + strings.Split(mail, "'")[3] + "\n"
	assert.Equal(t, urls+urls, string(text))

	r.do("POST", r.Env.Get("MAIL")+"/send", "", jobA)
	assert.Equal(t, []string{"MAIL POST /send"}, r.Host.Names())
	assert.True(t, b.Describe().Shared)
}

func TestALiveKeyIsNeverForwarded(t *testing.T) {
	t.Setenv("MY_KEY", "sk_live_x")
	s, config := newShop(t)
	b := newBoundary(t, config)
	r := reopen(t, b)
	assert.Equal(t, "hung up", r.do("POST", "/charges", "", "job=a&key=sk_live_x"))
	assert.Contains(t, r.told(faults.Fatal), "live payment key, and was not forwarded")
	assert.Zero(t, s.count())
	assert.Contains(t, b.Describe().Hide, "MY_KEY")
}

func TestAnUpstreamIsRecordedOnceAndReplayed(t *testing.T) {
	t.Parallel()
	s, config := newShop(t)
	file := filepath.Join(t.TempDir(), "model.json")
	config += fmt.Sprintf("record = '%s'", file)
	b := newBoundary(t, config)
	assert.False(t, b.Describe().Shared)
	for range 2 {
		assert.Equal(t, "200 answer 1 to plan", reopen(t, b).do("POST", "/model", "", "plan"))
	}
	require.NoError(t, b.Close())
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.NotContains(t, string(text), "sk_test_x")

	r := open(t, config)
	assert.Equal(t, "200 answer 1 to plan", r.do("POST", "/model", "", "plan"))
	assert.Equal(t, "hung up", r.do("POST", "/model", "", "another plan"))
	assert.Contains(t, r.told(faults.Doubt), "holds no reply to this POST /model")
	assert.Equal(t, 1, s.count())

	require.NoError(t, os.WriteFile(file, []byte(`{"version": 9}`), 0o600))
	_, err = loadRecording(file)
	assert.ErrorContains(t, err, "has version 9")
}
