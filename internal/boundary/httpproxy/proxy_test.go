package httpproxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// standIn leads nowhere, should a client go around the proxy.
const standIn = "api.invalid"

func start(t testing.TB, config Config, handler http.HandlerFunc) *Proxy {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	target, err := url.Parse(server.URL + "/base")
	require.NoError(t, err)
	config.Host, config.Run = &boundarytest.Host{}, boundarytest.NewRun(t)
	config.Routes = []Route{{Hosts: []string{standIn}, Serve: func(call Call) Exchange {
		return Exchange{Step: faults.Step{Name: call.Name(), Faults: faults.AnyCall}, Do: func(faults.Kind) (Reply, error) {
			response, err := Send(target, call) //nolint:bodyclose // the proxy closes it
			return Reply{Response: response}, err
		}}
	}}}
	p, err := Listen(config)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintf(w, "%s %s %v %v %s", r.Method, r.RequestURI, r.Header["X-Forwarded-For"], r.TransferEncoding, body)
}

// fetch returns the status and body, or "hung up".
func fetch(t testing.TB, client *http.Client, request *http.Request) string {
	response, err := client.Do(request)
	if err != nil {
		return "hung up"
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func newRequest(t testing.TB, method, url string, body io.Reader) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	return request
}

func newClient() *http.Client { return &http.Client{Transport: &http.Transport{}} }

func TestWithoutAFaultItIsTransparent(t *testing.T) {
	t.Parallel()
	p, client := start(t, Config{}, echo), newClient()
	assert.True(t, strings.HasPrefix(p.URL(0), "http://127.0.0.1:"))

	request := newRequest(t, http.MethodPut, p.URL(0)+"/a%2Fb?x=1;y=%zz", strings.NewReader("whole"))
	request.Header.Set("X-Forwarded-For", "192.0.2.1")
	assert.Equal(t, "202 PUT /base/a%2Fb?x=1;y=%zz [192.0.2.1] [] whole", fetch(t, client, request))

	reused := false
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused = info.Reused }}
	request = newRequest(t, http.MethodPost, p.URL(0)+"/", io.MultiReader(strings.NewReader("in "), strings.NewReader("chunks")))
	response, err := client.Do(request.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "POST /base/ [] [chunked] in chunks", string(body))
	assert.Equal(t, []string{"a=1", "b=2"}, response.Header["Set-Cookie"])
	assert.True(t, reused, "the connection is kept alive")
}

func TestAStreamFlowsAndEndsWithTheProxy(t *testing.T) {
	t.Parallel()
	heard := make(chan struct{})
	p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; r.Context().Err() == nil; i++ {
			fmt.Fprintln(w, "event", i)
			w.(http.Flusher).Flush()
			select {
			case <-heard:
			case <-r.Context().Done():
			}
		}
	})
	response, err := newClient().Get(p.URL(0))
	require.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for i := range 3 {
		require.True(t, lines.Scan())
		assert.Equal(t, fmt.Sprint("event ", i), lines.Text())
		heard <- struct{}{}
	}
	p.Close()
	for lines.Scan() {
		continue
	}
	assert.Error(t, lines.Err())
}

func TestItNeverResends(t *testing.T) {
	t.Parallel()
	var arrived atomic.Int64
	p := start(t, Config{}, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})
	// On a warm connection, net/http would send the second of these again.
	for _, want := range []string{"200 ", "hung up"} {
		request := newRequest(t, http.MethodPost, p.URL(0), nil)
		request.Header.Set("Idempotency-Key", "k")
		assert.Equal(t, want, fetch(t, newClient(), request))
	}
	assert.EqualValues(t, 2, arrived.Load())
}

func TestAReplyCanBreakOffMidway(t *testing.T) {
	t.Parallel()
	for mediaType, want := range map[string]string{"text/plain": "data: 1\n\ndata", "text/event-stream": "data: 1\n\ndata: 2\n\n"} {
		p := start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", mediaType)
			fmt.Fprint(w, "data: 1\n\ndata: 2\n\ndata: 3\n\n")
		})
		p.Host.(*boundarytest.Host).Strike(boundarytest.Strike{Step: "*", Kind: faults.LoseReply, Params: faults.Params{Cut: true}})
		response, err := newClient().Do(newRequest(t, http.MethodPost, p.URL(0), nil))
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.Equal(t, want, string(body))
	}
}

func TestACallOutlivesItsClient(t *testing.T) {
	t.Parallel()
	ctx, giveUp := context.WithCancel(t.Context())
	gone, finished := make(chan struct{}), make(chan error)
	p := start(t, Config{}, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/base/slow" {
			giveUp()
			<-gone
			finished <- r.Context().Err()
		}
	})
	assert.Equal(t, "hung up", fetch(t, newClient(), newRequest(t, http.MethodPost, p.URL(0)+"/slow", nil).WithContext(ctx)))
	assert.Equal(t, "200 ", fetch(t, newClient(), newRequest(t, http.MethodGet, p.URL(0), nil)))
	close(gone)
	assert.NoError(t, <-finished)
}

func TestARedirectStaysBehindTheProxy(t *testing.T) {
	t.Parallel()
	p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, strings.Replace(to, "HOST", r.Host, 1), http.StatusTemporaryRedirect)
		}
	})
	for _, to := range []string{"http://HOST/base/next", "/base/next"} {
		response, err := newClient().Get(p.URL(0) + "?to=" + to)
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, p.URL(0)+"/next", response.Request.URL.String())
	}
}

