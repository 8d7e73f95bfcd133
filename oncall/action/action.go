// Package action holds what the on-call agent can do to a cluster, as actions of
// the protocol: how each is sent, and what counts as evidence of it.
package action

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/protocol"
)

// Request is what is stored with an intent. It holds no secret.
type Request struct {
	// ClusterID is what the argument "cluster" stood for when the action was proposed.
	ClusterID string `json:"cluster_id"`
	Args      Args   `json:"args"`
	// Incident and Situation say why, for the caller's Remember.
	Incident  string `json:"incident,omitempty"`
	Situation string `json:"situation,omitempty"`
}

// Result names what was created or removed.
type Result struct {
	Name string `json:"name"`
}

// Action is one of the agent's actions.
type Action = protocol.Action[Request, Result]

type (
	call     = protocol.Call[Request]
	effect   = protocol.Effect[Result]
	evidence = protocol.Evidence[Result]
)

// Bounds are assumptions about the cloud, which itself promises none. Without
// Retention nothing is sent again on their strength: they only say how long to
// look for evidence before a person is called.
type Bounds struct {
	// Landing is the longest that a request can take effect after it was given up.
	Landing time.Duration
	// Lag is the longest that an effect can be missing from the audit log or a list.
	Lag time.Duration
	// Retention is how long the audit log is kept.
	Retention time.Duration
}

// Config holds what the actions work with.
type Config struct {
	Backend cloud.Backend
	// Passwords is needed only to create users.
	Passwords Passwords
	Bounds    Bounds
}

// New returns the action for op, without a Remember.
//
// None declares a unique name, though the cloud refuses to give one out twice:
// anyone may delete the user in between, and a resend would then create it again.
func New(op cloud.Op, config Config) Action {
	action := Action{
		Kind:     string(op),
		Provider: protocol.Guarantees{Landing: config.Bounds.Landing, Lag: config.Bounds.Lag},
		Execute:  func(ctx context.Context, c call) (effect, error) { return config.execute(ctx, op, c) },
	}
	switch op {
	case cloud.AddNetwork:
		action.Verify = config.findNetwork
	case cloud.CreateDatabase:
		action.Verify = config.findDatabase
	default:
		// Only the audit log is evidence that nobody can edit, so only it can prove absence.
		action.Provider.Retention = config.Bounds.Retention
		action.Verify = func(ctx context.Context, c call) (evidence, error) { return config.readAudit(ctx, op, c) }
	}
	return action
}

func (config Config) execute(ctx context.Context, op cloud.Op, c call) (effect, error) {
	change := cloud.Change{Op: op, Cluster: c.Request.ClusterID}
	result := ResultOf(op, c.Request, c.Marker)
	var err error
	switch op {
	case cloud.CreateUser:
		change.Name = result.Name
		if change.Password, err = config.password(ctx, change.Name); err != nil {
			return effect{}, &protocol.Refusal{Err: fmt.Errorf("keep the password: %w", err), Temporary: true}
		}
	case cloud.DeleteUser, cloud.CreateDatabase:
		change.Name = result.Name
	case cloud.AddNetwork, cloud.RemoveNetwork:
		change.Name = c.Marker
		if change.Network, err = netip.ParsePrefix(result.Name); err != nil {
			return effect{}, &protocol.Refusal{Err: err}
		}
	}
	if err := config.Backend.Apply(ctx, change); err != nil {
		return effect{}, err
	}
	// The reply has no id by which the evidence would know the effect.
	return effect{Result: result, Evidence: "the cloud's reply"}, nil
}

// password is kept before the user is created, so no crash can leave a user whose password nobody has.
func (config Config) password(ctx context.Context, user string) (cloud.Secret, error) {
	if config.Passwords == nil {
		return "", errors.New("no place for passwords is configured")
	}
	return config.Passwords.Keep(ctx, user, newPassword())
}

// ResultOf names what the request creates or removes, if it takes effect.
func ResultOf(op cloud.Op, request Request, marker string) Result {
	switch op {
	case cloud.CreateUser:
		return Result{marker}
	case cloud.DeleteUser:
		return Result{request.Args[ArgUser]}
	case cloud.CreateDatabase:
		return Result{databaseFor(request, marker)}
	}
	return Result{request.Args[ArgNetwork]}
}

// databaseFor adds 80 bits of the marker's hash to the name. Databases are not in
// the audit log, so the name is all that can attribute one, and a whole marker
// would leave no room for the part that people read.
func databaseFor(request Request, marker string) string {
	hash := sha256.Sum256([]byte(marker))
	return fmt.Sprintf("%s_%x", request.Args[ArgDatabase], hash[:10])
}
