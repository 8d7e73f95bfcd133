//go:build linux && (amd64 || arm64)

package tracer

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// procFile is a file or directory under /proc that is kept open, because it is read often.
type procFile struct {
	fd   int
	open bool
}

// descriptor returns -1 if it cannot be opened.
func (f *procFile) descriptor(th *thread, name string) int {
	if !f.open {
		fd, err := unix.Open(th.path("task/"+strconv.Itoa(th.tid)+"/"+name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1
		}
		f.fd, f.open = fd, true
	}
	return f.fd
}

func (f *procFile) read(th *thread, name string, buffer []byte) []byte {
	n, _ := unix.Pread(f.descriptor(th, name), buffer, 0)
	return buffer[:max(n, 0)]
}

func (f *procFile) close() {
	if f.open {
		unix.Close(f.fd)
		f.open = false
	}
}

func (th *thread) path(name string) string { return "/proc/" + strconv.Itoa(th.tid) + "/" + name }

func (th *thread) link(name string) string {
	target, _ := os.Readlink(th.path(name))
	return target
}

func descriptorName(fd uint64) string { return "fd/" + strconv.Itoa(int(int32(fd))) }

// descriptor returns what a descriptor refers to: a path, or something like "socket:[123]".
func (th *thread) descriptor(fd uint64) string {
	dir := th.descriptors.descriptor(th, "fd")
	if dir < 0 { // the tracer may have run out of its own
		return th.link(descriptorName(fd))
	}
	var buffer [unix.PathMax]byte
	n, _ := unix.Readlinkat(dir, strconv.Itoa(int(int32(fd))), buffer[:])
	return string(buffer[:max(n, 0)])
}

func (p *proc) descriptor(fd uint64) string { return (&thread{tid: p.pid}).link(descriptorName(fd)) }

// field returns the value on the line "name: value" of a file under /proc, other than its first.
func field(text []byte, name string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(line))
}

func number(text string, base int) uint64 {
	n, _ := strconv.ParseUint(text, base, 64)
	return n
}

// status is what the scheduler says of a thread. The state is 0 if it is gone, and switches is how often it has left a CPU.
type status struct {
	state    byte
	switches uint64
}

const statusSize = 8 << 10

func (th *thread) status() (s status) {
	var buffer [statusSize]byte
	text := th.statusFile.read(th, "status", buffer[:])
	if state := field(text, "State"); state != "" {
		s.state = state[0]
	}
	end := text[max(bytes.LastIndex(text, []byte("\nvoluntary")), 0):] // searching from the start costs a fifth of the read
	s.switches = number(field(end, "voluntary_ctxt_switches"), 10) + number(field(end, "nonvoluntary_ctxt_switches"), 10)
	return s
}

func (th *thread) catches(signal unix.Signal) bool {
	caught := field(th.statusFile.read(th, "status", make([]byte, statusSize)), "SigCgt")
	return number(caught, 16)>>(signal-1)&1 != 0
}

// place is a call, and the address of the instruction after it.
type place struct {
	call
	ip uint64
}

// blockedIn returns where the thread is off every CPU and run queue.
func (th *thread) blockedIn() (at place, blocked bool) {
	var buffer [256]byte
	fields := strings.Fields(string(th.syscallFile.read(th, "syscall", buffer[:])))
	if len(fields) < 2 { // "running"
		return at, false
	}
	at.nr, at.ip = noCall, number(fields[len(fields)-1], 0)
	if len(fields) > len(at.args) {
		at.nr = number(fields[0], 10)
		for i := range at.args {
			at.args[i] = number(fields[1+i], 0)
		}
	}
	return at, true
}

// ancestry returns the ids of a thread's process and of that one's parent.
func ancestry(tid int) (group, parent int) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	return int(number(field(text, "Tgid"), 10)), int(number(field(text, "PPid"), 10))
}

// descriptorInfo returns the kernel's fields on a descriptor, or nothing if it is closed.
func (p *proc) descriptorInfo(fd int32) []byte {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/fdinfo/" + strconv.Itoa(int(fd)))
	return text
}
