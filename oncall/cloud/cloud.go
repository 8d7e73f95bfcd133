// Package cloud reaches CockroachDB Cloud, through its API or the ccloud CLI.
// Neither back end ever sends a change twice, and each sorts its failures into
// those that provably did nothing and those that leave doubt.
package cloud

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"time"
)

// Backend is a way to reach the cloud.
type Backend interface {
	// Apply sends the change once. An error that is a [protocol.Refusal] means that
	// nothing happened, and one that wraps [protocol.ErrExists] that the name is taken.
	Apply(ctx context.Context, change Change) error
	// Audit passes on every entry of the organization's audit log after since. A nil
	// error means that it read to the end.
	Audit(ctx context.Context, since time.Time, each func(AuditEntry)) error
	// Allowlist returns the cluster's whole allowlist.
	Allowlist(ctx context.Context, cluster string) ([]AllowlistEntry, error)
	// Databases returns the names of all the cluster's databases.
	Databases(ctx context.Context, cluster string) ([]string, error)
}

// Op is a kind of change.
type Op string

// The changes that a back end can make.
const (
	CreateUser     Op = "create-sql-user"
	DeleteUser     Op = "delete-sql-user"
	AddNetwork     Op = "add-allowlist-entry"
	RemoveNetwork  Op = "remove-allowlist-entry"
	CreateDatabase Op = "create-database"
)

// Change is one request to change a cluster.
type Change struct {
	Op Op
	// Cluster is the cluster's id.
	Cluster string
	// Name is that of the user, the database or the new allowlist entry.
	Name     string
	Password Secret
	Network  netip.Prefix
}

// AllowlistEntry admits a network to a cluster.
type AllowlistEntry struct {
	IP   string `json:"cidr_ip"`
	Mask int    `json:"cidr_mask"`
	SQL  bool   `json:"sql"`
	UI   bool   `json:"ui"`
	Name string `json:"name,omitempty"`
}

// Secret is a password or key. It prints, logs and marshals as a placeholder.
type Secret string

const redacted = "[redacted]"

func (Secret) String() string { return redacted }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return redacted }

// LogValue hides the secret from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText hides the secret from encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Quote makes another party's message fit to be stored: one short line, without
// any of the secrets, which a server or a program may echo.
func Quote(message string, secrets ...Secret) string {
	for _, secret := range secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, string(secret), redacted)
		}
	}
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > 500 {
		message = message[:500] + "…"
	}
	return strings.ToValidUTF8(message, "")
}

func saysExists(message string) bool {
	return strings.Contains(strings.ToLower(message), "already exists")
}

var errUnknownOp = errors.New("no such kind of change")
