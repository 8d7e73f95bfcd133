package dataset_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/dataset"
	"github.com/anchor-harness/anchor/scenarios/check"
)

var runs atomic.Int64

// data makes one run's tables. Each is "NAME(COLUMNS): ROW; ROW", with | between values.
// A column may end in ! (key), # (serial key), @ (time) or >TABLE. Without columns, it is a file of lines.
// What starts with $ differs in each run.
func data(tables ...string) (made []faults.Table) {
	n := runs.Add(1)
	now := time.Now().Add(time.Duration(n) * (25*time.Hour + 61*time.Second))
	// Unlike the others, these are as far apart as the clocks of real runs are.
	inDays := func(days int) string { return fmt.Sprint(time.Now().AddDate(0, 0, days+int(n%2)).Unix() + n) }
	random := func(text string) string {
		for strings.Contains(text, "$id") {
			text = strings.Replace(text, "$id", strings.ToLower(rand.Text()[:8]+"-"+rand.Text()[:12]), 1)
		}
		return strings.NewReplacer(
			"$now", now.Format(time.RFC3339Nano), "$ctime", now.Format(time.UnixDate), "$date", now.Format(time.DateOnly), "$unix", fmt.Sprint(now.Unix()),
			"$month", inDays(30), "$twomonths", inDays(60),
			"$pid", fmt.Sprint(4000+n), "$salt", base64.StdEncoding.EncodeToString([]byte("\xff\xff\xfb"+rand.Text()[:13])),
		).Replace(text)
	}
	for _, text := range tables {
		head, body, _ := strings.Cut(random(text), ": ")
		name, columns, _ := strings.Cut(strings.TrimSuffix(head, ")"), "(")
		table := faults.Table{Name: name}
		for column := range strings.SplitSeq(columns, " ") {
			column, references, _ := strings.Cut(column, ">")
			table.Columns = append(table.Columns, faults.Column{
				Name: strings.TrimRight(column, "!#@"), References: references,
				Key: strings.ContainsAny(column, "!#"), Serial: strings.Contains(column, "#"), Time: strings.Contains(column, "@"),
			})
		}
		for row := range strings.SplitSeq(body, "; ") {
			if row != "" {
				table.Rows = append(table.Rows, strings.Split(strings.ReplaceAll(row, "NULL", dataset.Null), "|"))
			}
		}
		made = append(made, table)
	}
	return made
}

func learn(tables ...string) *dataset.Baseline {
	return dataset.Learn([][]faults.Table{data(tables...), data(tables...), data(tables...)})
}

// The verdicts on an ending.
const (
	same        = "same"
	bookkeeping = "bookkeeping"
	diverged    = "diverged"
)

func verdict(b *dataset.Baseline, findings []check.Finding) string {
	result := same
	for _, f := range findings {
		if !b.Bookkeeping(f) {
			return diverged
		}
		result = bookkeeping
	}
	return result
}

type ending struct{ title, clean, got string }

// expect judges each ending beside a wallet that ends as it should. Tables are joined by " & ".
func expect(t *testing.T, want string, endings []ending) {
	t.Helper()
	const wallet = "accounts(owner! balance): ann|500"
	for _, e := range endings {
		t.Run(e.title, func(t *testing.T) {
			tables := func(text string) []string { return strings.Split(strings.TrimSuffix(wallet+" & "+text, " & "), " & ") }
			b := learn(tables(e.clean)...)
			require.Empty(t, b.Compare(data(tables(e.clean)...)), "another clean run")
			findings := b.Compare(data(tables(e.got)...))
			assert.Equal(t, want, verdict(b, findings), "%+v", findings)
		})
	}
}

