// Package cloudsim stands in for CockroachDB Cloud: the part of its API that the
// on-call agent uses. Every change goes on the harness's ledger, which is the
// ground truth of tests and of the demo.
package cloudsim

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// Key is the service account key that the stand-in accepts.
const Key = "stand-in-key"

// Fault is a way to mishandle one change.
type Fault int

// The faults.
const (
	NoFault     Fault = iota
	LoseRequest       // do nothing, and hang up
	LoseReply         // apply it, and hang up
	Hold              // hang up, and apply it once Landing has passed
	Reject            // answer 400, and log the failure
)

// Options describe the stand-in. The zero value is prompt and has no rate limit.
type Options struct {
	// Lag is how long a change takes to show in the audit log.
	Lag time.Duration
	// Landing is how long a held request takes to arrive.
	Landing time.Duration
	// PageSize caps each page of the log and of the lists. Default 200.
	PageSize int
	// InclusiveCursor makes starting_from inclusive, as the API's guide shows it.
	InclusiveCursor bool
	// RepeatNames lets a name be taken twice, so that every resend shows as a duplicate.
	RepeatNames bool
	// RateLimit is the most requests a second that are answered.
	RateLimit int
	// Now is the stand-in's clock. Default time.Now.
	Now func() time.Time
	// Before chooses what becomes of each change.
	Before func(cloud.Change) Fault
	// After is called between a change taking effect and its reply.
	After func(cloud.Change)
}

// Cloud is the stand-in. It is an http.Handler, and safe for concurrent use.
type Cloud struct {
	options Options
	began   time.Time
	ledger  *provider.Provider
	limiter *rate.Limiter
	mux     *http.ServeMux

	mu        sync.Mutex
	passwords map[string]cloud.Secret
	failures  []cloud.AuditEntry
	forgotten int // how many lines of the ledger the audit log has dropped
	throttled int
}

// New returns a stand-in on which every cluster exists and is empty.
func New(options Options) *Cloud {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.PageSize = cmp.Or(options.PageSize, 200)
	c := &Cloud{options: options, began: options.Now(), passwords: map[string]cloud.Secret{}}
	c.ledger = provider.New(provider.Traits{UniqueNames: !options.RepeatNames, Landing: options.Landing}, func() time.Duration { return options.Now().Sub(c.began) })
	c.mux = c.newMux()
	if options.RateLimit > 0 {
		c.limiter = rate.NewLimiter(rate.Limit(options.RateLimit), options.RateLimit)
	}
	return c
}

// Effect is a change that happened.
type Effect struct {
	Op      cloud.Op
	Cluster string
	// Target is the name of the user or database, or the network.
	Target string
	// Foreign marks a change that was made through [Cloud.Outsider].
	Foreign bool
}

// Effects reads the ledger.
func (c *Cloud) Effects() []Effect {
	var effects []Effect
	for _, line := range c.ledger.Ledger() {
		effects = append(effects, effectOf(line))
	}
	return effects
}

// Password returns the password that a user was created with.
func (c *Cloud) Password(user string) cloud.Secret {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.passwords[user]
}

// Throttled counts the requests that were over the rate limit.
func (c *Cloud) Throttled() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.throttled
}

// Outsider has someone else make a change.
func (c *Cloud) Outsider(change cloud.Change) { c.ledger.Outsider(requestOf(change)) }

// Seed makes changes as of before the audit log begins, which it empties.
func (c *Cloud) Seed(changes ...cloud.Change) {
	for _, change := range changes {
		c.Outsider(change)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgotten = len(c.ledger.Ledger())
}

// requestOf puts a change in the ledger's terms. Users, networks and databases
// are all names that can be taken once and freed, which the ledger calls users.
func requestOf(change cloud.Change) provider.Request {
	r := provider.Request{Job: string(change.Op), Kind: provider.CreateUser, Resource: change.Cluster + "/users/"}
	target := change.Name
	switch change.Op {
	case cloud.AddNetwork, cloud.RemoveNetwork:
		r.Resource, r.Marker, target = change.Cluster+"/allowlist/", change.Name, change.Network.String()
	case cloud.CreateDatabase:
		r.Resource = change.Cluster + "/databases/"
	}
	if change.Op == cloud.DeleteUser || change.Op == cloud.RemoveNetwork {
		r.Kind = provider.DeleteUser
	}
	r.Name = r.Resource + target
	return r
}

func effectOf(line provider.Effect) Effect {
	cluster, _, _ := strings.Cut(line.Resource, "/")
	return Effect{Op: cloud.Op(line.Job), Cluster: cluster, Target: strings.TrimPrefix(line.Name, line.Resource), Foreign: line.Foreign}
}
