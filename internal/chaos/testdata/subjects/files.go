package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

func appendTo(path, line string) {
	file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	must(file.WriteString(line + "\n"))
	crashOn(file.Close())
}

// fromEntry does the job that the set-up has left in a file, unless the file is empty.
func fromEntry(write func(name, text string)) {
	if statusOf("a") == "pending" {
		write("a.job", "a pending\n")
		crashOn(post("a", "a"))
		write("a.job", "a done\n")
	}
}

// consume handles two messages at once. commit returns the new offset when one has finished.
func consume(commit func(offset, finished int, all map[int]bool) int) {
	var (
		group    sync.WaitGroup
		mu       sync.Mutex
		finished = map[int]bool{}
	)
	for n := len(load("offset")); n < 2; n++ {
		group.Go(func() {
			crashOn(post(fmt.Sprint("m", n), fmt.Sprint("m", n)))
			mu.Lock()
			defer mu.Unlock()
			finished[n] = true
			store("offset", strings.Repeat("x", commit(len(load("offset")), n, finished)))
		})
	}
	group.Wait()
}

// inChild does the job in a child process, and acknowledges it if that ended well enough.
func inChild(wellEnough func(code int) bool) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	if statusOf("a") == "done" {
		return
	}
	child := exec.Command(os.Args[0], "stable-key")
	_ = child.Run()
	if !wellEnough(child.ProcessState.ExitCode()) {
		os.Exit(1)
	}
	setStatus("a", "done")
}

// manyJobs does as many jobs as its argument says. key gives each its key.
func manyJobs(key func(job, of int) string) {
	of := must(strconv.Atoi(os.Args[2]))
	for job := range of {
		if job%100 == 99 && !slices.Contains(os.Args, "unpaged") {
			listed("page", "")
		}
		request := must(http.NewRequest(http.MethodPost, api("/effects"), strings.NewReader(fmt.Sprintf(`{"job":"j%d"}`, job))))
		request.Header.Set("Idempotency-Key", key(job, of))
		must(do(request))
	}
}

// fileSubjects show their bugs only to the tracer, or at one of many steps.
var fileSubjects = map[string]func(){
	"rewrites-in-place": func() {
		fromEntry(func(name, text string) { crashOn(os.WriteFile(state(name), []byte(text), 0o600)) })
	},
	"in-turn": func() {
		crashOn(post("a", "a"))
		crashOn(post("b", "b"))
	},
	"renames": func() { fromEntry(store) },
	"inbox-then-outbox": func() {
		if first("seen") {
			store("outbox", "a")
		}
		if load("outbox") != "" {
			crashOn(post("a", "a"))
		}
	},
	"commits-own-offset": func() { consume(func(offset, n int, _ map[int]bool) int { return max(offset, n+1) }) },
	"commits-in-order": func() {
		consume(func(offset, _ int, finished map[int]bool) int {
			for finished[offset] {
				offset++
			}
			return offset
		})
	},
	"acks-a-dead-child": func() { inChild(func(code int) bool { return code <= 0 }) },
	"acks-a-good-child": func() { inChild(func(code int) bool { return code == 0 }) },
	"takes-402-for-done": func() {
		if err := post("a", "a"); err == nil || !strings.HasPrefix(err.Error(), "402") {
			crashOn(err)
		}
		setStatus("a", "done")
	},
	"reports-402-once": func() {
		if statusOf("a") != "" {
			return
		}
		err := post("a", "a")
		if err != nil && strings.HasPrefix(err.Error(), "402") {
			setStatus("a", "failed")
		}
		crashOn(err)
	},

	// These have no outside effect.
	"appends-payout": func() {
		if load("paid") == "" {
			appendTo(state("payouts"), "alice 500")
			store("paid", "yes")
		}
	},
	"replaces-payouts": func() { store("payouts", "alice 500\n") },
	"drafts-beside": func() {
		draft := must(os.OpenFile(state("payouts."+rand.Text()[:6]), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600))
		must(draft.WriteString("alice 500\n"))
		crashOn(os.Rename(draft.Name(), state("payouts")))
	},
	"migrates-last": func() {
		db := connect()
		for _, table := range []string{"wallets", "marks", "u", "v", "w"} {
			changes(db, "CREATE TABLE IF NOT EXISTS "+table+" (x int)")
		}
		if !changes(db, "TABLE marks") {
			changes(db, "INSERT INTO wallets VALUES (500)")
			changes(db, "INSERT INTO marks VALUES (1)")
		}
		changes(db, "CREATE INDEX IF NOT EXISTS i ON wallets (x)")
	},
	"pays-and-notifies": func() {
		crashOn(post("a", "a"))
		appendTo(state("payouts"), "alice 500")
	},
	"keeps-state-elsewhere": func() {
		if text, _ := os.ReadFile("data/sent"); string(text) == "no\n" {
			crashOn(os.WriteFile("data/sent", []byte("yes\n"), 0o600))
			crashOn(os.WriteFile("data/new", nil, 0o600))
			crashOn(os.WriteFile("data/sent.bak", nil, 0o600))
			crashOn(post("a", "a"))
		}
	},
	"writes-a-cache": func() {
		crashOn(os.WriteFile("cache.bin", nil, 0o600))
		crashOn(post("a", "a"))
	},

	"many-jobs": func() { manyJobs(func(job, _ int) string { return fmt.Sprint("j", job) }) },
	"last-has-no-key": func() {
		manyJobs(func(job, of int) string {
			if job == of-1 {
				return ""
			}
			return fmt.Sprint("j", job)
		})
	},
	"third-has-no-key": func() {
		for job := len(load("done")); job < 10; job++ {
			key := fmt.Sprint("j", job)
			if job == 2 {
				key = ""
			}
			crashOn(post(fmt.Sprint("j", job), key))
			store("done", strings.Repeat("x", job+1))
		}
	},
	"last-ignores-errors": func() {
		for job := range 6 {
			if err := post(fmt.Sprint(job), fmt.Sprint(job)); job < 5 {
				crashOn(err)
			}
		}
	},
	// A batch counts only once it has its last line. One that is whole is appended again unless it is marked.
	"appends-a-batch": func() {
		if load("marked") != "" {
			return
		}
		whole := load("ledger")[:strings.LastIndex(load("ledger"), ".")+1]
		ledger := must(os.OpenFile(state("ledger"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
		crashOn(ledger.Truncate(int64(len(whole))))
		for _, part := range []string{"a\n", "b\n", "c\n", "d\n", "e\n", "f\n", "."} {
			must(ledger.WriteString(part))
		}
		crashOn(os.Symlink("ledger", state("marked")))
	},
	"takes-in-and-renders": func() {
		store("page", "cover")
		if first("taken") {
			store("orders", "a")
		}
		for range 15 {
			store("page", "text")
		}
		if load("orders") != "" {
			crashOn(post("a", "a"))
		}
	},
	"migrates": func() {
		db, migrated := migrate()
		// It is told whether to do each thing when it has just migrated, and when it has not.
		does := func(arg int) bool { return os.Args[arg] == "always" || migrated }
		key := ""
		if does(3) {
			key = "a"
		}
		if does(2) && post("a", key) != nil {
			crashOn(post("a", key))
		}
		changes(db, "UPDATE version SET n = 99")
	},
	"long-start-up": func() {
		db := connect()
		for i := range must(strconv.Atoi(os.Args[2])) {
			changes(db, fmt.Sprintf("CREATE TABLE IF NOT EXISTS t%c%c (x int)", 'g'+i/20, 'g'+i%20))
		}
		crashOn(post("a", "a"))
	},
}
