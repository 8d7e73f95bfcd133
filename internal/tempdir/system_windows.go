package tempdir

import (
	"io/fs"
	"os"
	"syscall"
)

// ownedByUser is true because Windows gives each user a temporary folder of their own.
func ownedByUser(fs.FileInfo) bool { return true }

// tryLock opens an existing file that nobody else may open until it is closed, or fails at once.
func tryLock(path string) (*os.File, error) {
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	const unshared = 0
	handle, err := syscall.CreateFile(name, syscall.GENERIC_READ, unshared, nil, syscall.OPEN_EXISTING, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}
