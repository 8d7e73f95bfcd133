//go:build mutation

package mutation_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/mutation"
)

func TestGuards(t *testing.T) { project.Check(t, guards()...) }

func TestGremlins(t *testing.T) {
	for _, pkg := range []struct {
		name, dir string
		excuses   []mutation.Excuse
	}{
		{"checker", "scenarios/check", checkerSurvivors},
		{"protocol", "protocol", protocolSurvivors},
		{"payments", "payments", paymentsSurvivors},
	} {
		t.Run(pkg.name, func(t *testing.T) {
			score, err := mutation.Gremlins(t.Context(), "..", pkg.dir)
			require.NoError(t, err)
			t.Log(score)
			if err := score.Gate(95, pkg.excuses...); err != nil {
				t.Error(err)
			}
		})
	}
}
