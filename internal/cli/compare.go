package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/scenarios/compare"
	"github.com/anchor-harness/anchor/scenarios/replay"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

func scenarioName(s compare.Scenario) string { return s.Name }

func (inv *invocation) compareCommand() *cobra.Command {
	var (
		flags                       runFlags
		subjectNames, scenarioNames []string
	)
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Run protocols side by side under faults, on a real database",
		Example: fmt.Sprintf(`  %[1]s compare
  %[1]s compare --scenario crash-after-act --stories
  %[1]s compare --db postgres://localhost/postgres --json`, inv.Name),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			subjects, err := pick("subject", inv.Subjects, subjectName, subjectNames)
			if err != nil {
				return err
			}
			scenarios, err := pick("scenario", compare.Standard(), scenarioName, scenarioNames)
			if err != nil {
				return err
			}
			results, where, err := inv.compare(cmd.Context(), flags, subjects, scenarios)
			if err != nil {
				return err
			}
			for i := range results {
				if inv.Expect != nil {
					inv.Expect(&results[i])
				}
			}
			return inv.emit(flags.output, results, func() { inv.printComparison(subjects, results, where, flags.stories) })
		},
	}
	flags.bind(cmd)
	bindNames(cmd, &subjectNames, "subject", namesOf(inv.Subjects, subjectName))
	bindNames(cmd, &scenarioNames, "scenario", namesOf(compare.Standard(), scenarioName))
	return cmd
}

// compare runs the comparison, and also returns a description of its database.
func (inv *invocation) compare(ctx context.Context, flags runFlags, subjects []subject.Subject, scenarios []compare.Scenario) (results []report.Result, where string, err error) {
	if err := flags.validate(); err != nil {
		return nil, "", err
	}
	defer inv.status("")
	err = inv.withDatabase(ctx, flags.db, func(target string) (err error) {
		where = describeDatabase(target)
		results, err = compare.Run(ctx, subjects, scenarios, compare.Options{
			DB:       target,
			Seed:     flags.seed,
			Parallel: flags.parallel,
			Budget:   flags.budget,
			Progress: func(done, total int) { inv.status(fmt.Sprintf("%d of %d runs", done, total)) },
		})
		return err
	})
	return results, where, err
}

func (inv *invocation) printComparison(subjects []subject.Subject, results []report.Result, where string, allStories bool) {
	fmt.Fprintf(inv.stdout, "Each subject gets the same jobs and meets the same faults, on %s.\n", report.Printable(where))
	for _, s := range subjects {
		if s.Summary != "" {
			fmt.Fprintln(inv.stdout, report.Printable("  "+s.Name+": "+s.Summary))
		}
	}
	fmt.Fprintln(inv.stdout)
	report.Table(inv.stdout, results)
	report.Stories(inv.stdout, results, inv.Name, allStories)
	report.Totals(inv.stdout, results)
}

func (inv *invocation) replayCompare(ctx context.Context, flags runFlags, line replay.Line) ([]report.Result, error) {
	subjects, err := pick("subject", inv.Subjects, subjectName, []string{line.Get("subject")})
	if err != nil {
		return nil, err
	}
	scenarios, err := pick("scenario", compare.Standard(), scenarioName, []string{line.Get("scenario")})
	if err != nil {
		return nil, err
	}
	if flags.seed, err = strconv.ParseUint(line.Get("seed"), 10, 64); err != nil {
		return nil, fmt.Errorf("the replay line's seed %q is not a number", line.Get("seed"))
	}
	scenarios[0].Faults = line.Faults
	results, _, err := inv.compare(ctx, flags, subjects, scenarios)
	return results, err
}