func TestWhatIsNeverForwarded(t *testing.T) {
	t.Parallel()
	const key = "sk_live_abc"
	var arrived atomic.Int64
	p := start(t, Config{}, func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
	for _, c := range []struct{ path, header, body string }{
		{header: "Bearer " + key},
		{header: "Basic " + base64.StdEncoding.EncodeToString([]byte("rk_live_abc:"))},
		{path: "?key=sk%5Flive%5Fabc"},
		{path: "/" + key},
		{body: `{"key": "` + key + `"}`},
	} {
		request := newRequest(t, http.MethodPost, p.URL(0)+c.path, strings.NewReader(c.body))
		request.Header.Set("Authorization", c.header)
		assert.Equal(t, "hung up", fetch(t, newClient(), request))
	}
	huge := newRequest(t, http.MethodPost, p.URL(0), bytes.NewReader(make([]byte, MaxBody+1)))
	assert.Contains(t, fetch(t, newClient(), huge), "413 anchor's proxy passes at most 32 MiB")
	assert.Zero(t, arrived.Load())
	assert.False(t, HasLiveKey("task_live_view"))
}

func TestNamedHostsLeadToTheirStandInAndOthersAreRefused(t *testing.T) {
	t.Parallel()
	authority, err := NewAuthority([]string{standIn})
	require.NoError(t, err)
	refused := make(chan string, 2)
	p := start(t, Config{Authority: authority, Refused: func(host string) { refused <- host }}, echo)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(authority.PEM))
	client := &http.Client{Transport: &http.Transport{
		Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(p.URL(0)) }, TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	for _, base := range []string{"https://API.invalid", "https://api.invalid:8443", "http://api.invalid", p.URL(0)} {
		assert.Equal(t, "202 POST /base/pay [] [] 5", fetch(t, client, newRequest(t, http.MethodPost, base+"/pay", strings.NewReader("5"))), base)
	}
	assert.Equal(t, "hung up", fetch(t, client, newRequest(t, http.MethodGet, "https://one.invalid", nil)))
	assert.Contains(t, fetch(t, client, newRequest(t, http.MethodGet, "http://two.invalid", nil)), "403")
	assert.Equal(t, []string{"one.invalid", "two.invalid"}, []string{<-refused, <-refused})
}

func TestRealClients(t *testing.T) {
	t.Parallel()
	authority, err := NewAuthority([]string{standIn})
	require.NoError(t, err)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, authority.PEM, 0o600))
	p := start(t, Config{Authority: authority}, echo)
	// Python asks for this strictness by default since 3.13.
	const python = `import ssl, urllib.request as u
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen("https://api.invalid/pay", b"5", context=c).read().decode(), end="")`
	for want, args := range map[string][]string{
		"POST /base/pay [] [] 5":               {"python3", "-c", python},
		"POST /base/a [] [] 5":                 {"curl", "-sS", "-d", "5", "https://api.invalid/a"},
		"POST /base/tunnel [] [] 5":            {"curl", "-sS", "-d", "5", "--proxytunnel", "-x", p.URL(0), "http://api.invalid/tunnel"},
		"POST /base/ [] [chunked] 5":           {"curl", "-sS", "-d", "5", "-H", "Transfer-Encoding: chunked", "-H", "Expect: 100-continue", p.URL(0)},
		"GET /base/ [] [] 1GET /base/ [] [] 0": {"curl", "-sS", "-w", "%{num_connects}", p.URL(0), p.URL(0)},
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := exec.LookPath(args[0]); err != nil {
				dbtest.Unavailable(t, args[0], "it is not on PATH")
			}
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			cmd.Env = append(os.Environ(), "https_proxy="+p.URL(0), "no_proxy=127.0.0.1", "SSL_CERT_FILE="+ca, "CURL_CA_BUNDLE="+ca)
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Equal(t, want, string(output))
		})
	}
}

func callTo(path string) Call {
	return Call{Request: &http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}}}
}

func TestNamesLeaveOutIDs(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"/v1/refunds/re_3Nq8/cancel":                       "/v1/refunds/_/cancel",
		"/api/v2beta1/jobs/17":                             "/api/v2beta1/jobs/_",
		"/users/6f1c2b1e-0d0a-4f7b-9a53-2f3a9d1c7e55/keys": "/users/_/keys",
		"/sendMessage/QZXWKPLMNB/deadbeef":                 "/sendMessage/_/_",
	} {
		assert.Equal(t, "POST "+want, callTo(path).Name())
	}
}

func FuzzName(f *testing.F) {
	f.Add("/v1/a b/*")
	f.Fuzz(func(t *testing.T, path string) {
		name := callTo(path).Name()
		require.LessOrEqual(t, len(name), maxName)
		require.False(t, faults.Step{Name: name + "x"}.Matches(name), "a name is no pattern")
		plan := faults.Plan{{Kind: faults.KillAfter, Step: name}}
		parsed, err := faults.ParsePlan(plan.String())
		require.NoError(t, err)
		require.Equal(t, plan, parsed)
	})
}

// FuzzConnection holds that no bytes from a client stop the proxy from serving the next.
func FuzzConnection(f *testing.F) {
	f.Add("CONNECT api.invalid:443 HTTP/1.1\r\nHost: api.invalid\r\n\r\n\x16\x03\x01")
	f.Add("CONNECT api.invalid:80 HTTP/1.1\r\nHost: api.invalid\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n")
	f.Add("POST http://api.invalid/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nab")
	authority, err := NewAuthority([]string{standIn})
	require.NoError(f, err)
	p, client := start(f, Config{Authority: authority}, echo), newClient()
	f.Fuzz(func(t *testing.T, text string) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL(0), "http://"))
		require.NoError(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, text) // the proxy may hang up first
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		require.Contains(t, fetch(t, client, newRequest(t, http.MethodGet, p.URL(0), nil)), "202")
	})
}
