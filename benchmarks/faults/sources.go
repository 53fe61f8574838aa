package main

import (
	"fmt"
	"os"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

const (
	// Records come in bursts, as a broker's do. One at a time, six workers would spend two cores on tiny messages.
	burstEvery = 50 * time.Millisecond
	noteEvery  = 20 * time.Millisecond
)

// clockwork reads one partition, as far as the clock has come.
type clockwork struct {
	load
	task *topology.Task
	next int64
}

func (c *clockwork) Read() (record, int64, error) {
	if end := switches.end.Load(); end != nil && c.next >= *end {
		return record{}, 0, topology.ErrFinished
	}
	if burst := time.Now().Truncate(burstEvery); c.next >= c.dueBy(burst) {
		c.task.WakeAfter(time.Until(burst.Add(burstEvery)))
		return record{}, 0, topology.ErrIdle
	}
	c.next++
	return record{c.task.Index(), c.next - 1, c.next * 7919 % keys}, c.next - 1, nil
}

// ackedSource keeps in a file how far all of its records are acked, as a Kafka group does.
type ackedSource struct {
	clockwork
	notes   *os.File
	notedAt time.Time
	low     int64
	acked   map[int64]bool
}

func (s *ackedSource) Open(task *topology.Task) (err error) {
	path := s.path(ackedPrefix, task.Index())
	s.low, _ = lastNumber(path)
	s.task, s.next, s.acked = task, s.low, map[int64]bool{}
	s.notes, err = appendTo(path)
	return err
}

func (s *ackedSource) Ack(offset int64) {
	for s.acked[offset] = true; s.acked[s.low]; s.low++ {
		delete(s.acked, s.low)
	}
	if time.Since(s.notedAt) >= noteEvery {
		s.notedAt = time.Now()
		fmt.Fprintln(s.notes, s.low)
	}
}

func (s *ackedSource) Close() error { return s.notes.Close() }

// rewindingSource keeps its position in the checkpoints.
type rewindingSource struct {
	clockwork
	position state.PerTask[record]
}

func (s *rewindingSource) State() state.Parts { return state.Parts{"position": &s.position} }

func (s *rewindingSource) Open(task *topology.Task) error {
	s.task = task
	for _, stored := range s.position.Restored() {
		if stored.Partition == task.Index() {
			s.next = stored.Offset
		}
	}
	return nil
}

// Read panics once when the bolts' panics begin. Theirs are retried in place, while this one causes a rollback.
func (s *rewindingSource) Read() (record, int64, error) {
	isDue := switches.sourcePanicDue.Swap(false)
	if isDue {
		panic(errAskedFor)
	}
	return s.clockwork.Read()
}

func (s *rewindingSource) Snapshot() error {
	next := s.next
	if s.Planted {
		next = max(next-1, 0)
	}
	s.position.Set(record{Partition: s.task.Index(), Offset: next})
	return nil
}
