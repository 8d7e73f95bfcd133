//go:build linux && (amd64 || arm64)

package tracer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is a system call's number and arguments.
type call struct {
	nr   uint64
	args [6]uint64
}

// syscallInfo is the kernel's struct ptrace_syscall_info. At an exit, nr holds the result.
type syscallInfo struct {
	op     uint8
	arch   uint32
	ip, sp uint64
	call
}

// noCall is the number that the kernel shows for a thread that is in none.
const noCall = ^uint64(0)

// x32Calls is where the numbers of the x32 ABI begin.
const x32Calls = 0x40000000

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return nil
}

func ptraceWith(request, tid int, addr uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, uintptr(data), 0, 0); errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return nil
}

func (th *thread) syscallInfo() (info syscallInfo, err error) {
	err = ptraceWith(unix.PTRACE_GET_SYSCALL_INFO, th.tid, unsafe.Sizeof(info), unsafe.Pointer(&info))
	return info, err
}

// Requests to a stopped thread fail only if it has been killed, and wait4 then reports that. So these return no error.

func transferRegisters[T any](request int, th *thread, set uintptr, value *T) {
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(value)), Len: uint64(unsafe.Sizeof(*value))}
	_ = ptraceWith(request, th.tid, set, unsafe.Pointer(&vector))
}

func (th *thread) registers() (r registers) {
	transferRegisters(unix.PTRACE_GETREGSET, th, unix.NT_PRSTATUS, &r)
	return r
}

func (th *thread) setRegisters(r registers) {
	transferRegisters(unix.PTRACE_SETREGSET, th, unix.NT_PRSTATUS, &r)
}

func (th *thread) interrupt() { _ = ptrace(unix.PTRACE_INTERRUPT, th.tid, 0) }

// alive reports whether a stopped thread has not been killed since it stopped.
func (th *thread) alive() bool {
	_, err := unix.PtraceGetEventMsg(th.tid)
	return err == nil
}

// listen leaves a thread stopped until SIGCONT.
func (th *thread) listen() {
	th.alive() // any request waits for the thread to leave its CPU, after which the count stands
	th.listening, th.seen = true, th.status()
	_ = ptrace(unix.PTRACE_LISTEN, th.tid, 0)
}

// setResult changes what a call returns, at its exit.
func (th *thread) setResult(result int64) {
	r := th.registers()
	r.setResult(result)
	th.setRegisters(r)
}

// skip has a call return the result without being made, at its entry.
func (th *thread) skip(result int64) {
	r := th.registers()
	r.setResult(result)
	th.setCall(r, noCall)
}

func failure(errno unix.Errno) int64 { return -int64(errno) }

// substitute makes another call in place of the one at whose entry the thread is. Then after gets
// its result, and the registers as they were, which it may change before they are put back.
func (th *thread) substitute(other call, after func(r *registers, result int64)) {
	before := th.registers()
	r := before
	r.setArguments(other.args)
	th.setCall(r, other.nr)
	th.onExit = func(result int64) {
		after(&before, result)
		th.setRegisters(before)
	}
}

// detour makes another call first. The thread then comes to its own call anew.
func (th *thread) detour(other call, after func(result int64)) {
	own := th.call.nr
	th.substitute(other, func(r *registers, result int64) {
		r.repeatCall(own)
		if after != nil {
			after(result)
		}
	})
}

func (p *proc) openMemory() (err error) {
	p.closeMemory()
	p.memory, err = unix.Open(fmt.Sprintf("/proc/%d/mem", p.pid), unix.O_RDWR|unix.O_CLOEXEC, 0)
	return os.NewSyscallError("opening its memory", err)
}

func (p *proc) closeMemory() {
	if p.memory >= 0 {
		unix.Close(p.memory)
		p.memory = -1
	}
}

// read returns up to size bytes of the process's memory: fewer if the address is bad.
func (p *proc) read(address, size uint64) []byte {
	data := make([]byte, size)
	n, _ := unix.Pread(p.memory, data, int64(address))
	return data[:max(n, 0)]
}

// write changes the process's memory, even where the process itself may not.
func (p *proc) write(address uint64, data []byte) error {
	_, err := unix.Pwrite(p.memory, data, int64(address))
	return os.NewSyscallError("writing to its memory", err)
}

// words reads a structure of 64-bit fields, or returns nil if the address is bad.
func (p *proc) words(address uint64, count int) []int64 {
	words := make([]int64, count)
	if _, err := binary.Decode(p.read(address, 8*uint64(count)), binary.NativeEndian, words); err != nil {
		return nil
	}
	return words
}

// setWords writes such a structure, unless the address is null, and reports false if it is bad.
func (p *proc) setWords(address uint64, words ...int64) bool {
	return address == 0 || p.write(address, encode(words)) == nil
}

func encode[T any](values []T) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, values) // all have a fixed size
	return data
}

// text reads a C string.
func (p *proc) text(address uint64) string {
	for _, size := range []uint64{256, unix.PathMax} {
		if text, _, ended := bytes.Cut(p.read(address, size), []byte{0}); ended {
			return string(text)
		}
	}
	return ""
}
