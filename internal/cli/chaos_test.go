package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/chaosconfig"
	"github.com/anchor-harness/anchor/scenarios/report"
)

func TestProgressHasABarAndAnEstimate(t *testing.T) {
	assert.Equal(t, "[------------------------] 1 of 44 runs", progressLine(1, 1, 44, 0))
	assert.Equal(t, "[######------------------] 11 of 44 runs with 2 faults, about 33s left", progressLine(2, 11, 44, 10*time.Second))
}

func TestSharesThatAreJudgedDifferentlyAreOfDifferentSearches(t *testing.T) {
	nameOf := func(config string) (name string) {
		f := newChaosFlags(chaosconfig.Defaults())
		f.file = filepath.Join(t.TempDir(), "anchor.toml")
		require.NoError(t, os.WriteFile(f.file, []byte(config), 0o600))
		inv := &invocation{stderr: io.Discard}
		_, err := inv.chaos(t.Context(), runFlags{}, f, []string{"true"}, func(_ context.Context, o chaos.Options) ([]report.Result, error) {
			name = o.Shard.Search
			return nil, nil
		})
		require.NoError(t, err)
		return name
	}
	for _, config := range []string{
		`provider.kind = "keyed"`, `provider.lag = "1m"`, `jobs.a = 2`, `restarts = 17`, `recover_within = "17s"`, `max_escalations = 0`,
		`accept = [{violation = "duplicate", reason = "known"}]`,
	} {
		assert.NotEqual(t, nameOf(""), nameOf(config), config)
		assert.Equal(t, nameOf(config), nameOf(config+"\nparallel = 3"), config)
	}
}
