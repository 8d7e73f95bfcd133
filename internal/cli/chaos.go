package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/services"
	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/chaosconfig"
	"github.com/anchor-harness/anchor/internal/cli/complete"
	"github.com/anchor-harness/anchor/internal/replay"
	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/scenarios/report"
)

func (inv *invocation) chaosCommand() *cobra.Command {
	var (
		shared runFlags
		shard  string
	)
	f := newChaosFlags(chaosconfig.Defaults())
	cmd := &cobra.Command{
		Use:   "chaos [flags] -- COMMAND...",
		Short: "Break any program at each of its requests, statements and writes",
		Long: `Run a command to find its jobs and its steps, then once for each fault at each step,
restarting it as a supervisor would. The command gets:

  API_URL       POST /effects {"job": "order-17"} has an effect; GET /effects?job=J lists them
  STATE_DIR     a fresh directory that survives restarts within one run
  DATABASE_URL  with --db, a fresh PostgreSQL database behind a proxy
  ANCHOR_PORT   with --serve or --deliver, the port to listen on; --deliver sets PORT too

The command and the flags can also stand in ` + defaultConfig + `.`,
		Example: fmt.Sprintf(`  %[1]s chaos -- python3 refund.py
  %[1]s chaos --db local --setup schema.sql --deliver 'POST /webhook @event.json' -- node server.js
  %[1]s chaos --provider keyed --redis --serve --submit 'node submit.js' -- node worker.js`, inv.Name),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			share, err := parseShard(shard)
			if err = cmp.Or(err, flagAfterCommand(cmd, args)); err != nil {
				return err
			}
			results, err := inv.chaos(cmd.Context(), shared, f, args, func(ctx context.Context, options chaos.Options) ([]report.Result, error) {
				options.Shard.Index, options.Shard.Of = share.Index, share.Of
				return chaos.Search(ctx, options)
			})
			if err != nil {
				return err
			}
			return inv.emit(shared.output, results, func() { report.Search(inv.stdout, results, inv.Name, shared.stories) })
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command's name is the command's
	flags.AddFlagSet(f.run)
	flags.AddFlagSet(f.search)
	flags.StringVar(&shard, "shard", "", "run only share `K/N` of the plans; merge joins the shares' JSON reports")
	complete.Flag(cmd, "scenario", namesOf(chaos.Kinds(), func(k faults.Kind) string { return string(k) })...)
	complete.Flag(cmd, "provider", "plain", "keyed", "stripe")
	shared.bind(cmd, "local starts a PostgreSQL for each run, on the run's clock; or "+inv.servers()+", where each run gets a scratch database")
	flags.Lookup("seed").Usage = "given to the command as $ANCHOR_SEED"
	return cmd
}

func parseShard(text string) (report.Shard, error) {
	const most = 1000
	if text == "" {
		return report.Shard{}, nil
	}
	before, after, _ := strings.Cut(text, "/")
	index, _ := strconv.Atoi(strings.TrimSpace(before))
	of, _ := strconv.Atoi(strings.TrimSpace(after))
	if index < 1 || index > of || of > most {
		return report.Shard{}, fmt.Errorf("--shard is %q; write K/N as in 2/4, with K from 1 to N, and N at most %d", text, most)
	}
	return report.Shard{Index: index, Of: of}, nil
}

// searchName is equal for the shares of one search, which may each have a database or an upstream of their own.
func searchName(provider services.Provider, o chaos.Options) string {
	provider.WebhookSecret = ""
	limit := -1
	if o.MaxEscalations != nil {
		limit = *o.MaxEscalations
	}
	text := fmt.Sprintln(o.Command, provider, o.Records, o.Same, o.Checks, len(o.Deliveries), o.Faults, o.Kinds, o.Skip, o.Reduce, o.Workers, o.Trace, o.Seed, len(o.Boundaries),
		o.Jobs, o.Accept, limit, o.Restarts, o.RecoverWithin)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(secret.Mask(text))))
}

// flagAfterCommand refuses a flag of ours that the command would get, unless -- says that it is meant to.
func flagAfterCommand(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(flag, "--"); ok && cmd.ArgsLenAtDash() < 0 && cmd.Flags().Lookup(name) != nil {
			return fmt.Errorf("%s comes after the command; put it first, or put -- before the command if the flag is the command's own", flag)
		}
	}
	return nil
}

