// Command bench times Anchor beside DBOS Transact, River and bare pgx, on equal
// work and one PostgreSQL server. docs/speed.md gives the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	db       string
	callers  []int
	rounds   int
	trial    time.Duration
	json     bool
	profile  string
	progress func(string)
}

func main() {
	serveChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string, stderr io.Writer) (options, error) {
	o := options{progress: func(text string) { fmt.Fprintln(stderr, text) }}
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.db, "db", "", "a postgres:// URL; only scratch databases are touched")
	flags.IntSliceVar(&o.callers, "callers", []int{1, 24, 256}, "numbers of concurrent callers")
	flags.IntVar(&o.rounds, "rounds", 5, "trials of each engine at each number of callers")
	flags.DurationVar(&o.trial, "trial", 500*time.Millisecond, "the length of a trial")
	flags.BoolVar(&o.json, "json", false, "print JSON")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile, tagged by engine and callers, to this file")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.callers = slices.Compact(slices.Sorted(slices.Values(o.callers)))
	switch {
	case o.db == "" || flags.NArg() > 0:
		return o, errors.New("give the server as --db postgres://USER@HOST/DATABASE")
	case o.rounds < 1 || o.trial <= 0:
		return o, errors.New("--rounds and --trial must be above zero")
	case o.callers[0] < 1 || slices.Max(o.callers) > maxCallers:
		return o, fmt.Errorf("--callers must be from 1 to %d", maxCallers)
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	r, err := measure(ctx, o)
	if err != nil {
		return err
	}
	if !o.json {
		return r.print(stdout)
	}
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
