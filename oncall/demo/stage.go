package demo

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tempdir"
	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/stores"
)

const (
	auditLag = 500 * time.Millisecond
	// shortWait has the agent ask a person after a second, and not after two minutes.
	shortWait = "\n[cloud]\naudit_lag = \"1s\"\n"
	glance    = 20 * time.Millisecond
)

// stage is the stand-in, the agent's process, and a view of the agent's database.
type stage struct {
	Config
	lifetime            context.Context
	dir                 *tempdir.Dir
	token, webhookToken cloud.Secret
	db                  stores.DB
	incidents           *oncall.Incidents

	cloud    *cloudsim.Cloud
	server   *http.Server
	cloudURL string
	requests atomic.Int64
	// faults maps a network to what becomes of the next request for it.
	faults sync.Map
	// The first change closes applied, and gets no reply until killed is closed.
	applied, killed chan struct{}

	agent *process.Process
	url   string
}

func newStage(ctx context.Context, config Config) (s *stage, err error) {
	s = &stage{Config: config, lifetime: ctx, token: cloud.Secret(rand.Text()), webhookToken: cloud.Secret(rand.Text()),
		applied: make(chan struct{}), killed: make(chan struct{})}
	if s.dir, err = tempdir.New("", "oncall-demo"); err != nil {
		return nil, err
	}
	if err := s.open(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stage) open(ctx context.Context) (err error) {
	if err := os.WriteFile(filepath.Join(s.dir.Path, "runbook.toml"), []byte(Runbook+shortWait), 0o600); err != nil {
		return err
	}
	if s.db, err = stores.Open(ctx, filepath.Join(s.dir.Path, "oncall.db")); err != nil {
		return err
	}
	if s.incidents, err = oncall.OpenIncidents(ctx, s.db); err != nil {
		return err
	}
	s.cloud = cloudsim.New(cloudsim.Options{
		Lag: auditLag, RateLimit: 10,
		Before: s.fault,
		After: func(cloud.Change) {
			if s.requests.Load() == 1 {
				close(s.applied)
				select {
				case <-s.killed:
				case <-ctx.Done():
				}
			}
		},
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.server, s.cloudURL = &http.Server{Handler: s.cloud, ReadHeaderTimeout: time.Minute}, "http://"+listener.Addr().String()
	go s.server.Serve(listener) //nolint:errcheck // it ends when the stage is closed
	return nil
}

func (s *stage) fault(change cloud.Change) cloudsim.Fault {
	s.requests.Add(1)
	if fault, ok := s.faults.LoadAndDelete(change.Network.Addr().String()); ok {
		return fault.(cloudsim.Fault)
	}
	return cloudsim.NoFault
}

func (s *stage) close() {
	if s.agent != nil {
		_ = s.agent.Kill()
	}
	if s.server != nil {
		s.server.Close()
	}
	if s.db != nil {
		s.db.Close()
	}
	_ = s.dir.Remove() // a later run removes what is left
}

var listening = regexp.MustCompile(`console at (http://\S+)\n`)

// start runs the agent as a user would, and waits until it listens.
func (s *stage) start(ctx context.Context) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	// The user's own settings are blanked, so that the demo cannot reach a real account.
	var env []string
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "ANCHOR_ONCALL_") {
			env = append(env, name+"=")
		}
	}
	agent, err := process.Start(s.lifetime, process.Spec{
		Command: []string{s.Program, "serve", "--listen", s.Listen, "--db", "oncall.db", "--runbook", "runbook.toml",
			"--password-dir", "passwords", "--cloud-url", s.cloudURL, "--poll", "100ms", "--name", "demo"},
		Env: append(env, "ANCHOR_ONCALL_CLOUD_KEY="+cloudsim.Key, "ANCHOR_ONCALL_TOKEN="+string(s.token),
			"ANCHOR_ONCALL_WEBHOOK_TOKEN="+string(s.webhookToken)),
		Dir: s.dir.Path, Output: log,
	})
	if err != nil {
		return err
	}
	s.agent = agent
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(fmt.Errorf("the agent exited with code %d", agent.Wait())) }()
	return until(ctx, func() (bool, error) {
		text, err := os.ReadFile(s.logPath())
		match := listening.FindSubmatch(text)
		if match != nil {
			s.url = string(match[1])
		}
		return match != nil, err
	})
}

func (s *stage) logPath() string { return filepath.Join(s.dir.Path, "agent.log") }

func (s *stage) withLog(err error) error {
	log, _ := os.ReadFile(s.logPath())
	return fmt.Errorf("%w\nthe agent's log:\n%s", err, bytes.TrimSpace(log))
}

// post sends an alert as Alertmanager does.
func (s *stage) post(ctx context.Context, alert oncall.Alert) (string, error) {
	body, err := json.Marshal(oncall.Webhook{Alerts: []oncall.Alert{alert}})
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/alerts", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+string(s.webhookToken))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var receipt oncall.Receipt
	if json.NewDecoder(resp.Body).Decode(&receipt) != nil || len(receipt.Incidents) != 1 {
		return "", fmt.Errorf("the webhook answered %s", resp.Status)
	}
	return receipt.Incidents[0], nil
}

func (s *stage) read(ctx context.Context, id string) (in oncall.Incident, intent protocol.Intent, err error) {
	if in, err = s.incidents.Get(ctx, id); err != nil {
		return in, intent, err
	}
	if intent, err = s.db.Get(ctx, in.Intent()); errors.Is(err, protocol.ErrNotFound) {
		err = nil
	}
	return in, intent, err
}

func (s *stage) settled(ctx context.Context, id string) (in oncall.Incident, intent protocol.Intent, err error) {
	err = until(ctx, func() (bool, error) {
		in, intent, err = s.read(ctx, id)
		return !in.State.Busy(), err
	})
	return in, intent, err
}

func until(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if (protocol.SystemClock{}).Sleep(ctx, glance) != nil {
			return context.Cause(ctx)
		}
	}
}
