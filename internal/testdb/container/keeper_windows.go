package container

import "syscall"

// detached keeps a Ctrl-C from the keeper.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
