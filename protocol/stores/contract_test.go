package stores_test

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/protocol/storetest"
)

func TestContract(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		storetest.Run(t, storetest.Subject{NoSQL: true, Open: func(*testing.T) protocol.Store { return memory.New(nil) }})
	})
	onEachEngine(t, func(t *testing.T, server string) {
		storetest.Run(t, storetest.Subject{Open: func(t *testing.T) protocol.Store { return open(t, dbtest.Scratch(t, server)) }})
	})
}
