package action

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/oncall/cloud"
)

// minPassword is the shortest that the cloud accepts.
const minPassword = 12

// Passwords is where the passwords of new users go.
type Passwords interface {
	// Keep durably stores the password unless the user already has one, and returns
	// the one that is stored. So whichever attempt creates the user, it has that password.
	Keep(ctx context.Context, user string, password cloud.Secret) (cloud.Secret, error)
}

func newPassword() cloud.Secret { return cloud.Secret(rand.Text()) }

func storedPassword(raw []byte) (cloud.Secret, error) {
	password := strings.TrimSpace(string(raw))
	if len(password) < minPassword || strings.ContainsAny(password, " \t\r\n") {
		return "", fmt.Errorf("what is stored is not one word of at least %d characters", minPassword)
	}
	return cloud.Secret(password), nil
}

// PasswordDir keeps each password in a file that is named after its user, and
// that only the owner can read.
type PasswordDir string

// Keep implements [Passwords].
func (dir PasswordDir) Keep(_ context.Context, user string, password cloud.Secret) (cloud.Secret, error) {
	if !userName.MatchString(user) {
		return "", fmt.Errorf("%q is not a SQL user's name", user)
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(string(dir), ".draft-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(string(password) + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	// Unlike a rename, a link never replaces what another attempt has stored.
	path := filepath.Join(string(dir), user)
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := syncDir(string(dir)); err != nil {
		return "", err
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return storedPassword(stored)
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// PasswordCommand is a program and its arguments, run without a shell. It gets the
// user's name as one more argument and a password on standard input. It must store
// that password unless the user has one, and print the one that is stored.
type PasswordCommand []string

// Keep implements [Passwords]. It offers a second password too, to catch a
// command that overwrites or only echoes before any user depends on it.
func (command PasswordCommand) Keep(ctx context.Context, user string, password cloud.Secret) (cloud.Secret, error) {
	first, err := command.offer(ctx, user, password)
	if err != nil {
		return "", err
	}
	second, err := command.offer(ctx, user, newPassword())
	if err == nil && first != second {
		return "", fmt.Errorf("%s must keep and print the first password that it is given for a user", command[0])
	}
	return second, err
}

func (command PasswordCommand) offer(ctx context.Context, user string, password cloud.Secret) (cloud.Secret, error) {
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{user})...)
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(string(password)+"\n"), time.Second
	// What it prints is never quoted: that may be a stored password, which is not known here.
	out, err := cmd.Output()
	if err == nil {
		password, err = storedPassword(out)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", command[0], err)
	}
	return password, nil
}
