package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/oncall/cloud"
)

// clockSkew is how far the cloud's clock may be behind the store's.
const clockSkew = 5 * time.Minute

// readAudit attributes an entry only by a name that is this intent's alone. Any
// other entry that could be ours is neither evidence nor absence.
func (config Config) readAudit(ctx context.Context, op cloud.Op, c call) (evidence, error) {
	found := evidence{Absent: true, Note: "the audit log shows no such action"}
	err := config.Backend.Audit(ctx, c.Since.Add(-clockSkew), func(entry cloud.AuditEntry) {
		if !couldBe(entry, op, c) {
			return
		}
		found.Absent = false
		seen := origin(entry)
		switch {
		case entry.Error != "":
			// Its text is left out: it may quote the request, password and all.
			found.Note = "the audit log shows such a request failing" + seen
		case op == cloud.CreateUser && entry.Action != "" && entry.Payload.Name == c.Marker:
			found.Effects = append(found.Effects, effect{ID: entry.ID, Result: Result{c.Marker}, Evidence: "found in the audit log" + seen})
		default:
			found.Note = "the audit log shows such an action" + seen + ", but not whose request it was"
		}
	})
	if err != nil {
		return evidence{}, err
	}
	return found, nil
}

// origin says when and by whom, as far as the entry does.
func origin(entry cloud.AuditEntry) (text string) {
	if !entry.At.IsZero() {
		text = " at " + entry.At.UTC().Format(time.RFC3339)
	}
	if actor := cmp.Or(entry.ServiceAccount, entry.UserEmail); actor != "" {
		text += " by " + actor
	}
	return text
}

// couldBe reports whether nothing in the entry rules out that it records this call.
func couldBe(entry cloud.AuditEntry, op cloud.Op, c call) bool {
	fits := func(shown, ours string) bool { return shown == "" || strings.EqualFold(shown, ours) }
	if !fits(entry.Action, op.AuditAction()) || !fits(entry.ClusterID, c.Request.ClusterID) {
		return false
	}
	switch op {
	case cloud.CreateUser:
		return fits(entry.Payload.Name, c.Marker)
	case cloud.DeleteUser:
		return fits(entry.Payload.Name, c.Request.Args[ArgUser])
	}
	ip, _, _ := strings.Cut(c.Request.Args[ArgNetwork], "/")
	return fits(entry.Payload.IP, ip)
}

// findNetwork never reports absence: an entry can be renamed or removed.
func (config Config) findNetwork(ctx context.Context, c call) (evidence, error) {
	entries, err := config.Backend.Allowlist(ctx, c.Request.ClusterID)
	if err != nil {
		return evidence{}, err
	}
	found := evidence{Note: "the network is not on the allowlist now, but may have been added and removed"}
	for _, entry := range entries {
		switch network := fmt.Sprintf("%s/%d", entry.IP, entry.Mask); {
		case network != c.Request.Args[ArgNetwork]:
		case entry.Name == c.Marker:
			found.Effects = append(found.Effects, effect{Result: Result{network}, Evidence: "found on the allowlist, named with this intent's marker"})
		default:
			found.Note = fmt.Sprintf("the network is on the allowlist, under another name: %q", entry.Name)
		}
	}
	return found, nil
}

// findDatabase never reports absence: a database can be renamed or dropped.
func (config Config) findDatabase(ctx context.Context, c call) (evidence, error) {
	databases, err := config.Backend.Databases(ctx, c.Request.ClusterID)
	if err != nil {
		return evidence{}, err
	}
	name := databaseFor(c.Request, c.Marker)
	if !slices.Contains(databases, name) {
		return evidence{Note: "there is no database " + name + " now, but it may have been created and dropped"}, nil
	}
	return evidence{Effects: []effect{{Result: Result{name}, Evidence: "found among the databases, under a name derived from this intent's key"}}}, nil
}
