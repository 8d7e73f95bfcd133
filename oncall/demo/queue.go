package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/runbook"
)

// fillQueue leaves one item of each other kind beside the proposal that waits for approval.
func (s *stage) fillQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	book, err := runbook.Read("runbook.toml", strings.NewReader(Runbook))
	if err != nil {
		return err
	}
	s.cloud.Outsider(cloud.Change{Op: cloud.CreateUser, Cluster: book.Clusters["orders"], Name: "reporter"}) // for invite's alert
	ceiling := book.Rules[1].Ceiling.Actions
	blocked := func(n int) oncall.Alert {
		return firing("EgressAddressBlocked", "A new egress address cannot connect", "warning", "address", address(n))
	}
	s.faults.Store(address(1), cloudsim.LoseRequest)
	s.faults.Store(address(2), cloudsim.Reject)
	alerts := []oncall.Alert{blocked(1), blocked(2), firing("ReplicationLagging", "A standby is ten minutes behind", "page", "region", "us-east1")}
	for n := 3; n <= ceiling+3; n++ {
		alerts = append(alerts, blocked(n))
	}

	ids := make([]string, len(alerts))
	for i, alert := range alerts {
		if ids[i], err = s.post(ctx, alert); err != nil {
			return err
		}
		// In turn, so that the last are the ones that meet the ceiling.
		err = until(ctx, func() (bool, error) {
			in, err := s.incidents.Get(ctx, ids[i])
			return in.State != oncall.StateNew, err
		})
		if err != nil {
			return err
		}
	}
	for _, id := range ids {
		if _, _, err := s.settled(ctx, id); err != nil {
			return err
		}
	}
	s.say("\n%d more alerts arrive. Beside that proposal, the queue now has a request whose fate is unknown,", len(alerts))
	s.say("one that the cloud rejected, an alert that no rule knows, and a rule at its ceiling of %d actions.", ceiling)
	return nil
}

func address(n int) string { return fmt.Sprint("203.0.113.", n) }

func firing(name, summary, severity, label, value string) oncall.Alert {
	return oncall.Alert{
		Status: oncall.Firing, StartsAt: time.Now(), Annotations: map[string]string{"summary": summary},
		Labels: map[string]string{"alertname": name, "cluster": "orders", "severity": severity, label: value},
	}
}

// invite says how to send an alert, and how to sign in.
func (s *stage) invite() {
	s.say(`
To send an alert yourself:

    curl %s/alerts -H 'Authorization: Bearer %s' -d '{"alerts": [{
      "status": "firing", "startsAt": %q,
      "labels": {"alertname": "CredentialLeaked", "cluster": "orders", "user": "reporter"}}]}'

The console is open. Ctrl-C ends the demo.

    %[1]s
    token: %[4]s (with any name)`, s.url, string(s.webhookToken), time.Now().UTC().Format(time.RFC3339), string(s.token))
}
