package redis

import (
	"errors"
	"io"
)

// longestRead is how far the buffer grows only to save reads.
const longestRead = 128 << 10

// scanner splits a stream into frames. From a client it takes commands, and turns inline ones into arrays.
type scanner struct {
	r io.Reader
	// data has been read and is not yet a whole frame, and cursor is how much of it has been checked.
	data   []byte
	cursor cursor
	// filled says that the last read had no room for more.
	filled bool
	// frames are whole, and the first taken of them have been returned.
	frames []frame
	taken  int
	// err is why no more will come.
	err error
}

func newScanner(r io.Reader, fromClient bool) *scanner {
	return &scanner{r: r, data: make([]byte, 0, 16<<10), cursor: cursor{request: fromClient}}
}

// ready reports whether next has a frame without reading.
func (s *scanner) ready() bool { return s.taken < len(s.frames) }

// next returns nothing at the end of the stream.
func (s *scanner) next() frame {
	for !s.ready() {
		if s.err != nil {
			return ""
		}
		clear(s.frames)
		s.frames, s.taken = s.frames[:0], 0
		s.read()
	}
	s.taken++
	return s.frames[s.taken-1]
}

func (s *scanner) read() {
	if len(s.data) == maxBacklog {
		s.err = protocolError("a command is longer than 1 GiB")
		return
	}
	if len(s.data) == cap(s.data) || s.filled && cap(s.data) < longestRead {
		s.data = append(make([]byte, 0, min(2*cap(s.data), maxBacklog)), s.data...)
	}
	n, err := s.r.Read(s.data[len(s.data):cap(s.data)])
	s.data = s.data[:len(s.data)+n]
	s.filled = len(s.data) == cap(s.data)
	if s.err = s.split(); s.err == nil {
		s.err = err
	}
}

// split moves the whole frames out of data. They share one copy of it.
func (s *scanner) split() (err error) {
	var copied frame
	start := 0
	for start < len(s.data) {
		rest := s.data[start:]
		var found frame
		var size int
		var whole bool
		if s.cursor.request && rest[0] != '*' {
			size, found, err = splitInline(rest)
		} else if whole, err = advance(&s.cursor, rest); whole {
			if copied == "" {
				copied = frame(s.data)
			}
			size, found = s.cursor.at, copied[start:start+s.cursor.at]
			s.cursor = cursor{request: s.cursor.request}
		}
		if found == "" {
			break
		}
		s.frames, start = append(s.frames, found), start+size
	}
	if start > 0 {
		s.data = s.data[:copy(s.data, s.data[start:])]
	}
	return err
}

// refusal says why the stream ended, if that is the sender's fault.
func (s *scanner) refusal() protocolError {
	reason, _ := errors.AsType[protocolError](s.err)
	return reason
}