func TestWhatIsMasked(t *testing.T) {
	expect(t, same, []ending{
		{"the order of rows", "t(a b): 1|x; 2|y", "t(a b): 2|y; 1|x"},
		{"the order of lines", "payouts.txt: ann 5; bob 5", "payouts.txt: bob 5; ann 5"},
		{"times", "t(a at@): 1|$now", "t(a at@): 1|2001-01-01 00:00:00+00"},
		{"a gap", "t(id# a): 1|x; 2|y", "t(id# a): 2|x; 4|y"},
		{"ids out of order", "t(id# a): 1|x; 2|y", "t(id# a): 1|y; 2|x"},
		{"a gap in a foreign key", "t(id# a): 1|x; 2|y & u(parent>t n): 1|10; 2|20", "t(id# a): 2|x; 3|y & u(parent>t n): 2|10; 3|20"},
		{"a swap in a foreign key", "t(id# a): 1|x; 2|y & u(parent>t n): 1|10; 2|20", "t(id# a): 2|x; 1|y & u(parent>t n): 2|10; 1|20"},
		{"a gap in a key that is not declared", "orders(id# a): 1|x & u(order_id n): 1|10", "orders(id# a): 2|x & u(order_id n): 2|10"},
		{"a gap in a key of another name", "orders(id# a): 1|x & u(aggregate_id n): 1|10", "orders(id# a): 2|x & u(aggregate_id n): 2|10"},
		{"a gap in JSON and text", `orders(id# a): 1|x & u(body note): {"orderId":1}|for order-1`, `orders(id# a): 2|x & u(body note): {"orderId":2}|for order-2`},
		{"a gap in a padded number", "t(id# code): 1|INV-001", "t(id# code): 2|INV-002"},
		{"a duration on which the clean runs agree", "out.txt: paid 5 in 3ms", "out.txt: paid 5 in 12ms"},
		{"a gap in a file's name", "orders(id# a): 1|x; 2|y & inv-1.txt: x & inv-2.txt: y", "orders(id# a): 2|x; 3|y & inv-2.txt: x & inv-3.txt: y"},
		{
			"gaps along a chain",
			"a(id# n): 1|x; 2|y & b(id# up>a): 1|1; 2|2 & c(up>b n): 1|10; 2|20",
			"a(id# n): 3|y; 4|x & b(id# up>a): 5|3; 6|4 & c(up>b n): 5|20; 6|10",
		},
		{"a parent that was not read", "u(parent>t n): 1|10", "u(parent>t n): 2|10"},
		{"a tree", "t(id# up>t a): 1|NULL|x; 2|1|y", "t(id# up>t a): 2|NULL|x; 3|2|y"},
		{"random keys", "t(id! a): $id|x; $id|y", "t(id! a): $id|y; $id|x"},
		{"what is random in text", "out.txt: $now [$pid] paid ann 500 as $id; $ctime $salt $unix $date", "out.txt: $now [$pid] paid ann 500 as $id; $ctime $salt $unix $date"},
		{"a random value that equals a fixed one", "out.txt: $pid paid 500", "out.txt: 500 paid 500"},
		{"the order and random keys of JSON", `t(doc): {"a":1,"b":{"x7$id":2}}`, `t(doc): {"b":{"x7$id":2}, "a":1}`},
		{"a time and a hash", "new/$unix.9$pid: at $unix.9$pid", "new/$unix.f$pid: at $unix.f$pid"},
		{"random names", "out/receipt-$id.txt: ann & out/receipt-$id.txt: bob & job:$id(value): x", "out/receipt-$id.txt: bob & out/receipt-$id.txt: ann & job:$id(value): x"},
		{"the server's own date", "t(day): " + time.Now().Format(time.DateOnly), "t(day): " + time.Now().AddDate(0, 0, 1).Format(time.DateOnly)},
		{"a term that starts today", "t(paid_until@): 2099-01-01", "t(paid_until@): 2099-01-02"},
		{"a term that is counted from now", "t(a expires_at): 1|$month", "t(a expires_at): 1|$month"},
		{"a cursor at the last row", "t(id# a): 1|x; 2|y & cursor(last_id): 2", "t(id# a): 3|x; 2|y & cursor(last_id): 3"},
		{"an empty table that is missing", "t(a): ", ""},
	})
}

