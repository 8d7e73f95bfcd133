package process

import (
	"bytes"
	"os"
	"strconv"
)

// signalTagged signals each process that began after leader and has tag in its
// environment, and returns how many there were.
func signalTagged(leader int, tag string, s signal) (found int) {
	newest := newestPID()
	if newest == leader {
		return 0
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return 0
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		// Ids grow until they wrap around.
		pid, err := strconv.Atoi(name)
		if err != nil || pid == leader || pid < leader && (newest > leader || pid > newest) {
			continue
		}
		if env, _ := os.ReadFile("/proc/" + name + "/environ"); bytes.Contains(env, []byte(tag)) {
			found++
			if descendant, err := os.FindProcess(pid); err == nil {
				_ = descendant.Signal(s) // it may have ended since
				_ = descendant.Release()
			}
		}
	}
	return found
}

// newestPID returns the id that the kernel gave out last, or 0.
func newestPID() int {
	load, _ := os.ReadFile("/proc/loadavg")
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(load[bytes.LastIndexByte(load, ' ')+1:])))
	return pid
}
