package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

func TestMain(m *testing.M) {
	if os.Getenv(databaseVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestItPrintsWhatTheGuideShows(t *testing.T) {
	var out strings.Builder
	require.NoError(t, demonstrate(t.Context(), &out))
	assert.Equal(t, guidetest.Blocks(t, "docs/payments.md", "text")[0], out.String())
}
