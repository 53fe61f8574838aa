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
	// A chunk ends at this many records, and before each read of the input.
	chunkRecords = 512
	chunksAhead  = 4
	// mostFaults bounds those that a run's error lists. All are logged.
	mostFaults = 10
)

// Feed carries records from a goroutine that may block to a source that must not.
type Feed struct {
	ctx         context.Context
	wake        func()
	full, spare chan []Record

	// filling is the producer's. The source has current, of which it has taken some.
	filling, current []Record
	taken            int
	// discarding is the producer's.
	discarding bool

	pace pace

	mu       sync.Mutex
	faults   []error
	unlisted int
}

// StartFeed runs produce in a goroutine of its own. Once ctx ends, the feed drops its records and its readers fail.
func StartFeed(ctx context.Context, wake func(), produce func(*Feed)) *Feed {
	f := &Feed{ctx: ctx, wake: wake, full: make(chan []Record, chunksAhead), spare: make(chan []Record, chunksAhead+2)}
	go func() {
		produce(f)
		f.Flush()
		close(f.full)
		wake()
	}()
	return f
}

// Decode feeds the records of one input. It is for the producer.
func (f *Feed) Decode(r io.Reader, input *Input, o Options) error {
	defer f.Flush()
	return Decode(flushingReader{f, r}, input, o, f.add)
}

type flushingReader struct {
	feed *Feed
	r    io.Reader
}

func (r flushingReader) Read(p []byte) (int, error) {
	r.feed.Flush()
	if err := r.feed.ctx.Err(); err != nil {
		return 0, err
	}
	r.feed.pace.beginRead()
	defer r.feed.pace.endRead()
	return r.r.Read(p)
}

// Discard drops the records that are decoded while do runs. It is for the producer.
func (f *Feed) Discard(do func()) {
	f.discarding = true
	do()
	f.discarding = false
}

func (f *Feed) add(r Record) {
	if f.discarding && r.then == nil {
		return
	}
	if f.filling = append(f.filling, r); len(f.filling) == chunkRecords {
		f.Flush()
	}
}

// Then has [Feed.Next] call do, once it has returned the records so far. It is for the producer.
func (f *Feed) Then(do func()) { f.add(Record{then: do}) }

// Flush hands over the records so far, and waits while the source is behind. It is for the producer.
func (f *Feed) Flush() {
	if len(f.filling) == 0 {
		return
	}
	for i := len(f.filling) - 1; i >= 0; i-- { // all are of one input, since each read begins with a flush
		if last := &f.filling[i]; last.then == nil {
			last.Position.Input.Flushed = last.End
			break
		}
	}
	select {
	case f.full <- f.filling:
		f.wake()
	case <-f.ctx.Done():
	}
	select {
	case f.filling = <-f.spare:
	default:
		f.filling = nil
	}
}

// Fault notes that an input could not be read to its end.
func (f *Feed) Fault(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.faults) < mostFaults {
		f.faults = append(f.faults, err)
	} else {
		f.unlisted++
	}
}

// Err returns the faults. A source returns them from Close, which fails the run
// without cutting off the records that are on their way.
func (f *Feed) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unlisted > 0 {
		return fmt.Errorf("%w\nand %d more files could not be read", errors.Join(f.faults...), f.unlisted)
	}
	return errors.Join(f.faults...)
}

// Next returns a record, which is valid until the next call, or topology.ErrIdle or topology.ErrFinished. It never blocks.
func (f *Feed) Next() (*Record, error) {
	for {
		if f.taken == len(f.current) {
			if err := f.nextChunk(); err != nil {
				return nil, err
			}
		}
		r := &f.current[f.taken]
		if f.taken++; r.then == nil {
			r.Position.Input.Reached = r.End
			return r, nil
		}
		r.then()
	}
}

func (f *Feed) nextChunk() error {
	select {
	case chunk, open := <-f.full:
		if !open {
			return topology.ErrFinished
		}
		clear(f.current)
		select {
		case f.spare <- f.current[:0]:
		default:
		}
		f.current, f.taken = chunk, 0
		return nil
	default:
		f.pace.review()
		return topology.ErrIdle
	}
}

// Result returns the record as a source's Read does.
func (r *Record) Result() (tuple.Tuple, Position, error) {
	if r.Bad != nil {
		return nil, r.Position, topology.Malformed(r.Bad.Raw, r.Bad.Why)
	}
	return r.Tuple, r.Position, nil
}
