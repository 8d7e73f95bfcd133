//go:build linux && (amd64 || arm64)

package tracer

import (
	"debug/elf"
	"debug/gosym"
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A nap is a sleep of Go's runtime, which takes thousands a second while a program is at work, and none over 10 ms.
// They would be half of its stops. So the filter lets them by, and the tracer times one only if it finds a thread there.

// span is a range of addresses in a program's code.
type span struct{ start, end uint64 }

func (s span) holds(address uint64) bool { return s.start <= address && address < s.end }

// programID tells one version of a file from another.
type programID struct {
	device, inode uint64
	changed       unix.Timespec
}

// knownNaps holds a span for each programID, since a search starts the same program many times.
var knownNaps sync.Map

// napsOf returns where a program takes its naps. The span is empty unless it is a Go program with fixed addresses.
func napsOf(path string) span {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return span{}
	}
	id := programID{stat.Dev, stat.Ino, stat.Ctim}
	naps, known := knownNaps.Load(id)
	if !known {
		naps = findNaps(path)
		knownNaps.Store(id, naps)
	}
	return naps.(span)
}

func findNaps(path string) span {
	file, err := elf.Open(path)
	if err != nil {
		return span{}
	}
	defer file.Close()
	code, lines := file.Section(".text"), file.Section(".gopclntab")
	if file.Type != elf.ET_EXEC || code == nil || lines == nil {
		return span{}
	}
	data, err := lines.Data()
	if err != nil {
		return span{}
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, code.Addr))
	if err != nil {
		return span{}
	}
	usleep := table.LookupFunc("runtime.usleep")
	if usleep == nil || usleep.End > math.MaxUint32 { // the filter compares halves
		return span{}
	}
	return span{usleep.Entry, usleep.End}
}

// noteNap gives a thread that is blocked in a nap its deadline. The nap counts from now, and so never ends early.
func (t *Tracer) noteNap(th *thread, at place) {
	sleeps := at.nr == unix.SYS_NANOSLEEP || at.nr == unix.SYS_RESTART_SYSCALL
	if th.wait != nil || !sleeps || !th.proc.family.naps.holds(at.ip) {
		return
	}
	length, _ := duration(th.proc.words(at.args[0], 2), time.Nanosecond)
	th.wait = &wait{call: at.call, deadline: t.after(length), unwatched: true, nap: true}
}
