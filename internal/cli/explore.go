package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/explore"
	"github.com/anchor-harness/anchor/scenarios/report"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

func providerName(s explore.Scenario) string { return s.Name }

func (a App) allSubjects() []subject.Subject { return slices.Concat(a.Subjects, a.Baselines) }

type exploreFlags struct {
	runFlags
	bounds                     explore.Bounds
	prune                      bool
	subjects, scenarios, kinds []string
}

func (inv *invocation) exploreCommand() *cobra.Command {
	var flags exploreFlags
	cmd := &cobra.Command{
		Use:   "explore",
		Short: "Run every schedule within bounds, and show the shortest that fails",
		Long: `Runs each subject's real code under virtual time, in memory. Before each call to the
store, the provider or the embedder, it picks who goes next and what goes wrong.`,
		Example: fmt.Sprintf(`  %[1]s explore
  %[1]s explore --subject %[2]s --scenario lagging-log --depth 4 --budget 1m
  %[1]s explore --kind kill-after,lose-reply --html report.html`, inv.Name, inv.Subjects[0].Name),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b := &flags.bounds
			if min(b.Workers, b.Jobs, b.Depth) < 1 || min(b.Faults, b.Preemptions) < 0 {
				return errors.New("--workers, --jobs and --depth must be at least 1, and --faults and --preemptions at least 0")
			}
			for name, bound := range map[string]*int{"workers": &b.Workers, "jobs": &b.Jobs, "faults": &b.Faults, "preemptions": &b.Preemptions, "depth": &b.Depth} {
				*bound = cmp.Or(*bound, explore.None)
				if !cmd.Flags().Changed(name) {
					*bound = 0
				}
			}
			return inv.explore(cmd.Context(), flags)
		},
	}
	flags.bind(cmd, "also confirm each failure on a SQLite path or "+inv.servers())
	set, defaults := cmd.Flags(), explore.DefaultBounds()
	set.IntVar(&flags.bounds.Workers, "workers", defaults.Workers, "the most workers, beside the subject's background actors")
	set.IntVar(&flags.bounds.Jobs, "jobs", defaults.Jobs, "the most jobs that the workers share")
	set.IntVar(&flags.bounds.Faults, "faults", defaults.Faults, "the most faults in a schedule; by default the depth")
	set.IntVar(&flags.bounds.Preemptions, "preemptions", defaults.Preemptions, "the most times that another actor goes while one could go on; by default the depth")
	set.IntVar(&flags.bounds.Depth, "depth", defaults.Depth, "the most things that go wrong: faults, preemptions and extra jobs; by default at least the sum of those that you set")
	set.BoolVar(&flags.prune, "prune", true, "merge schedules that reach the same state, and leave out those that only repeat another")
	bindNames(cmd, &flags.subjects, "subject", namesOf(inv.allSubjects(), subjectName))
	bindNames(cmd, &flags.scenarios, "scenario", namesOf(explore.Standard(), providerName))
	bindNames(cmd, &flags.kinds, "kind", namesOf(explore.Kinds(), kindName))
	return cmd
}

func kindName(k faults.Kind) string { return string(k) }

func (inv *invocation) explore(ctx context.Context, flags exploreFlags) error {
	subjects, err := pick("subject", inv.allSubjects(), subjectName, flags.subjects)
	if err != nil {
		return err
	}
	scenarios, err := pick("scenario", explore.Standard(), providerName, flags.scenarios)
	if err != nil {
		return err
	}
	kinds, err := pick("kind of fault", explore.Kinds(), kindName, flags.kinds)
	if err != nil {
		return err
	}
	if err := flags.validate(); err != nil {
		return err
	}

	var results []report.Result
	err = inv.withDatabase(ctx, flags.db, func(target string) (err error) {
		defer inv.status("")
		results, err = explore.Run(ctx, subjects, scenarios, explore.Options{
			Bounds: flags.bounds, Kinds: kinds, Unpruned: !flags.prune,
			Seed: flags.seed, Parallel: flags.parallel, Budget: flags.budget, DB: target,
			Progress: func(done, total, schedules int) {
				inv.status(fmt.Sprintf("%d of %d searches, %d schedules", done, total, schedules))
			},
		})
		return err
	})
	if err != nil {
		return err
	}
	inv.expect(results)
	return inv.emit(flags.output, results, func() { inv.printExploration(subjects, results, flags.stories) })
}

