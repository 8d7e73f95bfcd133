//go:build unix

package container

import "syscall"

// detached keeps a signal to the parent's terminal or group from the keeper.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
