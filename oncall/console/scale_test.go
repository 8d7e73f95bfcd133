package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

// fill stores n incidents and n intents, of which one in a hundred is escalated.
// It writes them directly, as acting on so many would take minutes.
func fill(t testing.TB, s *site, n int) (middle oncall.Incident, middleKey protocol.Key) {
	alerts := make([]oncall.Alert, n)
	for i := range alerts {
		alerts[i] = leaked(fmt.Sprint("user", i))
		if i >= 20 {
			alerts[i] = rig.Resolved(alerts[i], alerts[i].StartsAt)
		}
	}
	ids, err := s.Receive(t.Context(), alerts)
	require.NoError(t, err)
	require.NoError(t, s.Work(t.Context()))

	var writers errgroup.Group
	writers.SetLimit(256)
	key := func(i int) protocol.Key { return protocol.NewKey(oncall.Scope, "delete-sql-user", ids[i]+"/1") }
	for i, id := range ids {
		writers.Go(func() error {
			intent := protocol.Intent{Key: key(i), Scope: oncall.Scope, Kind: "delete-sql-user", ID: id + "/1", Status: protocol.StatusApplied}
			intent.Request, _ = json.Marshal(action.Request{ClusterID: rig.Orders, Args: action.Args{"cluster": "orders", "user": alerts[i].Labels["user"]}})
			intent.Attempts = []protocol.Attempt{{Ground: protocol.GroundFirst, Ending: protocol.EndingReplied}}
			if i%100 == 0 {
				intent.Status, intent.Reason = protocol.StatusEscalated, "the reply was lost"
			}
			_, err := s.Intents().Write(t.Context(), protocol.Write{Intent: intent, Event: protocol.Event{Transition: protocol.TransitionClaimed}})
			return err
		})
	}
	require.NoError(t, writers.Wait())
	middle, err = s.Get(t.Context(), ids[n/2])
	require.NoError(t, err)
	return middle, key(n / 2)
}

// BenchmarkPages shows that a page costs about the same at any size and depth.
func BenchmarkPages(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := newSite(b)
			incident, key := fill(b, s, n)
			for _, page := range [][2]string{
				{"queue", "/"},
				{"incidents-deep", "/incidents?before=" + incident.ID},
				{"incidents-filtered", "/incidents?state=awaiting-approval"},
				{"incident", "/incidents/" + incident.ID},
				{"intents", "/intents"},
				{"intents-deep", "/intents?status=applied&before=" + key.String()},
				{"intents-filtered", "/intents?status=pending"},
				{"intent", "/intents/" + key.String()},
				{"metrics", "/metrics"},
			} {
				b.Run(page[0], func(b *testing.B) {
					for b.Loop() {
						reply := s.do("GET "+page[1], "", "Cookie", s.cookie, "Authorization", "Bearer "+rig.WebhookToken)
						require.Equal(b, http.StatusOK, reply.Code)
					}
				})
			}
		})
	}
}
