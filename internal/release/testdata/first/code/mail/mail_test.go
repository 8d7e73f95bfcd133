package mail

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/scenarios/verifiertest"
)

// fake is a mail service that lists the tags of sent mail, ten to a page.
type fake struct {
	tags      []string
	readsLeft int
}

func (f *fake) page(from int) ([]string, error) {
	if f.readsLeft--; f.readsLeft < 0 {
		return nil, errors.New("503")
	}
	return f.tags[from:min(from+10, len(f.tags))], nil
}

// wasSent is the verifier. The service promises no bounds, so it never says NotApplied.
func wasSent(f *fake, marker string) (protocol.Verdict, error) {
	for from := 0; ; from += 10 {
		tags, err := f.page(from)
		if slices.Contains(tags, marker) {
			return protocol.Applied, nil
		}
		if err != nil || len(tags) < 10 {
			return protocol.Unknown, err
		}
	}
}

func TestVerifier(t *testing.T) {
	report := verifiertest.Check(func() (verifiertest.Target, error) {
		f := &fake{readsLeft: 1000}
		send := func(tags ...string) error { f.tags = append(f.tags, tags...); return nil }
		return verifiertest.Target{
			Act: func(_ context.Context, job verifiertest.Job) error { return send(job.Marker) },
			Verify: func(_ context.Context, q verifiertest.Query) (protocol.Verdict, error) {
				return wasSent(f, q.Marker)
			},
			Effects: func() int { return len(f.tags) },
			Hooks: verifiertest.Hooks{
				Stranger:  func(verifiertest.Job) error { return send("") },
				Crowd:     func(verifiertest.Job) error { return send(make([]string, 11)...) },
				FailReads: func(after int) { f.readsLeft = after },
			},
		}, nil
	})
	t.Log("\n", report)
	// An untested check is an error, unless it is named here.
	err := report.Err(verifiertest.Observation, verifiertest.LateLanding, verifiertest.LaggingLog, verifiertest.FailedEntry)
	if err != nil {
		t.Fatal(err)
	}
}
