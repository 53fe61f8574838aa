package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

func exactlyOnce(dir string) []config.Option {
	return []config.Option{
		config.Guarantee(config.ExactlyOnce), config.StateURL(dir), config.CheckpointEvery(20 * time.Millisecond),
		config.MaxRetryBackoff(50 * time.Millisecond), config.MaxRestartBackoff(50 * time.Millisecond),
		config.MaxOpenTries(1000),
	}
}

// rewinding is a source that reads a list, and keeps its position in checkpoints.
type rewinding struct {
	tuples   []tuple.Tuple
	read     int
	position state.PerTask[int]
}

func (r *rewinding) State() state.Parts { return state.Parts{"position": &r.position} }
func (r *rewinding) Snapshot() error    { r.position.Set(r.read); return nil }

func (r *rewinding) Open(*topology.Task) error {
	r.read = slices.Max(append(r.position.Restored(), 0))
	return nil
}

func (r *rewinding) Read() (tuple.Tuple, int, error) {
	if r.read == len(r.tuples) {
		return nil, 0, topology.ErrFinished
	}
	r.read++
	return r.tuples[r.read-1], r.read, nil
}

func (r *run) sortedValues() (values []string) {
	for _, t := range r.tuples.all() {
		values = append(values, tuple.Text(t.Get("value")))
	}
	return slices.Sorted(slices.Values(values))
}

// resume runs a spout on a state folder until it has read count records.
func resume(t *testing.T, options kafka.SpoutOptions, dir string, tasks, count int, meanwhile func()) *run {
	t.Helper()
	r := &run{}
	check(t, r.start(t, func(b *topology.Builder) {
		r.reading(options, exactlyOnce(dir)...)(b)
		b.Resize("in", tasks, tasks)
	}))
	meanwhile()
	r.awaitTuples(t, count)
	r.Drain()
	check(t, r.Wait())
	return r
}

func (r *rig) addPartition() {
	check(r.t, must(r.admin.CreatePartitions(r.t.Context(), 1, r.topic)).Error())
	r.client = r.newClient()
}

func TestTheCheckpointOverridesTheGroupAndTheStart(t *testing.T) {
	t.Parallel()
	r, dir := newRig(t, 2), t.TempDir()
	options := r.spout()
	options.Start, options.RefreshEvery = "latest", 250*time.Millisecond
	r.fill(0, 10, 2)
	r.fill(1, 20, 2)
	r.commit(0, 1)
	equal(t, resume(t, options, dir, 2, 1, func() {}).sortedValues(), "[11]")
	r.awaitCommitted(2, 2)

	r.fill(1, 22, 1) // nothing was read from this one
	r.addPartition()
	r.fill(2, 30, 1)
	options.Group += "-other"
	equal(t, resume(t, options, dir, 5, 3, func() {
		r.addPartition()
		r.fill(3, 40, 1)
	}).sortedValues(), "[22 30 40]")

	options.Group = r.topic
	r.commit(0, 0)
	r.fill(0, 12, 1)
	equal(t, resume(t, options, dir, 1, 1, func() {}).sortedValues(), "[12]")
	r.awaitCommitted(3, 3, 1, 1)
}

func TestACheckpointCommitsTheGroupUpToARecordThatIsLeftOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.fill(0, 0, 300)
	r.fill(1, 1000, 300)
	options := r.spout()
	options.Until = "end"
	failOne := func(t tuple.Tuple, _ *topology.Emitter[tuple.Tuple]) error {
		if tuple.Text(t.Get("value")) == "1200" {
			return topology.Permanent(errors.New("never"))
		}
		return nil
	}
	expect(t, new(run).finish(t, func(b *topology.Builder) {
		b.Configure(exactlyOnce("")...) // Without a state folder, there is none for dead letters either.
		topology.AddFunc(b, "check", failOne, kafka.AddSpout(b, "in", options).Shuffle())
	}), "is left out")
	r.awaitCommitted(300, 200)
}

func TestOffsetsThatRetentionRemovedAreReported(t *testing.T) {
	t.Parallel()
	r, dir := newRig(t, 1), t.TempDir()
	r.fill(0, 0, 1)
	resume(t, r.spout(), dir, 1, 1, func() {})
	r.fill(0, 1, 4)
	var below kadm.Offsets
	below.AddOffset(r.topic, 0, 4, -1)
	check(t, must(r.admin.DeleteRecords(t.Context(), below)).Error())

	must(r.admin.DeleteGroup(t.Context(), r.topic))

	failed := &run{}
	expect(t, failed.finish(t, failed.reading(r.spout(), exactlyOnce(dir)...)), "3 offsets were deleted")
	run := resume(t, r.lenientSpout(), dir, 1, 1, func() {})
	equal(t, run.sortedValues(), "[4]")
	expect(t, run.logs.all(), "3 offsets were deleted")
}

func TestExactlyOnceRefusesUncommittedReads(t *testing.T) {
	t.Parallel()
	options, r := newRig(t, 1).spout(), &run{}
	options.Isolation = "read_uncommitted"
	expect(t, r.finish(t, r.reading(options, exactlyOnce(t.TempDir())...)), "must be read_committed")
}

// lateCounter counts the tuples that arrive behind the watermark, and records the latest watermark.
type lateCounter struct{ seen, late, reached *atomic.Int64 }

func timeOf(t tuple.Tuple) time.Time { return t.Get("timestamp").(time.Time) }

func (j lateCounter) Execute(t tuple.Tuple, out *topology.Emitter[topology.None]) error {
	j.seen.Add(1)
	if timeOf(t).Before(out.Watermark()) {
		j.late.Add(1)
	}
	return nil
}

func (j lateCounter) Watermark(w time.Time, _ *topology.Emitter[topology.None]) error {
	j.reached.Store(w.Unix())
	return nil
}

func TestAPartitionWithABacklogHoldsTheWatermark(t *testing.T) {
	t.Parallel()
	const each = 3000
	r, first := newRig(t, 4), time.Now().Unix()-each
	for p := range int32(3) { // the fourth stays empty
		var records []*kgo.Record
		for n := range int64(each) {
			records = append(records, &kgo.Record{Partition: p, Timestamp: time.Unix(first+n, 0)})
		}
		r.produce(records...)
	}
	for _, settings := range [][]config.Option{exactlyOnce(t.TempDir()), nil} {
		j, options := lateCounter{new(atomic.Int64), new(atomic.Int64), new(atomic.Int64)}, r.spout()
		options.Group += fmt.Sprint(len(settings))
		check(t, new(run).start(t, func(b *topology.Builder) {
			b.Configure(settings...)
			in := kafka.AddSpout(b, "in", options).EventTime(topology.EventTime[tuple.Tuple]{Of: timeOf,
				Idle: time.Millisecond})
			topology.AddBolt(b, "counter", func() lateCounter { return j }, in.Shuffle())
		}))
		poll.Until(t, "the watermark reached the end", func() bool {
			return j.seen.Load() == 3*each && j.reached.Load() >= first+each-1
		})
		equal(t, j.late.Load(), "0")
	}
}
