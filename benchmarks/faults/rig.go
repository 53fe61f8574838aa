package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const (
	slots      = "6"
	callWithin = 3 * time.Second
	// stateRoom is the size of the file system that has the checkpoints, where one can be mounted.
	stateRoom = "size=16m"
)

// rig is Consul, two nimbuses and three supervisors, which run both topologies.
type rig struct {
	*clustertest.Cluster
	options
	consuls, nimbuses, supervisors []*clustertest.Daemon
	// wanted has what the cluster has last acknowledged of each topology.
	wanted map[string]shape
	// starting is held while daemons are started.
	starting sync.Mutex
}

type shape struct{ version, workers int }

func (r *rig) daemons() []*clustertest.Daemon {
	return slices.Concat(r.consuls, r.nimbuses, r.supervisors)
}

func (r *rig) start() error {
	if err := r.startDaemons(); err != nil {
		return err
	}
	return r.AwaitNodes(len(r.nimbuses) + len(r.supervisors))
}

func (r *rig) startDaemons() error {
	r.starting.Lock()
	defer r.starting.Unlock()
	consul, err := clustertest.FindConsul()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.load.path("state"), 0o700); err != nil {
		return err
	}
	add := func(to *[]*clustertest.Daemon) func(*clustertest.Daemon, error) {
		return func(d *clustertest.Daemon, failure error) { *to, err = append(*to, d), errors.Join(err, failure) }
	}
	if r.isolated {
		if err := errors.Join(clustertest.BuildNetwork(hosts), command("mount", "-t", "tmpfs", "-o", stateRoom, "state", r.load.path("state"))); err != nil {
			return err
		}
	} else {
		add(&r.consuls)(r.StartConsul(consul))
	}
	for i, h := range hosts {
		if r.isolated {
			add(&r.consuls)(r.StartConsulOn(h, hosts, consul))
			add(&r.supervisors)(r.StartSupervisorOn(h, h.Name, "--slots", slots))
		} else {
			add(&r.supervisors)(r.StartSupervisor(h.Name, "--slots", slots))
		}
		if name := "nimbus-" + h.Name; i < 2 && r.isolated {
			add(&r.nimbuses)(r.StartNimbusOn(h, name))
		} else if i < 2 {
			add(&r.nimbuses)(r.StartNimbus(name))
		}
	}
	return err
}

func (r *rig) submit(name string, workers int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if _, err = r.Run("submit", self, "--replace", "--workers", fmt.Sprint(workers), "--", "--topology", r.load.argument(name)); err == nil {
		r.wanted[name] = shape{r.wanted[name].version + 1, workers}
	}
	return err
}

func (r *rig) status(name string) (s clustertest.Status, err error) {
	err = r.Call(callWithin, http.MethodGet, "/topologies/"+name, nil, &s)
	return s, err
}

type listing struct {
	Nodes []clustertest.Node
	Pools []quota
}

type quota struct {
	Name    string `json:"name,omitempty"`
	Workers int    `json:"quota"`
}

func (r *rig) list() (l listing, err error) {
	err = r.Call(callWithin, http.MethodGet, "/cluster", nil, &l)
	return l, err
}

// workers returns those of both topologies that have a process.
func (r *rig) workers() (workers []worker, _ error) {
	for _, name := range topologies {
		var status clustertest.Status
		if err := clustertest.Await(func() (err error) { status, err = r.status(name); return err }); err != nil {
			return nil, err
		}
		for _, w := range status.Workers {
			if w.PID != 0 {
				workers = append(workers, worker{name, w.Node, w.PID})
			}
		}
	}
	return workers, nil
}

type worker struct {
	topology, node string
	pid            int
}

// atRest says what keeps the cluster from being as it was before a fault.
func (r *rig) atRest() error {
	all, err := r.list()
	nodes := all.Nodes
	if err != nil {
		return err
	}
	unwell := func(n clustertest.Node) bool { return n.Role == "supervisor" && n.State != "up" }
	if len(nodes) != len(r.nimbuses)+len(r.supervisors) || slices.ContainsFunc(nodes, unwell) {
		return fmt.Errorf("the daemons are %+v", nodes)
	}
	processes := 0
	for _, name := range topologies {
		status, err := r.status(name)
		if err != nil {
			return err
		}
		if status.State != "running" || status.Next != "" {
			return fmt.Errorf("%s is %s: %s", name, status.State, status.Reason)
		}
		if got := (shape{status.Version, len(status.Workers)}); got != r.wanted[name] {
			return forgotten{fmt.Errorf("%s has %+v, and %+v was acknowledged", name, got, r.wanted[name])}
		}
		processes += len(status.Workers)
	}
	return r.strays(processes)
}

func (r *rig) close() error {
	err := r.Close()
	if r.isolated {
		err = errors.Join(err, command("umount", "--lazy", r.load.path("state")))
	}
	return err
}
