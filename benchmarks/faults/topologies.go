package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/file"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// With its switch on, a bolt panics or fails on one tuple in panicOdds, and a sink takes slowWrite for each batch.
	panicOdds = 400
	slowWrite = 700 * time.Millisecond
	// maxTries is so high that no good record becomes a dead letter through bad luck with panics.
	maxTries = 1000
)

var errInjected = errors.New("the campaign injected this error")

type record struct {
	Partition int
	Offset    int64
	Key       int64
}

// switches hold what this worker last read from the campaign's control files.
var switches struct {
	panics, slow atomic.Bool
	end          atomic.Pointer[int64]
	// sourcePanicDue is set each time that the panics begin.
	sourcePanicDue atomic.Bool
}

func watchSwitches(l load) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		isOn := exists(l.path(panicSwitch))
		wasOn := switches.panics.Swap(isOn)
		if isOn && !wasOn {
			switches.sourcePanicDue.Store(true)
		}
		switches.slow.Store(exists(l.path(slowSwitch)))
		if end, ok := lastNumber(l.path(endFile)); ok {
			switches.end.Store(&end)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// serve is the submitted program.
func serve(argument string) error {
	var l load
	if err := json.Unmarshal([]byte(argument), &l); err != nil {
		return fmt.Errorf("--topology: %w", err)
	}
	go watchSwitches(l)
	cluster.Main(l.Name, func(b *topology.Builder) {
		b.Configure(config.MaxTries(maxTries))
		if l.Name == atLeastOnce {
			addAtLeastOnce(b, l)
		} else {
			addExactlyOnce(b, l)
		}
	})
	return nil
}

func addAtLeastOnce(b *topology.Builder, l load) {
	newSource := func() *ackedSource { return &ackedSource{clockSource: clockSource{load: l}} }
	records := topology.AddSource(b, "records", newSource).Parallelism(partitions)
	topology.AddSink(b, "sink", newSink(l, sinkFilePrefix), addRelay(b, l, records).Fields("Key")).Parallelism(3)

	letters := topology.AddFunc(b, "letters", recordOf, topology.DeadLetters(records).Shuffle())
	topology.AddSink(b, "letters-sink", newSink(l, sinkLettersPrefix), letters.Shuffle())
}

func addExactlyOnce(b *topology.Builder, l load) {
	b.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(l.path("state/checkpoints")),
		config.StateShared(true), config.CheckpointEvery(250*time.Millisecond))
	if l.OnDisk {
		b.Configure(config.StateCachedKeys(cachedKeys))
	}
	newSource := func() *rewindingSource { return &rewindingSource{clockSource: clockSource{load: l}} }
	records := topology.AddSource(b, "records", newSource).Parallelism(partitions)
	byKey := addRelay(b, l, records).Fields("Key")
	counted := topology.AddBolt(b, "count", func() *counter { return &counter{load: l} }, byKey).Parallelism(3)
	audited := topology.AddFunc(b, "audit", l.audit, counted.Shuffle()).Parallelism(2)
	audited.Declare("partition", "offset", "key", "count")
	file.AddBolt(b, "sink", file.BoltOptions{Path: l.path(countedFile)}, audited.Shuffle()).Parallelism(2)

	letters := topology.AddFunc(b, "letters", rowOf, topology.DeadLetters(records).Shuffle())
	letters.Declare("partition", "offset")
	file.AddBolt(b, "letters-sink", file.BoltOptions{Path: l.path(countedLettersFile)}, letters.Shuffle())
}

func addRelay(b *topology.Builder, l load, from *topology.Component[record]) *topology.Component[record] {
	newRelay := func() *relay { return &relay{load: l} }
	return topology.AddBolt(b, "relay", newRelay, from.Shuffle()).Parallelism(partitions)
}

// relay passes records on, and is where most errors, panics and delays are injected.
type relay struct {
	throttle
	load
}

func (r *relay) Execute(in record, out *topology.Emitter[record]) error {
	if r.Paced {
		r.serve()
	}
	if r.isSlowNow() {
		time.Sleep(slowCall)
	}
	if r.failsAt(in.Offset) == inRelay || r.Name == atLeastOnce && r.isBad(in.Offset) {
		return errBadRecord
	}
	isInjected := switches.panics.Load() && rand.IntN(panicOdds) == 0
	if !isInjected && !r.failsByChance() {
		out.Emit(in)
		return nil
	}
	if isInjected && r.Planted && r.Name == atLeastOnce {
		return nil
	}
	// Most failures come before the emit, because only then does the output depend on the record being retried.
	if rand.IntN(3) == 0 {
		out.Emit(in)
	}
	if !isInjected || rand.IntN(2) == 0 {
		return errInjected
	}
	panic(errInjected)
}

// counter numbers the records of each key, so that its output shows any state that is lost or applied twice.
type counter struct {
	load
	counts state.Map[int64, int64]
}

func (c *counter) State() state.Parts { return state.Parts{"counts": &c.counts} }

func (c *counter) Execute(in record, out *topology.Emitter[tuple.Tuple]) error {
	if switches.slow.Load() {
		time.Sleep(time.Millisecond)
	}
	count, _ := c.counts.Get(in.Key)
	c.counts.Put(in.Key, count+1)
	out.Emit(tuple.Tuple{{Name: "partition", Value: int64(in.Partition)}, {Name: "offset", Value: in.Offset},
		{Name: "key", Value: in.Key}, {Name: "count", Value: count}})
	if c.failsAt(in.Offset) == inCount {
		return errBadRecord
	}
	return nil
}

// audit is the bolt after the counter. It fails the bad records that only a rollback can remove from the state.
func (l load) audit(in tuple.Tuple, out *topology.Emitter[tuple.Tuple]) error {
	offset, _ := in.Get("offset").(int64)
	if l.failsAt(offset) == afterCount {
		return errBadRecord
	}
	out.Emit(in)
	return nil
}

func recordOf(letter topology.DeadLetter[record], out *topology.Emitter[record]) error {
	out.Emit(letter.Record)
	return nil
}

func rowOf(letter topology.DeadLetter[record], out *topology.Emitter[tuple.Tuple]) error {
	out.Emit(tuple.Of("partition", int64(letter.Record.Partition), "offset", letter.Record.Offset))
	return nil
}

// sink starts each write with a newline and ends each record with a dot, so that a record that a kill cuts short
// corrupts no other.
type sink struct {
	load
	prefix string
	file   *os.File
}

func newSink(l load, prefix string) func() *sink {
	return func() *sink { return &sink{load: l, prefix: prefix} }
}

func (s *sink) Open(task *topology.Task) (err error) {
	s.file, err = appendTo(s.path(s.prefix, task.Index()))
	return err
}

func (s *sink) Write(_ context.Context, records []record) error {
	if switches.slow.Load() {
		time.Sleep(slowWrite)
	}
	lines := []byte("\n")
	for _, r := range records {
		lines = fmt.Appendf(lines, "%d,%d.\n", r.Partition, r.Offset)
	}
	_, err := s.file.Write(lines)
	return err
}

func (s *sink) Close() error { return s.file.Close() }

func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}
