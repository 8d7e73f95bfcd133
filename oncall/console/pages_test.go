package console

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
	"github.com/anchor-harness/anchor/protocol"
)

// part returns the first match of a pattern in a page, whose entities it has decoded.
func part(t *testing.T, reply *httptest.ResponseRecorder, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(`(?s)` + pattern).FindStringSubmatch(html.UnescapeString(reply.Body.String()))
	require.NotNil(t, match, "%s is not in %s", pattern, reply.Body)
	return match[len(match)-1]
}

func blocked(address string) oncall.Alert {
	return rig.Alert("EgressAddressBlocked", "A new egress address cannot connect", "address", address)
}

func (s *site) mishandle(fault cloudsim.Fault, alert oncall.Alert) oncall.Incident {
	s.Next(fault)
	return s.Handle(alert)
}

func TestAnAlertThatFiresAgainIsNotShownAsACeiling(t *testing.T) {
	s := newSite(t)
	alert := s.Handle(blocked("10.0.0.1")).Alert
	s.Store(rig.Resolved(alert, alert.StartsAt.Add(time.Second)))
	alert.StartsAt = alert.StartsAt.Add(time.Minute)
	s.Handle(alert)
	queue := s.get("/")
	assert.NotContains(t, queue.Body.String(), "ceiling")
	lot := part(t, queue, `<section id="again">.*?href="(/lots/\w+)"`)
	assert.Contains(t, s.get(lot).Body.String(), "acted on or dismissed before")
}

func TestARefusedFormComesBackWithItsValuesAndTheReason(t *testing.T) {
	s := newSite(t)
	in := s.mishandle(cloudsim.Reject, blocked("10.0.0.1"))
	page := "/incidents/" + in.ID

	reply := s.post(page+"/propose", url.Values{"digest": {in.Digest()}, "action": {"add-allowlist-entry"}, "cluster": {"billing"}, "network": {"10.1.2.300"}})
	assert.Equal(t, http.StatusBadRequest, reply.Code)
	assert.Regexp(t, `(?s)<option selected>billing<.*value="10.1.2.300".*role="alert".*is not an IPv4 address`, part(t, reply, `<details id="add-allowlist-entry" open>.*?</details>`))
	assert.Equal(t, 1, strings.Count(reply.Body.String(), `role="alert"`))
	assert.Contains(t, part(t, reply, `<details id="remove-allowlist-entry">.*?</details>`), "<option selected>orders<")

	reply = s.post(page+"/dismiss", url.Values{"digest": {"older"}, "reason": {`"><b>typed`}})
	assert.Regexp(t, `(?s)typed.*not the one that was shown`, part(t, reply, `<details id="dismiss" open>.*?</details>`))
	assert.NotContains(t, reply.Body.String(), "<b>typed")

	intent := "/intents/" + in.Intent().String()
	version := part(t, s.get(intent), `name="version" value="(\d+)"`)
	reply = s.post(intent+"/resolve", url.Values{"version": {version}, "ruling": {"retry"}, "reason": {"  "}})
	assert.Regexp(t, `(?s)value="retry" checked.*name="reason" value="  ".*role="alert"`, part(t, reply, `id="resolve">.*?</form>`))

	// Once the form has gone, the reason is on top, and the page does not reload over it.
	require.NoError(t, s.Dismiss(t.Context(), in.ID, in.Digest(), "day shift", "do not admit this address"))
	assert.Contains(t, part(t, s.post(page+"/dismiss", url.Values{"digest": {in.Digest()}, "reason": {"mine"}}), `role="alert".*?</p>`), "day shift decided")
	reply = s.post(intent+"/resolve", url.Values{"version": {version}, "ruling": {"retry"}, "reason": {"fixed"}})
	assert.Equal(t, http.StatusConflict, reply.Code)
	assert.Contains(t, part(t, reply, `role="alert".*?</p>`), "do not admit this address")
	assert.NotContains(t, reply.Body.String(), `value="retry"`)

	s.post(intent+"/resolve", url.Values{"version": {version}, "ruling": {"applied"}, "reason": {"it is listed"}})
	reply = s.post(intent+"/resolve", url.Values{"version": {version}, "ruling": {"retry"}, "reason": {"fixed"}})
	assert.Contains(t, part(t, reply, `role="alert".*?</p>`), "operator decided: “Ruled that the action happened: it is listed”")
	assert.NotContains(t, reply.Body.String(), "refresh")
	assert.Contains(t, s.get(page).Body.String(), "Ruled that the action happened: it is listed")
}

