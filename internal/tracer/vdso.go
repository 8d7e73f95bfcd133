//go:build linux && (amd64 || arm64)

package tracer

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Programs read the clock through the vDSO, a small library that the kernel maps into each. Before a program
// begins, the tracer points the vDSO's symbols at stubs, which take a real reading and add an offset from a
// table. Reading the clock thus stops no thread, and a jump is one write to each process.

// mark, as a call's sixth argument, takes it past the filter.
const mark = 0x616e6368

// clocks is the number of clock ids that have an offset.
const clocks = 12

// What the tracer puts in the unused end of the vDSO, from the start of the stubs. It holds the
// arguments of the tracer's own calls too, because no room on a goroutine's stack is safe to use.
const (
	offsetsAt    = 384
	oneAt        = offsetsAt + 8*clocks // the number 1
	originalAt   = oneAt + 8            // the address of the vDSO's own clock_gettime
	slowAt       = originalAt + 8       // a byte for each clock, set if that function cannot read it without a call
	timerValueAt = slowAt + 16          // a struct itimerspec
	readFilterAt = timerValueAt + 32
	stubsSize    = readFilterAt + 168
)

func clockStubs() //nolint:unused // clockStubsCode returns its address

func clockStubsCode() *[offsetsAt]byte

// vdsoPatch is the same for each program, since all get the kernel's one vDSO.
type vdsoPatch struct {
	symbolsAt, stubsAt, originalAt uint64
	symbols                        []byte
}

var planPatch = sync.OnceValues(func() (patch vdsoPatch, err error) {
	self := &proc{pid: os.Getpid(), memory: -1}
	base, err := self.vdso()
	if err != nil {
		return patch, err
	}
	if err := self.openMemory(); err != nil {
		return patch, err
	}
	defer self.closeMemory()
	var header elf.Header64
	if _, err := binary.Decode(self.read(base, uint64(unsafe.Sizeof(header))), binary.NativeEndian, &header); err != nil {
		return patch, err
	}
	// The section headers come last, and nothing reads them once a program runs.
	size := header.Shoff + uint64(header.Shnum)*uint64(header.Shentsize)
	image := self.read(base, size)
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return patch, err
	}
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return patch, err
	}

	page := uint64(unix.Getpagesize())
	patch.stubsAt = ((size+page-1)&^(page-1) - stubsSize) &^ 15
	loaded := file.Progs[0]
	if loaded.Type != elf.PT_LOAD || patch.stubsAt < loaded.Off+loaded.Filesz {
		return patch, errors.New("the vDSO has no room to spare")
	}
	table := file.SectionByType(elf.SHT_DYNSYM)
	patch.symbolsAt, patch.symbols = table.Offset, image[table.Offset:][:table.Size]
	for i, symbol := range symbols {
		if entry, replaced := stubEntries[symbol.Name]; replaced {
			if entry == 0 {
				patch.originalAt = symbol.Value - loaded.Vaddr
			}
			value := patch.symbols[(i+1)*elf.Sym64Size+int(unsafe.Offsetof(elf.Sym64{}.Value)):]
			binary.NativeEndian.PutUint64(value, loaded.Vaddr+patch.stubsAt+entry)
		}
	}
	return patch, nil
})

// vdso returns the address of the process's vDSO.
func (p *proc) vdso() (uint64, error) {
	const atSysinfoEhdr, entrySize = 33, 16
	vector, err := os.ReadFile(fmt.Sprintf("/proc/%d/auxv", p.pid))
	for ; len(vector) >= entrySize; vector = vector[entrySize:] {
		if binary.NativeEndian.Uint64(vector) == atSysinfoEhdr {
			return binary.NativeEndian.Uint64(vector[8:]), nil
		}
	}
	return 0, errors.Join(errors.New("it has no vDSO"), err)
}

func (t *Tracer) installClock(p *proc) error {
	patch, err := planPatch()
	if err != nil {
		return err
	}
	base, err := p.vdso()
	if err != nil {
		return err
	}
	p.stubs = base + patch.stubsAt
	stubs := bytes.Join([][]byte{clockStubsCode()[:], t.offsets(), encode([]uint64{1, base + patch.originalAt, 0, 0})}, nil)
	return errors.Join(p.write(p.stubs, stubs), p.write(base+patch.symbolsAt, patch.symbols))
}

// fellBack reports whether the thread's clock_gettime comes from the vDSO's own function, whose caller is a stub
// and adds the offset. From now on that stub asks the kernel for this clock by itself, which takes no stop.
func (th *thread) fellBack() bool {
	patch, _ := planPatch() // a process has stubs only if this succeeded
	p, clock := th.proc, uint32(th.call.args[0])
	if p.stubs == 0 || !(span{p.stubs - patch.stubsAt, p.stubs}).holds(th.ip) || clock >= clocks {
		return false
	}
	_ = p.write(p.stubs+slowAt+uint64(clock), []byte{1}) // it may be dying
	return true
}

func (t *Tracer) offsets() []byte {
	offsets := make([]int64, clocks)
	for id := range offsets {
		offsets[id] = int64(t.offsetOf(int32(id)))
	}
	return encode(offsets)
}

func (t *Tracer) publishClock(p *proc) {
	if p.stubs != 0 {
		_ = p.write(p.stubs+offsetsAt, t.offsets()) // it may be dying, or about to stop at an exec
	}
}
