package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/continuity"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// dbVariable keeps a password out of the argument list.
const dbVariable = "ANCHOR_DB"

func (inv *invocation) healthCommand() *cobra.Command {
	var (
		options continuity.HealthOptions
		db      string
	)
	cmd := inv.inspector("health", "Look for the seven diseases (exit 0, 1 on a warning, 2 on a critical finding)", func(cmd *cobra.Command, a *continuity.Agent) error {
		// An unset shell variable must not turn a check off.
		if cmd.Flags().Changed("db") && db == "" {
			return errors.New("--db is empty")
		} else if slices.Contains(options.LeakMarkers, "") {
			return errors.New("--leak-marker is empty")
		}
		if target := cmp.Or(db, os.Getenv(dbVariable)); target != "" {
			store, err := stores.OpenExisting(cmd.Context(), target)
			if err != nil {
				return err
			}
			defer store.Close()
			options.Intents = store
		}
		r := a.Health(cmd.Context(), options)
		inv.exitCode = r.ExitCode
		return show(inv, r, func(p *page) { p.health(r) })
	})
	cmd.Example = `  anchor-continuity health agent
  anchor-continuity health agent --db app.db --leak-marker "private:" --json`
	cmd.Flags().StringVar(&db, "db", "", "check the intents that the log cites against this SQLite path or postgres:// `URL` (default $"+dbVariable+")")
	cmd.Flags().Func("leak-marker", "`text` that must not appear in the shared file or recent run outputs; can be repeated", func(text string) error {
		options.LeakMarkers = append(options.LeakMarkers, strings.TrimSpace(text))
		return nil
	})
	return cmd
}

func (p *page) health(r continuity.HealthReport) {
	p.line("%s", r.Dir)
	for _, f := range r.Findings {
		labels := []string{f.Code}
		if f.Disease != "" {
			labels = append(labels, string(f.Disease))
		}
		if f.Heuristic {
			labels = append(labels, "keyword heuristic")
		}
		p.line("%-8s %s: %s [%s]", f.Severity, place(f.File, f.Line), f.Message, strings.Join(labels, ", "))
		if f.Evidence != "" {
			p.line("         > %s", f.Evidence)
		}
	}
	p.line("%s: %d critical, %d warning, %d info", r.Status, r.Totals[continuity.Critical], r.Totals[continuity.Warning], r.Totals[continuity.Info])
}

func (inv *invocation) preflightCommand() *cobra.Command {
	var name string
	cmd := inv.inspector("preflight", "See whether the last run ended properly (exit 0, 1 on WARN, 2 on FAIL)", func(_ *cobra.Command, a *continuity.Agent) error {
		r := a.Preflight(name)
		inv.exitCode = r.VerdictCode
		return show(inv, r, func(p *page) {
			p.line("%s", r.Dir)
			for _, c := range r.Findings {
				p.line("%-4s %-14s %s: %s", c.Level, c.Code, place(c.File, c.Line), c.Message)
			}
			p.line("%s", r.Verdict)
		})
	})
	cmd.Example = `  anchor-continuity preflight agent
  anchor-continuity preflight agent --agent keeper --json`
	cmd.Flags().StringVar(&name, "agent", "", "this agent's `name` in the shared file (default: the one that it signs with)")
	return cmd
}

func (inv *invocation) fidelityCommand() *cobra.Command {
	var number int
	cmd := inv.inspector("fidelity", "See whether a run did what its predecessor's bequest asked", func(cmd *cobra.Command, a *continuity.Agent) error {
		run := continuity.NoRun
		if number < 0 {
			return errors.New("--run must not be negative")
		} else if cmd.Flags().Changed("run") {
			run = continuity.RunNumber(number)
		}
		r, err := a.Fidelity(run)
		if err != nil {
			return err
		}
		return show(inv, r, func(p *page) { p.fidelity(r) })
	})
	cmd.Example = `  anchor-continuity fidelity agent
  anchor-continuity fidelity agent --run 1`
	cmd.Flags().IntVar(&number, "run", 0, "the `number` of the bequest's run (default: the newest that has a successor)")
	return cmd
}

func (p *page) fidelity(r continuity.FidelityReport) {
	p.line("%s: the bequest of Run %d against Run %d", r.Dir, r.BequestRun, r.NextRun)
	for _, a := range r.Actions {
		request := a.Verb + " " + a.Object
		if a.IsNegative {
			request += " (a prohibition)"
		}
		if a.DecidedBy != "" {
			request += " [by " + a.DecidedBy + "]"
		}
		p.line("%-11s %s: %s", a.Status, place(r.File, a.Line), request)
		for _, layer := range [][3]string{{"text", "", a.MatchEvidence}, {"hash", a.StateCheck, a.StateEvidence}, {"structure", a.StructuralCheck, a.StructuralEvidence}} {
			if layer[1] != "no_match" && layer[1]+layer[2] != "" {
				p.line("            %s", strings.TrimSuffix(fmt.Sprintf("%s: %s", strings.TrimSpace(layer[0]+" "+layer[1]), layer[2]), ": "))
			}
		}
	}
	for _, s := range r.Unread {
		p.line("%-11s %s: %s", "not read", place(r.File, s.Line), s.Text)
	}
	p.notes(r.Notes)
	if r.Fidelity == nil {
		p.line("no verdict: nothing could be checked (%d pending)", r.Pending)
	} else {
		p.line("%s: %d of %d requests kept (keyword heuristic)", r.Verdict, r.Matched, r.Matched+r.NotMatched)
	}
}
