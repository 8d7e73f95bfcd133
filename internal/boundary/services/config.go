package services

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/internal/boundary/model"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// APIVariable holds the address of the simulated provider, unless an upstream takes it.
const APIVariable = "API_URL"

// The kinds of simulated provider.
const (
	plain      = "plain"
	keyed      = "keyed"
	stripeKind = "stripe"
)

// Config says which services a program gets.
type Config struct {
	Provider  Provider
	Upstreams []Upstream
	// AllowHosts may be upstreams, and may be reached around the proxy.
	AllowHosts []string
	// Dir is a private directory that lasts as long as the search.
	Dir string
}

// Provider is the section of anchor.toml that describes the simulated provider. Landing holds for upstreams too.
type Provider struct {
	// Kind is plain, keyed or stripe.
	Kind string `toml:"kind"`
	// Hosts lead to it through HTTPS_PROXY.
	Hosts        []string `toml:"hosts"`
	KeyLifetime  Duration `toml:"key_lifetime"`
	StoredErrors bool     `toml:"stored_errors"`
	// Log is attributed, anonymous or none.
	Log      string   `toml:"log"`
	Lag      Duration `toml:"lag"`
	PageSize int      `toml:"page_size"`
	Landing  Duration `toml:"landing"`
	Reversal Duration `toml:"reversal"`
	// Rivals lets someone else do a job's action first.
	Rivals bool `toml:"rivals"`
	// Webhook is the path at which the program hears of each effect, and WebhookSecret signs what is sent there.
	Webhook       string `toml:"webhook"`
	WebhookSecret string `toml:"webhook_secret"`
}

// Upstream is the section of anchor.toml that describes a server of the user's own.
type Upstream struct {
	// Env is the variable that holds its address for the command.
	Env   string   `toml:"env"`
	URL   string   `toml:"url"`
	Hosts []string `toml:"hosts"`
	// Reset empties it before each run, through the shell.
	Reset string `toml:"reset"`
	// Effects are patterns such as "POST /users/*/emails". Nil means every request that may write.
	Effects []string `toml:"effects"`
	// Undo are the patterns of requests that withdraw an effect.
	Undo []string `toml:"undo"`
	// Job and ID are the fields that name a request's job, and its effect in the reply.
	Job string `toml:"job"`
	ID  string `toml:"id"`
	// Record is a file from which its replies are replayed, once it exists.
	Record string `toml:"record"`
	// Script makes it a model that answers with these turns, and needs no server.
	Script []model.Turn `toml:"script"`
}

