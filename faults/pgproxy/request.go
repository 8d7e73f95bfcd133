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
	end    byte
	orders []order
}

// requestReader cuts a client's stream into requests.
type requestReader struct {
	in     *bufio.Reader
	buffer []byte
}

// next returns a request whose bytes last until the next call.
func (r *requestReader) next() (req request, err error) {
	r.buffer = emptied(r.buffer)
	for req.end == 0 {
		if len(req.orders) > 0 {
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
		if err := req.add(m); err != nil {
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

func (req *request) add(m message) error {
	switch m.kind() {
	case msgQuery:
		var query pgproto3.Query
		if err := query.Decode(m.body()); err != nil {
			return err
		}
		for _, s := range parseSQL(query.String) {
			req.orders = append(req.orders, order{kind: msgQuery, statement: s})
		}
	case msgFunctionCall:
		req.orders = append(req.orders, order{kind: msgFunctionCall, statement: unseen})
	case msgSync, msgFlush, msgCopyData, msgCopyDone, msgCopyFail, msgTerminate:
	default:
		o, err := extendedOrder(m)
		req.orders = append(req.orders, o)
		return err
	}
	req.end = m.kind()
	return nil
}

func extendedOrder(m message) (o order, err error) {
	switch o.kind = m.kind(); o.kind {
	case msgParse:
		var parse pgproto3.Parse
		err = parse.Decode(m.body())
		// The server refuses to prepare more than one statement.
		o.name, o.statement = parse.Name, append(parseSQL(parse.Query), statement{})[0]
	case msgBind:
		// Only the two names matter, and they come first.
		portal, rest, _ := bytes.Cut(m.body(), []byte{0})
		name, _, _ := bytes.Cut(rest, []byte{0})
		o.portal, o.name = string(portal), string(name)
	case msgExecute:
		var execute pgproto3.Execute
		err = execute.Decode(m.body())
		o.portal = execute.Portal
	case msgClose:
		var closed pgproto3.Close
		err = closed.Decode(m.body())
		if o.name = closed.Name; closed.ObjectType != 'S' {
			o = order{kind: closePortal, portal: closed.Name}
		}
	case msgDescribe:
	default:
		err = errUnknownType
	}
	return o, err
}
