package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// Letters share one write to disk until there are this many bytes of them, or the first is this old.
	letterBatchBytes = 1 << 20
	letterLinger     = 50 * time.Millisecond
	// queuePoll is how often a source looks for letters to replay.
	queuePoll = 500 * time.Millisecond
)

// keepsLetters reports whether the task has any place for letters.
func keepsLetters(host driver.Host) bool { return host.Component().Config.DeadLetterDir != "" }

// letterPlace names the place of the task's letters, for messages.
func letterPlace(host driver.Host) string {
	files, _ := deadletter.Open(host.Component().Config.DeadLetterDir, host.Plan().Name) // the builder has checked the name
	return files.Path(host.Component().Name)
}

// publishLetters stores the letters that one task staged for one checkpoint. It is called after the commit, on its
// own goroutine, and again after any restart or rollback, perhaps by another task or node, perhaps long after: a batch
// that was ever stored is not stored again, even if its letters have since been replayed or discarded.
// An error is an outage unless it is permanent.
func publishLetters(_ context.Context, host driver.Host, batch Staged) error {
	component := host.Component()
	files, err := deadletter.Open(component.Config.DeadLetterDir, host.Plan().Name)
	if err != nil {
		return Permanent(err)
	}
	return files.Publish(component.Name, batch.Data, component.Config.MaxDeadLetterBytes)
}

// letterKeeper is a source task's use of the dead-letter store.
type letterKeeper[T any] struct {
	enabled bool
	// pending says that there may be letters to store or to replay.
	pending atomic.Bool
	queued  atomic.Bool
	task    *Task
	files   deadletter.Store
	codec   *serialization.Codec[T]
	stopped chan struct{}

	unstored []deadletter.Letter
	ids      []uint64
	bytes    int
	since    time.Time

	// claim is the file whose letters are being emitted, and claims are all that have unsettled ones.
	claim  *openClaim
	claims map[*openClaim]bool
}

type openClaim struct {
	*deadletter.Claim
	next, settled int
	// keep says that a letter could be neither processed nor stored again.
	keep bool
}

// replayedLetter is where a record came from, if not from the source.
type replayedLetter struct {
	claim    *openClaim
	position string
}

func (k *letterKeeper[T]) open(task *Task) {
	dir := task.Config().DeadLetterDir
	if k.task, k.enabled = task, dir != ""; !k.enabled {
		return
	}
	// The builder has checked both the name and the type.
	k.files, _ = deadletter.Open(dir, task.Topology())
	k.codec, _ = serialization.For[T]()
	k.claims, k.stopped = map[*openClaim]bool{}, make(chan struct{})
	k.queued.Store(true)
	k.pending.Store(true)
	go k.watchQueue()
}

func (k *letterKeeper[T]) watchQueue() {
	defer close(k.stopped)
	var attendance io.Closer
	for tick := time.Tick(queuePoll); ; {
		if attendance == nil {
			attendance, _ = k.files.Attend()
		}
		select {
		case <-tick:
			if len(k.files.Queued(k.task.Component())) > 0 {
				k.queued.Store(true)
				k.pending.Store(true)
				k.task.Wake()
			}
		case <-k.task.ctx.Done():
			if attendance != nil {
				_ = attendance.Close()
			}
			return
		}
	}
}

func (k *letterKeeper[T]) close() {
	if k.enabled {
		<-k.stopped
	}
	for c := range k.claims {
		_ = c.Release() // it was only read
	}
}

// add reports whether the batch is full.
func (k *letterKeeper[T]) add(id uint64, d DeadLetter[T], route Route) bool {
	l := deadletter.Letter{
		Time: time.Now().UTC(), Spout: k.task.Component(), Position: d.Position, Stream: route.Stream, Task: route.Task,
		Cause: string(d.Failure.Cause), Component: d.Failure.Component, Error: d.Failure.Text, Tries: d.Tries, Raw: d.Raw,
	}
	if d.Failure.Cause != CauseMalformed {
		k.setRecord(&l, d.Record)
	} else if !utf8.ValidString(d.Raw) {
		l.RawBytes = []byte(d.Raw)
	}
	if len(k.ids) == 0 {
		k.since = time.Now()
	}
	k.unstored, k.ids = append(k.unstored, l), append(k.ids, id)
	k.bytes += len(l.Record) + len(l.Wire) + len(l.Raw) + len(l.Error) + len(l.Position)
	k.pending.Store(true)
	return k.bytes >= letterBatchBytes
}

