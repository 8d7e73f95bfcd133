package tracer

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// stubEntries gives the place in clockStubs of each function of the vDSO that it stands in for.
var stubEntries = map[string]uint64{"__kernel_clock_gettime": 0, "__kernel_gettimeofday": 128}

type registers unix.PtraceRegs

func (r *registers) stack() uint64 { return r.Sp }

func (r *registers) setResult(result int64) { r.Regs[0] = uint64(result) }

func (r *registers) setArguments(a [6]uint64) { copy(r.Regs[:], a[:]) }

// signalsShowCalls is false, since the kernel has prepared the call's restart by then. So every wait is watched.
const signalsShowCalls = false

// latestCall returns no call, for the same reason.
func (*registers) latestCall() (call, int64) { return call{nr: noCall}, 0 }

// repeatCall steps back over the instruction that made the call.
func (r *registers) repeatCall(nr uint64) {
	r.Pc -= 4
	r.Regs[8] = nr
}

// setCall sets the registers and the number of the call, at its entry.
func (th *thread) setCall(r registers, nr uint64) {
	const ntARMSystemCall = 0x404
	th.setRegisters(r)
	number := int32(nr)
	transferRegisters(unix.PTRACE_SETREGSET, th, ntARMSystemCall, &number)
}

func isFork(nr uint64) bool { return nr == unix.SYS_CLONE || nr == unix.SYS_CLONE3 }

func olderRules() map[uint64]rule { return nil }
