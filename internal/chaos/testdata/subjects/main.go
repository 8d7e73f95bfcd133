// Command subjects is the programs, right and wrong, that the tests break. Its first argument picks one.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

func main() {
	for _, more := range []map[string]func(){timedSubjects, fileSubjects, serverSubjects} {
		maps.Copy(subjects, more)
	}
	subjects[os.Args[1]]()
}

func must[T any](value T, err error) T {
	crashOn(err)
	return value
}

func crashOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// send makes a request on a connection of its own, and takes any status from 400 for an error.
func send(method, url, key, body string) (string, error) {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	if request.Close = true; key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	request.Header.Set("Authorization", "Bearer sk_test_x")
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return do(request)
}

func do(request *http.Request) (string, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return "", errors.New(response.Status)
	}
	return string(reply), err
}

func api(path string) string { return os.Getenv("API_URL") + path }

func post(job, key string) error {
	_, err := send(http.MethodPost, api("/effects"), key, `{"job":"`+job+`","marker":"mine"}`)
	return err
}

func step(job, kind string) (id string) {
	var reply struct{ ID string }
	crashOn(json.Unmarshal([]byte(must(send(http.MethodPost, api("/effects"), job+kind, `{"job":"`+job+`","kind":"`+kind+`"}`))), &reply))
	return reply.ID
}

func pay(key, amount string) {
	must(send(http.MethodPost, api("/effects"), key, `{"job":"a","amount":`+amount+`}`))
}

// chargeAndShip gives the job up if its second step fails.
func chargeAndShip(undo func(charge string)) {
	charge, status := step("a", "charge"), "done"
	if post("a", "ship") != nil {
		undo(charge)
		status = "failed"
	}
	setStatus("a", status)
}

// resendIf escalates after every error but those that it takes to be safe.
func resendIf(safe func(error) bool) {
	if !claim("unknown") {
		return
	}
	err := post("a", "")
	if err != nil && safe(err) {
		err = post("a", "")
	}
	if err == nil {
		setStatus("a", "done")
	}
}

func listed(job, text string) bool {
	return strings.Contains(must(send(http.MethodGet, api("/effects?job="+job), "", "")), text)
}

func utcDate() string { return time.Now().UTC().Format(time.DateOnly) }

func state(name string) string { return filepath.Join(os.Getenv("STATE_DIR"), name) }

// first reports whether this is the first call with the name in this run.
func first(name string) bool { return created(os.Mkdir(state(name), 0o700)) }

func created(err error) bool {
	if !errors.Is(err, os.ErrExist) {
		crashOn(err)
	}
	return err == nil
}

// claim gives the job its first status, and reports whether it had none.
func claim(status string) bool { return created(os.Link(draft("a "+status+"\n"), state("a.job"))) }

// kept returns the value that was first given for the name.
func kept(name, value string) string {
	if load(name) == "" {
		store(name, value)
	}
	return load(name)
}

// ever is first across all runs of a search.
func ever(name string) bool { return os.Mkdir(name, 0o700) == nil }

func load(name string) string {
	text, _ := os.ReadFile(state(name))
	return string(text)
}

func draft(text string) string {
	name := state(rand.Text() + ".tmp")
	crashOn(os.WriteFile(name, []byte(text), 0o600))
	return name
}

func store(name, text string) { crashOn(os.Rename(draft(text), state(name))) }

func setStatus(job, status string) { store(job+".job", job+" "+status+"\n") }
func statusOf(job string) string   { return strings.TrimSpace(strings.TrimPrefix(load(job+".job"), job)) }

func connect() *pgx.Conn { return must(pgx.Connect(context.Background(), os.Getenv("DATABASE_URL"))) }

func changes(db *pgx.Conn, sql string) bool {
	return must(db.Exec(context.Background(), sql)).RowsAffected() > 0
}

// migrate makes six tables, and notes its version after each.
func migrate() (db *pgx.Conn, migrated bool) {
	db = connect()
	var version int
	crashOn(db.QueryRow(context.Background(), "SELECT n FROM version").Scan(&version))
	for ; version < 6; version++ {
		changes(db, fmt.Sprintf("CREATE TABLE IF NOT EXISTS t%c (x int)", 'g'+version))
		migrated = changes(db, fmt.Sprint("UPDATE version SET n = ", version+1))
	}
	return db, migrated
}

// amongManyWrites stores a job's intent and its outcome far from its request. check gets the intent's error.
func amongManyWrites(check func(error)) {
	db := connect()
	others := func(columns ...string) {
		for _, column := range columns {
			changes(db, "UPDATE framework SET "+column+" = 1")
		}
	}
	_, err := db.Exec(context.Background(), "INSERT INTO jobs VALUES ('a', 'pending') ON CONFLICT DO NOTHING")
	check(err)
	others("a", "b", "c", "d")
	crashOn(post("a", "a"))
	others("e", "f", "g", "h")
	changes(db, "UPDATE jobs SET status = 'done'")
}

// lease does the job under a lease of 100 ms, and leaves it alone while another's lasts.
func lease(key string) {
	since, _ := strconv.ParseInt(load("lease"), 10, 64)
	if statusOf("a") == "done" || time.Since(time.Unix(0, since)) < 100*time.Millisecond {
		return
	}
	store("lease", fmt.Sprint(time.Now().UnixNano()))
	crashOn(post("a", key))
	setStatus("a", "done")
}

// poll serves a queue in PostgreSQL, which claim takes from.
func poll(claim string) {
	for db := connect(); ; time.Sleep(5 * time.Millisecond) {
		if changes(db, claim) {
			crashOn(post("a", "a"))
			changes(db, "UPDATE jobs SET status = 'done'")
		}
	}
}

func idle() {
	for {
		time.Sleep(1000 * time.Hour)
	}
}
