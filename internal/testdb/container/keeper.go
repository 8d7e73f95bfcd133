package container

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// A keeper is this same program, started again with keeperVariable set to a
// container's name. Its input closes when its parent ends, even by SIGKILL or at
// the end of a test binary, and then it removes the container.
const keeperVariable = "ANCHOR_CONTAINER_KEEPER"

// This is an init function because a test binary may have no TestMain to call it from.
func init() {
	if name := os.Getenv(keeperVariable); name != "" {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(cleanUp(name))
	}
}

func cleanUp(name string) (exitCode int) {
	provider, err := connect()
	if err != nil {
		return 1
	}
	_ = remove(provider.Client(), name)
	// The parent may have died while Docker was still creating the container.
	time.Sleep(2 * time.Second)
	if remove(provider.Client(), name) != nil {
		return 1
	}
	return 0
}

type keeper struct{ cmd *exec.Cmd }

func startKeeper(name string) (*keeper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.SysProcAttr = append(cmd.Environ(), keeperVariable+"="+name), detached()
	// cmd holds the pipe open until it is waited for.
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that removes the container: %w", err)
	}
	return &keeper{cmd}, nil
}

// dismiss ends a keeper that has nothing left to do.
func (k *keeper) dismiss() {
	_ = k.cmd.Process.Kill()
	_ = k.cmd.Wait()
}
