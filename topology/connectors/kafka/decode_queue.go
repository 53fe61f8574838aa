package kafka

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
)

const (
	// A job ends at maxJobRecords, or with the record that reaches maxJobBytes.
	maxJobRecords = 512
	maxJobBytes   = 128 << 10
	// maxJobs bounds the jobs of one task, and so the cores that it uses and the records that it decodes ahead.
	maxJobs = 8
)

// decodeFunc converts a record. It is used by one goroutine at a time.
type decodeFunc[T any] func(ctx context.Context, r *kgo.Record, from *claim) (T, error)

// decoding says how a spout converts records.
type decoding[T any] struct {
	newDecoder func(*topology.Task) decodeFunc[T]
	// isCheap is set if decoding only copies bytes, and so is done on the task's goroutine.
	isCheap bool
}

// decodeJob is a piece of a batch that one goroutine decodes.
type decodeJob[T any] struct {
	recordBatch
	decode decodeFunc[T]
	// done hands results from the job's goroutine to the task's.
	done atomic.Bool
	// results has an entry for each record, up to the first that met an outage.
	results []decoded[T]
	// taken counts the results that the task has used.
	taken int
}

// decoded is a record's value, or the error that makes it a dead letter.
type decoded[T any] struct {
	value T
	err   error
}

// decodeQueue decodes fetched records ahead of the task, on several goroutines, and keeps them in order. The task thus
// never waits for a codec, which may be calling a schema registry. Only the task's goroutine uses the queue.
type decodeQueue[T any] struct {
	decoding[T]
	task   *topology.Task
	polled pollQueue
	// unassigned is the part of the latest poll that is in no job yet.
	unassigned []recordBatch
	jobs       []*decodeJob[T]
	// spare has finished jobs, whose decoders and buffers are used again.
	spare   []*decodeJob[T]
	running sync.WaitGroup
}

func (q *decodeQueue[T]) open(task *topology.Task, polled pollQueue) {
	q.task, q.polled = task, polled
	capacity := 1
	if !q.isCheap {
		capacity = min(2*runtime.GOMAXPROCS(0), maxJobs)
	}
	q.jobs = make([]*decodeJob[T], 0, capacity)
}

// head starts as many jobs as there is room for, and returns the oldest one, or nil.
func (q *decodeQueue[T]) head() *decodeJob[T] {
	for len(q.jobs) < cap(q.jobs) {
		if len(q.unassigned) == 0 {
			q.unassigned = q.polled.take()
		}
		if len(q.unassigned) == 0 {
			break
		}
		q.start(q.cutPiece())
	}
	if len(q.jobs) == 0 {
		return nil
	}
	return q.jobs[0]
}

// pop removes the oldest job, which may still be running if its claim has been released.
func (q *decodeQueue[T]) pop() {
	job := q.jobs[0]
	q.jobs = slices.Delete(q.jobs, 0, 1)
	if job.done.Load() {
		clear(job.results)
		*job = decodeJob[T]{decode: job.decode, results: job.results[:0]}
		q.spare = append(q.spare, job)
	}
}

// cutPiece takes the records for one job from q.unassigned.
func (q *decodeQueue[T]) cutPiece() recordBatch {
	piece := q.unassigned[0]
	count := 0
	for size := 0; count < min(len(piece.records), maxJobRecords) && size < maxJobBytes; count++ {
		size += len(piece.records[count].Key) + len(piece.records[count].Value)
	}
	if count == len(piece.records) {
		q.unassigned[0] = recordBatch{}
		q.unassigned = q.unassigned[1:]
		return piece
	}
	q.unassigned[0].records = piece.records[count:]
	piece.records = piece.records[:count]
	piece.upTo = piece.records[count-1].Offset + 1
	return piece
}

func (q *decodeQueue[T]) start(piece recordBatch) {
	var job *decodeJob[T]
	if last := len(q.spare) - 1; last >= 0 {
		job, q.spare = q.spare[last], q.spare[:last]
	} else {
		job = &decodeJob[T]{decode: q.newDecoder(q.task)}
	}
	job.recordBatch = piece
	q.jobs = append(q.jobs, job)

	// An outage ends the job early. It is reported and retried once the task has reached that record.
	decode := func(ctx context.Context) { _ = job.decodeRemaining(ctx) }
	if q.isCheap {
		decode(q.task.Context())
		job.done.Store(true)
	} else {
		q.inBackground(job, decode)
	}
}

// resume continues a job that has met an outage, and retries with backoff for as long as that lasts.
func (q *decodeQueue[T]) resume(job *decodeJob[T]) {
	job.done.Store(false)
	q.inBackground(job, func(ctx context.Context) {
		if q.task.Retry(ctx, func() error { return job.decodeRemaining(ctx) }) != nil {
			<-ctx.Done() // The task is ending, and must not resume the job again meanwhile.
		}
	})
}

func (q *decodeQueue[T]) inBackground(job *decodeJob[T], work func(context.Context)) {
	q.running.Go(func() {
		work(q.task.Context())
		job.done.Store(true)
		q.task.Wake()
	})
}

// decodeRemaining decodes the records that have no result yet. It fails in an outage, or if ctx ends.
func (j *decodeJob[T]) decodeRemaining(ctx context.Context) error {
	for _, r := range j.records[len(j.results):] {
		if j.claim.released.Load() {
			return nil
		}
		var result decoded[T]
		if j.claim.emits(r) {
			result.value, result.err = j.decodeOne(ctx, r)
		}
		switch {
		case result.err == nil:
		case ctx.Err() != nil:
			return ctx.Err() // The codec was interrupted, which is not the record's fault.
		case topology.IsOutage(result.err):
			return fmt.Errorf("decoding %v@%d: %w", j.claim.partition, r.Offset, result.err)
		default:
			result.err = malformed(r.Value, result.err)
		}
		j.results = append(j.results, result)
	}
	return nil
}

func (j *decodeJob[T]) decodeOne(ctx context.Context, r *kgo.Record) (_ T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the codec panicked: %v", cause)
		}
	}()
	return j.decode(ctx, r, j.claim)
}
