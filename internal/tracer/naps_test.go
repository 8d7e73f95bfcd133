//go:build linux && (amd64 || arm64)

package tracer

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNapsAreFoundInGoProgramsOnly(t *testing.T) {
	naps := napsOf("/proc/self/exe")
	for _, address := range []uint64{naps.start, (naps.start + naps.end) / 2} {
		assert.Equal(t, "runtime.usleep", runtime.FuncForPC(uintptr(address)).Name())
	}
	for _, path := range []string{"/bin/sh", "/dev/null", "/missing"} {
		assert.Zero(t, napsOf(path), path)
	}
}
