package sqlstore

import (
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

func (s *Store) core() *Store { return s }

func coreOf(store protocol.Store) *Store { return store.(interface{ core() *Store }).core() }

// StatementsOf returns what an engine's store runs.
func StatementsOf(store protocol.Store) Statements { return coreOf(store).sql }

// Intercept puts a wrapper between an idle store and its driver.
func Intercept(store protocol.Store, wrap func(Driver) Driver) {
	s := coreOf(store)
	s.driver = wrap(s.driver)
}

// Waiting counts the writes that are queued behind a running batch.
func Waiting(store protocol.Store) (n int) {
	s := coreOf(store)
	for l := range map[*lane]bool{s.creations: true, s.updates: true} {
		l.mu.Lock()
		n += len(l.waiting)
		l.mu.Unlock()
	}
	return n
}

// MaxBatch is the most writes that the store puts in one transaction.
func MaxBatch(store protocol.Store) int { return coreOf(store).updates.limit }

// NeverStall keeps a held lane held, however slow the machine is.
func NeverStall(store protocol.Store) { coreOf(store).stallAfter = time.Hour }

// Twice turns a call for one row into the statement's call for two.
func Twice(s Statement, one Call) Call {
	return s.appendCalls(nil, [][]any{one.Args, one.Args}, nil)[0]
}
