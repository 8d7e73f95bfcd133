//go:build linux

package chaostest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/scenarios/chaostest"
)

func post(job, key string) error {
	request, _ := http.NewRequest(http.MethodPost, os.Getenv("API_URL")+"/effects", strings.NewReader(`{"job": "`+job+`"}`))
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return errors.New(response.Status)
	}
	return nil
}

func refund(job string) error { return post(job, "refund-"+job) }

func TestRefund(t *testing.T) {
	chaostest.Check(t, chaostest.Program{
		Run:    func() error { return refund("order-17") },
		Config: `provider.kind = "keyed"`,
	})
}

func TestTheManualQuotesThatTest(t *testing.T) {
	assert.Contains(t, guidetest.Read(t, "scenarios/chaostest/chaostest_test.go"), guidetest.Blocks(t, "docs/chaos-in-tests.md", "go")[0])
}

// keyedShop honours keys, and would take every run's request for a repeat if it lasted from one to the next.
func keyedShop() http.Handler {
	var used sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, _ := used.LoadOrStore(r.Header.Get("Idempotency-Key"), fmt.Sprintf("%p", &used))
		fmt.Fprintf(w, `{"id": %q}`, id)
	})
}

func TestAnUpstreamIsFreshInEachRun(t *testing.T) {
	runs := 0
	chaostest.Check(t, chaostest.Program{
		Run:      func() error { return refund("order-17") },
		Upstream: func() http.Handler { runs++; return keyedShop() },
		Config:   `scenario = ["lose-request"]`,
	})
	assert.Equal(t, 4, runs, "three clean runs and one fault")
}

// broken holds tests that must fail, and so run only in a process of their own.
func broken(t *testing.T) {
	if os.Getenv("ANCHOR_TEST_BROKEN") == "" {
		t.SkipNow()
	}
}

func TestBrokenRefund(t *testing.T) {
	broken(t)
	t.Run("it's $1", func(t *testing.T) {
		chaostest.Check(t, chaostest.Program{Run: func() error { return refund("a") }, Config: "scenario = ['kill-after']\nprovider.kind = 'keyed'"})
		chaostest.Check(t, chaostest.Program{Run: func() error { return post("a", "") }, Config: "scenario = ['kill-after']"})
	})
}

func TestBrokenWebhook(t *testing.T) {
	broken(t)
	query := func(sql string) (n int, err error) {
		db, err := pgx.Connect(context.Background(), os.Getenv("DATABASE_URL"))
		if err != nil {
			return 0, err
		}
		defer db.Close(context.Background())
		return n, db.QueryRow(context.Background(), sql).Scan(&n)
	}
	chaostest.Check(t, chaostest.Program{
		Serve: func() http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if _, err := query("UPDATE wallets SET balance = balance + 500 RETURNING balance"); err != nil {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
		},
		Check: func() error {
			if balance, err := query("SELECT balance FROM wallets"); err != nil || balance != 500 {
				return errors.Join(err, fmt.Errorf("the balance is %d", balance))
			}
			return nil
		},
		Config: fmt.Sprintf("db = %q\nsetup = 'testdata/wallets.sql'\ndeliver = ['POST /hook {}']\nscenario = ['redeliver']", os.Getenv("ANCHOR_TEST_BROKEN")),
	})
}

func TestBrokenSetUp(t *testing.T) {
	broken(t)
	chaostest.Check(t, chaostest.Program{
		Run:    func() error { return refund("a") },
		Config: `setup_cmd = "sh -c 'echo no login with $2; exit 1' migrate --password hunter2hunter2"`,
	})
}

func fails(t *testing.T, command string, env ...string) string {
	child := exec.Command("sh", "-c", strings.Replace(command, "go test -run", `"$0" -test.run`, 1), os.Args[0])
	child.Env = append(os.Environ(), env...)
	output, err := child.CombinedOutput()
	require.Error(t, err, "%s", output)
	return string(output)
}

func TestAFailureComesWithACommandThatRepeatsIt(t *testing.T) {
	t.Parallel()
	output := fails(t, "go test -run TestBrokenRefund", "ANCHOR_TEST_BROKEN=1")
	assert.Equal(t, 1, strings.Count(output, "FAIL: duplicate"), output)
	command := regexp.MustCompile(`ANCHOR_REPLAY=.*`).FindString(output)
	require.NotEmpty(t, command, output)
	again := fails(t, command, "ANCHOR_TEST_BROKEN=1")
	assert.Contains(t, again, "asked for 1 effect and got 2")
	assert.NotContains(t, again, "FAIL: duplicate", "that ends a whole search")
}

func TestAServiceIsHeldToItsCheck(t *testing.T) {
	t.Parallel()
	assert.Contains(t, fails(t, "go test -run TestBrokenWebhook", "ANCHOR_TEST_BROKEN="+dbtest.Postgres(t)), "the balance is 1000")
}

func TestASecretInTheConfigurationIsMasked(t *testing.T) {
	t.Parallel()
	output := fails(t, "go test -run TestBrokenSetUp", "ANCHOR_TEST_BROKEN=1")
	assert.Contains(t, output, "no login with _MASKED_")
	assert.NotContains(t, output, "hunter2")
}
