package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const (
	slots       = "6"
	callTimeout = 3 * time.Second
	// stateMountOptions sets the size of the file system that has the checkpoints, where one can be mounted.
	stateMountOptions = "size=64m"
)

// rig is Consul, two nimbuses and three supervisors, which run both topologies.
type rig struct {
	*clustertest.Cluster
	options
	consuls, nimbuses, supervisors []*clustertest.Daemon
	// deployments has what the cluster has last acknowledged of each topology.
	deployments map[string]deployment
	// starting is held while daemons are started.
	starting sync.Mutex
}

type deployment struct{ version, workers int }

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
	// add returns a function that keeps a started daemon in a list, and its error in err.
	add := func(to *[]*clustertest.Daemon) func(*clustertest.Daemon, error) {
		return func(d *clustertest.Daemon, startErr error) {
			*to = append(*to, d)
			err = errors.Join(err, startErr)
		}
	}
	if r.isolated {
		networkErr := clustertest.BuildNetwork(hosts)
		mountErr := runProgram("mount", "-t", "tmpfs", "-o", stateMountOptions, "state", r.load.path("state"))
		if err := errors.Join(networkErr, mountErr); err != nil {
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
	l := r.load
	l.OnDisk = r.deployments[name].version%2 == 0 // Each replace moves the state between disk and memory.
	_, err = r.Run("submit", self, "--replace", "--workers", fmt.Sprint(workers),
		"--", "--topology", l.argument(name))
	if err == nil {
		r.deployments[name] = deployment{r.deployments[name].version + 1, workers}
	}
	return err
}

func (r *rig) status(name string) (s clustertest.Status, err error) {
	err = r.Call(callTimeout, http.MethodGet, "/topologies/"+name, nil, &s)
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
	err = r.Call(callTimeout, http.MethodGet, "/cluster", nil, &l)
	return l, err
}

// workers returns the workers of both topologies that have a process.
func (r *rig) workers() (workers []worker, _ error) {
	for _, name := range topologies {
		var status clustertest.Status
		err := poll.UntilNoError(func() (err error) {
			status, err = r.status(name)
			return err
		})
		if err != nil {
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

// checkStable returns nil if every daemon is up, both topologies run as acknowledged, and no worker is left over.
func (r *rig) checkStable() error {
	all, err := r.list()
	if err != nil {
		return err
	}
	nodes := all.Nodes
	isDown := func(n clustertest.Node) bool { return n.Role == "supervisor" && n.State != "up" }
	if len(nodes) != len(r.nimbuses)+len(r.supervisors) || slices.ContainsFunc(nodes, isDown) {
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
		if got := (deployment{status.Version, len(status.Workers)}); got != r.deployments[name] {
			return forgottenError{fmt.Errorf("%s has %+v, and %+v was acknowledged", name, got, r.deployments[name])}
		}
		processes += len(status.Workers)
	}
	return r.checkWorkerCount(processes)
}

func (r *rig) close() error {
	err := r.Close()
	if r.isolated {
		err = errors.Join(err, runProgram("umount", "--lazy", r.load.path("state")))
	}
	return err
}
