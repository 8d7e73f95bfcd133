package explore

import "testing"

// Impatient shortens the wait for a subject that blocks.
func Impatient(t *testing.T) {
	before := stallTicks
	stallTicks = 3
	t.Cleanup(func() { stallTicks = before })
}
