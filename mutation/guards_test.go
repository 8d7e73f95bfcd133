package mutation_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/mutation"
	"github.com/anchor-harness/anchor/scenarios/check"
)

var project = &mutation.Runner{Dir: ".."}

// guards returns Anchor's own guard mutants. Each name starts with the rule that it breaks.
func guards() []mutation.Mutant {
	return slices.Concat(protocolGuards, storeGuards, paymentsGuards, checkerGuards, harnessGuards)
}

// in returns a maker of mutants with one edit under dir, and a test in pkg.
func in(dir, pkg string) func(name, test, file, old, replacement string) mutation.Mutant {
	return func(name, test, file, old, replacement string) mutation.Mutant {
		return mutation.Mutant{Name: name, Package: "./" + pkg, Test: test, Edits: []mutation.Edit{{File: dir + "/" + file, Old: old, New: replacement}}}
	}
}

// Running the mutants takes minutes. That they still fit the source is known at once.
func TestEveryGuardMutantFitsTheSource(t *testing.T) {
	names := map[string]bool{}
	for _, m := range guards() {
		assert.NoError(t, project.Fits(m), m.Name)
		assert.False(t, names[m.Name], "two mutants are named %s", m.Name)
		names[m.Name] = true
	}
}

func TestEveryViolationHasAGuardMutant(t *testing.T) {
	for _, v := range check.Violations() {
		assert.True(t, slices.ContainsFunc(checkerGuards, func(m mutation.Mutant) bool { return strings.HasPrefix(m.Name, "checker/"+string(v)+"/") }), v)
	}
}
