package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/anchor-harness/anchor/internal/boundary/services"
	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/chaosconfig"
	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/replay"
)

// defaultConfig is read if it exists.
const defaultConfig = "anchor.toml"

// chaosFlags lays flags over a configuration.
type chaosFlags struct {
	// run holds the flags that say what a run is, and so go into a replay line, and search those that say which runs to make.
	run, search *pflag.FlagSet
	config      chaosconfig.Config

	file, provider, upstream, reset string
	hosts, allowHosts               []string
}

func newChaosFlags(config chaosconfig.Config) *chaosFlags {
	f := &chaosFlags{run: pflag.NewFlagSet(chaos.Runner, pflag.ContinueOnError), search: pflag.NewFlagSet(chaos.Runner, pflag.ContinueOnError), config: config}
	c, run, search := &f.config, f.run, f.search
	run.StringVar(&f.provider, "provider", "", "what $API_URL simulates: plain ignores idempotency keys, keyed honours them, stripe is Stripe's refund API (default plain)")
	run.StringVar(&f.upstream, "upstream", "", "lead $API_URL to your own HTTP or MCP server at this `URL` instead")
	run.StringVar(&f.reset, "reset", "", "shell `command` that empties --upstream before each run")
	run.StringSliceVar(&f.hosts, "host", nil, "lead this `name` to $API_URL through HTTPS_PROXY, for an SDK with a fixed host")
	run.StringSliceVar(&f.allowHosts, "allow-host", nil, "let the command reach this `name`, or an upstream be there")
	run.BoolVar(&c.Redis, "redis", c.Redis, "give each run a Redis server, at $REDIS_URL")
	run.BoolVar(&c.SMTP, "smtp", c.SMTP, "give each run a mail server, at $SMTP_HOST and $SMTP_PORT; each mail is an effect")
	run.StringVar(&c.Setup, "setup", c.Setup, "SQL `file` that prepares each run's database")
	run.StringVar(&c.SetupCmd, "setup-cmd", c.SetupCmd, "shell `command` that prepares each run's database or $STATE_DIR")
	run.StringArrayVar(&c.State, "state", c.State, "a `path` outside $STATE_DIR at which the command keeps state; it is put back as it was before each run")
	run.BoolVar(&c.Trace, "trace", c.Trace, "break the command's files and other connections too, and move its clock")
	run.BoolVar(&c.Serve, "serve", c.Serve, "the command never exits; a run ends when its work is done")
	run.StringVar(&c.Submit, "submit", c.Submit, "shell `command` that hands in the jobs")
	run.StringArrayVar(&c.Deliver, "deliver", c.Deliver, "send this `request`, 'METHOD PATH BODY', to $ANCHOR_PORT until it gets a 2xx; BODY is text or @file; implies --serve")
	run.StringArrayVar(&c.Header, "header", c.Header, "a `header`, 'Name: value', for each --deliver")
	run.StringVar(&c.StripeSecret, "stripe-secret", c.StripeSecret, "sign each --deliver as Stripe does, with this test `secret`")
	run.StringVar(&c.Records, "records", c.Records, "shell `command` that prints JOB STATUS lines: done, failed, pending or unknown")
	run.StringArrayVar(&c.Same, "same", c.Same, "the `name` of a table, file or pattern of Redis keys that must end as in a clean run")
	run.StringArrayVar(&c.Check, "check", c.Check, "shell `command` that must exit 0 at the end of each run")
	run.IntVar(&c.Workers, "workers", c.Workers, "2 adds races and freezes between two copies of the command")
	run.IntVar(&c.Restarts, "restarts", c.Restarts, "how often the command is started again")
	run.Var(&c.RecoverWithin, "recover-within", "how long after a fault, on the run's clock, the command has to finish its jobs")
	run.Var(&c.Settle, "settle", "the longest that one run may take, in real time")
	run.Var(&c.Linger, "linger", "how long a server must be idle before its records are read")
	run.Var(&c.Freeze, "freeze", "how long a frozen worker stays frozen (default 2h, or 2s where the clock cannot jump)")
	run.Var(&c.Silence, "silence", "the longest that a request hears nothing (default 1h, or 12s without the tracer)")
	run.Var(&c.SlowRestart, "slow-restart", "how long a killed worker stays down in one run (default 23h59m, or 1s without the tracer)")
	run.StringVar(&f.file, "config", "", "configuration `file` (default "+defaultConfig+", if there is one)")
	run.StringVar(&c.Subject, "subject", c.Subject, "a `name` for the command in reports")
	run.BoolVar(&c.Reduce, "reduce", c.Reduce, "leave out plans for which others stand, such as those for the thousandth equal job")

	search.IntVar(&c.Faults, "faults", c.Faults, "the most faults in one run")
	search.StringSliceVar(&c.Scenario, "scenario", c.Scenario, fmt.Sprint("only these faults, of ", chaos.Kinds()))
	search.StringArrayVar(&c.Skip, "skip", c.Skip, "give no fault to steps with this `name`; a final * stands for any ending")
	return f
}