func TestWhatDiverges(t *testing.T) {
	expect(t, diverged, []ending{
		{"a doubled credit", "wallets(id# balance at@): 1|500|$now", "wallets(id# balance at@): 1|1000|$now"},
		{"a credit to another owner", "wallets(owner! balance): a|500; b|0", "wallets(owner! balance): a|0; b|500"},
		{"a doubled row", "ledger(id# ref amount at@): 1|p|500|$now", "ledger(id# ref amount at@): 1|p|500|$now; 2|p|500|$now"},
		{"a doubled row of nothing but what is masked", "grants(id! at@): $id|$now", "grants(id! at@): $id|$now; $id|$now"},
		{"a missing row", "ledger(ref amount): p|5; q|5", "ledger(ref amount): p|5"},
		{"a time that is null", "jobs(id# done_at@): 1|$now", "jobs(id# done_at@): 1|NULL"},
		{"a doubled term", "plans(id# paid_until@): 1|2099-02-01", "plans(id# paid_until@): 1|2099-03-01"},
		{"a doubled term that is counted from now", "users(name! expires_at): ann|$month", "users(name! expires_at): ann|$twomonths"},
		{"a cursor that is behind", "t(id# a): 1|x; 2|y & cursor(last_id): 2", "t(id# a): 3|x; 4|y & cursor(last_id): 3"},
		{"a day too many", "t(id! end_date): 1|2099-02-01", "t(id! end_date): 1|2099-02-02"},
		{"a count that equals a moved id", "t(id# n): 1|1", "t(id# n): 2|2"},
		{"a row under another parent", "t(id# a): 1|x; 2|y & u(parent>t n): 1|10; 2|20", "t(id# a): 2|x; 3|y & u(parent>t n): 3|10; 2|20"},
		{"an amount beside random text", "out.txt: $now paid ann 500 as $id", "out.txt: $now paid ann 1000 as $id"},
		{"an amount beside random JSON", `t(doc): {"at":"$now","sum":5}`, `t(doc): {"at":"$now","sum":10}`},
		{"a doubled entry of a list", `t(doc): {"ids":["$id"]}`, `t(doc): {"ids":["$id","$id"]}`},
		{"a value beside a random one", "kv(k! v): at|$now; sum|5", "kv(k! v): at|$now; sum|10"},
		{"a second file of a random name", "out/receipt-$id.txt: ann", "out/receipt-$id.txt: ann & out/receipt-$id.txt: ann"},
		{"a missing file", "out.txt: ann", ""},
		{"a new file", "", "refund.txt: ann"},
		{"a flush that repeats rows", "export.csv: a,1; b,2", "export.csv: a,1; a,1; b,2"},

		{"a balance beside attempts", "jobs(id# attempts balance): 1|1|5", "jobs(id# attempts balance): 1|2|10"},
		{"a status beside attempts", "jobs(id# attempts status): 1|1|done", "jobs(id# attempts status): 1|2|running"},
		{"money with a name of bookkeeping", "t(id# retry_fee): 1|5", "t(id# retry_fee): 1|10"},
		{"funds that are locked", "t(id# locked): 1|5", "t(id# locked): 1|10"},
		{"a plain count", "t(id# count): 1|1", "t(id# count): 1|2"},
		{"an owner", "t(id# owner): 1|ann", "t(id# owner): 1|bob"},
		{"a log of payments", "payment_log(id# ref): 1|p", "payment_log(id# ref): 1|p; 2|p"},
		{"a history of credits", "credit_history(id# ref): 1|p", "credit_history(id# ref): 1|p; 2|p"},
		{"a history with amounts", "history(id# ref amount): 1|p|5", "history(id# ref amount): 1|p|5; 2|p|5"},
		{"a log of mail", "email_log(id# rcpt): 1|ann", "email_log(id# rcpt): 1|ann; 2|ann"},
		{"an audit of a second credit", "audit_log(id# action): 1|wallet.credited", "audit_log(id# action): 1|wallet.credited; 2|wallet.credited"},
		{"a doubled payout line", "payouts.log: ann 5", "payouts.log: ann 5; ann 5"},
		{"a missing payout line in any log", "out.log: paid ann 5; paid bob 5", "out.log: paid ann 5"},
		{"an amount in a log of JSON", `out.log: {"to":"ann","amount":5}`, `out.log: {"to":"ann","amount":5}; {"to":"ann","amount":5}`},
		{"parcels", "deliveries(id# address): 1|x", "deliveries(id# address): 1|x; 2|x"},
		{"flats", "leases(id# tenant): 1|x", "leases(id# tenant): 1|x; 2|x"},
		{"events", "events(id# kind): 1|x", "events(id# kind): 1|x; 2|x"},
		{"a job that was never queued", "pgboss.job(id! name state): $id|ship|created", "pgboss.job(id! name state): "},
		{"a template", "", "templates/a.txt: x"},
	})
}

