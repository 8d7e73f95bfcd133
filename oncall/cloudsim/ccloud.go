package cloudsim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/anchor-harness/anchor/oncall/cloud"
)

// CCloud is the main function of a stand-in for the ccloud CLI, which works on the
// [Cloud] at url. It returns the exit code.
func CCloud(ctx context.Context, url string, args []string, stdout, stderr io.Writer) int {
	if err := ccloud(ctx, url, args, json.NewEncoder(stdout)); err != nil {
		fmt.Fprintln(stderr, "Error:", err)
		return 1
	}
	return 0
}

func ccloud(ctx context.Context, url string, args []string, out *json.Encoder) error {
	flags := pflag.NewFlagSet("ccloud", pflag.ContinueOnError)
	var (
		name   = flags.String("name", "", "")
		sql    = flags.Bool("sql", false, "")
		limit  = flags.Int("limit", 200, "")
		from   = flags.Time("starting-from", time.Time{}, []string{time.RFC3339Nano}, "")
		format = flags.StringP("output", "o", "", "")
		quiet  = flags.Bool("quiet", false, "")
	)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *format != "json" || !*quiet {
		return errors.New("the stand-in prints only quiet JSON")
	}
	api, err := cloud.NewAPI(cloud.APIConfig{URL: url, Key: Key, Rate: math.MaxFloat64})
	if err != nil {
		return err
	}

	words := flags.Args()
	var values []string
	is := func(command string, arity int) bool {
		n := len(words) - arity
		if n < 0 || strings.Join(words[:n], " ") != command {
			return false
		}
		values = words[n:]
		return true
	}
	var change cloud.Change
	switch {
	case is("audit list", 0):
		entries := []cloud.AuditEntry{}
		err := api.Audit(ctx, *from, func(entry cloud.AuditEntry) {
			if n := len(entries); n < *limit || n > 0 && entry.At.Equal(entries[n-1].At) {
				entries = append(entries, entry)
			}
		})
		return errors.Join(err, out.Encode(entries))
	case is("cluster networking allowlist list", 1):
		entries, err := api.Allowlist(ctx, values[0])
		return errors.Join(err, out.Encode(entries))
	case is("cluster database list", 1):
		names, err := api.Databases(ctx, values[0])
		page := databasePage{Databases: []named{}}
		for _, name := range names {
			page.Databases = append(page.Databases, named{name})
		}
		return errors.Join(err, out.Encode(page))
	case is("cluster user delete", 2):
		change.Op = cloud.DeleteUser
	case is("cluster database create", 2):
		change.Op = cloud.CreateDatabase
	case is("cluster networking allowlist create", 2) && *sql:
		change.Op = cloud.AddNetwork
	case is("cluster networking allowlist delete", 2):
		change.Op = cloud.RemoveNetwork
	default:
		return errors.New("unknown command")
	}
	change.Cluster, change.Name = values[0], values[1]
	if change.Op == cloud.AddNetwork || change.Op == cloud.RemoveNetwork {
		change.Name = *name
		if change.Network, err = netip.ParsePrefix(values[1]); err != nil {
			return err
		}
	}
	if err := api.Apply(ctx, change); err != nil {
		return err
	}
	return out.Encode(named{values[1]})
}
