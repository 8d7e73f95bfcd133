package sqlstore

import (
	"context"
	"errors"

	"github.com/anchor-harness/anchor/protocol"
)

// strictTx makes a failed statement fail the transaction on every engine, whatever
// the caller does with its error.
type strictTx struct {
	tx      protocol.Tx
	failed  error
	reading bool
}

var (
	errNested = errors.New("a statement cannot run while a query's rows are being read: collect the rows first")
	errEnding = errors.New("a statement may not end the transaction: return nil to commit it, or an error to undo it")
)

// ready refuses on every engine what a server's connection cannot do, and what
// would leave later statements to commit alone.
func (t *strictTx) ready(sql string) bool {
	switch {
	case t.failed != nil:
	case t.reading:
		t.failed = errNested
	case endsTransaction(sql):
		t.failed = errEnding
	}
	return t.failed == nil
}

func (t *strictTx) Exec(ctx context.Context, sql string, args ...any) (changed int64, err error) {
	if t.ready(sql) {
		changed, t.failed = t.tx.Exec(ctx, sql, args...)
	}
	return changed, t.failed
}

func (t *strictTx) Query(ctx context.Context, each func(protocol.Row) error, sql string, args ...any) error {
	if !t.ready(sql) {
		return t.failed
	}
	t.reading = true
	defer func() { t.reading = false }()
	// The caller may stop reading, which is no failure of the statement.
	var stopped error
	err := t.tx.Query(ctx, func(row protocol.Row) error {
		if stopped == nil && each != nil {
			stopped = each(row)
		}
		return nil
	}, sql, args...)
	if err != nil && t.failed == nil {
		t.failed = err
	}
	if stopped != nil {
		return stopped
	}
	return t.failed
}

func (t *strictTx) verdict(driver Driver, err error) error {
	if t.failed != nil && (err == nil || driver.Classify(t.failed) == Conflict) {
		return t.failed
	}
	return err
}
