package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/protocol"
)

func TestTheDemoFailsUnlessTheLedgerAgrees(t *testing.T) {
	applied := protocol.Intent{Status: protocol.StatusApplied}
	ours := cloudsim.Effect{Op: cloud.CreateUser, Target: applied.Key.Marker()}
	one := []cloudsim.Effect{ours}
	assert.NoError(t, agree(one, 1, applied, true))
	for name, err := range map[string]error{
		"no effect":        agree(nil, 1, applied, true),
		"a duplicate":      agree([]cloudsim.Effect{ours, ours}, 1, applied, true),
		"a refused resend": agree(one, 2, applied, true),
		"another's user":   agree([]cloudsim.Effect{{Op: cloud.CreateUser, Target: "other"}}, 1, applied, true),
		"not recorded":     agree(one, 1, protocol.Intent{Status: protocol.StatusPending}, true),
		"a lost password":  agree(one, 1, applied, false),
	} {
		assert.ErrorIs(t, err, ErrDisagrees, name)
	}
}
