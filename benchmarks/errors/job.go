package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/file"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/web"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// This file is the job's own process. It works in the run's folder, and answers each line of its standard input with
// a reading. When that input ends, so does the job.

const topologyName = "errors"

// The commands that the job takes.
const (
	readCommand = "read"
	mendCommand = "mend"
	// drainCommand is answered once the topology has ended.
	drainCommand = "drain"
)

// jobArgument is what the process is told.
type jobArgument struct {
	Job job
	// URL is the server of the http bolt.
	URL string
}

// reading has the job's totals so far.
type reading struct {
	CPU                        time.Duration
	Calls, Troubled, Rollbacks int
	// Error is the result of a topology that has been drained.
	Error string
}

func serve(text string) error {
	var argument jobArgument
	if err := json.Unmarshal([]byte(text), &argument); err != nil {
		return fmt.Errorf("--job: %w", err)
	}
	settings := config.Defaults()
	settings.DeadLetterDir = lettersDir
	bolt := newService(argument.Job.Trouble)
	var opens atomic.Int64
	running, err := actors.Start(topologyName, func(b *topology.Builder) {
		define(b, argument, bolt)
		topology.AddSource(b, "witness", func() *witness { return &witness{opens: &opens} })
	}, actors.WithConfig(settings))
	if err != nil {
		return err
	}
	commands, answers := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	for commands.Scan() {
		var r reading
		switch commands.Text() {
		case mendCommand:
			bolt.mend()
		case drainCommand:
			running.Drain()
			if err := running.Wait(); err != nil {
				r.Error = err.Error()
			}
		}
		r.CPU, r.Rollbacks = usedCPU(), int(opens.Load())-1
		r.Calls, r.Troubled = bolt.counts()
		if err := answers.Encode(r); err != nil {
			return err
		}
	}
	return commands.Err()
}

func define(b *topology.Builder, argument jobArgument, bolt *service) {
	j := argument.Job
	b.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(stateDir))
	count := func(from *topology.Component[tuple.Tuple]) *topology.Component[tuple.Tuple] {
		return keyed.AddCount(b, "count", keyed.CountOptions{By: []string{"key"}}, from.Fields("key"))
	}
	last := file.AddSpout(b, "in", file.SpoutOptions{Paths: []string{inputFile}, Follow: j.Rate > 0})
	switch j.Bolt {
	case beforeCount:
		last = count(topology.AddFunc(b, "check", bolt.Execute, last.Shuffle()))
	case afterCount:
		last = topology.AddFunc(b, "check", bolt.Execute, count(last).Shuffle())
	case httpBolt:
		last = count(web.AddBolt(b, "check", web.BoltOptions{URL: argument.URL}, last.Shuffle()))
	}
	file.AddBolt(b, "out", file.BoltOptions{Path: outputFile}, last.Shuffle())
}

// witness counts rollbacks, each of which opens it again. It is a source that rewinds and has no records.
// The log will not do for this, since it leaves out warnings that come often.
type witness struct {
	opens    *atomic.Int64
	position state.PerTask[int]
}

func (w *witness) State() state.Parts      { return state.Parts{"position": &w.position} }
func (w *witness) Read() (int, int, error) { return 0, 0, topology.ErrFinished }

func (w *witness) Open(*topology.Task) error {
	w.opens.Add(1)
	return nil
}

func usedCPU() time.Duration {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r) // fails only on bad arguments
	return time.Duration(r.Utime.Nano() + r.Stime.Nano())
}
