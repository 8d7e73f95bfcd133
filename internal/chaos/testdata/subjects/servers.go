package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

type event struct {
	ID      string
	Amount  int
	Version int
}

// wallet is all of a server's data, in one file.
type wallet struct {
	Balance, Version int
	Seen             map[string]bool
}

var walletLock sync.Mutex

func readWallet() wallet {
	w := wallet{Seen: map[string]bool{}}
	if text := load("wallet.json"); text != "" {
		crashOn(json.Unmarshal([]byte(text), &w))
	}
	return w
}

func (w wallet) save() { store("wallet.json", string(must(json.Marshal(w)))) }

func creditOnce(e event) {
	if w := readWallet(); !w.Seen[e.ID] {
		w.Balance, w.Seen[e.ID] = w.Balance+e.Amount, true
		w.save()
	}
}

func locked(handle func(event)) func(event) {
	return func(e event) {
		walletLock.Lock()
		defer walletLock.Unlock()
		handle(e)
	}
}

func webhook(handle func(event)) {
	webhookWithStatus(func(e event) int {
		handle(e)
		return http.StatusOK
	})
}

func webhookWithStatus(handle func(event) int) {
	crashOn(http.ListenAndServe("127.0.0.1:"+os.Getenv("ANCHOR_PORT"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e event
		crashOn(json.NewDecoder(r.Body).Decode(&e))
		w.WriteHeader(handle(e))
	})))
}

func sqlWebhook(credit func(tx pgx.Tx, e event)) {
	webhook(func(e event) {
		db := connect()
		defer db.Close(context.Background())
		crashOn(pgx.BeginFunc(context.Background(), db, func(tx pgx.Tx) error {
			if must(tx.Exec(context.Background(), "INSERT INTO events (name) VALUES ($1) ON CONFLICT DO NOTHING", e.ID)).RowsAffected() > 0 {
				credit(tx, e)
			}
			return nil
		}))
	})
}

// relay serves a webhook that writes to an outbox, which it polls each second. take picks the next row, and mark notes that it is sent.
func relay(take, mark string) {
	go sqlWebhook(func(pgx.Tx, event) {})
	for db := connect(); ; time.Sleep(20 * time.Second) {
		for {
			var job string
			err := db.QueryRow(context.Background(), take).Scan(&job)
			if errors.Is(err, pgx.ErrNoRows) {
				break
			}
			crashOn(err)
			crashOn(post(job, job))
			must(db.Exec(context.Background(), mark, job))
		}
	}
}

