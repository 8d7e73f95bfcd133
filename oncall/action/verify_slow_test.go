//go:build slow

package action_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
)

func TestEachActionPassesTheVerifierKitThroughTheCLI(t *testing.T) {
	for _, op := range action.Ops() {
		t.Run(string(op), func(t *testing.T) { require.NoError(t, check(t, op, bounds, rig.CLI).Err()) })
	}
}
