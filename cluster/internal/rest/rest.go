// Package rest has the routes that a nimbus and a local run both serve, and what all routes share.
package rest

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/insight"
	"github.com/gale-stream/gale/cluster/internal/inspect"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/topology/config"
)

const maxJSONBytes = 128 << 10

// Backend is a cluster's leader, or one local run. It shows a request only what its caller may see.
type Backend interface {
	Cluster(*Request) api.Cluster
	Topologies(*Request) []api.Topology
	Topology(r *Request, name string) (api.Topology, error)
	// Command is activate, deactivate, kill, rebalance, rollback, reopen or log-level.
	Command(r *Request, name, command string, change api.Change) error
	Logs(r *Request, name, cursor string, lines int) (api.Logs, error)

	// Monitor and AskWorkers check nothing, so they follow a call of Topology.
	Monitor(name string) *insight.Monitor
	AskWorkers(ctx context.Context, name string, q inspect.Question) (answers []inspect.Answer, problems []string)

	Server() Server
}

// Server is what a backend says of itself.
type Server struct {
	Local    bool
	Started  time.Time
	Settings config.Config
	SignIns  *SignIns
	// BrowserToken returns the token that a request's caller is given for the UI.
	BrowserToken func(*Request) string
	// SignOut ends the browser's token that a request came with.
	SignOut func(*Request) error
}

// Route is one endpoint, served by a B.
type Route[B any] struct {
	// Pattern is a method and a path, which is under the API's prefix unless it begins with two slashes.
	Pattern string
	// Role is empty if no token is needed.
	Role security.Role
	// WholeCluster refuses callers who are limited to pools.
	WholeCluster bool
	Serve        func(B, *Request) (any, error)
}

// FullPattern returns the pattern for a ServeMux.
func (rt Route[B]) FullPattern() string {
	method, path, _ := strings.Cut(rt.Pattern, " ")
	if strings.HasPrefix(path, "//") {
		return method + " " + path[1:]
	}
	return method + " " + api.Prefix + path
}

// Handle checks the caller, who is nil if the token is not known, and answers.
func (rt Route[B]) Handle(w http.ResponseWriter, r *http.Request, backend B, caller *security.Caller) {
	switch {
	case rt.Role == "":
		caller = &security.Caller{}
	case caller == nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		Respond(w, r, nil, &api.Error{Status: http.StatusUnauthorized, Message: "the token is missing, wrong or revoked"})
		return
	case !caller.Has(rt.Role):
		Respond(w, r, nil, Forbidden("token %q has the role %s, which does not allow this", caller.Name, caller.Role))
		return
	case rt.WholeCluster && len(caller.Pools) > 0:
		Respond(w, r, nil, Forbidden("token %q is limited to pools, and this concerns the whole cluster", caller.Name))
		return
	}
	answer, err := rt.Serve(backend, &Request{r, *caller})
	Respond(w, r, answer, err)
}