// serverSubjects are sent their work, or take it from a queue.
var serverSubjects = map[string]func(){
	"credits-once":     func() { webhook(locked(creditOnce)) },
	"credits-unlocked": func() { webhook(creditOnce) },
	"credits-each-time": func() {
		webhook(locked(func(e event) {
			w := readWallet()
			w.Balance += e.Amount
			w.save()
		}))
	},
	// The job stays open until a flush, which is dropped if it fails. A reaper then sends it under another key.
	"drops-late-ack": func() {
		crashOn(post("a", "a"))
		setStatus("a", "done")
		time.Sleep(10 * time.Second)
		if os.Mkdir(state("acked"), 0o700) != nil && first("reaped") {
			if _, err := os.Stat(state("acked")); err != nil {
				time.Sleep(5 * time.Minute)
				crashOn(post("a", "again"))
			}
		}
		time.Sleep(1000 * time.Hour)
	},
	"reaps-by-count": func() {
		crashOn(post("a", "a"))
		for range 120 {
			time.Sleep(5 * time.Second)
		}
		crashOn(post("a", "again"))
		time.Sleep(1000 * time.Hour)
	},
	// Each minute it credits what has come, and only then notes that it has.
	"settles-in-batches": func() {
		go webhook(func(e event) { store("due", e.ID) })
		for range time.Tick(time.Minute) {
			if w := readWallet(); load("due") != load("settled") {
				for range 3 {
					w.Version = 1
					w.save()
				}
				w.Balance++
				w.save()
				store("settled", load("due"))
			}
		}
	},
	"answers-first": func() {
		webhook(func(e event) { time.AfterFunc(5*time.Second, func() { locked(creditOnce)(e) }) })
	},
	"answers-before-acting": func() {
		webhook(func(e event) { time.AfterFunc(5*time.Second, func() { crashOn(post(e.ID, e.ID)) }) })
	},
	"acts-then-answers": func() { webhook(func(e event) { crashOn(post(e.ID, e.ID)) }) },
	"overwrites": func() {
		webhook(locked(func(e event) { wallet{Balance: e.Amount, Version: e.Version}.save() }))
	},
	"overwrites-two-rows": func() {
		webhook(locked(func(e event) {
			store("plan.jsonl", fmt.Sprintf("{\"id\": 1, \"seats\": %d}\n{\"id\": 2, \"seats\": %[1]d}\n", e.Amount))
		}))
	},
	"keeps-the-newest": func() {
		webhook(locked(func(e event) {
			if readWallet().Version < e.Version {
				wallet{Balance: e.Amount, Version: e.Version}.save()
			}
		}))
	},
	"last-to-come-is-active": func() {
		webhook(locked(func(e event) {
			plans := strings.ReplaceAll(load("plans.jsonl"), "active", "replaced")
			store("plans.jsonl", plans+fmt.Sprintf("{\"id\": %q, \"status\": \"active\"}\n", e.ID))
		}))
	},
	"marks-stale-events": func() {
		webhook(locked(func(e event) {
			status := "skipped"
			if readWallet().Version < e.Version {
				wallet{Balance: e.Amount, Version: e.Version}.save()
				status = "applied"
				store("plan_changes.txt", load("plan_changes.txt")+e.ID+"\n")
			}
			store("events.jsonl", load("events.jsonl")+fmt.Sprintf("{\"id\": %q, \"status\": %q}\n", e.ID, status))
		}))
	},
	"waits-for-the-earlier": func() {
		webhookWithStatus(func(e event) int {
			if e.Version > readWallet().Version+1 {
				return http.StatusConflict
			}
			wallet{Version: e.Version}.save()
			return http.StatusOK
		})
	},
	"claims-for-a-minute": func() {
		webhookWithStatus(func(e event) int {
			if load("claimed") > fmt.Sprint(time.Now().Unix()) {
				return http.StatusConflict
			}
			store("claimed", fmt.Sprint(time.Now().Add(time.Minute).Unix()))
			crashOn(post(e.ID, e.ID))
			store("claimed", "")
			return http.StatusOK
		})
	},
	"sql-claims": func() {
		webhookWithStatus(func(event) int {
			db := connect()
			defer db.Close(context.Background())
			if changes(db, "INSERT INTO jobs VALUES ('a', 'pending') ON CONFLICT DO NOTHING") {
				changes(db, "UPDATE jobs SET status = 'done'")
			} else if changes(db, "SELECT FROM jobs WHERE status = 'pending'") {
				return http.StatusConflict
			}
			return http.StatusOK
		})
	},
	"refuses-everything": func() { crashOn(http.ListenAndServe("127.0.0.1:"+os.Getenv("ANCHOR_PORT"), http.NotFoundHandler())) },
	// It notes a request only once that is answered, and drops the webhook of one that it does not know.
	"drops-an-early-webhook": func() {
		go webhook(func(event) {
			if load("asked") != "" {
				setStatus("a", "done")
			}
		})
		if claim("pending") || load("asked") == "" {
			crashOn(post("a", "a"))
			store("asked", "yes")
		}
		idle()
	},
	"sql-adds": func() {
		sqlWebhook(func(tx pgx.Tx, e event) {
			must(tx.Exec(context.Background(), "UPDATE wallets SET balance = balance + $1", e.Amount))
		})
	},
	"sql-keeps-a-running-total": func() {
		sqlWebhook(func(tx pgx.Tx, e event) {
			must(tx.Exec(context.Background(), `WITH w AS (UPDATE wallets SET balance = balance + $1 RETURNING balance)
				UPDATE events SET total = (SELECT balance FROM w) WHERE name = $2`, e.Amount, e.ID))
		})
	},
	"relays-by-cursor": func() {
		relay("SELECT name FROM events, cursor WHERE id > last ORDER BY id LIMIT 1", "UPDATE cursor SET last = (SELECT id FROM events WHERE name = $1)")
	},
	"relays-by-flag": func() {
		relay("SELECT name FROM events WHERE NOT sent ORDER BY id LIMIT 1", "UPDATE events SET sent = true WHERE name = $1")
	},
	"sql-reads-then-writes": func() {
		sqlWebhook(func(tx pgx.Tx, e event) {
			var balance int
			crashOn(tx.QueryRow(context.Background(), "SELECT balance FROM wallets").Scan(&balance))
			must(tx.Exec(context.Background(), "UPDATE wallets SET balance = $1", balance+e.Amount))
		})
	},
	// It takes a job for ten minutes by the database's clock.
	"sql-lease": func() {
		for db := connect(); ; time.Sleep(time.Second) {
			if changes(db, "UPDATE jobs SET status = now() + interval '10 minutes' WHERE CASE status WHEN 'done' THEN false WHEN 'pending' THEN true ELSE status::timestamptz < now() END") {
				crashOn(post("a", os.Args[2]))
				changes(db, "UPDATE jobs SET status = 'done'")
			}
		}
	},
	"reaps-after-many-polls": func() {
		if load("sent") == "" {
			crashOn(post("a", "a"))
			store("sent", "yes")
			store("acked", "yes")
		}
		for polls := 0; load("acked") == ""; polls++ {
			if time.Sleep(time.Minute); polls == 15 {
				crashOn(post("a", ""))
				store("acked", "yes")
			}
		}
		idle()
	},
	// Its queue hands a job out again if it has not been acknowledged for an hour.
	"acks-after-recording": func() {
		for ; ; time.Sleep(time.Minute) {
			if load("acked") == "" && kept("visible", "0") < fmt.Sprint(time.Now().Unix()) {
				store("visible", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
				crashOn(post("a", ""))
				setStatus("a", "done")
				listed("a", "")
				store("acked", "yes")
			}
		}
	},
}
