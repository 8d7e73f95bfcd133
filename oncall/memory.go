package oncall

import (
	"context"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/oncall/runbook"
	"github.com/anchor-harness/anchor/protocol"
)

// Outcome says what an alert did after an action. It shows what followed, not what caused it.
type Outcome string

// The outcomes.
const (
	OutcomeResolved   Outcome = "resolved"    // it resolved within the runbook's resolve_within
	OutcomeKeptFiring Outcome = "kept-firing" // it was still firing after that
	OutcomeNoNews     Outcome = "no-news"     // nothing was heard since, or it had resolved before
)

// Precedent is a remembered action.
type Precedent struct {
	Incident   string       `json:"incident"`
	Intent     protocol.Key `json:"intent"`
	Alert      string       `json:"alert"`
	Summary    string       `json:"summary,omitempty"`
	Plan       runbook.Plan `json:"plan"`
	Action     string       `json:"action"`
	At         time.Time    `json:"at"`
	Similarity float64      `json:"similarity"`
	Outcome    Outcome      `json:"outcome"`
}

// Recall returns up to limit remembered actions whose incidents are most like
// the text, nearest first.
func (a *Agent) Recall(ctx context.Context, text string, limit int) ([]Precedent, error) {
	return a.recall(ctx, text, limit, -1)
}

// recaller returns the precedents of a situation. Its results are shared: copy one before changing it.
type recaller func(situation string) ([]Precedent, error)

// newRecaller asks once for each situation, since a storm's alerts are often worded alike.
func (a *Agent) newRecaller(ctx context.Context) recaller {
	var asked sync.Map
	return func(situation string) ([]Precedent, error) {
		if situation == "" {
			return nil, nil
		}
		ask, _ := asked.LoadOrStore(situation, sync.OnceValues(func() ([]Precedent, error) {
			ctx, cancel := context.WithTimeout(ctx, recallTimeout)
			defer cancel()
			return a.recall(ctx, situation, weighed, a.config.Runbook.Memory.MinSimilarity)
		}))
		return ask.(func() ([]Precedent, error))()
	}
}

func (a *Agent) recall(ctx context.Context, text string, limit int, minSimilarity float64) ([]Precedent, error) {
	matches, err := a.engine.Recall(ctx, Scope, cut(text, maxSituation), limit)
	if err != nil {
		return nil, err
	}
	var keys []protocol.Key
	for _, match := range matches {
		if 1-match.Distance >= minSimilarity {
			keys = append(keys, match.Key)
		}
	}
	incidents, err := a.withIntents(ctx, keys)
	if err != nil {
		return nil, err
	}
	var precedents []Precedent
	for _, match := range matches {
		if in, ok := incidents[match.Key]; ok {
			followed, err := a.outcomeOf(ctx, in, match.CreatedAt)
			if err != nil {
				return nil, err
			}
			precedents = append(precedents, Precedent{
				Incident: in.ID, Intent: match.Key, Alert: cut(in.Alert.Name(), maxName), Summary: in.Alert.Summary(),
				Plan: in.Proposal.Plan, Action: in.Proposal.String(), At: match.CreatedAt,
				Similarity: 1 - match.Distance, Outcome: followed,
			})
		}
	}
	return precedents, nil
}

// outcomeOf counts from when the action was last sent, which may be long before it
// was recorded, if it waited for evidence or for a person's ruling.
func (a *Agent) outcomeOf(ctx context.Context, in Incident, recorded time.Time) (Outcome, error) {
	within := a.config.Runbook.Memory.ResolveWithin
	// Any time between its release and its record nearly always gives the same, which saves a read.
	if o := outcome(in, recorded, within); o == outcome(in, in.Proposal.ReleasedAt, within) {
		return o, nil
	}
	intent, err := a.db.Get(ctx, in.Intent())
	sent := intent.CreatedAt
	if n := len(intent.Attempts); n > 1 {
		sent = intent.Attempts[n-1].Since
	}
	return outcome(in, sent, within), err
}

// outcome blames an action only on evidence. Silence is none: the sender may
// never report that alerts resolve.
func outcome(in Incident, acted time.Time, within time.Duration) Outcome {
	deadline := acted.Add(within)
	switch {
	case in.ResolvedAt.After(deadline), in.ResolvedAt.IsZero() && in.LastFiring.After(deadline):
		return OutcomeKeptFiring
	case in.ResolvedAt.After(acted):
		return OutcomeResolved
	}
	return OutcomeNoNews
}
