package random_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/scenarios/random"
)

// outcome stands for the *testing.T of a test.
type outcome struct {
	testing.TB
	failed bool
}

func (*outcome) Helper()                  {}
func (*outcome) Name() string             { return "TestPayouts" }
func (*outcome) Context() context.Context { return context.Background() }
func (*outcome) Logf(string, ...any)      {}
func (*outcome) Log(...any)               {}
func (*outcome) FailNow()                 {}
func (o *outcome) Failed() bool           { return o.failed }

func (o *outcome) Errorf(format string, args ...any) {
	o.failed = true
	fmt.Printf(format+"\n", args...)
}

// An outbox is safe with a provider whose idempotency keys never expire.
// Against "plain" the test would fail, with a schedule that rapid has shrunk.
func ExampleCheck() {
	t := new(outcome)
	random.Check(t, control.Outbox(), "keyed")
	fmt.Println("failed:", t.Failed())
	// Output: failed: false
}
