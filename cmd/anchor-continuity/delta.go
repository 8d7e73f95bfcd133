package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/continuity/capability"
)

func (inv *invocation) deltaCommand() *cobra.Command {
	var (
		older, newer, check string
		template            bool
	)
	cmd := &cobra.Command{
		Use:   "delta {DIR | --old FILE --new FILE | --validate FILE | --template}",
		Short: "Compare the two newest manifests in DIR/capabilities, or any two",
		Example: `  anchor-continuity delta agent
  anchor-continuity delta --old 1.json --new 2.json
  anchor-continuity delta --template > agent/capabilities/1.json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch named := older != "" || check != "" || template; {
			case named && len(args) > 0:
				return errors.New("give a directory or flags that name files, not both")
			case template:
				_, err := io.WriteString(inv.stdout, capability.Template)
				return err
			case check != "":
				return validate(inv, check, capability.Read)
			case !named:
				if err := oneDir(cmd, args); err != nil {
					return err
				}
				if _, err := inv.load(cmd.Context(), args[0]); err != nil {
					return err
				}
				if older, newer, err = capability.Latest(args[0]); err != nil {
					return err
				}
			}
			return inv.showDelta(older, newer)
		},
	}
	cmd.Flags().StringVar(&older, "old", "", "the earlier manifest `file`")
	cmd.Flags().StringVar(&newer, "new", "", "the later manifest `file`")
	cmd.Flags().StringVar(&check, "validate", "", "only check this manifest `file` (exit 1 if it is invalid)")
	cmd.Flags().BoolVar(&template, "template", false, "print an empty manifest")
	cmd.MarkFlagsRequiredTogether("old", "new")
	cmd.MarkFlagsMutuallyExclusive("old", "validate", "template")
	return cmd
}

func (inv *invocation) showDelta(older, newer string) error {
	before, beforeErr := capability.ReadFile(older)
	after, afterErr := capability.ReadFile(newer)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	d := capability.Compare(before, after)
	return show(inv, d, func(p *page) {
		p.line("%s → %s", older, newer)
		for _, c := range d.New {
			p.line("+ %s", c.ID())
		}
		for _, c := range d.Changed {
			for _, field := range c.Fields {
				p.line("~ %s %s: %s → %s", c.New.ID(), field, c.Old.Value(field), c.New.Value(field))
			}
		}
		for _, c := range d.Removed {
			p.line("- %s", c.ID())
		}
		p.line("%s: %+d, to %d in all; %d stable", d.State, d.Net, d.Total, d.StableCount)
	})
}
