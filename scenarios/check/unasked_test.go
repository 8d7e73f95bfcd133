package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

func TestAJobThatShouldHaveNoEffectMayFailInACleanRun(t *testing.T) {
	s := begin("a", "b").wants("a", 0).effect("b").says(0, failed).says(1, done)
	s.History = s.History[1:]
	assert.Equal(t, check.Pass, check.Judge(s.Run).Verdict)
}

func TestAJobWithoutAnAmountAddsNothingToTheTotal(t *testing.T) {
	s := begin("a")
	s.Jobs[0].Amount = 0
	s.effect("a", func(e *provider.Effect) { e.Amount = 7 }).says(0, done)
	assert.Equal(t, check.Pass, check.Judge(s.Run).Verdict)
	assert.Equal(t, []check.Violation{check.Torn}, check.Judge(s.total(7).Run).Violations())
}

func TestAnEffectOnOtherTermsIsCounted(t *testing.T) {
	s := begin("a").effect("a", func(e *provider.Effect) { e.Amount = 1000 })
	assert.Equal(t, 1, check.Judge(s.Run).Effects)
}

func TestAViolationAndADoubtDoNotCancelOut(t *testing.T) {
	s := begin("a")
	s.History, s.Doubts = s.History[1:], []string{"cut short"}
	assert.Equal(t, s.Doubts, check.Judge(s.Run).Doubts)
}
