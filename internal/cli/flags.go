package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anchor-harness/anchor/internal/cli/complete"
	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/scenarios/subject"
)

// runFlags are the flags that the runners share.
type runFlags struct {
	db       string
	seed     uint64
	budget   time.Duration
	parallel int
	output
	flags *pflag.FlagSet
	// seedInLine says that a replay line gave the seed.
	seedInLine bool
}

// given reports whether the flag was typed, even with its default value.
func (f *runFlags) given(name string) bool { return f.flags != nil && f.flags.Changed(name) }

func (f *runFlags) setsSeed() bool { return f.given("seed") || f.seedInLine }

// bind adds the flags to cmd. What --db is for differs from one command to the next.
func (f *runFlags) bind(cmd *cobra.Command, dbUsage string) {
	flags := cmd.Flags()
	f.flags = flags
	flags.StringVar(&f.db, "db", "", dbUsage)
	flags.Uint64Var(&f.seed, "seed", 1, "seed for the subjects' randomness")
	flags.DurationVar(&f.budget, "budget", 0, "stop after this long, such as 30s; what is cut short is inconclusive")
	flags.IntVar(&f.parallel, "parallel", 0, "how many runs go at once (default chosen by the runner)")
	f.output.bind(cmd)
}

func (f *runFlags) validate() error {
	if f.budget < 0 || f.parallel < 0 {
		return errors.New("--budget and --parallel cannot be negative")
	}
	return f.output.validate()
}

// servers says how --db names a database server in this program.
func (a App) servers() string {
	if a.StartDatabase == nil {
		return "a postgres:// URL"
	}
	return "a postgres:// URL, or postgres or cockroach for a container"
}

func (a App) scratchUsage() string {
	return "a SQLite path or " + a.servers() + "; only scratch space is touched (default a temporary SQLite file)"
}

// withDatabase resolves --db, starting a container if it names an engine.
func (inv *invocation) withDatabase(ctx context.Context, db string, use func(target string) error) error {
	engine, ok := containerEngine(db)
	if !ok {
		return use(db)
	}
	if inv.StartDatabase == nil {
		return fmt.Errorf("this program cannot start a container; start %s yourself, and give --db its postgres:// URL", engine)
	}
	inv.status("starting " + engine + " in a container; the first time, its image is downloaded")
	server, err := inv.StartDatabase(ctx, engine)
	inv.status("")
	if err != nil {
		return err
	}
	inv.server = server
	return errors.Join(use(server.URL()), server.Close())
}

// containerEngine knows the engines' other names too, which would else pass for SQLite files.
func containerEngine(db string) (engine string, ok bool) {
	switch strings.ToLower(strings.TrimSpace(db)) {
	case "postgres", "postgresql":
		return "postgres", true
	case "cockroach", "cockroachdb":
		return "cockroach", true
	}
	return "", false
}

func describeDatabase(target string) string {
	if strings.Contains(target, "://") {
		return dburl.Redact(target)
	}
	return "SQLite"
}

// pick returns the named items in the order given, or all of them if none is named.
func pick[T any](what string, all []T, nameOf func(T) string, names []string) ([]T, error) {
	if len(names) == 0 {
		return all, nil
	}
	known := namesOf(all, nameOf)
	var picked []T
	var seen []int
	for _, name := range names {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("unknown %s %q; choose from %s", what, name, strings.Join(known, ", "))
		}
		if !slices.Contains(seen, i) {
			picked, seen = append(picked, all[i]), append(seen, i)
		}
	}
	return picked, nil
}

func namesOf[T any](all []T, nameOf func(T) string) []string {
	names := make([]string, len(all))
	for i, item := range all {
		names[i] = nameOf(item)
	}
	return names
}

// bindNames adds a flag that takes some of these names, and completes them in a shell.
func bindNames(cmd *cobra.Command, into *[]string, flag string, known []string) {
	cmd.Flags().StringSliceVar(into, flag, nil, "one or more of: "+strings.Join(known, ", "))
	complete.Flag(cmd, flag, known...)
}

func subjectName(s subject.Subject) string { return s.Name }
