package chaosconfig

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/internal/chaos"
)

// service is a server that the harness can stand in for, and the signs that a program wants it.
type service struct {
	given    bool
	flags    []string
	variable string
	ports    []uint16
	// socket is part of the path of its Unix socket, and client of what its clients print when they cannot connect.
	socket string
	client *regexp.Regexp
}

func (s service) isAt(address string) bool {
	ip, err := netip.ParseAddrPort(address)
	if err != nil {
		return s.socket != "" && strings.Contains(address, s.socket)
	}
	return slices.Contains(s.ports, ip.Port())
}

var (
	postgresClient = regexp.MustCompile(`(?i)postgres|psycopg|pgx|pg-pool`)
	redisClient    = regexp.MustCompile(`(?i)redis`)
	mailClient     = regexp.MustCompile(`(?i)smtp`)
	refused        = regexp.MustCompile(`(?i)connection refused|ECONNREFUSED|Failed to connect`)
	missesPort     = regexp.MustCompile(`\bPORT\b`)
	// missesTable is how PostgreSQL says so, and Prisma. With "of" before it, what is missing is a column.
	missesTable = regexp.MustCompile(`(of )?(?:relation|The table) \S+ does not exist`)
)

// setUpFlags returns those that would make the table whose lack the output shows, if there is no set-up yet.
func (c *Config) setUpFlags(output string, hasDB bool) []string {
	switch missing := missesTable.FindStringSubmatch(output); {
	case c.Setup != "" || c.SetupCmd != "":
	case hasDB && missing != nil && missing[1] == "":
		return []string{"--setup", "schema.sql"}
	case strings.Contains(output, "no such table"): // SQLite, which --setup does not reach
		return []string{"--setup-cmd", `sqlite3 "$STATE_DIR/app.db" < schema.sql`}
	}
	return nil
}

// Advice returns the flags that would let a search see what the program did, and the variables that the program must then read.
func (c *Config) Advice(seen chaos.Seen) (flags, variables []string) {
	unanswered := len(seen.Dialled) > 0 && refused.MatchString(seen.Output)
	for _, s := range []service{
		{c.DB != "", []string{"--db", Local}, "DATABASE_URL", []uint16{5432}, ".s.PGSQL.", postgresClient},
		{c.Redis, []string{"--redis"}, "REDIS_URL", []uint16{6379}, "redis", redisClient},
		{c.SMTP, []string{"--smtp"}, "SMTP_HOST", []uint16{25, 465, 587, 1025, 2525}, "", mailClient},
	} {
		dialled := slices.ContainsFunc(seen.Dialled, s.isAt) || unanswered && s.client.MatchString(seen.Output)
		if dialled {
			variables = append(variables, s.variable)
		}
		// A program that misses a variable usually names it as it fails.
		if !s.given && (dialled || strings.Contains(seen.Output, s.variable)) {
			flags = append(flags, s.flags...)
		}
	}
	flags = append(flags, c.setUpFlags(seen.Output, c.DB != "" || slices.Contains(flags, "--db"))...)
	if len(seen.WebServers) > 0 && len(c.Upstreams) == 0 {
		flags, variables = append(flags, "--upstream", "http://"+seen.WebServers[0]), append(variables, "API_URL")
	}
	if unanswered && len(variables) == 0 {
		variables = append(variables, "API_URL")
	}
	switch {
	case (seen.NeverEnded && seen.Listened || missesPort.MatchString(seen.Output)) && c.Submit == "" && len(c.Deliver) == 0:
		flags, variables = append(flags, "--deliver", "POST /PATH @body.json"), append(variables, "PORT")
	case seen.NeverEnded:
		flags = append(flags, "--serve")
	case c.Serve && c.Submit == "" && len(c.Deliver) == 0 && len(flags) == 0:
		flags = append(flags, "--submit", "YOUR COMMAND THAT ADDS JOBS")
	}
	for _, file := range StateFiles(seen.Files) {
		flags = append(flags, "--state", file)
	}
	return flags, variables
}

// StateFiles picks those under the current directory that are no logs, without the ones that another brings with it.
func StateFiles(written []string) (files []string) {
	here, _ := os.Getwd() // without it no file is local
	here, _ = filepath.EvalSymlinks(here)
	for _, file := range written {
		file, err := filepath.Rel(here, file)
		brought := slices.ContainsFunc(files, func(kept string) bool { return strings.HasPrefix(file, kept) })
		if err == nil && filepath.IsLocal(file) && filepath.Ext(file) != ".log" && !brought {
			files = append(files, file)
		}
	}
	return files
}
