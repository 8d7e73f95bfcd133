package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/faults"
)

func TestAStepIsSparedOnlyIfNothingCanHoldIt(t *testing.T) {
	step := faults.Step{Name: "INCR a", Job: "order-17"}
	aimedAt := func(name string) *worker {
		return &worker{run: &run{injector: faults.NewInjector(faults.Plan{{Kind: faults.KillAfter, Step: name}}, time.Second)}}
	}
	for _, name := range []string{step.Name, withWork(step).Name, forJob(step)} {
		assert.False(t, faults.Spares(aimedAt(name), step), name)
	}
	w := aimedAt("INCR b")
	assert.True(t, faults.Spares(w, step))
	w.run.lockstep = true
	assert.False(t, faults.Spares(w, step))
}
