package chaosconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
	"github.com/anchor-harness/anchor/internal/boundary/inbound"
	"github.com/anchor-harness/anchor/internal/boundary/mcp"
	"github.com/anchor-harness/anchor/internal/boundary/postgres"
	"github.com/anchor-harness/anchor/internal/boundary/redis"
	"github.com/anchor-harness/anchor/internal/boundary/services"
	"github.com/anchor-harness/anchor/internal/boundary/smtp"
	"github.com/anchor-harness/anchor/internal/chaos"
	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/internal/secret"
	"github.com/anchor-harness/anchor/internal/tempdir"
	"github.com/anchor-harness/anchor/internal/textfile"
)

// Local is the value of db for a PostgreSQL that the harness starts.
const Local = "local"

// databaseVariables would lead a command, run hundreds of times, to the caller's own database, with or without --db.
var databaseVariables = []string{"DATABASE_URL", "PGHOST", "PGHOSTADDR", "PGSERVICE"}

// With opens the boundaries that the configuration asks for, and calls use with the options of its search.
func (c Config) With(ctx context.Context, use func(chaos.Options) error) (err error) {
	c.learnSecrets()
	o, err := c.options()
	if err != nil {
		return err
	}
	dir, err := tempdir.New("", "chaos")
	if err != nil {
		return err
	}
	defer dir.Remove() //nolint:errcheck // a later run removes what is left
	o.Scratch = dir.Path
	defer func() {
		for _, boundary := range o.Boundaries {
			err = errors.Join(err, boundary.Close())
		}
	}()
	for _, open := range c.boundaries(ctx, dir.Path) {
		boundary, err := open()
		if err != nil {
			return err
		}
		o.Boundaries = append(o.Boundaries, boundary)
	}
	return use(o)
}

// learnSecrets has those in the configuration masked wherever they turn up.
func (c *Config) learnSecrets() {
	secret.Learn(slices.Concat(c.Command, c.Check, c.Header, []string{c.DB, c.SetupCmd, c.Submit, c.Records})...)
	secret.Learn("--secret", c.StripeSecret, "--secret", c.Provider.WebhookSecret)
	for _, u := range c.Upstreams {
		secret.Learn(u.Reset)
	}
}

// boundaries is the one place that knows every protocol.
func (c *Config) boundaries(ctx context.Context, dir string) (open []func() (faults.Boundary, error)) {
	add := func(wanted bool, boundary func() (faults.Boundary, error)) {
		if wanted {
			open = append(open, boundary)
		}
	}
	add(true, func() (faults.Boundary, error) {
		web := c.services()
		web.Dir = dir
		return services.New(web)
	})
	add(true, func() (faults.Boundary, error) { return mcp.NewStdio(), nil })
	add(c.DB != "", func() (faults.Boundary, error) {
		config := postgres.Config{Server: c.DB, Dir: dir}
		if c.Setup != "" {
			text, err := textfile.Read(c.Setup, maxText)
			if err != nil {
				return nil, fmt.Errorf("--setup: %w", err)
			}
			config.SetupSQL = string(text)
		}
		return postgres.New(ctx, config)
	})
	add(c.Redis, func() (faults.Boundary, error) { return redis.New(dir) })
	add(c.SMTP, func() (faults.Boundary, error) { return smtp.New(), nil })
	return open
}

func (c *Config) options() (o chaos.Options, err error) {
	o = chaos.Options{
		Command: c.Command, Subject: c.Subject, Hide: databaseVariables,
		SetupCmd: c.SetupCmd, Submit: c.Submit, Records: c.Records, Checks: c.Check, Serve: c.Serve,
		Trace: c.Trace, State: c.State, Same: c.Same, Jobs: c.Jobs, MaxEscalations: c.MaxEscalations, Accept: c.Accept,
		Faults: c.Faults, Skip: c.Skip, Reduce: c.Reduce, Workers: c.Workers, Restarts: c.Restarts, Seed: c.Seed, Parallel: c.Parallel,
		Budget: c.Budget.Duration, Settle: c.Settle.Duration, RecoverWithin: c.RecoverWithin.Duration, Linger: c.Linger.Duration,
		Freeze: c.Freeze.Duration, Silence: c.Silence.Duration, SlowRestart: c.SlowRestart.Duration,
		KeyLifetime: c.Provider.KeyLifetime.Duration, Landing: c.Provider.Landing.Duration,
		Reversal: c.Provider.Reversal.Duration + c.Provider.Lag.Duration,
	}
	for _, name := range c.Scenario {
		kind := faults.Kind(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(chaos.Kinds(), kind) {
			return o, fmt.Errorf("unknown scenario %q; choose from %v", name, chaos.Kinds())
		}
		o.Kinds = append(o.Kinds, kind)
	}
	for _, spec := range c.Deliver {
		delivery, err := inbound.Parse(spec, c.Header, c.StripeSecret)
		if err != nil {
			return o, err
		}
		o.Deliveries = append(o.Deliveries, delivery)
	}
	web := c.services()
	return o, cmp.Or(o.Validate(), c.validate(), web.Validate())
}

func (c *Config) validate() error {
	if strings.EqualFold(strings.TrimSpace(c.DB), Local) {
		c.DB = Local
	}
	switch {
	case httpproxy.HasLiveKey(strings.Join(slices.Concat(c.Command, c.Check, []string{c.SetupCmd, c.Submit, c.Records}), " ")):
		return errors.New("the command line holds a live payment key; use a test key")
	case len(c.Deliver) == 0 && (len(c.Header) > 0 || c.StripeSecret != ""):
		return errors.New("--header and --stripe-secret need --deliver")
	case c.Provider.Webhook != "" && !c.Serve && len(c.Deliver) == 0:
		return errors.New("provider.webhook needs a command that listens: add --serve or --deliver")
	case c.Setup != "" && c.DB == "":
		return errors.New("--setup needs --db; to prepare a SQLite file in $STATE_DIR, use --setup-cmd")
	case c.DB == "" || c.DB == Local:
		return nil
	}
	scheme, _, hasScheme := strings.Cut(strings.ToLower(c.DB), "://")
	if hasScheme && !strings.HasPrefix(scheme, "postgres") && !strings.HasPrefix(scheme, "sqlite") && !strings.ContainsAny(scheme, ":@") {
		return fmt.Errorf("--db takes local or a postgres:// URL. For %s, leave it out and let the program connect by itself: "+
			"each of its sends is still broken. Reset that server with --setup-cmd, and judge its data with --check or --records", scheme)
	}
	isURL, err := dburl.IsURL(c.DB)
	if !isURL && (err == nil || strings.HasPrefix(scheme, "sqlite")) {
		return errors.New("--db takes local or a postgres:// URL. A program that uses SQLite needs no --db: keep its file in $STATE_DIR, or name it with --state")
	}
	return err
}
