package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gale-stream/gale/benchmarks/internal/localcluster"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// patience bounds the wait for a topology to run again. It may have to copy all of its state.
const patience = 20 * time.Minute

// measureCluster kills a worker and then rescales, on three nodes that each have a folder of their own.
func (b benchmark) measureCluster() (figures []figure, err error) {
	if _, err := os.Stat(b.stateDir()); err != nil {
		if _, err := b.measureGale(); err != nil {
			return nil, err
		}
	}
	err = localcluster.With(func(c *clustertest.Cluster) error {
		if err := b.startCluster(c); err != nil {
			return err
		}
		killed, err := b.longestPause(c, tasks, func() error { return killWorker(c) })
		if err != nil {
			return err
		}
		rescaled, err := b.longestPause(c, tasks+1, func() error {
			_, err := c.Run("rebalance", topologyName, "--workers", "3", "--executors", "count=3")
			return err
		})
		figures = []figure{{"kill_pause_sec", killed.Seconds()}, {"rescale_pause_sec", rescaled.Seconds()}}
		return err
	})
	return figures, err
}

func (b benchmark) startCluster(c *clustertest.Cluster) error {
	if _, err := localcluster.StartDaemons(c, "a", "b", "c"); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	argument := job{benchmark: b, Paced: true}.argument()
	if _, err := c.Run("submit", self, "--workers", "2", "--", childCommand, argument); err != nil {
		return err
	}
	return b.awaitSteady(c, tasks, time.Now())
}

func killWorker(c *clustertest.Cluster) error {
	status, err := c.Status(topologyName)
	if err != nil {
		return err
	}
	return syscall.Kill(status.Workers[1].PID, syscall.SIGKILL)
}

// beatsSince returns the times at which a task has processed tuples.
func (b benchmark) beatsSince(task int, since time.Time) (beats []time.Time) {
	text, _ := os.ReadFile(b.beatsPath(task)) // A task that has not started has no beats.
	for line := range strings.FieldsSeq(string(text)) {
		if nanos, err := strconv.ParseInt(line, 10, 64); err == nil && nanos >= since.UnixNano() {
			beats = append(beats, time.Unix(0, nanos))
		}
	}
	return beats
}

// awaitSteady waits until each of the given number of tasks has processed tuples for some checkpoints after a time.
func (b benchmark) awaitSteady(c *clustertest.Cluster, count int, since time.Time) error {
	enough := int(min(b.Phase, 3*time.Second) / beatEvery)
	for task := range count {
		for len(b.beatsSince(task, since)) <= enough {
			if time.Since(since) > patience {
				status, err := c.Status(topologyName)
				return errors.Join(err, fmt.Errorf("task %d gets no tuples; the topology is %s", task, status.State))
			}
			time.Sleep(beatEvery)
		}
	}
	return nil
}

// longestPause triggers an event that leaves the given number of tasks, and returns the longest time in which one of
// the original tasks processed nothing.
func (b benchmark) longestPause(c *clustertest.Cluster, count int, trigger func() error) (time.Duration, error) {
	began := time.Now()
	if err := trigger(); err != nil {
		return 0, err
	}
	// A rescale pauses the old tasks only just before the new one appears, so all are awaited a second time.
	if err := b.awaitSteady(c, count, time.Now()); err != nil {
		return 0, err
	}
	if err := b.awaitSteady(c, count, time.Now()); err != nil {
		return 0, err
	}

	var longest time.Duration
	for task := range tasks {
		last := began
		for _, beat := range b.beatsSince(task, began) {
			longest, last = max(longest, beat.Sub(last)), beat
		}
	}
	return longest, nil
}
