package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/internal/cli/complete"
	"github.com/anchor-harness/anchor/presence"
)

func (inv *invocation) signalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "signal", Short: "Emit, check and list ANCHOR v0 presence signals", Args: cobra.NoArgs,
		Example: `  anchor-continuity signal emit --agent-id worker-7 --to board
  anchor-continuity signal list board`,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(inv.emitCommand(), inv.checkCommand(), inv.listCommand(), &cobra.Command{
		Use: "schema", Short: "Print the signal's JSON Schema", Args: cobra.NoArgs,
		Example: `  anchor-continuity signal schema > signal.schema.json`,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(inv.stdout, presence.Schema)
			return err
		},
	})
	return cmd
}

var hostAndPort = regexp.MustCompile(`^\w[\w.-]+:\d+(/|$)`)

// openBoard takes a directory, or the URL of a presence.Handler.
func openBoard(target string, o presence.Options) presence.Board {
	if strings.Contains(target, "://") {
		return presence.Client{URL: target}
	}
	return presence.NewDir(target, o)
}

// announcer prints each signal once its board, if it has one, has taken it.
type announcer struct {
	board presence.Emitter
	out   io.Writer
}

func (a announcer) Emit(ctx context.Context, s presence.Signal) error {
	if a.board != nil {
		if err := a.board.Emit(ctx, s); err != nil {
			return err
		}
	}
	return json.NewEncoder(a.out).Encode(s)
}

func (inv *invocation) emitCommand() *cobra.Command {
	var (
		id, status, session, to string
		every                   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "emit [DIR]",
		Short: "Print a signal; with an agent directory, its continuity comes from the log",
		Example: `  anchor-continuity signal emit --agent-id worker-7 --session-id s-41 > signal.json
  anchor-continuity signal emit agent --status idle --to board --every 30s`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var claim *presence.Continuity
			read := func() error {
				if len(args) == 0 {
					return nil
				}
				a, err := inv.load(cmd.Context(), args[0])
				if claim = nil; err == nil {
					id = cmp.Or(id, a.Name())
					claim, err = a.Continuity()
				}
				return err
			}
			state := func() (presence.Status, *presence.Continuity) {
				if session != "" && len(args) == 0 {
					claim = &presence.Continuity{HasContext: new(true)}
				}
				if claim != nil && *claim.HasContext {
					claim.SessionID = session
				}
				return presence.Status(strings.ToLower(status)), claim
			}
			switch err := read(); {
			case err != nil:
				return err
			case id == "":
				return errors.New("name the agent with --agent-id, or give its directory")
			case every < 0:
				return errors.New("--every must not be negative")
			case cmd.Flags().Changed("to") && to == "":
				return errors.New("--to is empty")
			case hostAndPort.MatchString(to):
				return fmt.Errorf("--to %[1]s would make a directory of that name; write http://%[1]s for a server, or ./%[1]s", to)
			}
			sink := announcer{out: inv.stdout}
			if to != "" {
				sink.board = openBoard(to, presence.Options{})
			}
			beat := presence.Heartbeat{AgentID: id, To: sink, Interval: every, State: state, OnError: func(err error) { inv.note("%v", err) }}
			if every == 0 {
				return beat.Beat(cmd.Context())
			}
			first := presence.Signal{AgentID: id, EmittedAt: time.Now()}
			first.Status, first.Continuity = state()
			if err := first.Validate(); err != nil {
				return err
			}
			beat.State = func() (presence.Status, *presence.Continuity) {
				if err := read(); err != nil { // the beat then speaks of presence only
					beat.OnError(err)
				}
				return state()
			}
			return beat.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&id, "agent-id", "", "the instance's `id` (default: the name that the agent in DIR signs with)")
	cmd.Flags().StringVar(&status, "status", string(presence.Active), "active or idle")
	complete.Flag(cmd, "status", presence.Active, presence.Idle)
	cmd.Flags().StringVar(&session, "session-id", "", "the `id` of the session that the agent has context on")
	cmd.Flags().StringVar(&to, "to", "", "also put it on this `board`: a directory or an http(s) URL")
	cmd.Flags().DurationVar(&every, "every", 0, "keep emitting at this interval, until stopped")
	return cmd
}

func (inv *invocation) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check FILE", Short: "Validate a signal (exit 0 if it is valid, 1 if not); - reads standard input", Args: one("file"),
		Example: `  anchor-continuity signal check signal.json`,
		RunE: func(_ *cobra.Command, args []string) error {
			f, err := inv.open(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			s, warnings, err := presence.Read(f)
			if invalid, ok := errors.AsType[*presence.InvalidError](err); ok {
				return showValidity(inv, args[0], invalid.Problems, warnings)
			} else if err != nil {
				return err
			}
			// Validity does not depend on when a file is checked, though a board would refuse this one.
			if early, ok := errors.AsType[*presence.InvalidError](s.CheckClock(time.Now())); ok {
				warnings = append(warnings, early.Problems...)
			}
			return showValidity(inv, args[0], nil, warnings)
		},
	}
}

func (inv *invocation) listCommand() *cobra.Command {
	var (
		options         presence.Options
		present, prompt bool
	)
	cmd := &cobra.Command{
		Use: "list BOARD", Short: "List each agent's newest signal, from a directory or an http(s) URL", Args: one("board"),
		Example: `  anchor-continuity signal list board
  anchor-continuity signal list board --present --window 5m --prompt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			board := openBoard(args[0], options)
			if _, remote := board.(presence.Client); remote && cmd.Flags().Changed("window") {
				return errors.New("--window is for a directory; a server applies its own")
			} else if options.Window <= 0 {
				return errors.New("--window must be positive")
			}
			roster, err := board.List(cmd.Context())
			if err != nil {
				return err
			}
			if present {
				roster = roster.Present()
			}
			for _, why := range roster.Skipped {
				inv.note("skipped %s", why)
			}
			return show(inv, roster, func(p *page) {
				if prompt {
					p.WriteString(roster.Prompt())
					return
				}
				for _, s := range roster.Agents {
					p.line("%s", s)
				}
				if len(roster.Agents) == 0 {
					p.line("no signals")
				}
			})
		},
	}
	cmd.Flags().DurationVar(&options.Window, "window", presence.DefaultWindow, "an agent that is silent for longer is absent")
	cmd.Flags().BoolVar(&present, "present", false, "leave out absent agents")
	cmd.Flags().BoolVar(&prompt, "prompt", false, "render the list for a planner's prompt")
	return cmd
}
