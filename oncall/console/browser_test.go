//go:build slow

package console

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/cloudsim"
	"github.com/anchor-harness/anchor/oncall/internal/rig"
)

type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

func newBrowser(t *testing.T, url string) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		dbtest.Unavailable(t, "chromium", "it is not on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx, url}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + path))
}

// follow clicks something that loads a page.
func (b browser) follow(selector chromedp.CSS) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Click(selector))
	require.NoError(b.t, err)
}

func evaluate[T any](b browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err)
	return value
}

// look checks that the page shows the texts, and fits a phone and a laptop. It saves
// pictures in the directory ANCHOR_TEST_SCREENSHOTS, if that is set.
func (b browser) look(name string, texts ...string) {
	b.t.Helper()
	shown := evaluate[string](b, `document.body.innerText`)
	for _, text := range texts {
		assert.Contains(b.t, shown, text, name)
	}
	assert.Zero(b.t, evaluate[int](b, `document.querySelectorAll("script, img").length`), name)
	for i, width := range []int64{390, 1280} {
		b.do(chromedp.EmulateViewport(width, 720))
		assert.LessOrEqual(b.t, evaluate[int64](b, `document.documentElement.scrollWidth`), width, name)
		if dir := os.Getenv("ANCHOR_TEST_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+[]string{"-phone", ""}[i]+".png"), picture, 0o600))
		}
	}
}

func TestAShiftInChromium(t *testing.T) {
	type css = chromedp.CSS
	s := newSite(t)
	b := newBrowser(t, rig.Serve(t, s))
	s.Cloud.Seed(cloud.Change{Op: cloud.CreateUser, Cluster: rig.Orders, Name: "reporter"})
	s.Next(cloudsim.LoseReply)
	locked := rig.Alert("AdminLockedOut", "No administrator can log in to the cluster")
	s.Handle(locked)
	s.Store(rig.Resolved(locked, time.Now().Add(time.Minute)))
	recurrence := s.Handle(rig.Alert("AdminLoginsFailing", "Administrators cannot log in to the cluster", "cluster", "billing"))
	const markup = `<script>document.title="x"</script><img src=x>`
	s.Handle(rig.Alert(markup, strings.Repeat("long", 200)))
	missing := s.Handle(rig.Alert("TenantDatabaseMissing", "The database of a new tenant does not exist", "database", "acme"))
	leak := s.Handle(leaked("reporter"))
	require.NoError(t, s.Beat(t.Context()))

	b.open("/incidents/" + recurrence.ID)
	b.look("login", "Sign in")
	b.do(chromedp.SendKeys(css(`[name=name]`), "night shift"), chromedp.SendKeys(css(`[name=token]`), rig.Token))
	b.follow(`main button`)
	b.look("incident", "create-sql-user cluster=billing", "proposed from memory alone", "AdminLockedOut")
	b.follow(`#precedents .args a`)
	b.look("intent", "found in the audit log", "claimed attempt 1", "committed")

	// A delete is approved in the queue, loses its reply, and comes back to be resolved.
	b.open("/")
	s.Next(cloudsim.LoseReply)
	b.follow(css(`form[action$="` + leak.ID + `/approve"] button`))
	b.open("/agents") // away from a page that reloads itself
	b.look("agents", "anchor-oncall", "present")
	require.Equal(t, oncall.StateUnknown, s.Settled(leak.ID).State)
	b.open("/")
	b.look("queue", "The outcome is unknown", "Waiting for approval", "No action to propose", markup)
	b.follow(`#unknown .button`)
	b.look("resolve", "not whose request it was")
	b.do(chromedp.Click(css(`[value=applied]`)), chromedp.SendKeys(css(`[name=reason]`), "SHOW USERS no longer lists it"))
	b.follow(`#resolve button`)
	b.open("/incidents")
	require.Equal(t, oncall.StateDone, s.Settled(leak.ID).State)
	b.open("/intents/" + s.Settled(leak.ID).Intent().String())
	b.look("resolved", "decided by night shift")

	// A person chooses an action where the agent had none.
	b.open("/incidents/" + missing.ID)
	b.do(chromedp.Click(css(`#create-database summary`)))
	b.look("decide", "neither a rule nor a precedent")
	b.follow(`#create-database button`)
	b.look("proposed", "create-database cluster=orders database=acme")
	b.follow(`#action button`)
	b.open("/memory")
	require.Equal(t, oncall.StateDone, s.Settled(missing.ID).State)
	b.do(chromedp.SendKeys(css(`[name=q]`), "tenant without a database"))
	b.follow(`main button`)
	b.look("memory")
	assert.Contains(t, evaluate[string](b, `document.querySelector("tbody tr").innerText`), "TenantDatabaseMissing")
	assert.Len(t, s.Cloud.Effects(), 4, "the seeded user, and three actions")

	b.open("/incidents")
	b.look("incidents", markup)
	b.open("/intents")
	b.look("intents", "delete-sql-user cluster=orders user=reporter")
	b.follow(`header button`)
	b.open("/")
	b.look("signed-out", "Sign in")
}
