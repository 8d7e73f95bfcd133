package pgproxy

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/anchor-harness/anchor/faults"
)

// exchange is a request that the server has, and what it has said so far.
type exchange struct {
	plan
	fault   faults.Kind
	outcome faults.Outcome
	// late says that the request was held, and over that the server has answered.
	late, over bool
	// committed says that a part of the request may stand, whatever becomes of the rest.
	committed bool

	end byte
	// statements are those that the server has yet to finish.
	statements []statement
	// orders counts those of the request, and done those that the server has carried out.
	orders, done int
	// rows counts those of the statement that is running.
	rows int
	// completion is where the latest statement's last message lies in the held reply.
	completion span
	// wasOpen says that a transaction was under way before the request.
	wasOpen bool

	// The client may end a COPY before the server has begun it, so these are counts.
	copiesBegun, copiesEnded int
	// syncSpent says that a COPY swallowed the request's Sync or Flush, and another must follow.
	syncSpent bool
}

type span struct{ start, end int }

// progress is what a message from the server means for the held reply.
type progress int

const (
	waiting   progress = iota
	streaming          // more may follow without bound
	passOn             // the client must hear it now
	answered
)

func newExchange(req request, known *catalog, tx transaction) *exchange {
	statements := known.follow(req.orders)
	x := &exchange{plan: tx.plan(statements, req.end), end: req.end, statements: statements, orders: len(req.orders), wasOpen: tx.open()}
	x.outcome.Count = x.earlierRows
	return x
}

func (x *exchange) needsClient() bool { return x.copiesBegun > x.copiesEnded || x.syncSpent }

// resume takes a request that arrives while the exchange needs the client.
func (x *exchange) resume(req request, known *catalog) {
	switch {
	case x.copiesBegun > x.copiesEnded: // the server ignores Sync and Flush during a COPY
	case req.end != msgSync && x.outcome.Err != "": // and all but Sync after an error
	case req.end == msgFlush && len(req.orders) == 0: // no answer will come of it
	default:
		x.end, x.syncSpent = req.end, false
		x.statements, x.orders = append(x.statements, known.follow(req.orders)...), x.orders+len(req.orders)
	}
}

// refused reports whether the client gets an error in place of the request, and keeps its connection.
func (x *exchange) refused() bool {
	return x.fault.Request() == faults.Never && x.fault.Reply() == faults.Failed && x.fault != faults.Outage
}

// losesDeadlock reports whether a statement is to fail, and leave its transaction open and aborted.
func (x *exchange) losesDeadlock() bool { return x.fault == faults.Refuse && x.fault.Fits(x.step) }

func (x *exchange) losesReply() bool { return x.fault.Reply() == faults.Dropped }

func (x *exchange) toldError() bool { return x.outcome.Err != "" || x.fault.Reply() == faults.Failed }

// result is the outcome of a request that has been answered.
func (x *exchange) result() faults.Outcome {
	outcome := x.outcome
	switch {
	case x.refused():
		outcome.Unchanged = true
	case outcome.Err != "":
		outcome.Unchanged = !x.committed && !x.selfCommits
	default:
		outcome.Idle = outcome.Count == 0
		outcome.Unchanged = x.onlyReads || outcome.Idle && !x.hidesWrites
	}
	return outcome
}

// refuse returns what to send in place of a request that must commit nothing.
// The server then says that it is ready, and in which state the error has left it.
func (x *exchange) refuse() []byte {
	x.outcome = faults.Outcome{}
	switch {
	case x.losesDeadlock():
		return encode(&pgproto3.Query{String: "no statement"}) // any error aborts the transaction
	case x.wasOpen:
		return encode(&pgproto3.Query{String: "ROLLBACK"})
	}
	return encode(&pgproto3.Sync{})
}

// hear takes in m, which is the last message in held, and returns what is held now.
func (x *exchange) hear(held []byte, m message, tx *transaction) ([]byte, progress) {
	at := span{len(held) - len(m), len(held)}
	switch kind := m.kind(); {
	case kind == msgReady:
		tx.ready(m.body(), x.end)
		x.copiesEnded, x.syncSpent = x.copiesBegun, false
		if x.completion == (span{}) {
			x.completion = span{at.start, at.start}
		}
		if x.end == msgFlush {
			held = held[:at.start] // it answers the refusal; the client asked for none
		}
		return held, answered
	case kind == msgNotification, kind == msgParameterStatus:
		return held, waiting
	case x.refused():
		return held[:at.start], waiting
	}

	switch m.kind() {
	case msgDataRow:
		x.rows++
		return held, streaming
	case msgCopyData:
		return held, streaming
	case msgNotice:
		if len(x.statements) > 0 {
			x.completion = span{} // it is not the last, so it need not hold the notice up
		}
		return held, streaming
	case msgCopyIn, msgCopyBoth:
		x.copiesBegun++
		x.syncSpent, x.completion = x.end != msgQuery, span{}
		return held, passOn
	case msgError:
		x.fail(m, tx)
		x.copiesEnded = x.copiesBegun
		if x.syncSpent {
			return held, passOn // the server now waits for a Sync, and the client must learn why
		}
	case msgCommandComplete, msgEmptyQuery, msgPortalSuspended, msgFunctionResult:
		x.complete(m, tx)
		x.completion = at
		x.done++
	case msgParseComplete, msgBindComplete, msgCloseComplete, msgRowDescription, msgNoData:
		if x.end != msgQuery { // whose rows are described unasked
			x.done++
		}
	}
	if x.end == msgFlush && (x.done >= x.orders || x.outcome.Err != "") {
		return held, answered
	}
	return held, waiting
}

func (x *exchange) fail(m message, tx *transaction) {
	var failure pgproto3.ErrorResponse
	_ = failure.Decode(m.body()) // it is for the client to object
	x.outcome = faults.Outcome{Err: failure.Message + " (SQLSTATE " + failure.Code + ")"}
	tx.failed = true
}

func (x *exchange) complete(m message, tx *transaction) {
	rows := x.rows
	x.rows = 0
	if len(x.statements) == 0 {
		return
	}
	s := x.statements[0]
	x.statements = x.statements[1:]
	if m.kind() == msgCommandComplete {
		x.outcome.Detail = strings.TrimSuffix(string(m.body()), "\x00")
		rows = max(rows, int(pgconn.NewCommandTag(x.outcome.Detail).RowsAffected()))
	}
	if s.verb == alters {
		rows = max(rows, 1) // its tag does not say whether it changed anything
	}
	if s.writes() || !x.step.Writes {
		x.outcome.Count += rows
	}
	x.committed = x.committed || s.verb == commits
	tx.run(s, rows)
}

// reply returns what the client hears of the server's whole answer.
func (x *exchange) reply(held []byte) []byte {
	if x.fault.Reply() != faults.Failed || x.outcome.Err != "" {
		return held
	}
	code, text := errorFor(x.fault)
	// What came earlier stays, so that the client knows which statements are prepared.
	return slices.Replace(held, x.completion.start, x.completion.end, errorResponse("ERROR", code, text)...)
}

// errorFor returns the error that takes the place of a reply.
func errorFor(fault faults.Kind) (code, text string) {
	switch {
	case fault == faults.Outage:
		return codeShutdown, "terminating connection because the database is down"
	case fault == faults.ReadOnly:
		return codeReadOnly, "cannot write: the database is read-only"
	case fault == faults.Refuse:
		return codeDeadlock, "deadlock detected"
	case fault.Request() == faults.Never:
		return codeSerialization, "could not serialize access: the transaction was rolled back"
	}
	return codeAmbiguous, "result is ambiguous: the transaction may have committed"
}
