//go:build linux && (amd64 || arm64)

package tracer

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// guard is a piece of a seccomp filter that lets a call by, or else runs on into what follows.
type guard []unix.SockFilter

const allBits = 0xffffffff

// Offsets in struct seccomp_data.
const (
	numberAt    = 0
	archAt      = 4
	addressAt   = 8
	argumentsAt = 16
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// low loads the lower half of an argument.
func low(arg uint32) unix.SockFilter { return load(argumentsAt + 8*arg) }

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

var (
	allow = verdict(unix.SECCOMP_RET_ALLOW)
	trace = verdict(unix.SECCOMP_RET_TRACE)

	unmarked = guard{low(5), jump(unix.BPF_JEQ, mark, 0, 1), allow}
)

func anyBit(arg, bits uint32) guard { return guard{low(arg), jump(unix.BPF_JSET, bits, 1, 0), allow} }

func noBit(arg, bits uint32) guard { return guard{low(arg), jump(unix.BPF_JSET, bits, 0, 1), allow} }

func positive(arg uint32) guard { return slices.Concat(anyBit(arg, allBits), noBit(arg, 1<<31)) }

func notNull(arg uint32) guard {
	return guard{low(arg), jump(unix.BPF_JSET, allBits, 3, 0), load(argumentsAt + 8*arg + 4), jump(unix.BPF_JSET, allBits, 1, 0), allow}
}

func oneOf(arg, mask uint32, values ...uint32) guard {
	g := guard{low(arg), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}
	for i, value := range values {
		g = append(g, jump(unix.BPF_JEQ, value, len(values)-i, 0))
	}
	return append(g, allow)
}

func buildFilter(rules map[uint64]rule, worker bool) []unix.SockFilter {
	foreign := allow
	if worker {
		foreign = trace
	}
	filter := []unix.SockFilter{
		load(archAt), jump(unix.BPF_JEQ, auditArch, 1, 0), foreign,
		load(numberAt), jump(unix.BPF_JGE, x32Calls, 0, 1), foreign,
		// A ring would do its work unseen. Programs fall back on ordinary calls, as on an older kernel.
		jump(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
	}
	for _, nr := range slices.Sorted(maps.Keys(rules)) {
		if r := rules[nr]; !r.onDemand && (worker || !r.workersOnly) {
			body := append(slices.Concat(r.guards...), trace)
			filter = append(filter, jump(unix.BPF_JEQ, uint32(nr), 0, len(body)))
			filter = append(filter, body...)
		}
	}
	return append(filter, allow)
}

var (
	workerFilter = sync.OnceValue(func() []byte { return encode(buildFilter(rules, true)) })
	clockFilter  = sync.OnceValue(func() []byte { return encode(buildFilter(rules, false)) })
)

// napFilter goes before another filter, and lets the sleeps of some code by.
func napFilter(code span) []byte {
	return encode([]unix.SockFilter{
		load(numberAt), jump(unix.BPF_JEQ, unix.SYS_NANOSLEEP, 0, 6),
		load(addressAt + 4), jump(unix.BPF_JEQ, 0, 0, 4),
		load(addressAt), jump(unix.BPF_JGE, uint32(code.start), 0, 2), jump(unix.BPF_JGE, uint32(code.end), 1, 0),
		allow,
	})
}

// readFilter is added to a process once its reads matter, which for most they never do.
func readFilter() []byte {
	var numbers []uint32
	for nr, r := range rules {
		if r.onDemand {
			numbers = append(numbers, uint32(nr))
		}
	}
	filter := []unix.SockFilter{load(numberAt)}
	for i, nr := range numbers {
		filter = append(filter, jump(unix.BPF_JEQ, nr, len(numbers)-i, 0))
	}
	return encode(append(filter, allow, trace))
}

// addFilter has the thread put a filter on its process, by way of memory at the address.
func (th *thread) addFilter(filter []byte, address uint64, after func()) {
	const headerSize, instructionSize = 16, 8
	// Without SPEC_ALLOW, older kernels slow a filtered process down with mitigations meant for sandboxes.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	header := encode([]uint64{uint64(len(filter) / instructionSize), address + headerSize})
	_ = th.proc.write(address, append(header, filter...)) // the call then fails
	th.detour(call{unix.SYS_SECCOMP, arguments{unix.SECCOMP_SET_MODE_FILTER, flags, address}}, func(result int64) {
		if result < 0 {
			th.giveUp(fmt.Errorf("%s cannot take a seccomp filter: %w", th.link("exe"), unix.Errno(-result)))
		}
		if after != nil {
			after()
		}
	})
}

// installFilter comes at a command's first system call, when its stack has room.
func (th *thread) installFilter() {
	const belowStack = 8 << 10
	f, filter := th.proc.family, clockFilter
	if f.gate != nil {
		filter = workerFilter
	}
	if signalsShowCalls && !f.probe {
		f.naps = napsOf(th.path("exe"))
	}
	r := th.registers()
	th.addFilter(append(napFilter(f.naps), filter()...), (r.stack()-belowStack)&^15, func() {
		if f.probe {
			f.kill()
		}
	})
}

// trapReads reports true if the thread has gone to add the read filter, and will come to its call again.
func (th *thread) trapReads() bool {
	p := th.proc
	if p.readsTrapped || p.stubs == 0 {
		return false
	}
	p.readsTrapped = true
	th.addFilter(readFilter(), p.stubs+readFilterAt, nil)
	return true
}
