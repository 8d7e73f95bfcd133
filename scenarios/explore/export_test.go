package explore

import (
	"testing"

	"github.com/anchor-harness/anchor/scenarios/subject"
)

// Knowledge returns what stands for the actor's variables in a state, if this run's states are noted.
func Knowledge(env *subject.Env) (told uint64, noted bool) {
	a := env.Clock.(*actor)
	return uint64(a.private.told.with(uint64(a.now))), a.mapping && !a.dead
}

// Impatient shortens the wait for a subject that blocks.
func Impatient(t *testing.T) {
	before := stallTicks
	stallTicks = 3
	t.Cleanup(func() { stallTicks = before })
}
