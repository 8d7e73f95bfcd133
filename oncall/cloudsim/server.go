package cloudsim

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// The gRPC codes in the API's error bodies.
const (
	codeInvalid         = 3
	codeNotFound        = 5
	codeExists          = 6
	codeExhausted       = 8
	codeUnauthenticated = 16
)

type named struct {
	Name string `json:"name"`
}

func (c *Cloud) newMux() *http.ServeMux {
	const cluster = " /api/v1/clusters/{cluster}"
	change := func(op cloud.Op) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { c.change(w, r, op) }
	}
	mux := http.NewServeMux()
	mux.Handle("POST"+cluster+"/sql-users", change(cloud.CreateUser))
	mux.Handle("DELETE"+cluster+"/sql-users/{name}", change(cloud.DeleteUser))
	mux.Handle("POST"+cluster+"/networking/allowlist", change(cloud.AddNetwork))
	mux.Handle("DELETE"+cluster+"/networking/allowlist/{ip}/{mask}", change(cloud.RemoveNetwork))
	mux.Handle("POST"+cluster+"/databases", change(cloud.CreateDatabase))
	mux.HandleFunc("GET"+cluster+"/networking/allowlist", c.listAllowlist)
	mux.HandleFunc("GET"+cluster+"/databases", c.listDatabases)
	mux.HandleFunc("GET /api/v1/auditlogevents", c.listAudit)
	return mux
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch version := r.Header.Get("Cc-Version"); {
	case r.Header.Get("Authorization") != "Bearer "+Key:
		fail(w, http.StatusUnauthorized, codeUnauthenticated, "invalid secret provided in authorization header")
	case version != "" && version != cloud.Version:
		fail(w, http.StatusBadRequest, codeInvalid, "invalid Cc-Version")
	case c.limiter != nil && !c.limiter.Allow():
		c.mu.Lock()
		c.throttled++
		c.mu.Unlock()
		w.Header().Set("Retry-After", "1")
		fail(w, http.StatusTooManyRequests, codeExhausted, "rate limit exceeded")
	default:
		c.mux.ServeHTTP(w, r)
	}
}

func (c *Cloud) change(w http.ResponseWriter, r *http.Request, op cloud.Op) {
	change, err := readChange(r, op)
	if err != nil {
		fail(w, http.StatusBadRequest, codeInvalid, err.Error())
		return
	}
	fault := NoFault
	if c.options.Before != nil {
		fault = c.options.Before(change)
	}
	switch fault {
	case Reject:
		c.logFailure(change)
		fail(w, http.StatusBadRequest, codeInvalid, "the request was rejected")
		return
	case Hold:
		c.keepPassword(change)
		c.ledger.Hold(requestOf(change))
		panic(http.ErrAbortHandler)
	case LoseRequest:
		panic(http.ErrAbortHandler)
	}

	_, err = c.ledger.Receive(requestOf(change), faults.None)
	if err == nil {
		c.keepPassword(change)
		if c.options.After != nil {
			c.options.After(change)
		}
	}
	switch refusal, refused := errors.AsType[*provider.Error](err); {
	case fault == LoseReply:
		panic(http.ErrAbortHandler)
	case refused && refusal.Code == provider.Exists:
		fail(w, http.StatusConflict, codeExists, "it already exists")
	case refused:
		fail(w, http.StatusNotFound, codeNotFound, "not found")
	case change.Network.IsValid():
		reply(w, http.StatusOK, allowlistEntry(change.Network, change.Name))
	default:
		reply(w, http.StatusOK, named{change.Name})
	}
}

func readChange(r *http.Request, op cloud.Op) (change cloud.Change, err error) {
	change = cloud.Change{Op: op, Cluster: r.PathValue("cluster"), Name: r.PathValue("name")}
	network := r.PathValue("ip") + "/" + r.PathValue("mask")
	if r.Method == http.MethodPost {
		var body struct {
			cloud.AllowlistEntry
			Password string `json:"password"`
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return change, err
		}
		change.Name, change.Password, network = body.Name, cloud.Secret(body.Password), fmt.Sprintf("%s/%d", body.IP, body.Mask)
	}
	switch {
	case op == cloud.AddNetwork || op == cloud.RemoveNetwork:
		change.Network, err = netip.ParsePrefix(network)
	case change.Name == "" || len(change.Name) > 63:
		err = errors.New("a name has 1 to 63 characters")
	case op == cloud.CreateUser && len(change.Password) < 12:
		err = errors.New("a password has at least 12 characters")
	}
	return change, err
}

func (c *Cloud) keepPassword(change cloud.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change.Op == cloud.CreateUser {
		c.passwords[change.Name] = change.Password
	}
}

func allowlistEntry(network netip.Prefix, name string) cloud.AllowlistEntry {
	return cloud.AllowlistEntry{IP: network.Addr().String(), Mask: network.Bits(), SQL: true, Name: name}
}

func fail(w http.ResponseWriter, status, code int, message string) {
	reply(w, status, struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{code, message})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
