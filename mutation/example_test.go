package mutation_test

import (
	"context"
	"fmt"

	"github.com/anchor-harness/anchor/mutation"
)

// Both tests pass, and both claim to show that too large a refund is refused.
// Only one of them reaches the guard.
func ExampleRunner_Kill() {
	runner := &mutation.Runner{Dir: "testdata/till"}
	for _, test := range []string{"TestTooMuchIsRefused", "TestTooMuchIsRefusedVacuously"} {
		fmt.Println(runner.Kill(context.Background(), mutation.Mutant{
			Name:    "no limit",
			Edits:   []mutation.Edit{{File: "till.go", Old: "cents > left", New: "false"}},
			Package: ".",
			Test:    test,
		}))
	}
	// Output:
	// <nil>
	// the test passes without its guard: TestTooMuchIsRefusedVacuously in .
}
