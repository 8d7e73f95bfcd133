package main

import (
	"crypto/rand"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

func hashed(text string) string { return fmt.Sprintf("%x", sha512.Sum512([]byte(text))) }

// leaseLeft takes a lease of ten minutes, or returns how long another's still lasts.
func leaseLeft() time.Duration {
	since, _ := strconv.ParseInt(load("lease"), 10, 64)
	left := 10*time.Minute - time.Since(time.Unix(0, since))
	if left <= 0 {
		store("lease", fmt.Sprint(time.Now().UnixNano()))
	}
	return left
}

func underLease(key string, wait func(time.Duration)) {
	for statusOf("a") != "done" {
		if left := leaseLeft(); left > 0 {
			wait(left)
			continue
		}
		crashOn(post("a", key))
		setStatus("a", "done")
	}
}

// slowJob works for ten minutes under a lock of 30 s, which it renews.
func slowJob() {
	for range 60 {
		renewed := time.Now()
		if time.Sleep(10 * time.Second); time.Since(renewed) > 30*time.Second {
			crashOn(post("a", "another worker's"))
		}
	}
	crashOn(post("a", "a"))
}

// creditInbox credits a payment unless it has seen its key, and then empties the inbox.
func creditInbox(key string) {
	if load("emptied") == "" {
		if !strings.Contains(load("seen"), key) {
			store("seen", load("seen")+key+"\n")
		}
		store("balance", fmt.Sprint(500*strings.Count(load("seen"), "\n")))
		store("emptied", "yes")
	}
}

// timedSubjects read the clock, or have a timeout.
var timedSubjects = map[string]func(){
	"clock-key":      func() { crashOn(post("a", fmt.Sprint(time.Now().Unix()))) },
	"local-date-key": func() { crashOn(post("a", hashed(time.Now().Format(time.DateOnly)))) },
	"utc-date-key":   func() { crashOn(post("a", hashed("a"+utcDate()))) },
	"second-date-key": func() {
		step("a", "charge")
		crashOn(post("a", "a-"+utcDate()))
	},
	"stored-and-made-anew": func() {
		store("key", utcDate())
		crashOn(post("a", load("key")))
	},
	"kept-date": func() { crashOn(post("a", hashed(kept("date", utcDate())))) },
	"date-field": func() {
		must(send(http.MethodPost, api("/effects"), "a", `{"job":"a","on":"`+utcDate()+`"}`))
	},
	"daily-job": func() { crashOn(post("bill-"+utcDate(), "bill-"+utcDate())) },
	// Its token is good for an hour from when the test began.
	"expiring-token": func() {
		if time.Now().Unix() > must(strconv.ParseInt(os.Args[2], 10, 64))+3600 {
			os.Exit(1)
		}
		crashOn(post("a", "a"))
	},
	"slow-job": slowJob,
	"serves-a-slow-job": func() {
		slowJob()
		idle()
	},
	"reminds-later": func() {
		due := time.Unix(must(strconv.ParseInt(kept("due", fmt.Sprint(time.Now().Add(6*time.Hour).Unix())), 10, 64)), 0)
		step("a", "welcome")
		time.Sleep(time.Until(due))
		step("a", "reminder")
		idle()
	},
	"invoices-after-a-day": func() {
		if kept("began", utcDate()) == utcDate() {
			step("a", "charge")
		} else {
			step("a", "invoice")
		}
		idle()
	},
	"seen-by-day":   func() { creditInbox(utcDate() + " p1") },
	"seen-for-good": func() { creditInbox("p1") },
	"accrues-daily": func() {
		if !strings.Contains(load("days"), utcDate()) {
			store("days", load("days")+utcDate()+"\n")
		}
		store("interest", fmt.Sprint(strings.Count(load("days"), "\n")))
	},
	"counts-by-day": func() {
		for _, order := range []string{"o1", "o2"} {
			if counts := load("counts"); !strings.Contains(counts, order) && strings.Contains(counts, utcDate()) {
				store("counts", strings.TrimSpace(counts)+" "+order+"\n")
			} else if !strings.Contains(counts, order) {
				store("counts", counts+utcDate()+" "+order+"\n")
			}
		}
	},
	"sleeps-an-hour": func() {
		time.Sleep(time.Hour)
		crashOn(post("a", "a"))
	},
	"sleeps-out-a-lease": func() { underLease("a", time.Sleep) },
	"polls-a-lease":      func() { underLease("a", func(time.Duration) { time.Sleep(10 * time.Millisecond) }) },
	"exits-for-a-lease":  func() { underLease("a", func(time.Duration) { os.Exit(1) }) },
	"trusts-a-lease":     func() { underLease("", time.Sleep) },
	"falls-through-its-retries": func() {
		for try := 0; try < 5 && post("a", "a") != nil; try++ {
			time.Sleep(30 * time.Second)
		}
	},
	"new-name-after-a-lease": func() {
		time.Sleep(leaseLeft())
		crashOn(post(rand.Text(), ""))
	},
	"relays-later": func() {
		setStatus("a", "done")
		time.Sleep(5 * time.Second)
		if load("relayed") == "" {
			crashOn(post("a", ""))
			store("relayed", "yes")
		}
		idle()
	},
	"forgets-its-watchdog": func() {
		time.AfterFunc(5*time.Minute, func() { crashOn(post("a", "again")) })
		crashOn(post("a", "a"))
		idle()
	},
	// It takes up a job that was left for ten minutes, but only once it has led for 20 s without missing a renewal.
	"leads-before-rescuing": func() {
		fresh := claim("pending")
		began, led := time.Now(), time.Now()
		for renewed := began; !fresh && (time.Since(began) < 10*time.Minute || time.Since(led) < 20*time.Second); renewed = time.Now() {
			if time.Sleep(5 * time.Second); time.Since(renewed) > 15*time.Second {
				led = time.Now()
			}
		}
		crashOn(post("a", "a"))
		setStatus("a", "done")
		idle()
	},
	"expires-its-records": func() {
		crashOn(post("a", "a"))
		setStatus("a", "done")
		time.Sleep(time.Hour)
		crashOn(os.Remove(state("a.job")))
		idle()
	},
	"waits-80s": func() {
		http.DefaultClient.Timeout = 80 * time.Second
		resendIf(os.IsTimeout)
	},
	"escalates-after-80s": func() {
		http.DefaultClient.Timeout = 80 * time.Second
		resendIf(func(error) bool { return false })
	},
	// After a timeout, it waits for a minute, and takes an empty list for proof.
	"looks-after-timeout": func() {
		http.DefaultClient.Timeout = 2 * time.Second
		resendIf(func(err error) bool {
			time.Sleep(time.Minute)
			return os.IsTimeout(err) && !listed("a", "mine")
		})
	},
	"serves-with-timeout": func() {
		http.DefaultClient.Timeout = time.Second
		resendIf(os.IsTimeout)
		idle()
	},
	"stamps-request": func() {
		must(send(http.MethodPost, api("/effects"), "a", fmt.Sprintf(`{"job":"a","metadata":{"sent":%d}}`, time.Now().UnixMicro())))
	},
	"stamps-refund": func() {
		must(send(http.MethodPost, api("/v1/refunds"), "a", fmt.Sprint("charge=ch_1&metadata[sent]=", time.Now().UnixMicro())))
	},
	"resends-on-timeout": func() {
		http.DefaultClient.Timeout = time.Second
		resendIf(os.IsTimeout)
	},
}
