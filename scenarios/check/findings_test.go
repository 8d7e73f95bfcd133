package check_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

func TestAFindingSaysWhatWentWrong(t *testing.T) {
	for want, s := range map[string]*story{
		"a is recorded as done, but it had no effect":        begin("a").says(0, done),
		"a is recorded as done, but someone else did it":     begin("a").effect("a", foreign).says(0, done),
		"a is recorded as done, but its effect was reversed": begin("a").effect("a").end(1, provider.Reversed).says(0, done),
		"a asked for 1 effect and got 2":                     begin("a").effect("a").effect("a").says(0, done),
		"a asked for 0 effects and got 1":                    begin("a").wants("a", 0).effect("a").says(0, done),
	} {
		if findings := check.Judge(s.Run).Findings; assert.Len(t, findings, 1, want) {
			assert.Equal(t, want, findings[0].Detail)
		}
	}
}

func TestEffectsCountsAllThatTheSubjectCaused(t *testing.T) {
	s := begin("a").effect("a", reservation).effect("a").effect("z").effect("a", foreign).effect("a").end(5, provider.Cancelled)
	assert.Equal(t, 3, check.Judge(s.Run).Effects)
}

func TestOnlyAFaultOrARefusalExplainsGivingUp(t *testing.T) {
	for name, e := range map[string]history.Event{
		"a call that worked":       {Type: history.Called, Step: provider.ActStep},
		"an error from the store":  {Type: history.Called, Step: "store.claim", Err: "stale"},
		"the subject's own excuse": {Type: history.Returned, Step: provider.ActStep, Err: "declined"},
	} {
		s := begin("a").says(0, failed)
		s.History[0] = e
		assert.Equal(t, check.Inconclusive, check.Judge(s.Run).Verdict, name)
	}
}

func TestEachChangeOfAFinalRecordNeedsItsOwnEvidence(t *testing.T) {
	regressed := func(s *story) bool { return slices.Contains(check.Judge(s.Run).Violations(), check.Regressed) }
	assert.True(t, regressed(begin("a").effect("a").seen("a", done).effect("a").says(0, failed)), "a second effect is no reason to deny the first")
	assert.True(t, regressed(begin("a").seen("a", failed).effect("a").seen("a", pending).says(0, done)), "a late effect is no reason to reopen")
	assert.False(t, regressed(begin("a").seen("a", failed).effect("a").says(0, unknown)), "a late effect is a reason to escalate")

	sameInstant := begin("a").seen("a", failed).effect("a").seen("a", done).says(0, done)
	sameInstant.History[len(sameInstant.History)-1].At = sameInstant.Ledger[0].At
	assert.False(t, regressed(sameInstant), "virtual time stands still between an effect and its record")
}

func TestEveryResourceIsChecked(t *testing.T) {
	s := begin("a", "b")
	s.Jobs[1].Resource = "savings"
	s.effect("a").effect("b").says(0, done).says(1, done).total(10)
	assert.Equal(t, []check.Violation{check.Torn}, check.Judge(s.Run).Violations())
}

func TestALostUpdateAmongJobsThatCancelOut(t *testing.T) {
	s := begin("a", "b")
	s.Jobs[1].Amount = -10
	s.effect("a").effect("b").says(0, done).says(1, done).total(10)
	assert.Equal(t, []check.Violation{check.LostUpdate}, check.Judge(s.Run).Violations())
}
