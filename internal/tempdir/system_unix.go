//go:build unix

package tempdir

import (
	"io/fs"
	"os"
	"syscall"
)

// ownedByUser keeps a sweep from believing what another user has put in a shared folder.
func ownedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
