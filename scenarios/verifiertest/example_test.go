package verifiertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/verifiertest"
)

// outbox is a fake mail service, which lists the tags of sent mail ten at a time.
type outbox struct {
	tags      []string
	readsLeft int
}

func (o *outbox) send(tag string) { o.tags = append(o.tags, tag) }

func (o *outbox) list(from int) ([]string, error) {
	if o.readsLeft--; o.readsLeft < 0 {
		return nil, errors.New("503")
	}
	return o.tags[from:min(from+10, len(o.tags))], nil
}

// This verifier reads one page, and accepts any tag that starts with the marker.
func ExampleCheck() {
	report := verifiertest.Check(func() (verifiertest.Target, error) {
		mail := &outbox{readsLeft: 1000}
		return verifiertest.Target{
			Act: func(_ context.Context, job verifiertest.Job) error {
				mail.send(job.Marker)
				return nil
			},
			Verify: func(_ context.Context, query verifiertest.Query) (protocol.Verdict, error) {
				tags, err := mail.list(0)
				if slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, query.Marker) }) {
					return protocol.Applied, nil
				}
				return protocol.Unknown, err
			},
			Effects: func() int { return len(mail.tags) },
			Hooks: verifiertest.Hooks{
				Stranger:  func(verifiertest.Job) error { mail.send(""); return nil },
				Crowd:     func(verifiertest.Job) error { mail.tags = append(mail.tags, make([]string, 11)...); return nil },
				FailReads: func(after int) { mail.readsLeft = after },
			},
		}, nil
	})
	fmt.Print(report)
	// Output:
	// pass      finds-effect
	// n/a       finds-absence     the guarantees declare no Retention
	// pass      read-only
	// untested  observation       needs Hooks.Preexist
	// pass      name-match
	// FAIL      marker-match      said Applied before the deadline, but the only effect is another job's, whose marker starts with ours
	// pass      in-flight
	// untested  late-landing      needs Hooks.Hold
	// untested  lagging-log       needs Hooks.Lag
	// n/a       expired-evidence  the guarantees declare no Retention
	// FAIL      later-page        said Unknown 2h0m0s after the deadline, but the request took effect, among more than a page of other entries
	// untested  failed-entry      needs Hooks.Reject
	// pass      read-error
	// n/a       effect-ids        the verifier lists no effects
}

func sendMail(mail *outbox) protocol.Action[string, struct{}] {
	type effect = protocol.Effect[struct{}]
	return protocol.Action[string, struct{}]{
		Kind: "send-mail",
		Execute: func(_ context.Context, call protocol.Call[string]) (effect, error) {
			mail.send(call.Marker)
			return effect{}, nil
		},
		Verify: func(_ context.Context, call protocol.Call[string]) (found protocol.Evidence[struct{}], _ error) {
			for from := 0; ; {
				tags, err := mail.list(from)
				if err != nil || len(tags) == 0 {
					found.Absent = err == nil && len(found.Effects) == 0
					return found, err
				}
				for _, tag := range tags {
					if from++; tag == call.Marker {
						found.Effects = append(found.Effects, effect{ID: fmt.Sprint(from)})
					}
				}
			}
		},
	}
}

func ExampleFromAction() {
	report := verifiertest.Check(func() (verifiertest.Target, error) {
		mail := &outbox{readsLeft: 1000}
		target := verifiertest.FromAction(sendMail(mail), "Your order has shipped.")
		target.Effects = func() int { return len(mail.tags) }
		target.Hooks.Stranger = func(verifiertest.Job) error { mail.send(""); return nil }
		target.Hooks.Crowd = func(verifiertest.Job) error { mail.tags = append(mail.tags, make([]string, 11)...); return nil }
		target.Hooks.FailReads = func(after int) { mail.readsLeft = after }
		return target, nil
	})
	// Sent mail leaves no state to observe, and this service lists no failed mail.
	fmt.Println(report.Err(verifiertest.Observation, verifiertest.FailedEntry))
	// Output:
	// late-landing: untested: needs Hooks.Hold
	// lagging-log: untested: needs Hooks.Lag
}
