package cdc

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/board"
	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// stripeBytes of messages, or heldTuples, make a task write what it has.
	stripeBytes = 8 << 20
	heldTuples  = 32 << 10
	// writesAtOnce is how many of a task's batches are on their way to the lake.
	writesAtOnce = 8
	// revisionWait is how long a chunk waits for its revision of the pipeline to reach this process.
	revisionWait = 2 * time.Second
)

// notice tells a table's coordinator that a raw folder was written to.
type notice struct {
	Source, Table string
	Start, Bytes  int64
}

// rawWriter is the first stage. It acks a message once that is in a raw folder or in the quarantine.
type rawWriter struct {
	membership
	session
	// routers are made as they are needed, and are those of revision.
	routers  map[string]*router
	revision *revision
	rejects  rejects
	withdraw func()

	batches map[batchKey]*batch
	held    []topology.Anchor
	size    int
	// since is when the oldest held tuple came.
	since time.Time
	// spare is the largest buffer of the last flush, and failing says that it failed.
	spare   []byte
	failing bool

	stored, skipped topology.Counter
	warned          map[*route]bool
}

type batchKey struct {
	to       *route
	start    int64
	rejected bool
}

type batch struct {
	lines []byte
	// witness is a tuple with a message in the batch. If the notice is lost, its replay brings another.
	witness topology.Anchor
}

func (w *rawWriter) Open(task *topology.Task) error {
	w.batches, w.warned = map[batchKey]*batch{}, map[*route]bool{}
	w.stored, w.skipped = task.Counter("cdc.stored"), task.Counter("cdc.skipped")
	task.Counter("cdc.quarantined") // so that it is there at zero
	if err := w.open(task, &w.current().Pipeline); err != nil {
		return err
	}
	w.withdraw = board.Post(task.Topology(), func(r *progress.Report) { w.rejects.report(r, w.membership) })
	return nil
}

func (w *rawWriter) Close() error {
	w.withdraw()
	return w.session.Close()
}

func (w *rawWriter) Execute(c feed.Chunk, out *topology.Emitter[notice]) error {
	r, err := w.routerFor(&c)
	if err != nil {
		return err
	}
	if len(w.held) == 0 {
		w.since = time.Now()
	}
	w.held = append(w.held, out.Hold())
	out.AwaitDurable(w.held[len(w.held)-1])
	w.takeLines(r, &c.Lines)
	for _, record := range c.Records {
		m := event.Message{Stream: record.Stream, Partition: record.Partition, Offset: record.Offset, Time: time.UnixMilli(record.Millis)}
		m.TopicID, m.Arrival = record.TopicID, [2]uint64{record.Clock, uint64(record.Offset)}
		m.Key, m.Value = orNil(record.Key, record.NoKey), orNil(record.Value, record.Tombstone)
		w.take(r, &m)
	}
	if !w.failing && (w.size >= stripeBytes || len(w.held) >= heldTuples) {
		w.task.Report(w.Flush(out)) // after a failure the tuples stay held until a tick, which holds the sources back
	}
	return nil
}

func orNil(data []byte, isNil bool) []byte {
	if data == nil && !isNil {
		return []byte{}
	}
	return data
}

// routerFor refuses a chunk from a later revision than this process has, which may exclude more columns.
func (w *rawWriter) routerFor(c *feed.Chunk) (*router, error) {
	if p := w.current(); c.Revision > p.Version {
		select {
		case <-p.replaced:
		case <-time.After(revisionWait):
		}
	}
	if p := w.current(); p != w.revision {
		w.revision, w.routers, w.warned = p, map[string]*router{}, map[*route]bool{}
	}
	source := w.revision.byName[c.Source]
	if c.Revision > w.revision.Version || source == nil {
		return nil, fmt.Errorf("the source %s was read by version %d of the pipeline, and this worker has version %d", c.Source, c.Revision, w.revision.Version)
	}
	if w.routers[c.Source] == nil {
		w.routers[c.Source] = newRouter(source)
	}
	return w.routers[c.Source], nil
}

func (w *rawWriter) takeLines(r *router, c *feed.Lines) {
	m := event.Message{Stream: c.File, Offset: c.Before, Arrival: [2]uint64{c.Run, c.Arrival}, Time: time.UnixMilli(c.Millis)}
	if c.TooLong {
		m.Offset++
		to, _ := r.find(c.File, new(event.Event))
		w.reject(r, to, &m, fmt.Errorf("the line is longer than %d MiB, so it is left in its file", maxLineBytes>>20))
	}
	arrival := c.Arrival
	for line := range bytes.Lines(c.Data) {
		m.Offset, m.Arrival, m.Key, arrival = m.Offset+1, [2]uint64{c.Run, arrival}, nil, arrival+uint64(len(line))
		if m.Value = bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), byteOrderMark); len(bytes.TrimSpace(m.Value)) > 0 {
			w.take(r, &m)
		}
	}
}

func (w *rawWriter) take(r *router, m *event.Message) {
	to, at, err := r.route(m)
	if unlisted := !to.listed && to != r.nowhere; unlisted && r.Unlisted == "skip" {
		w.skipped.Add(1)
		return
	} else if unlisted && !w.warned[to] && len(w.warned) < maxRoutes {
		w.warned[to] = true
		w.task.Warn("a table is not listed, so its messages go no further than raw", "source", to.Source, "table", to.Table)
	}
	if err == nil {
		err = r.redact(m, to.exclude)
	}
	if err != nil {
		w.reject(r, to, m, err)
		return
	}
	isJSON := r.checksJSON && len(m.Value) > 1 && m.Value[0] == '{' && m.Value[len(m.Value)-1] == '}'
	b := w.batch(batchKey{to: to, start: lake.Floor(at, to.interval).Unix()})
	if size := len(b.lines); size+2*len(m.Value) > cap(b.lines) { // append alone would copy it five times over
		b.lines = slices.Grow(b.lines, min(size, stripeBytes/4))
	}
	w.add(b, lake.AppendLine(b.lines, m, isJSON))
	w.stored.Add(1)
}

func (w *rawWriter) batch(key batchKey) *batch {
	b := w.batches[key]
	if b == nil {
		b = &batch{lines: w.spare[:0], witness: w.held[len(w.held)-1]}
		w.batches[key], w.spare = b, nil
	}
	return b
}

func (w *rawWriter) add(b *batch, lines []byte) {
	w.size, b.lines = w.size+len(lines)-len(b.lines), lines
}