// given returns the flags of a set that were given, a field for each value.
func given(flags *pflag.FlagSet) (fields []replay.Field) {
	flags.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Changed {
				fields = append(fields, replay.Field{Name: flag.Name, Value: value})
			}
		}
	})
	return fields
}

// resolve reads the configuration file, and lays the flags and the command over it.
func (f *chaosFlags) resolve(shared runFlags, command []string) (chaosconfig.Config, error) {
	config, err := chaosconfig.Load(cmp.Or(f.file, defaultConfig))
	if err != nil && (f.file != "" || !errors.Is(err, os.ErrNotExist)) {
		return config, err
	}
	over := newChaosFlags(config)
	over.run.AddFlagSet(over.search)
	for _, field := range slices.Concat(given(f.run), given(f.search)) {
		if err := over.run.Set(field.Name, field.Value); err != nil {
			return config, err
		}
	}

	c := over.config
	if len(command) > 0 {
		c.Command = command
	}
	if shared.given("parallel") {
		c.Parallel = shared.parallel
	}
	if shared.given("budget") {
		c.Budget.Duration = shared.budget
	}
	if shared.setsSeed() {
		c.Seed = shared.seed
	}
	c.DB = cmp.Or(shared.db, c.DB)
	c.Provider.Kind, c.AllowHosts = cmp.Or(f.provider, c.Provider.Kind), append(c.AllowHosts, f.allowHosts...)

	api := slices.IndexFunc(c.Upstreams, func(u services.Upstream) bool { return u.Env == services.APIVariable })
	if api < 0 && f.upstream != "" {
		api, c.Upstreams = len(c.Upstreams), append(c.Upstreams, services.Upstream{Env: services.APIVariable})
	}
	switch {
	case api >= 0:
		u := &c.Upstreams[api]
		u.URL, u.Reset, u.Hosts = cmp.Or(f.upstream, u.URL), cmp.Or(f.reset, u.Reset), append(u.Hosts, f.hosts...)
	case f.reset != "":
		return c, errors.New("--reset needs --upstream")
	default:
		c.Provider.Hosts = append(c.Provider.Hosts, f.hosts...)
	}
	return c, nil
}

// secretDB stands in a replay line for a URL that has a password.
const secretDB = "needed"

// replayFields holds the flags that were given, and the command. It holds no database password.
func (f *chaosFlags) replayFields(shared runFlags, command []string) []replay.Field {
	fields := given(f.run)
	add := func(name, value string) { fields = append(fields, replay.Field{Name: name, Value: value}) }
	if shared.db != "" && dburl.Redact(shared.db) == shared.db {
		add("db", shared.db)
	} else if shared.db != "" {
		add("db", secretDB)
	}
	if shared.setsSeed() {
		add("seed", fmt.Sprint(shared.seed))
	}
	for _, arg := range command {
		add("arg", arg)
	}
	return fields
}
