package main

import (
	"testing"

	"github.com/anchor-harness/anchor/scenarios"
	"github.com/anchor-harness/anchor/scenarios/random"
)

func TestKeysThatLast(t *testing.T) {
	scenarios.Check(t, keyed, scenarios.Against("keyed"))
	random.Check(t, keyed, "keyed")
}

func TestKeysThatExpire(t *testing.T) {
	scenarios.Check(t, keyed, scenarios.Against("expiring-keys"))
}
