//go:build unix

package chaos

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives the path the user and group that it had.
func keepOwner(path string, was fs.FileInfo) {
	if stat, ok := was.Sys().(*syscall.Stat_t); ok {
		_ = os.Lchown(path, int(stat.Uid), int(stat.Gid)) // only root may give a file away, and its content matters more
	}
}
