// Package cluster is the entry point of a program that is a topology.
package cluster

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology"
)

// exitInterrupted is what shells report for a program ended by Ctrl-C.
const exitInterrupted = 130

// Main runs a topology in this process, with the settings from gale.yaml and
// GALE_* variables, and returns when its spouts have finished and it has drained.
//
// Ctrl-C or SIGTERM drains it too, and a second one exits at once with status 130.
// If the topology is not valid or the run fails, Main prints why and exits with status 1.
//
// When gale submit or a supervisor starts the program, Main describes the topology
// or becomes one of its workers, and does not return. Every worker calls define, and
// all must get the same graph.
func Main(name string, define func(*topology.Builder)) {
	if worker.Summoned() {
		os.Exit(worker.Main(name, define))
	}
	if err := runUntilInterrupted(name, define); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func runUntilInterrupted(name string, define func(*topology.Builder)) error {
	ctx, drain := context.WithCancel(context.Background())
	defer drain()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer close(signals)
	defer signal.Stop(signals)
	go func() {
		for range signals {
			if ctx.Err() != nil {
				fmt.Fprintf(os.Stderr, "%s: stopped without draining\n", name)
				os.Exit(exitInterrupted)
			}
			fmt.Fprintf(os.Stderr, "%s: draining; interrupt again to stop at once\n", name)
			drain()
		}
	}()
	return actors.Run(ctx, name, define)
}
