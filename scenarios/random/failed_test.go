package random_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/control"
	"github.com/anchor-harness/anchor/scenarios/random"
)

// failed is a test in which an earlier check has found a violation.
type failed struct{ testing.TB }

func (failed) Failed() bool { return true }

func TestATestThatHasFailedAlreadyDoesNotEndTheOthers(t *testing.T) {
	assert.NotPanics(t, func() { random.Check(failed{t}, control.IdempotencyKey(), "keyed") })
}