func TestWhatIsBookkeeping(t *testing.T) {
	expect(t, bookkeeping, []ending{
		{"attempts and the last error", "jobs(id# ref attempts last_error): 1|p|1|NULL", "jobs(id# ref attempts last_error): 1|p|2|connection lost"},
		{"attempts at a payment", "payments(ref! amount retry_count): p|5|0", "payments(ref! amount retry_count): p|5|1"},
		{"a lease", "jobs(id# locked_by locked_until@ lease_token): 1|NULL|NULL|1", "jobs(id# locked_by locked_until@ lease_token): 1|w1|$now|2"},
		{"attempts after a gap", "jobs(id# attempts): 1|1 & u(job>jobs n): 1|5", "jobs(id# attempts): 2|2 & u(job>jobs n): 2|5"},
		{"attempts in JSON", `t(doc): {"sum":5,"deliveryCount":1}`, `t(doc): {"sum":5,"deliveryCount":2,"lastError":{"text":"x"}}`},
		{"attempts in a hash", "job:1(field! value): attempts|1; sum|5", "job:1(field! value): attempts|2; sum|5"},
		{"an audit of requests", `audit_log(id# what body): 1|received|{"amount":5}`, `audit_log(id# what body): 1|received|{"amount":5}; 3|received|{"amount":5}`},
		{"an audit of a duplicate", "audit(id# ref what): 1|pay-1|credited", "audit(id# ref what): 1|pay-1|credited; 2|pay-1|duplicate"},
		{"deliveries", "webhook_deliveries(id# payment_id type): 1|pay-1|charge.succeeded", "webhook_deliveries(id# payment_id type): 1|pay-1|charge.succeeded; 2|pay-1|charge.succeeded"},
		{"a row for each attempt", "job_attempts(job n ok): a|1|t", "job_attempts(job n ok): a|1|f; a|2|t"},
		{"a log", "app.log: $now starting; $now done", "app.log: $now starting; $now starting; $now done"},
		{"a log of errors", "", "errors.log: timeout"},
		{"leftover files", "", `state.json.tmp: {"sum" & .state.$pid.tmp: x & tmpab12_x9z: x & worker.pid: 7`},
		{"migrations", "schema_migrations(version dirty): 1|f", "schema_migrations(version dirty): 1|f; 1|t"},
		{"a lock", "locks(name! holder): ", "locks(name! holder): a|w1 & lock:order:7(value): w1"},
		{"a worker that died", "workers(id! heartbeat_at@): $id|$now", "workers(id! heartbeat_at@): $id|$now; $id|$now"},
		{"a queue's own", "pgboss.job(id! name state output): $id|ship|completed|NULL", "pgboss.job(id! name state output): $id|ship|completed|x; $id|__pgboss__send-it|created|NULL"},
	})
}

func TestALogIsTheWorkOfAProgramThatHasNoOtherData(t *testing.T) {
	b := learn("out.log: ann", "schema_migrations(version): 1")
	assert.Equal(t, diverged, verdict(b, b.Compare(data("out.log: ann; ann", "schema_migrations(version): 1"))))
}

func TestFindingsShowTheDifference(t *testing.T) {
	b := learn("wallets(id# owner balance at@): 1|ann|500|$now; 2|bob|1000|$now", "ledger(id# ref amount): 1|p|500", "out.txt: a; b")

	findings := b.Compare(data("wallets(id# owner balance at@): 1|ann|1000|$now; 2|bob|1000|$now", "ledger(id# ref amount): 1|p|500; 2|p|500", "out.txt: a"))

	assert.Equal(t, []check.Finding{
		{
			Violation: check.Diverged, Name: "ledger", Detail: "ledger: 2 rows, and 1 in a clean run; it also has ref=p, amount=500",
			Differences: []check.Difference{{Row: "id=2", Got: "ref=p, amount=500"}},
		},
		{
			Violation: check.Diverged, Name: "out.txt", Detail: `out.txt: 1 row, and 2 in a clean run; it lacks "b"`,
			Differences: []check.Difference{{Want: `"b"`}},
		},
		{
			Violation: check.Diverged, Name: "wallets", Detail: "wallets: balance is 1000, and 500 in a clean run",
			Differences: []check.Difference{{Row: "id=1", Column: "balance", Got: "1000", Want: "500"}},
		},
	}, findings)
	assert.Equal(t, []string{"ledger.id", "wallets.at", "wallets.id"}, b.Masked())
}

// rowsOf writes so many rows.
func rowsOf(count int, row func(i int) string) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = row(i)
	}
	return strings.Join(rows, "; ")
}

func TestOneCreditIsNotLostAmongManyAttempts(t *testing.T) {
	jobs := func(attempts, last int) string {
		return "jobs(id# attempts sum): " + rowsOf(2000, func(i int) string { return fmt.Sprintf("%d|%d|%d", i+attempts, attempts, i+i/1999*last) })
	}
	b := learn(jobs(1, 0))
	assert.Equal(t, bookkeeping, verdict(b, b.Compare(data(jobs(2, 0)))))

	findings := b.Compare(data(jobs(2, 7)))

	require.Equal(t, diverged, verdict(b, findings))
	assert.Len(t, findings[0].Differences, 10)
	assert.Contains(t, findings[0].Detail, "2006")
}