func TestTheQueueSaysWhatWhereAndWhy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mishandle(cloudsim.Reject, blocked("10.0.0.1"))
	unknown := s.mishandle(cloudsim.LoseRequest, rig.Alert("AdminLockedOut", "", "cluster", "billing"))
	for i := range 2*queueSize + 1 {
		s.Store(rig.Alert("DiskFilling", "", "node", fmt.Sprint(i)))
		if i == queueSize {
			s.Store(rig.Alert("NodeDown", "", "severity", "page", "cluster", "billing"))
		}
	}
	require.NoError(t, s.Work(t.Context()))

	queue := s.get("/")
	assert.Regexp(t, `(?s)EgressAddressBlocked.*on orders.*answered 400`, part(t, queue, `id="failed">.*?</section>`))
	assert.Regexp(t, `(?s)AdminLockedOut.*on billing`, part(t, queue, `id="unknown">.*?</section>`))
	assert.Regexp(t, `(?s)NodeDown.*>page<.*on billing`, part(t, queue, `<li>.*?</li>`), "the first row of the page")
	assert.Contains(t, queue.Body.String(), "See all 22")
	assert.Contains(t, queue.Body.String(), `http-equiv="refresh"`)
	assert.NotContains(t, part(t, queue, `<main>.*`), "<form", "a reload could move one under the pointer")

	assert.Contains(t, part(t, s.get("/intents/"+unknown.Intent().String()), `id="resolve">.*?<form`), "SQL users of billing for "+unknown.Intent().Marker())
}

func TestALotIsOneRowAndOneApprovalOfTheNamesShown(t *testing.T) {
	s := newSite(t, func(c *oncall.Config) { c.Runbook.Rules[0].Ceiling.Actions = 1 })
	var last oncall.Incident
	for i := range 4 {
		last = s.Handle(rig.Alert("AdminLockedOut", "", "node", fmt.Sprint(i)))
	}
	queue := s.get("/")
	assert.Equal(t, 1, strings.Count(queue.Body.String(), "<li>"))
	address := part(t, queue, `href="(/lots/\w+)">3 incidents of the rule “break-glass user”`)
	const promise = `Creates the SQL user (anchor1_\w+) on orders. The cloud gives it the admin role.`
	name := part(t, s.get("/incidents/"+last.ID), promise)
	lot := s.get(address)
	assert.Contains(t, lot.Body.String(), name)

	for range 2 {
		reply := s.post(address+"/approve", url.Values{"incidents": {part(t, lot, `name="incidents" value="(.*?)"`)}})
		require.Equal(t, address, reply.Header().Get("Location"))
	}
	require.NoError(t, s.Work(t.Context()))
	assert.Len(t, s.Cloud.Effects(), 4)
	assert.Contains(t, s.Cloud.Effects(), cloudsim.Effect{Op: cloud.CreateUser, Cluster: rig.Orders, Target: name})
	assert.Contains(t, s.get(address).Body.String(), "No incident waits")
}

func TestALongLotStillShowsEveryName(t *testing.T) {
	s := newSite(t, func(c *oncall.Config) { c.Runbook.Rules[1].Ceiling.Actions = 1 })
	var alerts []oncall.Alert
	for i := range pageSize + 5 {
		alerts = append(alerts, blocked(fmt.Sprint("10.0.0.", i)))
	}
	_, err := s.Receive(t.Context(), alerts)
	require.NoError(t, err)
	require.NoError(t, s.Work(t.Context()))
	lot := s.get(part(t, s.get("/"), `href="(/lots/\w+)"`))
	assert.Equal(t, pageSize+4, strings.Count(part(t, lot, `<pre>.*</pre>`), "orders 10.0.0."))
}

