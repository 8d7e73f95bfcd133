package cloud

import (
	"encoding/json"
	"errors"
	"time"
)

// AuditAction is the audit log's name for the change. It has none for databases.
func (op Op) AuditAction() string {
	switch op {
	case CreateUser:
		return "AUDIT_LOG_ACTION_CREATE_SQL_USER"
	case DeleteUser:
		return "AUDIT_LOG_ACTION_DELETE_SQL_USER"
	case AddNetwork:
		return "AUDIT_LOG_ACTION_ADD_IP_ALLOWLIST"
	case RemoveNetwork:
		return "AUDIT_LOG_ACTION_DELETE_IP_ALLOWLIST"
	}
	return ""
}

// auditPage is the API's default page size.
const auditPage = 200

// AuditEntry is a line of the audit log. Any field may be missing.
type AuditEntry struct {
	ID        string    `json:"id,omitempty"`
	Action    string    `json:"action,omitempty"`
	At        time.Time `json:"created_at,omitzero"`
	ClusterID string    `json:"cluster_id,omitempty"`
	Payload   Payload   `json:"payload"`
	// Error is set on the entry of a request that failed.
	Error          string `json:"error,omitempty"`
	ServiceAccount string `json:"service_account_name,omitempty"`
	UserEmail      string `json:"user_email,omitempty"`
}

// Payload is what an entry says of its target. It has no published schema, so a
// field that is missing or unreadable is empty, which must be taken as "any".
type Payload struct {
	Name string `json:"name,omitempty"`
	IP   string `json:"cidr_ip,omitempty"`
}

type payloadFields Payload

// UnmarshalJSON reads a string that holds JSON, or the object that older versions sent.
func (p *Payload) UnmarshalJSON(data []byte) error {
	var inner string
	if json.Unmarshal(data, &inner) == nil {
		data = []byte(inner)
	}
	// Every kind of entry in the organization passes through here, and one that
	// is not understood must not make the log unreadable.
	_ = json.Unmarshal(data, (*payloadFields)(p))
	return nil
}

// MarshalJSON writes a string that holds JSON, as the API does.
func (p Payload) MarshalJSON() ([]byte, error) {
	inner, err := json.Marshal(payloadFields(p))
	if err != nil {
		return nil, err
	}
	return json.Marshal(string(inner))
}

// readAudit follows the log to its end. The cursor is a time, which the API's
// specification calls exclusive and its guide shows as inclusive, so this holds
// under both. fetch returns a zero next if it has no cursor to offer.
func readAudit(from time.Time, each func(AuditEntry), fetch func(from time.Time) (entries []AuditEntry, next time.Time, err error)) error {
	seen := map[AuditEntry]bool{}
	for stalled := false; ; {
		entries, next, err := fetch(from)
		if err != nil || len(entries) == 0 {
			return err
		}
		var newest time.Time
		for _, entry := range entries {
			if !entry.At.IsZero() {
				if entry.At.Before(newest) || entry.At.Before(from.Add(-time.Second)) {
					return errors.New("the audit log is not in ascending order, so it cannot be read to its end")
				}
				newest = entry.At
			}
			if entry.At = entry.At.UTC(); !seen[entry] {
				seen[entry] = true
				each(entry)
			}
		}
		if next.IsZero() {
			next = newest
		}
		switch {
		case next.After(from):
			from, stalled = next, false
		case stalled:
			return errors.New("the audit log's cursor does not advance")
		default:
			// An inclusive cursor repeats its last instant, and no instant is split across pages.
			from, stalled = from.Add(time.Microsecond), true
		}
	}
}
