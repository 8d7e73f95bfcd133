// Command anchor-continuity keeps and inspects the files of an agent that follows
// the Continuity Protocol, and emits and reads ANCHOR v0 presence signals.
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/continuity"
	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/release"
)

const (
	exitInvalid = 1 // a file that was given for checking is not valid
	exitError   = 2
)

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// invocation is one run of the command line.
type invocation struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	json           bool
	exitCode       int
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	inv := &invocation{stdin: stdin, stdout: stdout, stderr: stderr}
	root := inv.rootCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return inv.exitCode
	}
	message := dburl.RedactIn(err.Error(), args)
	inv.note("%s", message)
	if inv.json {
		_ = printJSON(inv, struct { // standard error has it too
			Error string `json:"error"`
		}{message})
	}
	return exitError
}

func (inv *invocation) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "anchor-continuity",
		Short: "Keep and inspect the memory of an agent that starts blank on every run",
		Long: `An agent that starts blank on every run keeps its state in a directory of Markdown files.
Create it with init. Start each run with preflight and bootstrap, and end it with shutdown.

Exit codes: 0 nothing to report, 1 a warning or an invalid file, 2 a critical finding or an error.`,
		Example: `  anchor-continuity init agent
  anchor-continuity bootstrap agent
  anchor-continuity health agent --db app.db --json`,
		Version:       release.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&inv.json, "json", false, "print JSON")
	root.AddCommand(inv.initCommand(), inv.preflightCommand(), inv.bootstrapCommand(), inv.shutdownCommand(),
		inv.healthCommand(), inv.snapshotCommand(), inv.fidelityCommand(), inv.deltaCommand(), inv.handoffCommand(),
		inv.coupleCommand(), inv.prescribeCommand(), inv.signalCommand())
	return root
}

// one requires a single argument, and names it if it is missing.
func one(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one %s, not %d; usage: %s", name, len(args), cmd.UseLine())
		}
		return nil
	}
}

var oneDir = one("agent directory")

func (inv *invocation) load(ctx context.Context, dir string) (*continuity.Agent, error) {
	agent, err := continuity.Load(ctx, dir)
	if err == nil {
		inv.noteRecovery(agent.Recovered)
	}
	return agent, err
}

// inspector makes a command that reads one agent directory.
func (inv *invocation) inspector(name, short string, use func(*cobra.Command, *continuity.Agent) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " DIR", Short: short, Args: oneDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			agent, err := inv.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return use(cmd, agent)
		},
	}
}

// open reads standard input for "-".
func (inv *invocation) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(inv.stdin), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; give a file", path)
	}
	return os.Open(path)
}
