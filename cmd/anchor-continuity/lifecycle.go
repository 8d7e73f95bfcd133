package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/continuity"
)

func (inv *invocation) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init DIR", Short: "Create the files that are missing, and overwrite nothing", Args: oneDir,
		Example: `  anchor-continuity init agent`,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := continuity.Init(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			inv.noteRecovery(r.Recovered)
			return show(inv, r, func(p *page) {
				p.line("%s\n  created: %s\n  kept:    %s", r.Dir, listOrNone(r.Created), listOrNone(r.Kept))
			})
		},
	}
}

func (inv *invocation) bootstrapCommand() *cobra.Command {
	var options continuity.BootstrapOptions
	cmd := inv.inspector("bootstrap", "Print what a new instance should read, in order", func(_ *cobra.Command, a *continuity.Agent) error {
		if options.Runs < 1 {
			return errors.New("--runs must be at least 1")
		}
		b, err := a.Bootstrap(options)
		if err != nil {
			return err
		}
		return show(inv, b, func(p *page) {
			for i, r := range b.Readings {
				p.line("# %d. %s (%s)\n", i+1, r.Title, r.Path)
				for _, note := range r.Notes {
					p.line("(%s)\n", note)
				}
				for _, e := range r.Excerpts {
					if e.File != r.Path {
						p.line("%s:", e.File)
					}
					p.line("%s\n", e.Text)
				}
			}
			p.line("# %s", b.Question)
		})
	})
	cmd.Example = `  anchor-continuity bootstrap agent
  anchor-continuity bootstrap agent --runs 10 --topic "backup restore"`
	cmd.Flags().IntVar(&options.Runs, "runs", 3, "how many log entries to print")
	cmd.Flags().StringVar(&options.Topic, "topic", "", "print in full the skills that share one of these `words`")
	return cmd
}

func (inv *invocation) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use: "snapshot DIR", Short: "Record how the log's latest run left the files (shutdown does this too)", Args: oneDir,
		Example: `  anchor-continuity snapshot agent`,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := continuity.TakeSnapshot(cmd.Context(), args[0], time.Now())
			if err != nil {
				return err
			}
			inv.noteRecovery(r.Recovered)
			return show(inv, r, func(p *page) {
				p.line("%s: recorded %d files in %s", r.Dir, len(r.Files), r.File)
				if r.Run == continuity.NoRun {
					p.line("note: the log has no numbered run, so fidelity cannot use this snapshot")
				} else if r.Repeated {
					p.line("note: Run %d already had a snapshot; preflight uses this one, and fidelity the first", r.Run)
				}
			})
		},
	}
}
