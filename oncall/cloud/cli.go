package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// CLI is the [Backend] that runs ccloud, as whoever has logged in to it.
//
// ccloud documents no exit codes, so any failure after it has started is doubt.
type CLI struct {
	path  string
	pace  *pacer
	users *API
}

// NewCLI finds the program. rate is the most runs a second; 0 means 4, half
// of the API's default, since a run may make more than one request.
//
// Users are created through users, or refused if that is nil. ccloud takes a
// password at a prompt, or as an argument, which anyone on the machine can read.
func NewCLI(program string, rate float64, users *API) (*CLI, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("find ccloud: %w", err)
	}
	if rate <= 0 {
		rate = defaultRate / 2
	}
	return &CLI{path: path, pace: newPacer(rate), users: users}, nil
}

// invocation keeps the values that come from outside apart from the words that do not.
type invocation struct {
	command string
	values  []string
	// flags are each one argument, --name=value, so a value cannot start another.
	flags []string
}

// Apply implements [Backend].
func (c *CLI) Apply(ctx context.Context, change Change) error {
	inv := invocation{values: []string{change.Cluster, change.Name}}
	switch change.Op {
	case CreateUser:
		if c.users == nil {
			return &protocol.Refusal{Err: errors.New("creating a user needs a key for the Cloud API, since ccloud would expose the password")}
		}
		return c.users.Apply(ctx, change)
	case DeleteUser:
		inv.command = "cluster user delete"
	case AddNetwork:
		inv.command, inv.values[1] = "cluster networking allowlist create", change.Network.String()
		inv.flags = []string{"--sql", "--name=" + change.Name}
	case RemoveNetwork:
		inv.command, inv.values[1] = "cluster networking allowlist delete", change.Network.String()
	case CreateDatabase:
		inv.command = "cluster database create"
	default:
		return &protocol.Refusal{Err: errUnknownOp}
	}
	_, err := c.run(ctx, inv)
	return err
}

// Audit implements [Backend].
func (c *CLI) Audit(ctx context.Context, since time.Time, each func(AuditEntry)) error {
	return readAudit(since, each, func(from time.Time) ([]AuditEntry, time.Time, error) {
		flags := []string{"--limit=" + strconv.Itoa(auditPage), "--starting-from=" + from.UTC().Format(time.RFC3339Nano)}
		entries, err := listWith(ctx, c, invocation{command: "audit list", flags: flags}, func(l listing) []AuditEntry { return l.Entries })
		return entries, time.Time{}, err
	})
}

// Allowlist implements [Backend].
func (c *CLI) Allowlist(ctx context.Context, cluster string) ([]AllowlistEntry, error) {
	inv := invocation{command: "cluster networking allowlist list", values: []string{cluster}}
	return listWith(ctx, c, inv, func(l listing) []AllowlistEntry { return l.Allowlist })
}

// Databases implements [Backend].
func (c *CLI) Databases(ctx context.Context, cluster string) ([]string, error) {
	inv := invocation{command: "cluster database list", values: []string{cluster}}
	databases, err := listWith(ctx, c, inv, func(l listing) []named { return l.Databases })
	return names(databases), err
}

// listWith reads a list, which ccloud prints as a bare array or inside an object.
func listWith[T any](ctx context.Context, c *CLI, inv invocation, field func(listing) []T) ([]T, error) {
	out, err := c.run(ctx, inv)
	if err != nil {
		return nil, err
	}
	var (
		items   []T
		wrapped listing
	)
	if !bytes.HasPrefix(bytes.TrimSpace(out), []byte("{")) {
		err = json.Unmarshal(out, &items)
	} else if err = json.Unmarshal(out, &wrapped); err == nil {
		if items = field(wrapped); items == nil || wrapped.Pagination.Next != "" {
			err = errors.New("it does not hold the whole list")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the output of ccloud %s: %w", inv.command, err)
	}
	return items, nil
}

func (c *CLI) run(ctx context.Context, inv invocation) ([]byte, error) {
	for _, value := range inv.values {
		if value == "" || strings.HasPrefix(value, "-") {
			return nil, &protocol.Refusal{Err: fmt.Errorf("ccloud would not read %q as a value", value)}
		}
	}
	if err := c.pace.wait(ctx); err != nil {
		return nil, err
	}
	args := slices.Concat(strings.Fields(inv.command), inv.values, inv.flags, []string{"-o", "json", "--quiet"})
	cmd := exec.CommandContext(ctx, c.path, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		return nil, &protocol.Refusal{Err: fmt.Errorf("start ccloud: %w", err), Temporary: true}
	}
	err := cmd.Wait()
	if err == nil {
		return stdout.Bytes(), nil
	}
	message := Quote(stderr.String() + " " + stdout.String())
	err = fmt.Errorf("ccloud %s: %w: %s", inv.command, err, message)
	switch {
	case saysExists(message):
		return nil, fmt.Errorf("%w: %w", protocol.ErrExists, err)
	case strings.Contains(message, "rate limit exceeded"):
		c.pace.pause(time.Second) // still doubt: it may have been a later request of this run
	}
	return nil, err
}
