package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/continuity"
)

func (inv *invocation) handoffCommand() *cobra.Command {
	var name, check string
	cmd := &cobra.Command{
		Use:   "handoff {DIR | --validate FILE}",
		Short: "Sum up the agent's inner state; with --json, pack it for another agent",
		Example: `  anchor-continuity handoff agent
  anchor-continuity handoff agent --json > handoff.json
  anchor-continuity handoff --validate handoff.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if check != "" && len(args) > 0 {
				return errors.New("give a directory or --validate, not both")
			} else if check != "" {
				return validate(inv, check, continuity.ReadHandoff)
			}
			if err := oneDir(cmd, args); err != nil {
				return err
			}
			a, err := inv.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			h, err := a.Handoff(name, time.Now())
			if err != nil {
				return err
			}
			if inv.json { // the package has a version of its own
				return writeIndented(inv.stdout, h)
			}
			return show(inv, h, func(p *page) { p.handoff(h) })
		},
	}
	cmd.Flags().StringVar(&name, "agent", "", "the agent's `name` (default: the one that it signs with)")
	cmd.Flags().StringVar(&check, "validate", "", "only check this package `file` (exit 1 if it is invalid)")
	return cmd
}

func (p *page) handoff(h continuity.Handoff) {
	life := h.InnerLife
	p.line("%s", life.SelfContinuity.Identity.Summary)
	if h.AHP.Objective != "" {
		p.line("next: %s", h.AHP.Objective)
	}
	for _, w := range life.Motivational.Wants {
		p.line("want, %s: %s", w.Status, w.Text)
	}
	for _, t := range life.Creative.OpenThoughts {
		p.line("%s, %s: %s", t.ID, t.Status, t.Preview)
	}
	var affects []string
	for _, a := range life.Affective.State.DominantAffects {
		affects = append(affects, fmt.Sprintf("%s ×%d", a.Affect, a.Count))
	}
	p.line("words of emotion in the open feelings (keyword heuristic): %s", listOrNone(affects))
}

func (inv *invocation) coupleCommand() *cobra.Command {
	cmd := inv.inspector("couple", "Estimate how wants, feelings and seeds colour each other (keyword heuristic)", func(_ *cobra.Command, a *continuity.Agent) error {
		r, err := a.Couple()
		if err != nil {
			return err
		}
		return show(inv, r, func(p *page) {
			p.line("%s", r.Dir)
			for _, d := range []continuity.Dimension{r.Dimensions.Motivational, r.Dimensions.Affective, r.Dimensions.Creative} {
				var themes []string
				for _, t := range d.DominantThemes {
					themes = append(themes, fmt.Sprintf("%s ×%d", t.Theme, t.Count))
				}
				p.line("%s: %d of %d open; %s (%+.3f); themes: %s", d.Path, d.OpenCount, d.Count, d.ValenceLabel, d.Valence, listOrNone(themes))
			}
			for _, c := range r.Couplings {
				p.line("%s → %s, %s: %s; affects: %s", c.Source, c.Target, c.Mechanism, c.Bias, listOrNone(c.AffectedEntries))
			}
			p.line("labels: %s\nwords in common: %s", listOrNone(r.EmergentThemes), listOrNone(r.SharedTerms))
			p.notes(r.Notes)
			p.line("%s: strength %.3f (keyword heuristic)", r.Label, r.Strength)
		})
	})
	cmd.Example = `  anchor-continuity couple agent`
	return cmd
}

func (inv *invocation) prescribeCommand() *cobra.Command {
	var (
		options continuity.PrescribeOptions
		age     int
	)
	cmd := inv.inspector("prescribe", "Turn the coupling into advice that fades with age (keyword heuristic)", func(cmd *cobra.Command, a *continuity.Agent) error {
		if options.HalfLife == 0 {
			return errors.New("the half-life must be a positive number of runs, not 0")
		}
		if cmd.Flags().Changed("run-age") {
			options.RunAge = &age
		}
		r, err := a.Prescribe(options)
		if err != nil {
			return err
		}
		return show(inv, r, func(p *page) {
			d := r.Damping
			p.line("%s\ncoupling: %s (%.3f), mood %s (keyword heuristic)", r.Dir, r.State.Label, r.State.Strength, r.State.AffectiveLabel)
			p.line("damping: %g%%, %s; age %d, %s", d.StrengthPct, d.Interpretation, d.RunAge, d.AgeSource)
			for _, s := range r.SeedRankings[:min(5, len(r.SeedRankings))] {
				p.line("%s %.4f %s: %s", s.ID, s.Score, place(a.Incubator.Path, s.Line), s.Reason)
			}
			for _, advice := range r.Prescriptions {
				p.line("%-6s %s (%s)", advice.Priority, advice.Actionable, advice.Description)
			}
			p.notes(r.Notes)
		})
	})
	cmd.Example = `  anchor-continuity prescribe agent
  anchor-continuity prescribe agent --half-life 5`
	cmd.Flags().Float64Var(&options.HalfLife, "half-life", continuity.DefaultHalfLife, "the `runs` after which advice has half its weight")
	cmd.Flags().IntVar(&age, "run-age", 0, "the mood's age in `runs` (default: counted in the log)")
	return cmd
}
