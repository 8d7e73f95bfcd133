// Package release says which build of Anchor is running.
package release

import "runtime/debug"

// Version is what the go command stamped: a tag, or a version made from the commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
