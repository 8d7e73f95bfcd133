package mutation_test

import "github.com/anchor-harness/anchor/mutation"

var inProtocol = in("protocol", "protocol")

// splitCommit stores the outcome and the state first, and the memory after them.
const splitCommit = `if w.Memory != nil {
		first := *w
		first.Memory = nil
		if err := r.write(ctx, &first); err != nil {
			return err
		}
		*w = Write{Intent: r.in, Event: w.Event, Memory: w.Memory}
	}
	` + storeWrite

const storeWrite = "in, err := r.Store.Write(ctx, *w)"

var protocolGuards = []mutation.Mutant{
	inProtocol("intend/no length prefix", "TestPartsCannotRunTogether",
		"key.go", "buf = binary.BigEndian.AppendUint64(buf, uint64(len(part)))", "_ = binary.BigEndian"),
	inProtocol("intend/another derivation of markers", "TestKeyDerivationIsFixed",
		"key.go", `"abcdefghijklmnopqrstuvwxyz234567"`, `"234567abcdefghijklmnopqrstuvwxyz"`),
	inProtocol("intend/other fields are no conflict", "TestTheSameIDWithOtherFieldsIsAConflict",
		"operation.go", "!op.same(stored.request, given.request)", "false"),
	inProtocol("intend/claim token not read back", "TestOnlyOurOwnTokenConfersOwnership",
		"attempt.go", ".Token != c.token", `.Token == ""`),
	inProtocol("intend/the claim has no deadline", "TestASweepSkipsLiveWorkAndFinishesTheRest",
		"attempt.go", "Lease:  r.policy.timeout", "Lease:  0"),
	inProtocol("intend/claim token not random", "TestOnlyOurOwnTokenConfersOwnership",
		"attempt.go", "random[:]), started:", "random[:0]), started:"),

	inProtocol("execute/the caller's request, not the stored one", "TestTheStoredRequestIsSentAndHoldsNoSecret",
		"operation.go", "r.steps = stored", "_ = stored"),
	inProtocol("execute/a request shared with a caller that changed it", "TestADecodedValueSharesNothingWithTheNext",
		"decoder.go", "err == nil && d.shareable", "err == nil"),
	inProtocol("execute/deadline timed from after the claim", "TestExecuteGetsWhatIsLeftSinceBeforeTheClaim",
		"attempt.go", "r.policy.timeout - r.since(c.started)", "r.policy.timeout"),
	inProtocol("execute/sent past its deadline", "TestAnAttemptThatExpiresUnsentIsARefusal",
		"attempt.go", "case left <= 0:", "case false:"),

	inProtocol("commit/split in two", "TestOutcomeStateAndMemoryAreOneWrite", "run.go", storeWrite, splitCommit),
	inProtocol("commit/not repeated", "TestAFailedCommitRepeatsTheCommitAndNotTheAction",
		"run.go", "failures < storeTries", "failures < 0"),
	inProtocol("commit/given up when the caller leaves", "TestACallerThatLeavesStillRecordsTheEffect",
		"run.go", "context.WithoutCancel(ctx)", "ctx"),
	inProtocol("commit/no receipt when it cannot finish", "TestRecoveryCommitsFromTheStoredReceipt",
		"commit.go", "return r.buildReceipt(&w, news, err)", "return errSettled"),
	inProtocol("commit/join repeated with each revision", "TestJoinAndUndoAreEachCommittedOnce",
		"records.go", "if isNew {", "if true {"),

	inProtocol("verdict/NotApplied is the zero value", "TestTheSameIDWithOtherFieldsIsAConflict",
		"intent.go", "Unknown Verdict = iota\n\tApplied\n\tNotApplied", "NotApplied Verdict = iota\n\tApplied\n\tUnknown"),
	inProtocol("verdict/Unknown as NotApplied", "TestAnObservationIsNeitherEffectNorAbsence",
		"grounds.go", "provable && l.absent", "provable && l.taken"),
	inProtocol("verdict/a verifier's error as absence", "TestAFailingVerifierIsWaitedForWhileItCouldBringAGround",
		"binding.go", "return finding{}, err", "return finding{absent: true}, nil"),
	inProtocol("verdict/any error as a refusal", "TestWithoutAVerifierDoubtIsEscalated",
		"attempt.go", "Attempt{Ending: EndingDoubt,", "Attempt{Ending: EndingRefused,"),
	inProtocol("verdict/an empty read as NotApplied", "TestAnEmptyReadIsNotNotApplied",
		"grounds.go", "provable && l.absent", "l.absent"),

	inProtocol("refusal/settles earlier attempts too", "TestARefusalSettlesOnlyItsOwnAttempt",
		"intent.go", "in.has((*Attempt).inDoubt)", "in.lastAttempt().inDoubt()"),
	inProtocol("refusal/name exists as a refusal", "TestNameExistsMeansVerify",
		"attempt.go", "end.Ending = EndingExists", "end.Ending = EndingRefused"),

	inProtocol("deduplication/lifetime from the last use", "TestAKeyLivesFromItsFirstUse",
		"grounds.go", "deadline.Sub(firstUse)", "deadline.Sub(later(firstUse, in.lastAttempt().Since))"),
	inProtocol("deduplication/no landing bound", "TestAKeyLivesFromItsFirstUse",
		"guarantees.go", "sinceFirstUse+g.Landing", "sinceFirstUse"),
	inProtocol("deduplication/not weighed again once claimed", "TestAClaimThatIsStoredTooLateForTheKeyIsNotSent",
		"attempt.go", "!r.policy.dropsRepeat(&r.in, r.in.Deadline)", "false"),
	inProtocol("deduplication/assumed by default", "TestWithoutAVerifierDoubtIsEscalated",
		"guarantees.go", "g.UniqueName ||", "g.KeyLifetime == 0 ||"),

	inProtocol("absence/no landing bound", "TestAReadThatBeganTooEarlyProvesNothing",
		"guarantees.go", ">= g.Landing+g.Lag", ">= g.Lag"),
	inProtocol("absence/no evidence lag", "TestAReadThatBeganTooEarlyProvesNothing",
		"guarantees.go", ">= g.Landing+g.Lag", ">= g.Landing"),
	inProtocol("absence/no clock margin", "TestAReadThatBeganTooEarlyProvesNothing",
		"grounds.go", "in.ReadAt.Sub(in.Deadline)-p.margin", "in.ReadAt.Sub(in.Deadline)"),
	inProtocol("absence/timed from the end of the read", "TestAReadThatBeganTooEarlyProvesNothing",
		"grounds.go", "in.ReadAt.Sub(in.Deadline)-p.margin", "latest.Sub(in.Deadline)-p.margin"),
	inProtocol("absence/evidence no longer retained", "TestEvidenceThatMayHaveBeenDroppedProvesNothing",
		"guarantees.go", "sinceSent < g.Retention", "g.Retention > 0"),

	inProtocol("operator/any version", "TestADecisionHoldsOnlyForTheVersionThatWasSeen",
		"operator.go", "if in.Version == d.Version {", "if true {"),
	inProtocol("operator/no name", "TestADecisionNeedsANameAReasonAndARuling",
		"operator.go", "d.Operator, maxName)", `"someone", maxName)`),
	inProtocol("operator/no reason", "TestADecisionNeedsANameAReasonAndARuling",
		"operator.go", "d.Reason, maxDetail)", `"because", maxDetail)`),
	inProtocol("operator/one retry lasts for ever", "TestRulingRetryAllowsOneAttempt",
		"attempt.go", `StatusPending, "", false`, `StatusPending, "", next.Resend`),

	inProtocol("escalation/before waiting is useless", "TestAnObservationIsNeitherEffectNorAbsence",
		"grounds.go", "case in.ReadAt.Before(horizon):", "case false:"),
	inProtocol("escalation/a second effect is dropped", "TestABrokenBoundIsStoredAndEscalated",
		"receipts.go", "return !twoIDs && !twoReplies", "return !twoIDs && !twoReplies || true"),
	inProtocol("escalation/a second effect is not escalated", "TestASweepFindsASecondEffect",
		"commit.go", "n > max(1, next.Accepted)", "false"),

	inProtocol("keys/a new one for every attempt", "TestARepeatIsSentUnderTheSameKeyWhileItIsDropped",
		"attempt.go", "next.keySpent() && !next.inDoubt()", "true"),
	inProtocol("keys/a stored 500 is resent", "TestAStoredFailureStaysInDoubtAndEndsResending",
		"grounds.go", "a.inDoubt() && a.Ending == EndingStoredError", "false"),

	inProtocol("version/read after the evidence", "TestAClaimNeedsTheVersionThatWasReadBeforeTheEvidence",
		"run.go", "if r.in.Version != w.Intent.Version {", "if w.Intent.Version > 0 {\nw.Intent.Version = r.in.Version\n} else if r.in.Version > 0 {"),
	inProtocol("version/a restarted caller waits out the deadline", "TestARestartedCallerVerifiesAtOnce",
		"advance.go", "verify := true", "verify := false"),
	inProtocol("race/the loser does not wait", "TestALoserWaitsForTheWinner",
		"grounds.go", "return move{wait: in.Deadline}", "return move{send: GroundRefusal}"),
	inProtocol("ambiguous write/not read back", "TestAnAmbiguousWriteIsReadBack",
		"run.go", "r.read(ctx) == nil &&", "errors.Is(err, ErrStale) && r.read(ctx) == nil &&"),

	inProtocol("correction/a reversal is undone by older news", "TestNewsInAnyOrderAnyNumberOfTimes",
		"receipts.go", "!old.Reversed && (", "("),
	inProtocol("correction/not named in the history", "TestAFinalRecordChangesOnlyWithItsStateAndMemory",
		"commit.go", "w.Event.Transition = TransitionCorrected", "_ = TransitionCorrected"),
	inProtocol("state/a delta applies again", "TestNewsInAnyOrderAnyNumberOfTimes",
		"records.go", "-before.Amount", "0"),
	inProtocol("state/the provider's order is dropped", "TestAnAssignmentFollowsTheProvidersOrder",
		"records.go", "effect.Order}", "0}"),

	inProtocol("sweep/leaves open intents", "TestASweepSkipsLiveWorkAndFinishesTheRest",
		"sweep.go", "r.advance(ctx, true)", "r.advance(ctx, false)"),
	inProtocol("sweep/leaves escalated intents", "TestASweepWeighsAnEscalatedIntentAgain",
		"advance.go", "if r.in.Status.Final() {", "if r.in.Status.Final() || r.in.Status == StatusEscalated {"),
	inProtocol("sweep/no recheck after doubt", "TestALateEffectCorrectsAClosedIntent",
		"grounds.go", "period = p.recheck", "period = 0"),

	inProtocol("seams/a clock of its own", "TestAnAttemptThatExpiresUnsentIsARefusal",
		"attempt.go", "started: r.Clock.Now()", "started: time.Now().AddDate(100, 0, 0)"),
	inProtocol("seams/randomness of its own", "TestNothingIsSentWithoutAStoredIntent",
		"engine.go", "if config.Rand == nil {", "if true {"),
}
