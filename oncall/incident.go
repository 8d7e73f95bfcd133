package oncall

import (
	"strconv"
	"strings"
	"time"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/runbook"
	"github.com/anchor-harness/anchor/protocol"
)

// Scope is the scope of the agent's intents and memories.
const Scope = "oncall"

// State is where an incident stands.
type State string

// The states.
const (
	StateNew       State = "new"               // stored, and not yet diagnosed
	StateAwaiting  State = "awaiting-approval" // an action is proposed, and a person must approve it
	StateEscalated State = "escalated"         // the agent has no action to propose
	StateActing    State = "acting"            // the action is being sent or verified
	StateUnknown   State = "unknown"           // the action's intent is escalated
	StateFailed    State = "failed"            // the action did not happen
	StateDone      State = "done"              // the action happened
	StateClosed    State = "closed"            // resolved or dismissed without an action
)

// States lists the states.
func States() []State {
	return []State{StateNew, StateAwaiting, StateEscalated, StateActing, StateUnknown, StateFailed, StateDone, StateClosed}
}

// Waiting reports whether the incident waits for a person to choose or approve
// an action, so that none is under way.
func (s State) Waiting() bool { return s == StateAwaiting || s == StateEscalated || s == StateFailed }

// Busy reports whether the agent has work to do on the incident.
func (s State) Busy() bool { return s == StateNew || s == StateActing }

// Incident is one firing of one alert, and what was done about it.
type Incident struct {
	ID         string    `json:"id"`
	State      State     `json:"state"`
	Alert      Alert     `json:"alert"`
	ReceivedAt time.Time `json:"received_at"`
	// LastFiring is when the alert was last reported to be firing.
	LastFiring time.Time `json:"last_firing,omitzero"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	// HeardResolved is when the agent was told of ResolvedAt.
	HeardResolved time.Time `json:"heard_resolved,omitzero"`
	// Reopens is the state that a closed incident returns to if its alert has not
	// resolved after all. One that a person dismissed has none.
	Reopens State `json:"reopens,omitempty"`

	Diagnosis
	// Earlier holds the keys of the intents of actions that failed and were replaced.
	Earlier []protocol.Key `json:"earlier,omitempty"`
	Notes   []Note         `json:"notes,omitempty"`

	// due is when the agent should next look at the incident. Zero means never.
	due time.Time
}

// Note is something that happened to an incident after its diagnosis.
type Note struct {
	At       time.Time `json:"at"`
	Operator string    `json:"operator,omitempty"`
	Text     string    `json:"text"`
}

// Source says who or what proposed an action.
type Source string

// The sources.
const (
	FromRule     Source = "rule"
	FromMemory   Source = "memory"
	FromOperator Source = "operator"
)

// Proposal is an action with its exact arguments.
type Proposal struct {
	// Plan is the action as it would be done for another alert, which is what memory reuses.
	Plan      runbook.Plan `json:"plan"`
	Args      action.Args  `json:"args"`
	ClusterID string       `json:"cluster_id"`
	Source    Source       `json:"source"`
	// Hold says why a person must approve it. Empty means that none has to.
	Hold string `json:"hold,omitempty"`
	// Approved is the [Incident.Digest] that was approved.
	Approved string `json:"approved,omitempty"`
	// ReleasedAt is when it became free to run.
	ReleasedAt time.Time `json:"released_at,omitzero"`
}

func (p Proposal) String() string { return string(p.Plan.Action) + " " + p.Args.String() }

// Digest binds an approval to this incident's proposal and each of its arguments.
func (in Incident) Digest() string {
	p := in.Proposal
	if p == nil {
		return ""
	}
	parts := []string{in.job(), string(p.Plan.Action), p.ClusterID}
	for _, name := range action.Params(p.Plan.Action) {
		parts = append(parts, p.Args[name])
	}
	return digest(parts...)
}

// Intent returns the key of the action's intent, or zero until an action is released.
func (in Incident) Intent() protocol.Key {
	if in.Proposal == nil || in.Proposal.ReleasedAt.IsZero() {
		return protocol.Key{}
	}
	return protocol.NewKey(Scope, string(in.Proposal.Plan.Action), in.job())
}

// IncidentOf returns the id of the incident that an intent is for, or "" if it is not the agent's.
func IncidentOf(intent protocol.Intent) string {
	if intent.Scope != Scope {
		return ""
	}
	return incidentOfJob(intent.ID)
}

func incidentOfJob(job string) string {
	id, _, _ := strings.Cut(job, "/")
	return id
}

// job is the business id of the incident's current action.
func (in Incident) job() string { return in.ID + "/" + strconv.Itoa(len(in.Earlier)+1) }

func (in Incident) request() action.Request {
	return action.Request{ClusterID: in.Proposal.ClusterID, Args: in.Proposal.Args, Incident: in.job(), Situation: in.Alert.Situation()}
}

// release hands the proposal to the workers.
func (in *Incident) release(now time.Time) {
	in.State, in.Proposal.ReleasedAt, in.due = StateActing, now, now
}

func (in *Incident) note(now time.Time, operator, text string) {
	in.Notes = append(in.Notes, Note{now, operator, text})
}
