package till

import (
	"os"
	"strings"
	"testing"
)

// This passes for the wrong reason: the order's name is misspelt, so the refund
// is refused before it reaches the guard.
func TestTooMuchIsRefusedVacuously(t *testing.T) {
	if (Till{"order-1": 100}).Refund("order1", 101) == nil {
		t.Error("refunded more than was paid")
	}
}

func TestTooMuchIsRefused(t *testing.T) {
	t.Run("by one cent (1)", func(t *testing.T) {
		if (Till{"order-1": 100}).Refund("order-1", 101) == nil {
			t.Error("refunded more than was paid")
		}
	})
	t.Run("by one", func(*testing.T) {})
}

func TestTheStatementIsGuarded(t *testing.T) {
	if !strings.Contains(statement, "paid >= $2") {
		t.Error(statement)
	}
}

func TestBroken(t *testing.T) { t.Error("fails with or without the guard") }

func TestSkipped(t *testing.T) { t.Skip("no database") }

func TestEndsTheProcess(*testing.T) {
	if (Till{"order-1": 100}).Refund("order-1", 101) == nil {
		os.Exit(1)
	}
}
