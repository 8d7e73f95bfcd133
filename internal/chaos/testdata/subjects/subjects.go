package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

var subjects = map[string]func(){
	"naive":      func() { crashOn(post("a", "")) },
	"stable-key": func() { crashOn(post("a", "a")) },
	"fresh-key":  func() { crashOn(post("a", rand.Text())) },
	"equal-jobs": func() { crashOn(errors.Join(post("a", "a"), post("b", "b"))) },
	"twice":      func() { crashOn(errors.Join(post("a", "1"), post("a", "2"))) },
	"one-key":    func() { _, _ = post("a", "same"), post("b", "same") },
	"swallow":    func() { _ = post("a", "a") },
	"nothing":    func() {},
	"checks-first": func() {
		if !listed("a", "ef_") {
			crashOn(post("a", ""))
		}
	},
	"marks-first": func() {
		if first("sent") {
			crashOn(post("a", ""))
		}
	},
	"marks-after": func() {
		if statusOf("a") != "done" {
			crashOn(post("a", ""))
			setStatus("a", "done")
		}
	},
	"gives-up": func() {
		if statusOf("a") == "" && post("a", "a") != nil {
			setStatus("a", "failed")
		} else if statusOf("a") == "" {
			setStatus("a", "done")
		}
	},
	"fails-when-refused": func() {
		if post("a", "") != nil {
			setStatus("a", "failed")
		} else {
			setStatus("a", "done")
		}
	},
	"fails-on-504": func() {
		if err := post("a", ""); err != nil && strings.HasPrefix(err.Error(), "504") {
			setStatus("a", "failed")
		} else {
			crashOn(err)
			setStatus("a", "done")
		}
	},
	"leaves-pending": func() {
		if claim("pending") {
			crashOn(post("a", ""))
			setStatus("a", "done")
		}
	},
	"escalates": func() {
		if claim("unknown") {
			crashOn(post("a", ""))
			setStatus("a", "done")
		}
	},
	"escalates-loudly": func() {
		if claim("unknown") {
			crashOn(post("a", ""))
			setStatus("a", "done")
		}
		if statusOf("a") != "done" {
			os.Exit(1)
		}
	},
	"stale-lock": func() {
		crashOn(os.Mkdir(state("lock"), 0o700))
		crashOn(post("a", "a"))
		crashOn(os.Remove(state("lock")))
	},
	// It takes a failed read for an empty one, which takes a second fault to show.
	"trusts-errors": func() {
		if !first("sent") {
			if reply, _ := send(http.MethodGet, api("/effects"), "", ""); strings.Contains(reply, "mine") {
				return
			}
		}
		crashOn(post("a", ""))
	},
	"waits-for-landing": func() {
		if !first("sent") {
			if time.Sleep(60 * time.Millisecond); listed("a", "mine") {
				return
			}
		}
		crashOn(post("a", ""))
	},
	"random-name": func() { crashOn(post(rand.Text(), "")) },
	"kept-random-name": func() {
		kept("name", rand.Text())
		must(send(http.MethodGet, api("/effects?job="+rand.Text()), "", ""))
		crashOn(post(load("name"), load("name")))
	},
	"forgets-name": func() {
		name := "none"
		if first("named") {
			name = "a"
		}
		crashOn(post(name, name))
	},
	"forgets-amount": func() {
		amount := "1"
		if first("priced") {
			amount = "2500"
		}
		must(send(http.MethodPost, api("/effects"), "a", `{"job":"a","amount":`+amount+`}`))
	},
	"random-amount": func() {
		kept("amount", fmt.Sprint(time.Now().UnixNano()))
		must(send(http.MethodPost, api("/effects"), "a", `{"job":"a","amount":`+load("amount")+`}`))
	},
	"two-amounts": func() { pay("1", "100"); pay("2", "50") },
	// After a restart it keeps its count of payments, but not its place among the amounts.
	"repeats-amount": func() {
		for _, amount := range []string{"100", "50"} {
			if paid := load("paid"); len(paid) < 2 {
				pay("key"+paid, amount)
				store("paid", paid+"x")
			}
		}
	},
	"other-charge": func() {
		charge := "ch_2"
		if first("picked") {
			charge = "ch_1"
		}
		must(send(http.MethodPost, api("/v1/refunds"), "a", "metadata[job]=a&amount=5&charge="+charge))
	},
	"forgets-cents": func() {
		if first("priced") {
			pay("a", "12.99")
		} else {
			pay("a", "12.10")
		}
	},
	"resends-on-504": func() { resendIf(func(err error) bool { return strings.HasPrefix(err.Error(), "504") }) },
	// A failed email makes it forget the key of its charge.
	"charges-again": func() {
		if load("key") == "" {
			store("key", rand.Text())
		}
		must(send(http.MethodPost, api("/charges"), load("key"), "job=a"))
		if _, err := send(http.MethodPost, api("/emails"), "", "job=a"); err != nil {
			store("key", "")
			os.Exit(1)
		}
	},
	"fails-half-done": func() { chargeAndShip(func(string) {}) },
	"takes-an-error-for-none": func() {
		for range 2 {
			if list, err := send(http.MethodGet, api("/effects?job=a"), "", ""); !strings.Contains(list, "mine") {
				if err != nil && err.Error() != os.Args[2] {
					crashOn(err)
				}
				crashOn(post("a", ""))
			}
		}
	},
	"takes-half-an-answer": func() {
		crashOn(post("a", "a"))
		response := must(http.Get(api("/effects?job=a")))
		if list, _ := io.ReadAll(response.Body); len(list) > 0 && !strings.Contains(string(list), "has_more") {
			crashOn(post("a", ""))
		}
	},
	"sql-commits-after-an-error": func() {
		db := connect()
		changes(db, "BEGIN")
		_, _ = db.Exec(context.Background(), "INSERT INTO jobs VALUES ('a', 'done') ON CONFLICT DO NOTHING")
		changes(db, "COMMIT")
	},
	"forgets-to-undo": func() {
		chargeAndShip(func(charge string) { _, _ = send(http.MethodDelete, api("/effects/"+charge), "", "") })
	},
	"ships-out-of-order": func() {
		first := post("a", "ship")
		step("a", "invoice")
		crashOn(first)
	},
	"undoes-half": func() {
		chargeAndShip(func(charge string) { must(send(http.MethodDelete, api("/effects/"+charge), "", "")) })
	},
	"two-steps": func() { step("a", "charge"); step("a", "email") },
	"skips-a-step": func() {
		if first("charged") {
			step("a", "charge")
		}
		step("a", "email")
	},
	"other-way": func() {
		if first("tried") {
			step("a", "card")
		} else {
			step("a", "transfer")
		}
	},
	"reserves": func() {
		id := step("a", "reserve")
		step("a", "confirm")
		must(send(http.MethodDelete, api("/effects/"+id), "", ""))
	},
	"follows-reversal": func() {
		crashOn(post("a", "a"))
		if setStatus("a", "done"); listed("a", `"failed"`) {
			setStatus("a", "failed")
		}
	},
	"remembers-outside": func() {
		if ever("done") {
			crashOn(post("a", "a"))
		}
	},
	"reads-once-ever": func() {
		if ever("read") {
			listed("a", "")
		}
		crashOn(post("a", "a"))
	},
	"reads-now-and-then": func() {
		for i := 0; ; i++ {
			if ever(fmt.Sprint("run", i)) {
				if i == 0 || i == 2 {
					listed("a", "")
				}
				break
			}
		}
		crashOn(post("a", "a"))
	},
	"hangs-on-error": func() {
		if post("a", "a") != nil {
			idle()
		}
	},
	"retries-for-ever": func() {
		for post("a", "a") != nil {
			continue
		}
	},
	"fires-and-forgets": func() {
		go func() { _ = post("a", "a") }()
		must(send(http.MethodGet, api("/arrived"), "", ""))
	},
	// After a restart it waits for longer than the upstream's list lags, and then trusts that list.
	"outwaits-the-list": func() {
		if !first("sent") {
			time.Sleep(time.Until(must(os.Stat(state("sent"))).ModTime().Add(10 * time.Second)))
			if listed("a", "ch_") {
				return
			}
		}
		must(send(http.MethodPost, api("/charges"), "", "job=a"))
	},
	// After a restart it takes an old claim for a request that was sent.
	"trusts-old-claims": func() {
		for _, job := range []string{"a", "b", "c", "d"} {
			if claim, err := os.Stat(state(job)); err != nil || time.Since(claim.ModTime()) < time.Minute {
				first(job)
				time.Sleep(2 * time.Minute)
				crashOn(post(job, job))
			}
		}
	},
	// It counts its timeout in ticks, as Node's fetch does, and then sends again.
	"times-out-by-ticks": func() {
		answered := make(chan error)
		go func() { answered <- post("a", "a") }()
		for range 600 {
			select {
			case err := <-answered:
				crashOn(err)
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
		crashOn(post("a", "again"))
	},
	"reads-first-event": func() {
		must(must(http.Post(api("/events"), "", strings.NewReader("job=a"))).Body.Read(make([]byte, 1)))
	},
	"races-in-a-file": func() {
		if os.Getenv("ANCHOR_WORKER") == "2" {
			time.Sleep(500 * time.Millisecond) // a slow start, which must not hide the race
		}
		listed("a", "")
		if load("claimed") == "" {
			time.Sleep(300 * time.Millisecond)
			store("claimed", "yes")
			crashOn(post("a", ""))
		}
	},
	"waits-its-turn": func() {
		crashOn(os.Mkdir(state("lock"), 0o700))
		crashOn(post("a", "a"))
		crashOn(os.Remove(state("lock")))
	},
	// It reopens a job that is done. The records command tells it when a status has been seen.
	"reopens": func() {
		for _, status := range []string{"done", "pending", "done"} {
			crashOn(post("a", "a"))
			for setStatus("a", status); !strings.Contains(load("seen"), status); {
				time.Sleep(time.Second)
			}
		}
		idle()
	},
	"lease":       func() { lease("") },
	"keyed-lease": func() { lease("a") },

	"sql-intent": func() {
		db := connect()
		changes(db, "INSERT INTO jobs VALUES ('a', 'pending') ON CONFLICT DO NOTHING")
		crashOn(post("a", "a"))
		changes(db, "UPDATE jobs SET status = 'done'")
	},
	"sql-ignores-error": func() {
		db := connect()
		crashOn(post("a", "a"))
		_, _ = db.Exec(context.Background(), "INSERT INTO jobs VALUES ('a', 'done') ON CONFLICT DO NOTHING")
	},
	"sql-ignores-long": func() {
		db := connect()
		crashOn(post("a", "a"))
		_, _ = db.Exec(context.Background(), `INSERT INTO jobs SELECT job, status FROM (SELECT 'a' AS job, 'done' AS status) AS outcome
			WHERE job IS NOT NULL AND status IS NOT NULL ON CONFLICT DO NOTHING`)
	},
	// After an error it sleeps for as long as its argument says, and tells whether that took real time.
	"sql-backs-off": func() {
		_, err := connect().Exec(context.Background(), "INSERT INTO jobs VALUES ('a', 'done') ON CONFLICT DO NOTHING")
		if err != nil {
			uptime := func() time.Duration {
				return must(time.ParseDuration(strings.Fields(string(must(os.ReadFile("/proc/uptime"))))[0] + "s"))
			}
			if len(os.Args) > 3 {
				crashOn(post("a", "a"))
				time.Sleep(time.Second) // which an upstream gets in any case
			}
			pause, before := must(time.ParseDuration(os.Args[2])), uptime()
			time.Sleep(pause)
			crashOn(fmt.Errorf("really slept: %t", uptime()-before > pause*9/10))
		}
		crashOn(post("a", "a"))
	},
	"sql-error-means-done": func() {
		db := connect()
		changes(db, "BEGIN")
		if _, err := db.Exec(context.Background(), "INSERT INTO jobs VALUES ('a', 'done')"); err == nil {
			crashOn(post("a", "a"))
			changes(db, "COMMIT")
		}
	},
	"sql-many-writes":     func() { amongManyWrites(crashOn) },
	"sql-ignores-far-off": func() { amongManyWrites(func(error) {}) },
	"sql-retries-far-off": func() {
		amongManyWrites(func(err error) {
			if err != nil {
				time.AfterFunc(40*time.Minute, func() { crashOn(post("a", "again")) })
			}
		})
		idle()
	},
	"sql-records": func() {
		rows := must(connect().Query(context.Background(), "SELECT job || ' ' || status FROM jobs"))
		fmt.Println(strings.Join(must(pgx.CollectRows(rows, pgx.RowTo[string])), "\n"))
	},
	"sql-submit": func() {
		time.Sleep(30 * time.Millisecond) // so that some polls are idle
		changes(connect(), "INSERT INTO jobs VALUES ('a', 'pending') ON CONFLICT DO NOTHING")
	},
	"sql-done-at-claim": func() { poll("UPDATE jobs SET status = 'done' WHERE status = 'pending'") },
	"sql-poller":        func() { poll("SELECT 1 FROM jobs WHERE status = 'pending'") },

	// It does its job, and then again after a crash, although its records are final by then.
	"acks-late": func() {
		if load("acked") == "" {
			crashOn(post("a", ""))
			setStatus("a", "done")
			listed("a", "")
			store("acked", "yes")
		}
		idle()
	},
	"drops-job": func() {
		if claim("pending") {
			crashOn(post("a", "a"))
			setStatus("a", "done")
		}
		idle()
	},
	"listens": func() {
		crashOn(http.ListenAndServe("127.0.0.1:"+os.Getenv("ANCHOR_PORT"), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			crashOn(post("a", "a"))
			setStatus("a", "done")
		})))
	},
	"calls-listener": func() { must(send(http.MethodPost, "http://127.0.0.1:"+os.Getenv("ANCHOR_PORT"), "", "")) },

	// Its arguments are requests: a method, a URL in which variables are expanded, a key and a body.
	"sends": func() {
		for args := os.Args[2:]; len(args) > 0; args = args[4:] {
			key := strings.ReplaceAll(args[2], "RANDOM", rand.Text())
			fmt.Println(must(send(args[0], os.ExpandEnv(args[1]), key, os.ExpandEnv(args[3]))))
		}
	},
}
