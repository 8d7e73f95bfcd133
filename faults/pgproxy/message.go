package pgproxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
)

// MaxMessage is the most bytes in one message from either side, and in the
// messages that a client sends ahead of one Sync or Flush.
const MaxMessage = 256 << 20

const (
	headerSize = 5 // a type byte, then a length that counts itself
	readSize   = 32 << 10
	// spareSize is the largest buffer that a connection keeps between messages.
	spareSize = 2 << 20
)

// The types of the messages that a client sends.
const (
	msgBind         = 'B'
	msgClose        = 'C'
	msgCopyData     = 'd'
	msgCopyDone     = 'c'
	msgCopyFail     = 'f'
	msgDescribe     = 'D'
	msgExecute      = 'E'
	msgFlush        = 'H'
	msgFunctionCall = 'F'
	msgParse        = 'P'
	msgQuery        = 'Q'
	msgSync         = 'S'
	msgTerminate    = 'X'
)

// The types of the messages that a server sends, besides CopyData and CopyDone.
const (
	msgBindComplete    = '2'
	msgCloseComplete   = '3'
	msgCommandComplete = 'C'
	msgCopyBoth        = 'W'
	msgCopyIn          = 'G'
	msgDataRow         = 'D'
	msgEmptyQuery      = 'I'
	msgError           = 'E'
	msgFunctionResult  = 'V'
	msgNoData          = 'n'
	msgNotice          = 'N'
	msgNotification    = 'A'
	msgParameterStatus = 'S'
	msgParseComplete   = '1'
	msgPortalSuspended = 's'
	msgReady           = 'Z'
	msgRowDescription  = 'T'
)

// The SQLSTATEs that the proxy itself reports.
const (
	codeConnectionFailure = "08006"
	codeProtocolViolation = "08P01"
	codeReadOnly          = "25006"
	codeInvalidPassword   = "28P01"
	codeNoSuchDatabase    = "3D000"
	codeSerialization     = "40001"
	codeAmbiguous         = "40003"
	codeDeadlock          = "40P01"
	codeLimitExceeded     = "54000"
	codeShutdown          = "57P01"
)

var (
	errTooLarge    = fmt.Errorf("anchor's proxy passes at most %d MiB in one message or batch", MaxMessage>>20)
	errMalformed   = errors.New("malformed message")
	errUnknownType = errors.New("no client sends that type")
)

// message is one message as it travels, header included. It is passed on as it
// came, and decoded only if the proxy needs something from it.
type message []byte

func (m message) kind() byte   { return m[0] }
func (m message) body() []byte { return m[headerSize:] }

// readMessage appends one message of at most limit bytes to buffer, and returns
// both. After an error, buffer is as it was.
func readMessage(r *bufio.Reader, buffer []byte, limit int) ([]byte, message, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return buffer, nil, err
	}
	size := 1 + int64(binary.BigEndian.Uint32(header[1:]))
	if size < headerSize {
		return buffer, nil, fmt.Errorf("%w: its length is %d", errMalformed, size-1)
	}
	if size > int64(limit) {
		return buffer, nil, errTooLarge
	}
	start := len(buffer)
	// Memory follows the bytes that arrive, not the length that was announced.
	for end := start + int(size); len(buffer) < end; {
		have := len(buffer)
		more := min(end-have, max(have, readSize))
		buffer = slices.Grow(buffer, more)[:have+more]
		if _, err := io.ReadFull(r, buffer[have:]); err != nil {
			return buffer[:start], nil, err
		}
	}
	return buffer, buffer[start:], nil
}

// emptied returns the buffer for its next use.
func emptied(buffer []byte) []byte {
	if cap(buffer) > spareSize {
		return nil
	}
	return buffer[:0]
}

// encode is for the proxy's own messages, which are too small to fail.
func encode(m pgproto3.Message) []byte {
	encoded, _ := m.Encode(nil)
	return encoded
}

func errorResponse(severity, code, text string) []byte {
	return encode(&pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: code, Message: text})
}

func fatal(code, text string) []byte { return errorResponse("FATAL", code, text) }

// farewell explains an error that is the proxy's own reason to hang up. A closed socket needs none.
func farewell(err error) []byte {
	switch {
	case errors.Is(err, errTooLarge):
		return fatal(codeLimitExceeded, err.Error())
	case errors.Is(err, errMalformed):
		return fatal(codeProtocolViolation, err.Error())
	}
	return nil
}