func TestFindTakesWhatThePagesAndTheCloudShow(t *testing.T) {
	s := newSite(t)
	s.Cloud.Seed(cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: "reporter"})
	deleted, created := s.Handle(leaked("reporter")), s.Handle(rig.Alert("TenantMissing", ""))
	s.post("/incidents/"+created.ID+"/propose", url.Values{"action": {"create-database"}, "cluster": {"orders"}, "database": {"acme"}})
	for _, in := range []*oncall.Incident{&deleted, &created} {
		require.NoError(t, s.Approve(t.Context(), in.ID, s.Settled(in.ID).Digest(), "a"))
		*in = s.Settled(in.ID)
	}
	admitted := s.Handle(blocked("10.0.0.1"))
	find := func(text string) *httptest.ResponseRecorder { return s.get("/intents?find=" + url.QueryEscape(text)) }
	for text, want := range map[string]oncall.Incident{
		part(t, s.get("/intents"), `<code>([0-9a-f]{12})</code>`): admitted,
		"10.0.0.1": admitted, "10.0.0.1/32": admitted, "Reporter": deleted, s.Cloud.Effects()[2].Target: created,
	} {
		assert.Equal(t, "/intents/"+want.Intent().String(), find(text).Header().Get("Location"), text)
	}

	s.Handle(rig.Alert("EgressAddressBlocked", "", "address", "10.0.0.1", "cluster", "billing"))
	assert.Equal(t, 2, strings.Count(find("10.0.0.1").Body.String(), `href="/intents/`))
	for _, text := range []string{"nobody", "\x00\xff", strings.Repeat("0", 64)} {
		assert.Equal(t, http.StatusNotFound, find(text).Code)
	}
	assert.Regexp(t, `(?s)name="find" value="nobody".*No intent matches`, find("nobody").Body.String())
}

func TestResolveOffersOnlyTheRulingsThatFit(t *testing.T) {
	s := newSite(t)
	for i, c := range []struct {
		status   protocol.Status
		progress protocol.Progress
		want     []string
	}{
		{protocol.StatusEscalated, protocol.Progress{}, []string{"applied", "not-applied", "retry"}},
		{protocol.StatusEscalated, protocol.Progress{Receipts: []protocol.Receipt{{Evidence: "a reply"}}}, []string{"applied"}},
		{protocol.StatusNotApplied, protocol.Progress{}, []string{"applied", "retry"}},
		{protocol.StatusNotApplied, protocol.Progress{Pruned: true}, nil},
	} {
		intent := protocol.Intent{Scope: "another", Kind: "k", ID: fmt.Sprint(i), Request: []byte("{}"), Status: c.status, Progress: c.progress}
		intent.Key = protocol.NewKey(intent.Scope, intent.Kind, intent.ID)
		_, err := s.Intents().Write(t.Context(), protocol.Write{Intent: intent, Event: protocol.Event{Transition: protocol.TransitionClaimed}})
		require.NoError(t, err)
		var offered []string
		for _, match := range regexp.MustCompile(`name="ruling" value="(.*?)"`).FindAllStringSubmatch(s.get("/intents/"+intent.Key.String()).Body.String(), -1) {
			offered = append(offered, match[1])
		}
		assert.Equal(t, c.want, offered, i)
	}
	assert.Equal(t, 2, strings.Count(s.get("/").Body.String(), "<li>"), "another program's escalations are in the queue too")
}

func TestMemoryListsOnlyWhatIsAlike(t *testing.T) {
	s := newSite(t)
	s.Handle(rig.Alert("AdminLockedOut", "No administrator can log in"))
	assert.Contains(t, s.get("/memory?q=administrators").Body.String(), "AdminLockedOut")
	assert.Contains(t, s.get("/memory?q=zebra").Body.String(), "Nothing like that is remembered")
}

func TestAnUnknownAddressGetsAPage(t *testing.T) {
	s := newSite(t)
	for _, reply := range []*httptest.ResponseRecorder{s.get("/incident"), s.machine("POST /alert", "{}")} {
		assert.Equal(t, http.StatusNotFound, reply.Code)
		assert.Regexp(t, `(?s)no page at this address.*Go to the queue`, reply.Body.String())
	}
	assert.Contains(t, s.get("/incident").Body.String(), "Sign out")
}
