// Package localcluster gives a benchmark a temporary cluster on this machine.
package localcluster

import (
	"errors"
	"os"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// With builds gale and calls use with a cluster that has no daemons yet. Then it stops the daemons that use has
// started, and deletes the cluster's folder.
func With(use func(*clustertest.Cluster) error) error {
	dir, err := os.MkdirTemp("", "gale-benchmark-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	gale, err := clustertest.BuildGale(dir)
	if err != nil {
		return err
	}
	cluster := clustertest.New(dir, gale)
	return errors.Join(use(cluster), cluster.Close())
}

// StartDaemons starts Consul, a nimbus and a supervisor for each name, and returns the supervisors once all are up.
func StartDaemons(c *clustertest.Cluster, names ...string) (map[string]*clustertest.Daemon, error) {
	consul, err := clustertest.FindConsul()
	if err != nil {
		return nil, err
	}
	if _, err := c.StartConsul(consul); err != nil {
		return nil, err
	}
	if _, err := c.StartNimbus("nimbus"); err != nil {
		return nil, err
	}
	supervisors := map[string]*clustertest.Daemon{}
	for _, name := range names {
		if supervisors[name], err = c.StartSupervisor(name); err != nil {
			return nil, err
		}
	}
	return supervisors, c.AwaitNodes(1 + len(names))
}

// TotalUsage adds up the CPU time and memory of processes. Those that are not in /proc add nothing, and cause an error.
func TotalUsage(pids []int) (total clustertest.Usage, err error) {
	for _, pid := range pids {
		usage, readErr := clustertest.UsageOf(pid)
		err = errors.Join(err, readErr)
		total.CPU += usage.CPU
		total.ResidentMB += usage.ResidentMB
		total.PrivateMB += usage.PrivateMB
	}
	return total, err
}
