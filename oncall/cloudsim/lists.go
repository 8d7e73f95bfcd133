package cloudsim

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

type pagination struct {
	Next string `json:"next_page,omitempty"`
}

// page returns the next names that stand in one of a cluster's collections, and their labels.
func (c *Cloud) page(r *http.Request, collection string) (names []string, labels map[string]string, next pagination) {
	labels = map[string]string{}
	for _, line := range c.ledger.Ledger() {
		switch target := effectOf(line).Target; {
		case line.Resource != r.PathValue("cluster")+collection || target <= r.FormValue("pagination.page"):
		case line.Kind == provider.DeleteUser:
			delete(labels, target)
		default:
			labels[target] = line.Marker
		}
	}
	names = slices.Sorted(maps.Keys(labels))
	if size := c.options.PageSize; len(names) > size {
		names, next.Next = names[:size], names[size-1]
	}
	return names, labels, next
}

type allowlistPage struct {
	Allowlist   []cloud.AllowlistEntry `json:"allowlist"`
	Propagating bool                   `json:"propagating"`
	Pagination  pagination             `json:"pagination"`
}

func (c *Cloud) listAllowlist(w http.ResponseWriter, r *http.Request) {
	networks, labels, next := c.page(r, "/allowlist/")
	page := allowlistPage{Allowlist: []cloud.AllowlistEntry{}, Pagination: next}
	for _, network := range networks {
		page.Allowlist = append(page.Allowlist, allowlistEntry(netip.MustParsePrefix(network), labels[network]))
	}
	reply(w, http.StatusOK, page)
}

type databasePage struct {
	Databases  []named    `json:"databases"`
	Pagination pagination `json:"pagination"`
}

func (c *Cloud) listDatabases(w http.ResponseWriter, r *http.Request) {
	names, _, next := c.page(r, "/databases/")
	page := databasePage{Databases: []named{}, Pagination: next}
	for _, name := range names {
		page.Databases = append(page.Databases, named{name})
	}
	reply(w, http.StatusOK, page)
}

type auditPage struct {
	Entries []cloud.AuditEntry `json:"entries"`
	Next    time.Time          `json:"next_starting_from"`
}

func (c *Cloud) listAudit(w http.ResponseWriter, r *http.Request) {
	var (
		page = auditPage{Entries: []cloud.AuditEntry{}}
		size = c.options.PageSize
		err  error
	)
	if from := r.FormValue("starting_from"); from != "" {
		page.Next, err = time.Parse(time.RFC3339Nano, from)
	}
	if err != nil || r.FormValue("sort_order") == "DESC" {
		fail(w, http.StatusBadRequest, codeInvalid, "the stand-in reads forwards, from an RFC 3339 time")
		return
	}
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 {
		size = min(size, limit)
	}
	from := page.Next
	for _, entry := range c.auditLog() {
		if entry.At.Before(from) || entry.At.Equal(from) && !c.options.InclusiveCursor {
			continue
		}
		// The limit is soft: one instant is never split across pages.
		if len(page.Entries) >= size && entry.At.After(page.Next) {
			break
		}
		page.Entries, page.Next = append(page.Entries, entry), entry.At
	}
	reply(w, http.StatusOK, page)
}

// auditLog returns the entries that show by now, oldest first.
func (c *Cloud) auditLog() []cloud.AuditEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	visible := c.options.Now().Add(-c.options.Lag)
	log := slices.Clone(c.failures)
	for _, line := range c.ledger.Ledger()[c.forgotten:] {
		log = append(log, auditEntry(line.ID, effectOf(line), c.began.Add(line.At)))
	}
	log = slices.DeleteFunc(log, func(e cloud.AuditEntry) bool { return e.Action == "" || e.At.After(visible) })
	slices.SortStableFunc(log, func(a, b cloud.AuditEntry) int { return a.At.Compare(b.At) })
	return log
}

func (c *Cloud) logFailure(change cloud.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := auditEntry("failure_"+strconv.Itoa(len(c.failures)+1), effectOf(provider.Effect{Request: requestOf(change)}), c.options.Now())
	entry.Error = "the request was rejected"
	c.failures = append(c.failures, entry)
}

// auditEntry has no Action for a database, which the log does not record.
func auditEntry(id string, effect Effect, at time.Time) cloud.AuditEntry {
	entry := cloud.AuditEntry{
		ID: id, Action: effect.Op.AuditAction(), At: at.UTC().Truncate(time.Microsecond), ClusterID: effect.Cluster,
		Payload: cloud.Payload{Name: effect.Target}, ServiceAccount: "on-call-agent",
	}
	if ip, _, isNetwork := strings.Cut(effect.Target, "/"); isNetwork {
		entry.Payload = cloud.Payload{IP: ip}
	}
	if effect.Foreign {
		entry.ServiceAccount = "another-service"
	}
	return entry
}
