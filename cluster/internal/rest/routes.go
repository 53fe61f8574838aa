package rest

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/topology/config"
)

// Routes are those of every backend.
var Routes = guardRecords(slices.Concat(galeRoutes, stormRoutes))

var galeRoutes = []Route[Backend]{
	{"GET /cluster", security.Viewer, false, func(b Backend, r *Request) (any, error) { return b.Cluster(r), nil }},
	{"GET /topologies", security.Viewer, false, listTopologies},
	{"GET /topologies/{name}", security.Viewer, false, onTopology(func(_ Backend, _ *Request, t api.Topology) (any, error) { return t, nil })},
	{"POST /topologies/{name}/{command}", security.Operator, false, command},
	{"GET /topologies/{name}/logs", security.Viewer, false, logs},

	{"GET /topologies/{name}/metrics", security.Viewer, false, onTopology(metrics)},
	{"GET /topologies/{name}/history", security.Viewer, false, onTopology(history)},
	{"GET /topologies/{name}/errors", security.Viewer, false, onTopology(failures)},
	{"GET /topologies/{name}/config", security.Viewer, false, onTopology(settings)},
	{"GET /topologies/{name}/traces", security.Viewer, false, onTopology(traces)},
	{"GET /topologies/{name}/traces/{trace}", security.Viewer, false, onTopology(traces)},
	{"GET /topologies/{name}/components/{component}/tap", security.Viewer, false, onTopology(tap)},
	{"GET /topologies/{name}/workers/{worker}/pprof/{profile}", security.Operator, false, onTopology(profileWorker)},
	{"GET /cdc", security.Viewer, false, listProgress},
	{"GET //metrics", security.Viewer, false, prometheusPage},

	{"GET /session", security.Viewer, false, session},
	{"POST /session/code", security.Viewer, false, newSignIn},
	{"POST /session/token", "", false, redeemSignIn},
	{"POST /session/sign-out", security.Viewer, false, signOut},
}

// ProfileRoute profiles the serving process itself.
var ProfileRoute = Route[struct{}]{"GET //debug/pprof/{profile}", security.Admin, true, func(_ struct{}, r *Request) (any, error) {
	p, err := profileOf(r, 30, 300)
	if err != nil {
		return nil, err
	}
	data, err := p.Take(r.Context())
	if err != nil {
		return nil, BadRequest("%v", err)
	}
	return profileAnswer(p, data), nil
}}

func onTopology(serve func(Backend, *Request, api.Topology) (any, error)) func(Backend, *Request) (any, error) {
	return func(b Backend, r *Request) (any, error) {
		t, err := b.Topology(r, r.PathValue("name"))
		if err != nil {
			return nil, err
		}
		return serve(b, r, t)
	}
}

func listTopologies(b Backend, r *Request) (any, error) {
	topologies := b.Topologies(r)
	for i := 0; i < len(topologies) && r.Flag("metrics"); i++ {
		m := b.Monitor(topologies[i].Name).Metrics(time.Now())
		topologies[i].Spouts, topologies[i].Bottleneck = &m.Spouts, m.Bottleneck
	}
	return topologies, nil
}

func command(b Backend, r *Request) (any, error) {
	var change api.Change
	if err := r.Decode(&change); err != nil {
		return nil, err
	}
	return nil, b.Command(r, r.PathValue("name"), r.PathValue("command"), change)
}

func logs(b Backend, r *Request) (any, error) {
	lines, err := r.Number("lines", 200, 0, 1<<32-1)
	if err != nil {
		return nil, err
	}
	return b.Logs(r, r.PathValue("name"), r.FormValue("cursor"), lines)
}

func metrics(b Backend, _ *Request, t api.Topology) (any, error) {
	return b.Monitor(t.Name).Metrics(time.Now()), nil
}

func history(b Backend, r *Request, t api.Topology) (any, error) {
	seconds, err := r.Number("seconds", 300, 1, 86400)
	return b.Monitor(t.Name).History(time.Duration(seconds)*time.Second, time.Now()), err
}

func failures(b Backend, _ *Request, t api.Topology) (any, error) {
	return b.Monitor(t.Name).Failures(), nil
}

func settings(b Backend, _ *Request, t api.Topology) (any, error) {
	s := b.Monitor(t.Name).Settings()
	s.Topology = slices.DeleteFunc(s.Topology, func(s config.Setting) bool { return isPrivateKey(s.Key) })
	return s, nil
}
