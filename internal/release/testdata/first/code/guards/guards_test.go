package guards

import (
	"testing"

	"github.com/anchor-harness/anchor/mutation"
)

func TestGuards(t *testing.T) {
	runner := &mutation.Runner{Dir: ".."}
	runner.Check(t, mutation.Mutant{
		Name:    "no limit",
		Edits:   []mutation.Edit{{File: "till/till.go", Old: "cents > left", New: "false"}},
		Package: "./till",
		Test:    "TestTooMuchIsRefusedVacuously",
	})
}
