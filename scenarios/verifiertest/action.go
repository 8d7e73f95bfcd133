package verifiertest

import (
	"context"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// effectIDs are the ids in an action's last reply, and in its last evidence.
type effectIDs struct {
	replied  string
	verified []string
}

// FromAction returns the Target for an action whose client points at a fake.
// The caller adds Effects and the hooks.
//
// Evidence is read as the protocol reads it: a standing effect is Applied, only
// reversed ones are NotApplied, and Absent is NotApplied once the action's
// guarantees prove absence. Absent after a failed or partial read fails a check
// even where the guarantees would have made it harmless.
func FromAction[Req, Res any](action protocol.Action[Req, Res], request Req) Target {
	call := func(job Job) protocol.Call[Req] {
		return protocol.Call[Req]{Key: job.Key, Request: request, Marker: job.Marker, ProviderKey: job.ProviderKey, Since: job.Sent.Add(-time.Second)}
	}
	ids := &effectIDs{}
	target := Target{Guarantees: action.Provider, Timeout: action.Timeout, ids: ids}
	if action.Execute != nil {
		target.Act = func(ctx context.Context, job Job) error {
			effect, err := action.Execute(ctx, call(job))
			ids.replied = effect.ID
			return err
		}
	}
	if action.Verify != nil {
		target.Verify = func(ctx context.Context, query Query) (protocol.Verdict, error) {
			evidence, err := action.Verify(ctx, call(query.Job))
			ids.verified = nil
			for _, effect := range evidence.Effects {
				if !effect.Reversed && !slices.Contains(ids.verified, effect.ID) {
					ids.verified = append(ids.verified, effect.ID)
				}
			}
			switch {
			case err != nil:
				return protocol.Unknown, err
			case len(ids.verified) > 0:
				return protocol.Applied, nil
			case len(evidence.Effects) > 0, evidence.Absent && (query.refuted || query.ProvesAbsence(action.Provider)):
				return protocol.NotApplied, nil
			}
			return protocol.Unknown, nil
		}
	}
	return target
}