// setRecord prefers JSON alone, which people can read and mend.
func (k *letterKeeper[T]) setRecord(l *deadletter.Letter, record T) {
	var back T
	l.Record, _ = json.Marshal(record)
	if json.Unmarshal(l.Record, &back) == nil && reflect.DeepEqual(back, record) {
		return
	}
	if l.Wire, _ = k.codec.Append(nil, &record); !l.Replayable() {
		l.Raw = fmt.Sprintf("%+v", record)
	} else if decoded := new(T); len(l.Wire) > 0 && k.codec.Decode(l.Wire, decoded, nil) == nil {
		l.Record, _ = json.Marshal(*decoded) // so that only an edit makes the two differ
	}
}

// mended reports whether the JSON of a letter no longer says what its wire form does.
func mended[T any](text json.RawMessage, fromWire T) bool {
	var was, is T
	original, _ := json.Marshal(fromWire)
	if len(text) == 0 || json.Unmarshal(original, &was) != nil {
		return false
	}
	return json.Unmarshal(text, &is) != nil || !reflect.DeepEqual(was, is)
}

func (k *letterKeeper[T]) recordOf(l *deadletter.Letter) (record T, err error) {
	if len(l.Wire) > 0 {
		err = k.codec.Decode(l.Wire, &record, nil)
	}
	if len(l.Wire) == 0 || err == nil && mended(l.Record, record) {
		record = *new(T)
		err = json.Unmarshal(l.Record, &record)
	}
	if err != nil {
		err = fmt.Errorf("its dead letter cannot be read as a record: %w", err)
	}
	return record, err
}

func (k *letterKeeper[T]) overdue(now time.Time) bool {
	return len(k.ids) > 0 && now.Sub(k.since) >= letterLinger
}

// store writes the batch, and returns the ids of its records.
func (k *letterKeeper[T]) store() (ids []uint64, path string, err error) {
	letters, ids := k.take()
	if len(ids) == 0 {
		return nil, "", nil
	}
	spout := k.task.Component()
	return ids, k.files.Path(spout), k.files.Add(spout, letters, k.task.Config().MaxDeadLetterBytes)
}

func (k *letterKeeper[T]) take() (letters []deadletter.Letter, ids []uint64) {
	letters, ids = k.unstored, k.ids
	k.unstored, k.ids, k.bytes = nil, nil, 0
	return letters, ids
}

func (k *letterKeeper[T]) replaying() bool { return k.claim != nil }

// nextReplay returns the next queued letter, if there is one.
func (k *letterKeeper[T]) nextReplay() (*deadletter.Letter, *replayedLetter) {
	for k.claim == nil || k.claim.next == len(k.claim.Letters) {
		k.pending.Store(len(k.ids) > 0) // ahead of the look at queued, so that the watcher's news is not lost
		if k.claim = nil; !k.queued.Swap(false) {
			return nil, nil
		}
		claim, err := k.files.Claim(k.task.Component())
		if err != nil {
			k.task.Warn("dead letters that wait for replay cannot be read", "error", err)
		}
		if claim != nil {
			k.queued.Store(true)
			k.pending.Store(true)
			k.claim = &openClaim{Claim: claim}
			k.claims[k.claim] = true
			k.finishIfSettled(k.claim)
		}
	}
	l := &k.claim.Letters[k.claim.next]
	k.claim.next++
	return l, &replayedLetter{k.claim, l.Position}
}

// settle notes that a replayed letter needs its file no more, or if it is not safe, that it does.
func (k *letterKeeper[T]) settle(replay *replayedLetter, safe bool) {
	replay.claim.settled++
	replay.claim.keep = replay.claim.keep || !safe
	k.finishIfSettled(replay.claim)
}

// A file that must be kept stays claimed until the task ends, or it would be replayed without end.
func (k *letterKeeper[T]) finishIfSettled(c *openClaim) {
	if c.settled < len(c.Letters) || c.keep {
		return
	}
	if err := c.Done(); err != nil {
		k.task.Warn("replayed dead letters cannot be deleted, and will be replayed by the next run", "error", err)
		return
	}
	delete(k.claims, c)
}

// takeBefore is take for the letters whose ids are below a bound.
func (k *letterKeeper[T]) takeBefore(bound uint64) (before []deadletter.Letter) {
	letters, ids := k.take()
	for i, id := range ids {
		if id < bound {
			before = append(before, letters[i])
		} else {
			k.unstored, k.ids = append(k.unstored, letters[i]), append(k.ids, id)
		}
	}
	return before
}
