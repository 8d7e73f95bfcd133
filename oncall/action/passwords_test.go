package action_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

func TestRacingAttemptsAgreeOnOnePrivatePassword(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	kept := make([]cloud.Secret, 8)
	var racers sync.WaitGroup
	for i := range kept {
		racers.Go(func() {
			var err error
			kept[i], err = action.PasswordDir(dir).Keep(t.Context(), "u", cloud.Secret(fmt.Sprint("long-enough-", i)))
			assert.NoError(t, err)
		})
	}
	racers.Wait()
	stored, err := os.ReadFile(filepath.Join(dir, "u"))
	require.NoError(t, err)
	for _, password := range kept {
		assert.Equal(t, string(stored), string(password)+"\n")
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1, "no draft is left")
	if info, err := files[0].Info(); assert.NoError(t, err) && runtime.GOOS != "windows" {
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}
	_, err = action.PasswordDir(dir).Keep(t.Context(), "../u", "long-enough-0")
	assert.ErrorContains(t, err, "not a SQL user's name")
}

func TestAPasswordCommandMustKeepTheFirstPassword(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		dbtest.Unavailable(t, "sh", "it is not on the PATH")
	}
	keep := func(script string, password cloud.Secret) (cloud.Secret, error) {
		return action.PasswordCommand{"sh", "-c", script, "sh"}.Keep(t.Context(), "u", password)
	}
	t.Chdir(t.TempDir())
	for _, offered := range []cloud.Secret{"the-first-password", "a-later-password"} {
		kept, err := keep(`[ -e "$1" ] || cat >"$1"; cat "$1"`, offered)
		require.NoError(t, err)
		assert.Equal(t, "the-first-password", string(kept))
	}
	for script, want := range map[string]string{
		`tee "$1"`:            "must keep and print the first password",
		`cat >/dev/null`:      "not one word",
		`cat >&2; exit 7`:     "exit status 7",
		`echo saved "$(cat)"`: "not one word",
	} {
		_, err := keep(script, "the-offered-password")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "the-offered-password")
	}
}

func TestNoUserIsCreatedUnlessItsPasswordIsKept(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(blocked, nil, 0o600))
	sim := cloudsim.New(cloudsim.Options{})
	create := action.New(cloud.CreateUser, action.Config{Backend: rig.API(t, rig.Serve(t, sim)), Passwords: action.PasswordDir(blocked)})
	_, err := create.Execute(t.Context(), protocol.Call[action.Request]{Request: request, Marker: "u"})
	var refusal *protocol.Refusal
	require.ErrorAs(t, err, &refusal)
	assert.True(t, refusal.Temporary)
	assert.Empty(t, sim.Effects())
}
