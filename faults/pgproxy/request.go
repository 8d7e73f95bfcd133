package pgproxy

import (
	"bufio"
	"bytes"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
)

// request is what a client sends before it may expect an answer.
type request struct {
	wire []byte
	// end is the type of the last message.
	end byte
	// statements are those that the request runs, in order.
	statements []statement
	// replies counts the extended protocol's messages, each of which has one reply.
	replies int
}

// requestReader cuts a client's stream into requests, and remembers which
// statement each prepared name and portal stands for.
type requestReader struct {
	in       *bufio.Reader
	buffer   []byte
	prepared map[string]statement
	portals  map[string]statement
}

func newRequestReader(in *bufio.Reader) *requestReader {
	return &requestReader{in: in, prepared: map[string]statement{}, portals: map[string]statement{}}
}

// next returns a request whose bytes last until the next call.
func (r *requestReader) next() (req request, err error) {
	r.buffer = emptied(r.buffer)
	for req.end == 0 {
		if req.replies > 0 {
			kind, err := r.in.Peek(1)
			if err != nil {
				return req, err
			}
			if !extended(kind[0]) {
				// The server would answer these first; a Flush makes it do so now.
				r.buffer, req.end = append(r.buffer, encode(&pgproto3.Flush{})...), msgFlush
				break
			}
		}
		var m message
		if r.buffer, m, err = readMessage(r.in, r.buffer, MaxMessage-len(r.buffer)); err != nil {
			return req, err
		}
		if err := r.add(&req, m); err != nil {
			return req, fmt.Errorf("%w of type %q: %w", errMalformed, m.kind(), err)
		}
	}
	req.wire = r.buffer
	return req, nil
}

func extended(kind byte) bool {
	switch kind {
	case msgParse, msgBind, msgDescribe, msgExecute, msgClose, msgFlush, msgSync:
		return true
	}
	return false
}

func (r *requestReader) add(req *request, m message) error {
	switch m.kind() {
	case msgQuery:
		var query pgproto3.Query
		if err := query.Decode(m.body()); err != nil {
			return err
		}
		req.statements = parseSQL(query.String)
		for i, s := range req.statements {
			req.statements[i] = r.resolve(s)
		}
	case msgFunctionCall:
		req.statements = []statement{unseen}
	case msgSync, msgFlush, msgCopyData, msgCopyDone, msgCopyFail, msgTerminate:
	default:
		req.replies++
		return r.addExtended(req, m)
	}
	req.end = m.kind()
	return nil
}

func (r *requestReader) addExtended(req *request, m message) error {
	switch m.kind() {
	case msgParse:
		var parse pgproto3.Parse
		if err := parse.Decode(m.body()); err != nil {
			return err
		}
		// The server refuses to prepare more than one statement.
		r.prepared[parse.Name] = append(parseSQL(parse.Query), statement{})[0]
	case msgBind:
		// Only the two names matter, and they come first.
		portal, rest, _ := bytes.Cut(m.body(), []byte{0})
		name, _, _ := bytes.Cut(rest, []byte{0})
		r.portals[string(portal)] = lookUp(r.prepared, string(name))
	case msgExecute:
		var execute pgproto3.Execute
		if err := execute.Decode(m.body()); err != nil {
			return err
		}
		req.statements = append(req.statements, r.resolve(lookUp(r.portals, execute.Portal)))
	case msgClose:
		var closed pgproto3.Close
		if err := closed.Decode(m.body()); err != nil {
			return err
		}
		if closed.ObjectType == 'S' {
			delete(r.prepared, closed.Name)
		} else {
			delete(r.portals, closed.Name)
		}
	case msgDescribe:
	default:
		return errUnknownType
	}
	return nil
}

// resolve follows SQL's PREPARE, EXECUTE and DEALLOCATE, which share their names with Parse.
func (r *requestReader) resolve(s statement) statement {
	switch s.verb {
	case prepares:
		r.prepared[s.handle] = *s.body
	case executes:
		return lookUp(r.prepared, s.handle)
	case deallocates:
		delete(r.prepared, s.handle)
	}
	return s
}

func lookUp(known map[string]statement, name string) statement {
	if s, ok := known[name]; ok {
		return s
	}
	return unseen
}
