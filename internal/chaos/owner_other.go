//go:build !unix

package chaos

import "io/fs"

func keepOwner(string, fs.FileInfo) {}
