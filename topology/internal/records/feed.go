package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// A batch ends at batchRecords records, after a block of lines, and before each read of the input. The producer
	// waits once batchesAhead batches are queued, which also bounds the goroutines that parse them.
	batchRecords = 512
	batchesAhead = 8
	// maxListedErrors bounds the errors that [Feed.Err] lists. The others are only counted.
	maxListedErrors = 10
)

// Feed carries records from a goroutine that may block to a source that must not.
type Feed struct {
	ctx  context.Context
	wake func()
	// full carries batches to the source, and spare returns their memory to the producer.
	full, spare chan *batch

	// Convert, if set, may change each record before the source gets it. Only the producer may set it.
	Convert func(*Record)

	// These belong to the producer.
	filling    *batch
	discarding bool
	// fields and projection are the options with which lines are to be parsed.
	fields     []string
	projection *tuple.Projection

	// These belong to the source, which has returned the first taken records of current.
	current *batch
	taken   int
	// lineRecord is the last record that was made from a parsed line.
	lineRecord Record
	// upcoming, unless nil, is the next batch, which may still be being parsed.
	upcoming *batch

	detector liveDetector

	// mu guards errs and unlisted.
	mu       sync.Mutex
	errs     []error
	unlisted int
}

// StartFeed runs produce in a goroutine of its own. Once ctx ends, the feed drops its records and its readers fail.
func StartFeed(ctx context.Context, wake func(), produce func(*Feed)) *Feed {
	f := &Feed{
		ctx:     ctx,
		wake:    wake,
		full:    make(chan *batch, batchesAhead),
		spare:   make(chan *batch, batchesAhead+3),
		filling: new(batch),
		current: new(batch),
	}
	go func() {
		produce(f)
		f.Flush()
		close(f.full)
		wake()
	}()
	return f
}

// Decode decodes one input into the feed. Only the producer may call it.
func (f *Feed) Decode(r io.Reader, input *Input, o Options) error {
	defer f.Flush()
	f.fields, f.projection = o.Fields, o.Projection
	if len(o.Fields) > 0 { // the tuples are then whole, since only these fields are taken from the partial ones
		f.projection = tuple.NewProjection(o.Fields)
	}
	o.emitUnparsed = f.addUnparsed
	return Decode(flushingReader{f, r}, input, o, f.add)
}

// flushingReader flushes the feed before each read, so that no record waits while the read blocks.
type flushingReader struct {
	feed *Feed
	r    io.Reader
}

func (r flushingReader) Read(p []byte) (int, error) {
	r.feed.Flush()
	if err := r.feed.ctx.Err(); err != nil {
		return 0, err
	}
	r.feed.detector.beginRead()
	defer r.feed.detector.endRead()
	return r.r.Read(p)
}

// Discard drops the records that are decoded while do runs. Only the producer may call it.
func (f *Feed) Discard(do func()) {
	f.discarding = true
	do()
	f.discarding = false
}

func (f *Feed) add(r Record) {
	if f.discarding && r.then == nil {
		return
	}
	f.filling.records = append(f.filling.records, r)
	f.flushIfFull()
}

// addUnparsed starts a goroutine that parses the lines, if they are many and need no conversion.
func (f *Feed) addUnparsed(lines lineBlock) {
	if f.discarding {
		return
	}
	b := f.filling
	b.setLines(lines, f.fields, f.projection)
	if lines.count < minParallelLines || f.Convert != nil {
		b.parse()
		var r Record
		for i := range b.parsed {
			b.lineRecord(&r, i)
			b.records = append(b.records, r)
		}
		b.dropLines()
		f.flushIfFull()
		return
	}

	b.isParsing.Store(true)
	go func() {
		b.parse()
		b.isParsing.Store(false)
		f.wake()
	}()
	lines.input.Flushed = lines.end()
	f.send()
}

func (f *Feed) flushIfFull() {
	if len(f.filling.records) >= batchRecords {
		f.Flush()
	}
}

// Then makes [Feed.Next] call do once it has returned the records so far. Only the producer may call it.
func (f *Feed) Then(do func()) { f.add(Record{then: do}) }

// Flush passes the records so far to the source, and waits while the source is behind. Only the producer may call it.
func (f *Feed) Flush() {
	b := f.filling
	if len(b.records) == 0 {
		return
	}
	for i := len(b.records) - 1; i >= 0; i-- { // all records are of one input, since each read begins with a flush
		if last := &b.records[i]; last.then == nil {
			last.Position.Input.Flushed = last.End
			break
		}
	}
	for i := 0; f.Convert != nil && i < len(b.records); i++ {
		if b.records[i].then == nil {
			f.Convert(&b.records[i])
		}
	}
	f.send()
}

// send queues the batch that is being filled, and begins another.
func (f *Feed) send() {
	b := f.filling
	select {
	case f.full <- b:
		if !b.isParsing.Load() { // or else its goroutine has yet to wake the source
			f.wake()
		}
	case <-f.ctx.Done():
	}
	select {
	case f.filling = <-f.spare:
	default:
		f.filling = new(batch)
	}
}

// AddError records that an input could not be read to its end.
func (f *Feed) AddError(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.errs) < maxListedErrors {
		f.errs = append(f.errs, err)
	} else {
		f.unlisted++
	}
}

// Err returns the errors that were added. A source returns them from Close, which fails the run without dropping the
// records that are in flight.
func (f *Feed) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unlisted > 0 {
		return fmt.Errorf("%w\nand %d more files could not be read", errors.Join(f.errs...), f.unlisted)
	}
	return errors.Join(f.errs...)
}

// Next returns a record, which is valid until the next call, or topology.ErrIdle or topology.ErrFinished. It never
// blocks.
func (f *Feed) Next() (*Record, error) {
	for {
		var r *Record
		switch b := f.current; {
		case f.taken < len(b.records):
			r = &b.records[f.taken]
		case f.taken < len(b.records)+len(b.parsed):
			r = &f.lineRecord
			b.lineRecord(r, f.taken-len(b.records))
		default:
			if err := f.nextBatch(); err != nil {
				return nil, err
			}
			continue
		}
		f.taken++
		if r.then == nil {
			r.Position.Input.Emitted = r.End
			return r, nil
		}
		r.then()
	}
}

func (f *Feed) nextBatch() error {
	if f.upcoming == nil {
		select {
		case b, open := <-f.full:
			if !open {
				return topology.ErrFinished
			}
			f.upcoming = b
		default:
			f.detector.update()
			return topology.ErrIdle
		}
	}
	if f.upcoming.isParsing.Load() {
		return topology.ErrIdle
	}
	f.current.reset()
	select {
	case f.spare <- f.current:
	default:
	}
	f.current, f.taken = f.upcoming, 0
	f.upcoming = nil
	return nil
}

// Skip drops a record. It is for [Feed.Convert].
func (r *Record) Skip() { r.then = func() {} }

// Result returns the record as a source's Read does.
func (r *Record) Result() (tuple.Tuple, Position, error) {
	if r.Malformed != nil {
		return nil, r.Position, topology.Malformed(r.Malformed.Raw, r.Malformed.Err)
	}
	return r.Tuple, r.Position, nil
}