func (inv *invocation) printExploration(subjects []subject.Subject, results []report.Result, allStories bool) {
	first := results[0].Exploration
	fmt.Fprintf(inv.stdout, "Every schedule of %s.\n", report.Deepest(results))
	if i := slices.IndexFunc(results, func(r report.Result) bool { return r.Exploration.Bounds != report.Deepest(results) }); i >= 0 {
		fmt.Fprintf(inv.stdout, "A search that has failed by depth %d ends there, unless --depth is set.\n", results[i].Exploration.Bounds.Depth)
	}
	if len(first.Kinds) > 0 {
		fmt.Fprintf(inv.stdout, "Only these faults: %v.\n", first.Kinds)
	}
	inv.printSummaries(subjects)
	report.ExplorationTable(inv.stdout, results)

	shown, runs, seconds, cut := results, 0, 0.0, 0
	if !allStories {
		shown = distinctFailures(results)
	}
	report.Stories(inv.stdout, shown, inv.Name, false)
	inv.printEscalations(results)
	report.Totals(inv.stdout, results)
	for _, r := range results {
		runs, seconds = runs+r.Runs, seconds+r.Seconds
		if !r.Exploration.Finished {
			cut++
		}
	}
	ending := "every search finished"
	if cut > 0 {
		ending = fmt.Sprintf("the budget cut %d of %d searches short; DEPTH is what each completed", cut, len(results))
	}
	fmt.Fprintf(inv.stdout, "%d schedules in %.1f s; %s.\n", runs, seconds, ending)
	if len(shown) < len(results) {
		fmt.Fprintln(inv.stdout, "--stories tells the shortest failure of every row.")
	}
}

// printEscalations shows where a subject that is safe needs a person.
func (inv *invocation) printEscalations(results []report.Result) {
	heading := "\nThe shortest schedules in which a subject that passes has to escalate:\n"
	for _, r := range results {
		if e := r.Exploration; r.Verdict == check.Pass && e.Escalation != "" && !e.Useless {
			fmt.Fprintf(inv.stdout, "%s  %s replay '%s'\n", heading, inv.Name, e.Escalation)
			heading = ""
		}
	}
}

// distinctFailures leaves out each failure that the same subject has shown with
// another provider. Of those that are documented, one is enough.
func distinctFailures(results []report.Result) (shown []report.Result) {
	for _, r := range results {
		repeats := func(s report.Result) bool {
			return s.Subject == r.Subject && s.Verdict == check.Fail && !s.BreaksBound && (r.Documented || report.FailAlike(s, r))
		}
		if r.Verdict != check.Fail || r.Unexpected != "" || !slices.ContainsFunc(shown, repeats) {
			shown = append(shown, r)
		}
	}
	return shown
}

func (inv *invocation) replayExplore(ctx context.Context, flags runFlags, line replay.Line) (results []report.Result, err error) {
	subjects, err := pick("subject", inv.allSubjects(), subjectName, []string{line.Get("subject")})
	if err != nil {
		return nil, err
	}
	scenarios, err := pick("scenario", explore.Standard(), providerName, []string{line.Get("scenario")})
	if err != nil {
		return nil, err
	}
	if err := flags.validate(); err != nil {
		return nil, err
	}
	results = make([]report.Result, 1)
	return results, inv.withDatabase(ctx, flags.db, func(target string) (err error) {
		results[0], err = explore.Replay(ctx, subjects[0], scenarios[0], line.String(), target)
		return err
	})
}
