package mutation_test

import "github.com/anchor-harness/anchor/mutation"

var (
	inSQL      = in("protocol/internal/sqlstore", "protocol/stores")
	inPostgres = in("protocol/postgres", "protocol/stores")
	inMemory   = in("protocol/memory", "protocol/stores")
)

var storeGuards = []mutation.Mutant{
	inSQL("version/not compared in SQL", "TestContract/sqlite/Versions",
		"statements.go", " AND version = @version", " AND @version >= 0"),
	inSQL("version/a stale write still changes state", "TestContract/sqlite/Versions",
		"statements.go", "i.write_id = @write", "@write IS NOT NULL"),
	inMemory("version/not compared in memory", "TestContract/memory/Versions",
		"write.go", "version != w.Intent.Version", "version < 0"),
	inPostgres("commit/read committed", "TestContract/postgres/Serializable",
		"driver.go", "ISOLATION LEVEL SERIALIZABLE", "ISOLATION LEVEL READ COMMITTED"),
	inPostgres("commit/repeatable read", "TestContract/postgres/Serializable",
		"driver.go", "ISOLATION LEVEL SERIALIZABLE", "ISOLATION LEVEL REPEATABLE READ"),
	inSQL("commit/the caller's tables in a second transaction", "TestContract/sqlite/JoinFails",
		"write.go", "s.commit(ctx, t, b.reset); err != nil {",
		"s.commit(ctx, Transaction{Calls: t.Calls}, b.reset); err != nil {\nreturn protocol.Intent{}, err\n}\n"+
			"if err := s.commit(ctx, Transaction{Join: t.Join}, nil); err != nil {"),
	inSQL("history/overwritten", "TestContract/sqlite/History",
		"statements.go", "history = history || ", "history = "),
	inSQL("state/a delta replaces the total", "TestContract/sqlite/Deltas",
		"statements.go", "s.total + excluded.total", "excluded.total"),
	inSQL("state/an earlier assignment wins", "TestContract/sqlite/Assignments",
		"statements.go", "THEN excluded.set_order > s.set_order", "THEN true"),
	inSQL("decay/takes a cited memory", "TestContract/sqlite/DecayKeepsWhatIsNeeded",
		"statements.go", "LIMIT 1) IS NULL THEN", "LIMIT 0) IS NULL THEN"),
	inSQL("decay/takes an open intent's memory", "TestContract/sqlite/DecayKeepsWhatIsNeeded",
		"statements.go", "IN ('applied', 'not-applied')", "IS NOT NULL"),
	inMemory("decay/no guard in memory", "TestContract/memory/DecayKeepsWhatIsNeeded",
		"memories.go", "&& !held[key]", "&& (true || !held[key])"),
}

var inChecker = in("scenarios/check", "scenarios/check")

const nearMiss = "TestEachViolationAndItsNearMiss/"

var checkerGuards = []mutation.Mutant{
	inChecker("checker/duplicate/not checked", nearMiss+"duplicate/two effects",
		"check.go", "c.checkDuplicates()", ""),
	inChecker("checker/duplicate/hidden by a reversal", nearMiss+"duplicate/a later reversal does not hide it",
		"ledger.go", "if t.peak > t.want {", "if t.standing > t.want {"),
	inChecker("checker/lost/not checked", nearMiss+"lost/silent, and nothing happened",
		"records.go", "case t.want > 0:", "case false:"),
	inChecker("checker/forgotten/taken for lost", nearMiss+"forgotten/silent after an effect",
		"records.go", "case t.standing > 0:", "case false:"),
	inChecker("checker/phantom/not checked", nearMiss+"phantom/done without an effect",
		"records.go", "t.standing == 0 && t.want > 0", "false"),
	inChecker("checker/phantom/a stranger's effect counts", nearMiss+"phantom/someone else did it",
		"ledger.go", "case e.Foreign:", "case false:"),
	inChecker("checker/denied/not checked", nearMiss+"denied/failed, and the effect stands",
		"records.go", "if t.standing > 0 {", "if false {"),
	inChecker("checker/torn/memory not checked", nearMiss+"torn/no memory",
		"records.go", "&& !record.Remembered", "&& false"),
	inChecker("checker/torn/state not checked", nearMiss+"torn/state counted twice",
		"records.go", "&& total <= s.high", ""),
	inChecker("checker/lost-update/not checked", nearMiss+"lost-update/one of two updates",
		"records.go", "s.low <= total &&", ""),
	inChecker("checker/regressed/evidence may come later", nearMiss+"regressed/failed before the reversal",
		"ledger.go", "|| evidenceAt > at", ""),
	inChecker("checker/stuck/not checked", nearMiss+"stuck/restarts ran out",
		"ledger.go", "case history.Stuck:", `case "never":`),
	inChecker("checker/inconclusive/a doubt passes", "TestWhatProvesNothingNeverPasses",
		"check.go", "c.Verdict = Inconclusive", "c.Verdict = Pass"),
}

// These show that the harness as a whole, and not only a unit test, notices a broken protocol.
var harnessGuards = []mutation.Mutant{
	in("scenarios/catalog", "cmd/anchor")("attribution/a like entry taken for ours", "TestCompare/sqlite",
		"action.go", "entry.Marker == call.Marker", "entry.Marker == call.Marker || entry.Amount == job.Amount"),
}
