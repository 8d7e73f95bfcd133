package embedder_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/embedder"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

func TestOpenAI(t *testing.T) {
	vector := func(n int) string {
		return `{"data": [{"index": 0, "embedding": [` + strings.Repeat("0,", n-1) + `0.5]}]}`
	}
	embed := func(status int, reply string) (protocol.Vector, error) {
		url := rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			assert.Equal(t, "POST /v1/embeddings Bearer the-key", r.Method+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
			assert.JSONEq(t, `{"model": "bge-m3", "input": "disk full", "dimensions": 1024, "encoding_format": "float"}`, string(body))
			w.WriteHeader(status)
			fmt.Fprint(w, reply)
		}))
		e, err := embedder.NewOpenAI(url+"/v1/", "bge-m3", "the-key")
		require.NoError(t, err)
		assert.Equal(t, "openai:bge-m3", e.Model())
		return e.Embed(t.Context(), "disk full")
	}
	got, err := embed(http.StatusOK, vector(1024))
	require.NoError(t, err)
	assert.EqualValues(t, 0.5, got[1023])

	_, err = embed(http.StatusOK, vector(768))
	assert.ErrorContains(t, err, "768 dimensions")
	_, err = embed(http.StatusOK, `{"data": []}`)
	assert.ErrorContains(t, err, "0 vectors")
	_, err = embed(http.StatusUnauthorized, `{"error": {"message": "Incorrect API key: the-key"}}`)
	assert.EqualError(t, err, "the embedder answered 401: Incorrect API key: [redacted]")
	_, err = embedder.NewOpenAI("http://embedder.invalid/v1", "m", "the-key")
	assert.ErrorContains(t, err, "unencrypted")
}
