//go:build unix

package main

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/amazon/amazontest"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
)

const scheduled = `{"version": "0", "id": "1", "detail-type": "Scheduled Event", "source": "aws.events", "time": "2026-01-31T09:30:00Z", "detail": {}}`

// function is one instance of the program, behind a runtime API of its own.
type function struct {
	child
	events, results chan string
}

// deploy returns a way to start instances that share a database and Secrets Manager.
func deploy(t *testing.T, sim *cloudsim.Cloud) (*amazontest.Secrets, func() *function) {
	db := dbtest.Scratch(t, dbtest.Postgres(t))
	workplace(t, sim, "")
	t.Setenv(envPrefix+"DB", db)
	secrets := &amazontest.Secrets{}
	settings, err := json.Marshal(map[string]string{
		envPrefix + "DB": db, envPrefix + "CLOUD_KEY": cloudsim.Key, envPrefix + "TOKEN": token, envPrefix + "WEBHOOK_TOKEN": webhookToken,
	})
	require.NoError(t, err)
	secrets.Store("settings", string(settings))
	env := []string{
		"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=" + listen(t, secrets),
		envPrefix + "SETTINGS_SECRET=settings", envPrefix + "PASSWORD_SECRETS=users/",
		envPrefix + "PASSWORD_DIR=", envPrefix + "DB=", envPrefix + "CLOUD_KEY=", envPrefix + "TOKEN=", envPrefix + "WEBHOOK_TOKEN=",
	}
	return secrets, func() *function {
		f := &function{events: make(chan string, 1), results: make(chan string, 1)}
		f.child = start(t, append([]string{"AWS_LAMBDA_RUNTIME_API=" + strings.TrimPrefix(listen(t, f.runtimeAPI()), "http://")}, env...), self(t))
		return f
	}
}

func (f *function) runtimeAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case event := <-f.events:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "1")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(patience).UnixMilli(), 10))
			_, _ = io.WriteString(w, event)
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/1/{ending}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.results <- r.PathValue("ending") + " " + string(body)
		w.WriteHeader(http.StatusAccepted)
	})
	return mux
}

func (f *function) send(event string) {
	require.NoError(f.t, f.Thaw())
	f.events <- event
}

// result waits for the invocation to end, and then freezes the process, as Lambda does.
func (f *function) result() string {
	select {
	case result := <-f.results:
		require.NoError(f.t, f.Freeze())
		return result
	case <-time.After(patience):
		require.FailNow(f.t, "the invocation did not end")
		return ""
	}
}

func (f *function) invoke(event string) string {
	f.send(event)
	return f.result()
}

func urlEvent(t *testing.T, route, body string, cookies ...string) string {
	event := events.LambdaFunctionURLRequest{
		Version: "2.0", Cookies: cookies, Body: base64.StdEncoding.EncodeToString([]byte(body)), IsBase64Encoded: true,
		Headers: map[string]string{"authorization": "Bearer " + webhookToken, "content-type": "application/x-www-form-urlencoded"},
	}
	event.RequestContext.DomainName = "function.invalid"
	event.RequestContext.HTTP.Method, event.RawPath, _ = strings.Cut(route, " ")
	text, err := json.Marshal(event)
	require.NoError(t, err)
	return string(text)
}

func urlReply(t *testing.T, result string) (reply events.LambdaFunctionURLResponse) {
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(result, "response ")), &reply), result)
	body, err := base64.StdEncoding.DecodeString(reply.Body)
	require.NoError(t, err)
	reply.Body = string(body)
	return reply
}

func TestLambdaActsInsideTheInvocationAndOnceForADuplicate(t *testing.T) {
	sim := cloudsim.New(cloudsim.Options{RepeatNames: true})
	secrets, instance := deploy(t, sim)
	first, second := instance(), instance()
	webhook := urlEvent(t, "POST /alerts", lockedOut)
	for _, f := range []*function{first, first, second} {
		assert.Equal(t, http.StatusOK, urlReply(t, f.invoke(webhook)).StatusCode)
		assert.Equal(t, oncall.StateDone, incidents(t)[0].State, "the process is frozen by now")
		assert.Equal(t, "response null", f.invoke(scheduled))
	}
	require.Len(t, sim.Effects(), 1)
	user := sim.Effects()[0].Target
	password, _ := secrets.Load("users/" + user)
	assert.Equal(t, string(sim.Password(user)), password)
	assert.NotContains(t, first.output(), password)

	signedIn := urlReply(t, first.invoke(urlEvent(t, "POST /login", "name=a&token="+token)))
	require.Len(t, signedIn.Cookies, 1)
	assert.Contains(t, signedIn.Cookies[0], "Secure")
	cookie, _, _ := strings.Cut(signedIn.Cookies[0], ";")
	page := urlReply(t, second.invoke(urlEvent(t, "GET /agents", "", "other=1", cookie)))
	assert.Contains(t, page.Body, "badge present", "one instance knows another's session")
	assert.Equal(t, "text/html; charset=utf-8", page.Headers["Content-Type"])
	assert.Contains(t, second.invoke(`{"Records": []}`), "error ")
}

func TestLambdaFrozenMidActionIsFinishedByTheSweep(t *testing.T) {
	applied, frozen := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(applied)
		select {
		case <-frozen:
		case <-t.Context().Done():
		}
	})
	sim := cloudsim.New(cloudsim.Options{RepeatNames: true, After: func(cloud.Change) { hold() }})
	_, instance := deploy(t, sim)
	first, second := instance(), instance()
	first.send(urlEvent(t, "POST /alerts", lockedOut))
	select {
	case <-applied:
	case <-time.After(patience):
		require.FailNow(t, "the function did not act")
	}
	require.NoError(t, first.Freeze())
	close(frozen)
	assert.Equal(t, oncall.StateActing, incidents(t)[0].State)

	assert.Equal(t, "response null", second.invoke(scheduled))
	assert.Equal(t, oncall.StateDone, incidents(t)[0].State)
	require.NoError(t, first.Thaw())
	assert.Equal(t, http.StatusOK, urlReply(t, first.result()).StatusCode)
	assert.Len(t, sim.Effects(), 1)
	assert.Contains(t, urlReply(t, second.invoke(urlEvent(t, "GET /metrics", ""))).Body, "\nanchor_oncall_escalations 0\n",
		"the late reply is the effect that the sweep found, not a second one")
}
