//go:build unix

package cloud_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
)

func TestCCloudIsNeverGivenAPassword(t *testing.T) {
	program := filepath.Join(t.TempDir(), "ccloud")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho \"$@\" >>\"$0.log\"\n"), 0o700))
	sim := cloudsim.New(cloudsim.Options{})
	api, err := cloud.NewAPI(cloud.APIConfig{URL: rig.Serve(t, sim), Key: cloudsim.Key})
	require.NoError(t, err)
	for want, users := range map[string]*cloud.API{"replied": api, "rejected": nil} {
		cli, err := cloud.NewCLI(program, 1000, users)
		require.NoError(t, err)
		assert.Equal(t, want, ending(cli.Apply(t.Context(), createUser)))
		require.NoError(t, cli.Apply(t.Context(), cloud.Change{Op: cloud.DeleteUser, Cluster: rig.Orders, Name: "u"}))
	}
	assert.Equal(t, password, string(sim.Password("u")))
	arguments, err := os.ReadFile(program + ".log")
	require.NoError(t, err)
	assert.Contains(t, string(arguments), "cluster user delete")
	assert.NotContains(t, string(arguments), password)
}