// Duration is written as in "1.5s".
type Duration struct {
	time.Duration
	// err waits for validation, which knows the key.
	err error
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	if d.Duration, d.err = time.ParseDuration(string(text)); d.err != nil || d.Duration < 0 {
		d.err = fmt.Errorf(`%q is not a duration such as "500ms" or "2s"`, text)
	}
	return nil
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	hostName     = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?$`)
	logs         = map[string]provider.Log{"": provider.AttributedLog, "attributed": provider.AttributedLog, "anonymous": provider.AnonymousLog, "none": provider.NoLog}
)

func (c *Config) foldCase() {
	lower := func(names []string) []string {
		folded := slices.Clone(names)
		for i, name := range folded {
			folded[i] = strings.ToLower(strings.TrimSpace(name))
		}
		return folded
	}
	c.Provider.Kind, c.Provider.Log = strings.ToLower(c.Provider.Kind), strings.ToLower(c.Provider.Log)
	c.Provider.Hosts, c.AllowHosts = lower(c.Provider.Hosts), lower(c.AllowHosts)
	c.Upstreams = slices.Clone(c.Upstreams)
	for i := range c.Upstreams {
		c.Upstreams[i].Hosts = lower(c.Upstreams[i].Hosts)
	}
}

// Validate is [Config.ValidateKeys], and what flags may still have changed after it.
func (c *Config) Validate() error {
	if err := c.ValidateKeys(); err != nil {
		return err
	}
	if c.Provider.KeyLifetime.Duration > 0 && cmp.Or(c.Provider.Kind, plain) == plain {
		return errors.New("provider.key_lifetime needs a provider that honours keys: keyed or stripe")
	}
	for _, u := range c.Upstreams {
		if host := u.host(); !isLoopback(host) && !slices.Contains(c.AllowHosts, host) && u.isCalled() {
			return fmt.Errorf("the upstream %s is not on loopback, and will get requests twice on purpose; if that is safe, add --allow-host %[1]s", host)
		}
		if u.Env == APIVariable && (c.Provider.Kind != "" || c.Provider.Webhook != "") {
			return errors.New("both a provider and an upstream are given for " + APIVariable + "; choose one")
		}
	}
	return nil
}

// ValidateKeys puts names in lower case, and checks what no flag can mend. Its errors name the key.
func (c *Config) ValidateKeys() error {
	c.foldCase()
	if err := c.Provider.validate(); err != nil {
		return err
	}
	hosts, variables := slices.Clone(c.Provider.Hosts), []string{"DATABASE_URL", "STATE_DIR"}
	for i, u := range c.Upstreams {
		if err := u.validate(); err != nil {
			return fmt.Errorf("upstream %d: %w", i+1, err)
		}
		if slices.Contains(variables, u.Env) {
			return fmt.Errorf("upstream %d: env %s is in use already", i+1, u.Env)
		}
		hosts, variables = append(hosts, u.Hosts...), append(variables, u.Env)
	}
	for i, host := range hosts {
		if !hostName.MatchString(host) || slices.Contains(hosts[:i], host) {
			return fmt.Errorf("hosts: %q is given twice, or is not a bare name such as api.example.com", host)
		}
	}
	for _, host := range c.AllowHosts {
		if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
			return fmt.Errorf("allow_hosts: %q is not a bare name such as api.example.com", host)
		}
	}
	return nil
}

func (p *Provider) validate() error {
	_, knownLog := logs[p.Log]
	_, badWebhook := url.ParseRequestURI(p.Webhook)
	switch {
	case !slices.Contains([]string{"", plain, keyed, stripeKind}, p.Kind):
		return fmt.Errorf("unknown provider.kind %q; choose from plain, keyed, stripe", p.Kind)
	case !knownLog:
		return fmt.Errorf("unknown provider.log %q; choose from attributed, anonymous, none", p.Log)
	case p.PageSize < 0:
		return errors.New("provider.page_size cannot be negative")
	case p.Webhook != "" && (badWebhook != nil || p.Webhook[0] != '/' || strings.Contains(p.Webhook, " ")):
		return errors.New(`provider.webhook must be a path on the program's own port, such as "/webhook"`)
	case p.WebhookSecret != "" && p.Webhook == "":
		return errors.New("provider.webhook_secret needs provider.webhook")
	}
	for key, d := range map[string]Duration{"key_lifetime": p.KeyLifetime, "lag": p.Lag, "landing": p.Landing, "reversal": p.Reversal} {
		if d.err != nil {
			return fmt.Errorf("provider.%s: %w", key, d.err)
		}
	}
	return nil
}

func (u *Upstream) validate() error {
	target, err := url.Parse(u.URL)
	switch {
	case !variableName.MatchString(u.Env):
		return errors.New(`env must name the variable in which the command gets its address, as in env = "API_URL"`)
	case u.Script != nil && (u.Record != "" || len(u.Effects) > 0 || len(u.Undo) > 0 || u.Reset != ""):
		return errors.New("a script is a model with no server, and goes with none of record, effects, undo and reset")
	case u.Script != nil && u.URL == "":
	case err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https":
		return errors.New("url must be as in http://localhost:8080")
	case target.User != nil || target.RawQuery != "":
		return errors.New("url must have no user, password or query; the command sends its own")
	case u.Record != "" && (len(u.Effects) > 0 || len(u.Undo) > 0 || u.Reset != ""):
		return errors.New("record is for a service without state, and goes with none of effects, undo and reset")
	}
	if _, err := parsePatterns(u.Effects); err != nil {
		return fmt.Errorf("effects: %w", err)
	}
	if _, err := parsePatterns(u.Undo); err != nil {
		return fmt.Errorf("undo: %w", err)
	}
	return model.Validate(u.Script)
}

// isLive reports whether runs meet in the server's state.
func (u *Upstream) isLive() bool { return u.Record == "" && u.Script == nil }

// isCalled reports whether any request can reach the server.
func (u *Upstream) isCalled() bool {
	_, err := os.Stat(u.Record)
	return u.Script == nil && err != nil
}

func (u *Upstream) target() *url.URL {
	target, _ := url.Parse(u.URL) // validated
	return target
}

func (u *Upstream) host() string { return strings.ToLower(u.target().Hostname()) }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