func (inv *invocation) chaos(ctx context.Context, shared runFlags, f *chaosFlags, command []string, run func(context.Context, chaos.Options) ([]report.Result, error)) (results []report.Result, err error) {
	if err := shared.validate(); err != nil {
		return nil, err
	}
	config, err := f.resolve(shared, command)
	if err != nil {
		return nil, err
	}
	// A closed pipe must not end the process before the user's --state is put back.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	inv.status("clean runs...")
	defer inv.status("")
	err = inv.withDatabase(ctx, config.DB, func(target string) error {
		config.DB = target
		return config.With(ctx, func(options chaos.Options) (err error) {
			options.Replay, options.Progress = f.replayFields(shared, command), inv.progressBar()
			options.Shard.Search = searchName(config.Provider, options)
			options.Advise = func(seen chaos.Seen) string { return inv.nextCommand(&config, seen) }
			results, err = run(ctx, options)
			return err
		})
	})
	return results, err
}

// nextCommand is this search again with more flags, after what must be done for them.
func (inv *invocation) nextCommand(config *chaosconfig.Config, seen chaos.Seen) string {
	var advice []string
	flags, variables := config.Advice(seen)
	if files := chaosconfig.StateFiles(seen.Files); len(files) > 0 {
		advice = append(advice, "undo what this search wrote to "+strings.Join(files, ", "))
	}
	if len(variables) > 0 {
		advice = append(advice, "have the program read "+strings.Join(variables, " and "))
	}
	if at := slices.Index(inv.args, chaos.Runner); at >= 0 && len(flags) > 0 {
		advice = append(advice, "try: "+inv.commandLine(slices.Insert(slices.Clone(inv.args), at+1, flags...)))
	}
	return strings.Join(advice, ", and ")
}

func (inv *invocation) replayChaos(ctx context.Context, shared runFlags, line replay.Line) ([]report.Result, error) {
	f := newChaosFlags(chaosconfig.Defaults())
	var command []string
	for _, field := range line.Fields {
		if secret.Masked(field.Value) && (field.Name != "db" || shared.db == "") {
			return nil, secret.ErrMasked
		}
		var err error
		switch field.Name {
		case "arg":
			command = append(command, field.Value)
		case "seed":
			_, err = fmt.Sscan(field.Value, &shared.seed)
			shared.seedInLine = true
		case "db":
			shared.db = cmp.Or(shared.db, field.Value)
		case "test":
			return nil, errors.New("this line is from a Go test; put it in ANCHOR_REPLAY, and run that test")
		default:
			err = f.run.Set(field.Name, field.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s in the replay line: %w", field.Name, err)
		}
	}
	if secret.Masked(line.Faults.String()) {
		return nil, secret.ErrMasked
	}
	if _, err := os.Stat(defaultConfig); err != nil && len(command) == 0 && line.Get("config") == "" {
		return nil, errors.New("this run took its command from " + defaultConfig + ", and there is none here; replay it where the search ran")
	}
	if shared.db == secretDB {
		return nil, errors.New("this run used a database whose URL has a password, which a replay line leaves out; add --db URL")
	}
	return inv.chaos(ctx, shared, f, command, func(ctx context.Context, options chaos.Options) ([]report.Result, error) {
		options.Accept = nil // a replay says whether the violation shows again
		return chaos.Replay(ctx, options, line.Faults)
	})
}

// progressBar returns a function that shows how far the plans with so many faults have come.
func (inv *invocation) progressBar() func(faults, done, total int) {
	var began time.Time
	return func(faults, done, total int) {
		if done == 1 {
			began = time.Now()
		}
		inv.progress(progressLine(faults, done, total, time.Since(began)))
	}
}

// progressLine takes the time since the first of the runs ended.
func progressLine(faults, done, total int, elapsed time.Duration) string {
	const width = 24
	filled := width * done / total
	line := fmt.Sprintf("[%s%s] %d of %d runs", strings.Repeat("#", filled), strings.Repeat("-", width-filled), done, total)
	if faults > 1 {
		line += fmt.Sprintf(" with %d faults", faults)
	}
	if done > 1 {
		line += fmt.Sprintf(", about %v left", (elapsed / time.Duration(done-1) * time.Duration(total-done)).Round(time.Second))
	}
	return line
}
