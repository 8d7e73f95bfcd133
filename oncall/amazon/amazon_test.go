package amazon_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/amazon"
	"github.com/anchor-harness/anchor/oncall/amazon/amazontest"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
)

// config is built by hand, so that no chain of credentials exists.
func config(t *testing.T, handler http.HandlerFunc) aws.Config {
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "")
	return aws.Config{Region: "us-east-1", BaseEndpoint: new(rig.Serve(t, handler)), Credentials: credentials.NewStaticCredentialsProvider("id", "secret", "")}
}

func TestTitan(t *testing.T) {
	titan := amazon.NewTitan(config(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/model/amazon.titan-embed-text-v2%3A0/invoke", r.URL.EscapedPath())
		assert.Contains(t, r.Header.Get("Authorization"), "/us-east-1/bedrock/aws4_request")
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case `{"inputText":"disk full","dimensions":1024,"normalize":true}`:
			fmt.Fprint(w, `{"embedding": [`+strings.Repeat("0,", 1023)+`1], "inputTextTokenCount": 2}`)
		case `{"inputText":"short","dimensions":1024,"normalize":true}`:
			fmt.Fprint(w, `{"embedding": [1]}`)
		default:
			w.Header().Set("X-Amzn-ErrorType", "AccessDeniedException")
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"message": "no access to the model"}`)
		}
	}))
	vector, err := titan.Embed(t.Context(), "disk full")
	require.NoError(t, err)
	assert.EqualValues(t, 1, vector[1023])
	_, err = titan.Embed(t.Context(), "short")
	assert.ErrorContains(t, err, "1 dimensions")
	_, err = titan.Embed(t.Context(), "denied")
	assert.ErrorContains(t, err, "no access to the model")
}

func TestSecretsManagerKeepsTheFirstPassword(t *testing.T) {
	var secrets amazontest.Secrets
	cfg := config(t, secrets.ServeHTTP)
	for _, offered := range []cloud.Secret{"the-first-password", "a-later-password"} {
		kept, err := amazon.NewPasswords(cfg, "users/").Keep(t.Context(), "u", offered)
		require.NoError(t, err)
		assert.Equal(t, "the-first-password", string(kept))
	}
	_, err := amazon.ReadSettings(t.Context(), cfg, "users/u")
	assert.EqualError(t, err, "the secret users/u is not a JSON object of strings")
}
