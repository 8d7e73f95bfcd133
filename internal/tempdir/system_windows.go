package tempdir

import "io/fs"

// ownedByUser is true because Windows gives each user a temporary folder of their own.
func ownedByUser(fs.FileInfo) bool { return true }
