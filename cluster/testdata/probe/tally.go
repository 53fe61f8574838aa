package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
)

// With --tally the probe counts keys, exactly once. Its input is a function of the
// position, so runs that end at the same positions must publish the same lines.

var (
	tally = flag.String("tally", "", "count keys, with values that are plain, padded, added or incompatible")
	until = flag.String("until", "{}",
		"each partition's end, as JSON; otherwise they end once there is a file named end")
	keys = flag.Int("keys", 3000, "how many keys there are")
)

const (
	partitions = 4
	// burst is how many records a task reads between two pauses.
	burst = 20
)

type event struct {
	Key               string
	Partition, Offset int
}

type (
	plain  struct{ N, Sum int32 }
	padded struct {
		N, Sum  int32
		Padding []byte
	}
	added struct {
		Last   string
		Sum, N int64
	}
	incompatible struct{ N string }
)

func defineTally(b *topology.Builder) {
	b.Configure(config.Guarantee(config.ExactlyOnce))
	events := topology.AddSource(b, "events", func() *events { return &events{} }).Parallelism(2)
	spread := topology.AddFunc(b, "spread", func(in event, out *topology.Emitter[event]) error {
		out.Emit(in)
		return nil
	}, events.Shuffle()).Parallelism(3)
	var lines *topology.Component[string]
	switch *tally {
	case "plain":
		add := func(v *plain, e event) {
			v.N++
			v.Sum += int32(e.Offset % 1000)
		}
		lines = addCounter(b, spread, add, func(v plain) (n, sum int64) { return int64(v.N), int64(v.Sum) })
	case "padded":
		add := func(v *padded, e event) {
			v.N++
			v.Sum += int32(e.Offset % 1000)
			v.Padding = make([]byte, *blob)
		}
		lines = addCounter(b, spread, add, func(v padded) (n, sum int64) { return int64(v.N), int64(v.Sum) })
	case "added":
		add := func(v *added, e event) {
			v.Last = e.Key
			v.N++
			v.Sum += int64(e.Offset % 1000)
		}
		lines = addCounter(b, spread, add, func(v added) (n, sum int64) { return v.N, v.Sum })
	default:
		lines = addCounter(b, spread, func(*incompatible, event) {}, func(incompatible) (n, sum int64) { return 0, 0 })
	}
	sink := topology.AddFunc(b, "out", func(string, *topology.Emitter[topology.None]) error {
		return topology.Permanent(errors.New("the committer should have taken this"))
	}, lines.Shuffle()).Parallelism(3)
	topology.AddCommitter[string](sink, func() *publisher { return &publisher{} })
}

type events struct {
	task      *topology.Task
	positions state.PerTask[map[int]int]
	next, end map[int]int
	read      int
	due       time.Time
}

func (e *events) State() state.Parts { return state.Parts{"positions": &e.positions} }

func (e *events) Open(task *topology.Task) error {
	e.task, e.next = task, map[int]int{}
	for p := task.Index(); p < partitions; p += task.Count() {
		e.next[p] = 0
		for _, restored := range e.positions.Restored() {
			e.next[p] += restored[p] // only one task had it
		}
	}
	return json.Unmarshal([]byte(*until), &e.end)
}

func (e *events) Snapshot() error {
	e.positions.Set(maps.Clone(e.next))
	return nil
}

func (e *events) Read() (event, string, error) {
	if len(e.end) == 0 && e.read%burst == 0 {
		if _, err := os.Stat(filepath.Join(*dir, "end")); err == nil {
			return event{}, "", topology.ErrFinished
		}
		if wait := time.Until(e.due); wait > 0 {
			e.task.WakeAfter(wait)
			return event{}, "", topology.ErrIdle
		}
		e.due = time.Now().Add(*every)
	}
	for p, offset := range e.next { // in random order
		if len(e.end) == 0 || offset < e.end[p] {
			e.next[p] = offset + 1
			e.read++
			key := fmt.Sprint("k", (offset*offset+p*7+offset/3)%*keys)
			return event{Key: key, Partition: p, Offset: offset}, fmt.Sprint(p, "/", offset), nil
		}
	}
	return event{}, "", topology.ErrFinished
}

type counter[V any] struct {
	values state.Map[string, V]
	add    func(*V, event)
	read   func(V) (n, sum int64)
}

func addCounter[V any](
	b *topology.Builder, from *topology.Component[event], add func(*V, event), read func(V) (n, sum int64),
) *topology.Component[string] {
	return topology.AddBolt(b, "count", func() *counter[V] {
		return &counter[V]{add: add, read: read}
	}, from.Fields("Key")).Parallelism(2)
}

func (c *counter[V]) State() state.Parts { return state.Parts{"values": &c.values} }

func (c *counter[V]) Execute(in event, out *topology.Emitter[string]) error {
	v, _ := c.values.Get(in.Key)
	c.add(&v, in)
	c.values.Put(in.Key, v)
	n, _ := c.read(v)
	out.Emit(fmt.Sprintf("event %d/%d", in.Partition, in.Offset))
	out.Emit(fmt.Sprintf("count %s %d", in.Key, n))
	return nil
}

func (c *counter[V]) Finish(out *topology.Emitter[string]) error {
	for key, v := range c.values.All() {
		n, sum := c.read(v)
		out.Emit(fmt.Sprintf("total %s %d %d", key, n, sum))
	}
	return nil
}

// publisher writes a file for each batch. If a batch is published again with other content, it writes a second file,
// whose name ends in -differs.
type publisher struct{ lines []byte }

func (p *publisher) Stage(line string) error {
	p.lines = append(append(p.lines, line...), '\n')
	return nil
}

func (p *publisher) Seal() (sealed []byte, _ error) {
	sealed, p.lines = p.lines, nil
	return sealed, nil
}

func (p *publisher) Publish(_ context.Context, s topology.Staged) error {
	path := filepath.Join(*dir, fmt.Sprintf("out-%s-%08d-%d", s.StateID, s.Checkpoint, s.Task))
	temporary := filepath.Join(*dir, fmt.Sprint("partial-", os.Getpid(), "-", time.Now().UnixNano(), "-", s.Task))
	defer os.Remove(temporary)
	if err := os.WriteFile(temporary, s.Data, 0o600); err != nil {
		return err
	}
	err := os.Link(temporary, path)
	if errors.Is(err, fs.ErrExist) {
		if there, err := os.ReadFile(path); err != nil || string(there) == string(s.Data) {
			return err
		}
		return os.Rename(temporary, path+"-differs")
	}
	return err
}
