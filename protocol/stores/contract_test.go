package stores_test

import (
	"testing"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/protocol/storetest"
)

func TestContract(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		storetest.Run(t, storetest.Subject{NoSQL: true, Open: func(*testing.T) protocol.Store { return memory.New(nil) }})
	})
	enginetest.Each(t, func(t *testing.T, server string) {
		storetest.Run(t, storetest.Subject{Open: func(t *testing.T) protocol.Store { return enginetest.Open(t, dbtest.Scratch(t, server)) }})
	})
}
