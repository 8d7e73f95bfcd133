package explore

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// splitMix is a source of random bytes that costs nothing to seed, as each life of each actor does.
type splitMix uint64

func (s *splitMix) Read(p []byte) (int, error) {
	var word [8]byte
	for rest := p; len(rest) > 0; {
		*s += 0x9e3779b97f4a7c15
		z := uint64(*s)
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		binary.LittleEndian.PutUint64(word[:], z^z>>31)
		rest = rest[copy(rest, word[:]):]
	}
	return len(p), nil
}

// cachedEmbedder embeds each text once, for all schedules.
type cachedEmbedder struct {
	protocol.Lexical
	vectors map[string]protocol.Vector
}

func (e *cachedEmbedder) Embed(ctx context.Context, text string) (protocol.Vector, error) {
	if vector, ok := e.vectors[text]; ok {
		return vector, nil
	}
	if e.vectors == nil || len(e.vectors) >= 256 {
		e.vectors = map[string]protocol.Vector{}
	}
	vector, err := e.Lexical.Embed(ctx, text)
	e.vectors[text] = vector
	return vector, err
}

// plainClock is for Setup and Records, during which no time passes.
type plainClock struct{ *clock }

func (plainClock) Sleep(ctx context.Context, _ time.Duration) error { return ctx.Err() }

// goroutineID returns the start of a stack trace: "goroutine 7".
func goroutineID() string {
	var stack [32]byte
	id, _, _ := strings.Cut(string(stack[:runtime.Stack(stack[:], false)]), " [")
	return id
}

// panicError names the line that panicked. It must be called by the function that recovered.
func panicError(who string, value any) error {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Errorf("%s panicked at %s:%d: %v", who, frame.File, frame.Line, value)
		}
	}
}
