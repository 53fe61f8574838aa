package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/benchmarks/internal/command"
	"github.com/gale-stream/gale/benchmarks/internal/localcluster"
	"github.com/gale-stream/gale/benchmarks/internal/stats"
	"github.com/gale-stream/gale/benchmarks/internal/workload"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const (
	// leaderGrace is how long a new leader waits before it fences any node.
	leaderGrace = 15 * time.Second
	// steadyFor is how long acks must flow after an event for it to count as over.
	steadyFor = time.Second
	// recoveryNodes counts the nimbus and the supervisors.
	recoveryNodes = 4
)

// event is something that interrupts a topology's output, with the length of the interruption in each round.
type event struct {
	Name    string    `json:"event"`
	Target  float64   `json:"target_seconds"`
	Seconds []float64 `json:"seconds"`
	// trigger causes the event, and returns once the cluster has handled it.
	trigger func() error
}

// recoveryCluster is Consul, a nimbus and three supervisors.
type recoveryCluster struct {
	*clustertest.Cluster
	supervisors map[string]*clustertest.Daemon
}

func (o options) measureRecovery() error {
	return localcluster.With(func(empty *clustertest.Cluster) error {
		supervisors, err := localcluster.StartDaemons(empty, "a", "b", "c")
		if err != nil {
			return err
		}
		time.Sleep(leaderGrace)
		c := recoveryCluster{Cluster: empty, supervisors: supervisors}
		events := []*event{
			{Name: "submit to first ack", Target: 2, trigger: func() error { return c.submit() }},
			{Name: "kill -9 of a worker", Target: 2, trigger: func() error { return c.killWorker(false) }},
			{Name: "kill -9 of a node", Target: 6, trigger: func() error { return c.killWorker(true) }},
			{Name: "rebalance", Target: 1, trigger: c.rebalance},
			{Name: "replace", Target: 1, trigger: func() error { return c.submit("--replace") }},
		}
		for range o.rounds {
			for _, e := range events {
				gap, err := c.longestGap(e.trigger)
				if err != nil {
					return fmt.Errorf("%s: %w", e.Name, err)
				}
				e.Seconds = append(e.Seconds, gap.Seconds())
			}
			if _, err := c.Run("kill", workload.TopologyName); err != nil {
				return err
			}
		}
		return printEvents(events, o.asJSON)
	})
}

func (c recoveryCluster) submit(flags ...string) error {
	return submitSelf(c.Cluster, 2, flags, "--recovery")
}

func (c recoveryCluster) rebalance() error {
	_, err := c.Run("rebalance", workload.TopologyName, "--workers", "3")
	return err
}

// killWorker picks the worker that does not have the source, so that there are lost trees to replay.
func (c recoveryCluster) killWorker(withNode bool) error {
	before, err := c.Status(workload.TopologyName)
	if err != nil || before.State != "running" {
		return errors.Join(err, fmt.Errorf("the topology is %s", before.State))
	}
	victim := before.Workers[1]
	if withNode {
		c.supervisors[victim.Node].Signal(syscall.SIGKILL)
	}
	if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil {
		return err
	}
	err = poll.UntilNoError(func() error {
		s, err := c.Status(workload.TopologyName)
		if err == nil && (s.State != "running" || s.Workers[1].PID == victim.PID) {
			err = errors.New("the worker has not been replaced")
		}
		return err
	})
	if withNode && err == nil {
		err = errors.Join(c.supervisors[victim.Node].Start(), c.AwaitNodes(recoveryNodes))
	}
	return err
}

// longestGap triggers an event, and returns the longest time after it in which the oldest pending record was not acked.
func (c recoveryCluster) longestGap(trigger func() error) (longest time.Duration, err error) {
	triggeredAt := time.Now()
	if err := trigger(); err != nil {
		return 0, err
	}
	handledAt := time.Now()
	err = poll.UntilNoError(func() error {
		data, err := os.ReadFile(filepath.Join(c.Dir, workload.ProgressFile))
		last := triggeredAt
		longest = 0
		for line := range strings.FieldsSeq(string(data)) {
			micros, _ := strconv.ParseInt(line, 10, 64)
			if micros > triggeredAt.UnixMicro() {
				ackedAt := time.UnixMicro(micros)
				longest = max(longest, ackedAt.Sub(last))
				last = ackedAt
			}
		}
		if err == nil && last.Sub(handledAt) < steadyFor {
			err = errors.New("acks do not flow")
		}
		return err
	})
	return longest, err
}

func printEvents(events []*event, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(events)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "event\tmedian_s\trange\ttarget_s\t")
	for _, e := range events {
		s := stats.SpreadOf(e.Seconds)
		fmt.Fprintf(table, "%s\t%.2f\t%.2f-%.2f\t%g\t%s\n",
			e.Name, s.Median, s.Min, s.Max, e.Target, stats.Verdict(s.Median <= e.Target))
	}
	return table.Flush()
}
