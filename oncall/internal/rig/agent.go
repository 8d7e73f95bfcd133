package rig

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/demo"
	"github.com/anchor-harness/anchor/oncall/runbook"
	"github.com/anchor-harness/anchor/protocol/stores"
)

// Rig is an agent with the demo's runbook, on a stand-in.
type Rig struct {
	*oncall.Agent
	Injector
	Config oncall.Config
	Cloud  *cloudsim.Cloud
	// Clock is the agent's. The store and the stand-in keep the system's time.
	Clock Clock
	Log   Log
	t     testing.TB
}

// New returns a rig on a new SQLite file, or whatever the changes put in its place.
func New(t testing.TB, changes ...func(*oncall.Config)) *Rig {
	r := &Rig{t: t}
	r.Cloud = cloudsim.New(cloudsim.Options{Before: r.Before})
	r.Config = oncall.Config{
		Runbook: Runbook(t, demo.Runbook), Backend: API(t, Serve(t, r.Cloud)), Passwords: action.PasswordDir(t.TempDir()),
		Poll: time.Millisecond, Now: r.Clock.Now, Logger: slog.New(slog.NewTextHandler(&r.Log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	// So that doubt is escalated as soon as the protocol allows.
	r.Config.Runbook.Bounds.Lag = time.Millisecond
	r.Restart(changes...)
	return r
}

// Restart puts a new agent on the same database.
func (r *Rig) Restart(changes ...func(*oncall.Config)) {
	for _, change := range changes {
		change(&r.Config)
	}
	if r.Config.DB == nil {
		r.Config.DB = Open(r.t, filepath.Join(r.t.TempDir(), "oncall.db"))
	}
	var err error
	r.Agent, err = oncall.New(r.t.Context(), r.Config)
	require.NoError(r.t, err)
}

// Open opens a store until the test ends.
func Open(t testing.TB, target string) stores.DB {
	db, err := stores.Open(t.Context(), target)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// Runbook reads a runbook that must be valid.
func Runbook(t testing.TB, text string) *runbook.Runbook {
	book, err := runbook.Read("runbook.toml", strings.NewReader(text))
	require.NoError(t, err)
	return book
}

// Alert is an alert on the cluster "orders" that has just begun. labels are names and values in turn.
func Alert(name, summary string, labels ...string) oncall.Alert {
	alert := oncall.Alert{
		Status: oncall.Firing, StartsAt: time.Now(), Annotations: map[string]string{"summary": summary},
		Labels: map[string]string{"alertname": name, "cluster": "orders", "severity": "critical"},
	}
	for i := 0; i < len(labels); i += 2 {
		alert.Labels[labels[i]] = labels[i+1]
	}
	return alert
}

// Resolved is the alert's end, at a time.
func Resolved(alert oncall.Alert, at time.Time) oncall.Alert {
	alert.Status, alert.EndsAt = oncall.Resolved, at
	return alert
}

// Store has the agent receive an alert, and returns its incident's id.
func (r *Rig) Store(alert oncall.Alert) string {
	ids, err := r.Receive(r.t.Context(), []oncall.Alert{alert})
	require.NoError(r.t, err)
	return ids[0]
}

// Settled has the agent work until it has no more to do on the incident.
func (r *Rig) Settled(id string) oncall.Incident {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	incidents, err := r.Settle(ctx, []string{id})
	require.NoError(r.t, err)
	return incidents[0]
}

// Handle is Store and then Settled.
func (r *Rig) Handle(alert oncall.Alert) oncall.Incident { return r.Settled(r.Store(alert)) }

// Log is a buffer that is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// The tokens of a console under test.
const (
	Token        = "the-console-token-0123"
	WebhookToken = "the-webhook-token-0123"
)
