package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchor-harness/anchor/continuity"
	"github.com/anchor-harness/anchor/internal/cli/complete"
)

func (inv *invocation) shutdownCommand() *cobra.Command {
	var (
		closing continuity.Closing
		from    []string
	)
	cmd := &cobra.Command{
		Use:   "shutdown DIR",
		Short: "Record the end of a run in all the files, in one step that survives a kill",
		Long: `Record the end of a run in all the files, in one step that survives a kill.
Only --did is required. Flags that take text can be repeated.`,
		Example: `  anchor-continuity shutdown agent --did "Read the runbook" --next "Try a restore" --bequest "Try a restore."
  anchor-continuity shutdown agent --from closing.json`,
		Args: oneDir,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(from) > 1 {
				return errors.New("give --from once; one file holds the whole shutdown")
			}
			if len(from) == 1 {
				if closing, err = inv.readClosing(cmd, from[0]); err != nil {
					return err
				}
			} else if len(closing.Did) == 0 {
				return errors.New("say what this run did with --did TEXT, or give --from FILE")
			}
			r, err := continuity.Shutdown(cmd.Context(), args[0], closing, time.Now())
			inv.noteRecovery(r.Recovered)
			if err != nil {
				return err
			}
			inv.exitCode = min(len(r.Warnings), 1)
			return show(inv, r, func(p *page) {
				if r.Repeated {
					p.line("%s: this text is already recorded, as Run %d; to record it as another run, give --run", r.Dir, r.Run)
				} else {
					p.line("%s: recorded Run %d in %s", r.Dir, r.Run, listOrNone(r.Files))
				}
				for _, warning := range r.Warnings {
					p.line("warning: %s", warning)
				}
			})
		},
	}
	cmd.Flags().SortFlags = false
	inv.bindClosing(cmd.Flags(), &closing)
	complete.Flag(cmd, "real-work", "yes", "no")
	cmd.Flags().StringArrayVar(&from, "from", nil, "read all of the above from this JSON `file`, or - for standard input")
	return cmd
}

func (inv *invocation) readClosing(cmd *cobra.Command, path string) (c continuity.Closing, err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Name != "from" && f.Name != "json" {
			err = fmt.Errorf("--from gives the whole shutdown; put --%s in the file too", f.Name)
		}
	})
	if err != nil {
		return c, err
	}
	f, err := inv.open(path)
	if err != nil {
		return c, err
	}
	defer f.Close()
	if c, err = continuity.ReadClosing(f); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// bindClosing defines the flags so that repeating one never drops text.
func (inv *invocation) bindClosing(flags *pflag.FlagSet, c *continuity.Closing) {
	remarks := func(list *[]continuity.Remark, name, usage string) {
		flags.Func(name, usage, func(value string) error {
			on, text, err := cutPair(value)
			*list = append(*list, continuity.Remark{On: on, Text: text})
			return err
		})
	}
	paragraphs := func(field *string) func(string) error {
		return func(text string) error {
			if *field != "" {
				*field += "\n\n"
			}
			*field += text
			return nil
		}
	}
	flags.StringArrayVar(&c.Did, "did", nil, "`text` for the log: something that this run did")
	flags.StringArrayVar(&c.Found, "found", nil, "`text` for the log: something that it saw")
	flags.StringArrayVar(&c.Next, "next", nil, "`text` for the log: where the next run could start")
	flags.Func("real-work", "whether this run did real work: `yes|no`", func(value string) error {
		answer, ok := map[string]bool{"yes": true, "no": false, "true": true, "false": false}[strings.ToLower(value)]
		if c.RealWork = &answer; !ok {
			return errors.New("say yes or no")
		}
		return nil
	})
	flags.StringArrayVar(&c.Wants, "want", nil, "`text` of a new want")
	remarks(&c.Satisfy, "satisfy", "satisfy the open want that contains PART: `PART=HOW`")
	remarks(&c.Abandon, "abandon", "abandon the open want that contains PART: `PART=WHY`")
	flags.StringArrayVar(&c.Feelings, "feeling", nil, "`text` of a new entry in the mull")
	remarks(&c.Notes, "note", "add a note to a feeling: `M-001=TEXT`")
	remarks(&c.Close, "close", "close a feeling by decision: `M-001=WHY`")
	remarks(&c.Resolve, "resolve", "record that the world closed a feeling: `M-001=HOW`")
	flags.StringArrayVar(&c.Seeds, "seed", nil, "`text` of a new seed in the incubator")
	remarks(&c.Develop, "develop", "develop an earlier run's seed: `INC-001=TEXT`")
	flags.Func("shared", "`text` for the shared file", paragraphs(&c.Shared))
	flags.Func("skill", "write skills/NAME.md from a file: `NAME=FILE`", func(value string) error {
		name, path, err := cutPair(value)
		if err != nil {
			return err
		}
		if _, repeated := c.Skills[name]; repeated {
			return errors.New("this skill is given twice")
		} else if c.Skills == nil {
			c.Skills = map[string]string{}
		}
		c.Skills[name], err = inv.readText(path)
		return err
	})
	flags.Func("output", "`file` with the run's full output, or - for standard input", func(path string) error {
		text, err := inv.readText(path)
		if err != nil {
			return err
		}
		// A transcript may hold anything, and must not keep the run from being recorded.
		return paragraphs(&c.Output)(strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\ufffd"), "\ufffd"))
	})
	flags.Func("bequest", "`text` for the next run", paragraphs(&c.Bequest))
	flags.StringVar(&c.Agent, "agent", "", "the `name` to sign with (default: the one used last, or the directory's)")
	flags.IntVar(&c.Run, "run", 0, "the run's `number` (default: the next); with it, a retry is safe at any later time")
	flags.StringVar(&c.Date, "date", "", "`YYYY-MM-DD` of a run that is recorded late")
}

func cutPair(value string) (name, text string, err error) {
	name, text, ok := strings.Cut(value, "=")
	if !ok {
		err = errors.New(`it needs two parts with "=" between them`)
	}
	return strings.TrimSpace(name), text, err
}

func (inv *invocation) readText(path string) (string, error) {
	f, err := inv.open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), continuity.MaxFileBytes+1))
	if len(data) > continuity.MaxFileBytes {
		err = fmt.Errorf("larger than the limit of %d MiB", continuity.MaxFileBytes>>20)
	}
	return string(data), err
}
