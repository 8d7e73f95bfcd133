package testdb

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/anchor-harness/anchor/internal/tempdir"
)

// Nothing on a server proves that a run is over: one that is frozen or between two
// connections has no session either. So the proof is kept on the run's own machine,
// as a note that names the scratch space and stays locked while the process lives.

var notePattern = regexp.MustCompile(`^(SCHEMA|DATABASE) (anchor_scratch_[a-z2-7]+) (.*)$`)

// place names the database that conn reaches, without a secret.
func place(conn *pgx.Conn) string {
	config := conn.Config()
	return fmt.Sprintf("%q %d %q %q", config.Host, config.Port, config.Database, config.User)
}

func leaveNote(conn *pgx.Conn, k kind, name string) (*tempdir.Dir, error) {
	return tempdir.NewNote(fmt.Sprintf("%s %s %s", k, name, place(conn)))
}

// tidied holds the places where this process has looked.
var tidied sync.Map

// dropAbandoned drops what dead processes left where conn leads. What it cannot drop waits for a later run.
func dropAbandoned(ctx context.Context, conn *pgx.Conn) {
	here := place(conn)
	if _, done := tidied.LoadOrStore(here, true); done {
		return
	}
	tempdir.Settle(func(note string) bool {
		m := notePattern.FindStringSubmatch(note)
		return m != nil && m[3] == here && kind(m[1]).dropUnused(ctx, conn, m[2])
	})
}

// dropUnused is drop for space that a person, or a child of the dead run, may have open. It ends no session.
func (k kind) dropUnused(ctx context.Context, conn *pgx.Conn, name string) (gone bool) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	if IsCockroach(conn) { // which lists no sessions in pg_stat_activity
		return k.drop(ctx, conn, name) == nil
	}
	var inUse bool
	const query = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type IS DISTINCT FROM 'autovacuum worker' AND $1::text IN (application_name, datname))`
	if err := conn.QueryRow(ctx, query, name).Scan(&inUse); err != nil || inUse {
		return false
	}
	statement := "DROP DATABASE IF EXISTS " + name
	if k == schema {
		statement = "SET LOCAL lock_timeout = '200ms'; DROP SCHEMA IF EXISTS " + name + " CASCADE"
	}
	_, err := conn.Exec(ctx, statement)
	return err == nil
}