func TestCleanRunsThatDisagree(t *testing.T) {
	b := dataset.Learn([][]faults.Table{
		data("polls(n): 1", "ledger(ref amount by): a|1|x; b|2|y", "out.txt: a; b"),
		data("polls(n): 1; 2", "ledger(ref amount by): a|1|y; b|2|x", "out.txt: b; a"),
		data("polls(n): 1", "ledger(ref amount by): a|1|x; b|2|y", "out.txt: a; b"),
	})
	assert.Equal(t, []string{"ledger.by", "polls"}, b.Masked())
	assert.Empty(t, b.Compare(data("polls(n): 7; 8; 9", "ledger(ref amount by): a|1|z; b|2|z", "out.txt: b; a")))
	assert.Len(t, b.Compare(data("polls(n): 1", "ledger(ref amount by): a|2|x; b|1|y", "out.txt: a; b")), 1)
}

func TestAnotherEndingIsAcceptedOnlyAsAWhole(t *testing.T) {
	const columns = "ledger(id# ref total at@): "
	first, second := []string{columns + "1|a|1|$now; 2|b|3|$now", "last.txt: b"}, []string{columns + "1|b|2|$now; 2|a|3|$now", "last.txt: a"}
	b := learn(first...)
	require.NotEmpty(t, b.Compare(data(second...)))

	b.Accepts(data(second...))

	assert.Empty(t, b.Compare(data(first...)))
	assert.Empty(t, b.Compare(data(second...)))
	assert.Len(t, b.Compare(data(second[0], first[1])), 1)
	assert.Len(t, b.Compare(data(columns+"1|b|2|$now; 2|a|1|$now", second[1])), 1, "a lost update")
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		pattern, name, within string
		want                  bool
	}{
		{"wallets", "wallets", "", true},
		{"public.Wallets", "wallets", "", true},
		{"wallets", "billing.wallets", "", true},
		{"billing.wallets", "billing.wallets", "", true},
		{"public.wallets", "billing.wallets", "", false},
		{"wallet", "wallets", "", false},
		{"wallets", "wallets", "app.db", true},
		{"app.db", "wallets", "app.db", true},
		{"app.db:wallets", "wallets", "app.db", true},
		{"wallets", "app.db:wallets", "", true},
		{"app.db", "app.db:wallets", "", true},
		{"other.db:wallets", "wallets", "app.db", false},
		{"./out/", "out/a.txt", "", true},
		{"out", "output.txt", "", false},
		{"json", "state.json", "", false},
		{"wallet:*", "wallet:a/b", "", true},
		{"wallet:*", "job:1", "", false},
		{"1", "job:1", "", false},
	} {
		assert.Equal(t, c.want, dataset.Matches(c.pattern, c.name, c.within), "%+v", c)
	}
}

// BenchmarkCompare shows that the time for a row does not grow with the table.
func BenchmarkCompare(b *testing.B) {
	for _, count := range []int{1000, 20_000} {
		table := func(shift, factor int) string {
			return "ledger(id# ref amount note at@): " + rowsOf(count, func(i int) string { return fmt.Sprintf("%d|p%d|%d|by $pid|$now", i+shift, i, i*factor) })
		}
		baseline := learn(table(0, 1))
		for name, got := range map[string][]faults.Table{"equal": data(table(0, 1)), "gap": data(table(1, 1)), "all differ": data(table(1, -1))} {
			b.Run(fmt.Sprint(count, " rows, ", name), func(b *testing.B) {
				for b.Loop() {
					baseline.Compare(got)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/row")
			})
		}
	}
}

func TestWhichDataIsKeptByTheDay(t *testing.T) {
	t.Parallel()
	on := func(day string) []faults.Table {
		return data("orders-"+day+".csv: a", "totals(day! sum): "+day+"|5", `doc(body): {"`+day+`": 5}`, "wallet(sum at): 5|$now", "wallet_owner(name day): ann|"+day)
	}
	b := dataset.Learn([][]faults.Table{on("2099-01-01"), on("2099-01-01"), on("2099-01-02")})
	for name, want := range map[string]bool{"orders-*": true, "totals": true, "doc": true, "new": true, "wallet": false} {
		assert.Equal(t, want, b.ByDay(check.Finding{Name: name}), name)
	}
}
