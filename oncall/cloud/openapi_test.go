package cloud_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
)

func TestClientAndStandInAgreeWithTheOpenAPIFile(t *testing.T) {
	path := os.Getenv("ANCHOR_TEST_CLOUD_OPENAPI")
	if path == "" {
		dbtest.Unavailable(t, "cloud-openapi", "set ANCHOR_TEST_CLOUD_OPENAPI to a copy of the Cloud API's OpenAPI file")
	}
	spec, err := openapi3.NewLoader().LoadFromFile(path)
	require.NoError(t, err)
	spec.Servers = nil
	// A misspelt optional field would otherwise pass.
	for _, schema := range spec.Components.Schemas {
		if len(schema.Value.Properties) > 0 && schema.Value.AdditionalProperties.Schema == nil {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	router, err := legacy.NewRouter(spec, openapi3.DisableExamplesValidation())
	require.NoError(t, err)

	var (
		mu         sync.Mutex
		operations = map[string]bool{}
		sim        = cloudsim.New(cloudsim.Options{PageSize: 2})
	)
	exercise(t, sim, rig.API(t, rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		input, err := validRequest(router, r)
		if !assert.NoError(t, err, "%s %s", r.Method, r.URL) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		operations[input.Route.Operation.OperationID] = true
		reply := httptest.NewRecorder()
		sim.ServeHTTP(reply, r)
		assert.NoError(t, openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: reply.Code, Header: reply.Header(),
			Body: io.NopCloser(bytes.NewReader(reply.Body.Bytes())), Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}))
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}))))
	assert.Len(t, operations, 8)

	wrong := httptest.NewRequest(http.MethodPost, "/api/v1/clusters/c/sql-users", strings.NewReader(`{"name": "u"}`))
	wrong.Header.Set("Content-Type", "application/json")
	_, err = validRequest(router, wrong)
	assert.ErrorContains(t, err, "password", "the validator can fail")
}

func validRequest(router routers.Router, r *http.Request) (*openapi3filter.RequestValidationInput, error) {
	route, params, err := router.FindRoute(r)
	if err != nil {
		return nil, err
	}
	for name := range r.URL.Query() {
		if route.Operation.Parameters.GetByInAndName("query", name) == nil {
			return nil, errors.New("there is no parameter " + name)
		}
	}
	input := &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
	return input, openapi3filter.ValidateRequest(r.Context(), input)
}
