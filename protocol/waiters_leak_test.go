package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLastWaiterToLeaveTakesItsKeyAlong(t *testing.T) {
	var ws waiters
	w := &waiter{}
	ws.add(Key{1}, w)
	ws.remove(Key{1}, w)
	assert.Empty(t, ws.byKey)
}
