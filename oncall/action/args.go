package action

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/anchor-harness/anchor/oncall/cloud"
)

// The names of the arguments.
const (
	ArgCluster  = "cluster"
	ArgUser     = "user"
	ArgNetwork  = "network"
	ArgDatabase = "database"
)

// Args are an action's arguments, by name.
type Args map[string]string

// String lists the arguments in a fixed order.
func (a Args) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		parts = append(parts, name+"="+a[name])
	}
	return strings.Join(parts, " ")
}

// Ops lists the actions.
func Ops() []cloud.Op {
	return []cloud.Op{cloud.CreateUser, cloud.DeleteUser, cloud.AddNetwork, cloud.RemoveNetwork, cloud.CreateDatabase}
}

// Params returns the names of the action's arguments, all of which are required.
func Params(op cloud.Op) []string {
	switch op {
	case cloud.DeleteUser:
		return []string{ArgCluster, ArgUser}
	case cloud.AddNetwork, cloud.RemoveNetwork:
		return []string{ArgCluster, ArgNetwork}
	case cloud.CreateDatabase:
		return []string{ArgCluster, ArgDatabase}
	}
	return []string{ArgCluster}
}

var (
	userName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,62}$`)
	// A database's name leaves room for its suffix.
	databaseName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,41}$`)
)

// Clean checks an argument's value, which may come from an alert, and returns
// the one spelling of it that is stored, approved and sent.
func Clean(name, value string) (string, error) {
	value = strings.TrimSpace(value)
	switch name {
	case ArgUser:
		if !userName.MatchString(value) {
			return "", fmt.Errorf("%.80q is not a SQL user's name", value)
		}
		return strings.ToLower(value), nil
	case ArgDatabase:
		if !databaseName.MatchString(value) {
			return "", fmt.Errorf("%.80q is not a database name of up to 42 letters, digits and underscores", value)
		}
		return strings.ToLower(value), nil
	case ArgNetwork:
		return cleanNetwork(value)
	}
	return value, nil
}

func cleanNetwork(value string) (string, error) {
	cidr := value
	if !strings.Contains(cidr, "/") {
		cidr += "/32"
	}
	network, err := netip.ParsePrefix(cidr)
	switch {
	case err != nil || !network.Addr().Is4():
		return "", fmt.Errorf("%.80q is not an IPv4 address or network", value)
	case network != network.Masked():
		return "", fmt.Errorf("%.80q could mean the address %s or the network %s", value, network.Addr(), network.Masked())
	}
	return network.String(), nil
}

// widestRoutine is the largest network that is admitted without approval.
const widestRoutine = 24

// Risk says why a person has to approve the action, or is empty if none has to.
func Risk(op cloud.Op, args Args) string {
	switch op {
	case cloud.DeleteUser, cloud.RemoveNetwork:
		return "the action is destructive"
	case cloud.AddNetwork:
		if network, _ := netip.ParsePrefix(args[ArgNetwork]); network.Bits() < widestRoutine {
			return fmt.Sprintf("the network is wider than /%d", widestRoutine)
		}
	}
	return ""
}
