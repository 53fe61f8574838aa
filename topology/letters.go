package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// Letters share one write until there are this many bytes of them, or the first is this old.
	letterBatchBytes = 1 << 20
	letterLinger     = 50 * time.Millisecond
)

// keepsLetters reports whether the task has any place for letters.
func keepsLetters(host driver.Host) bool {
	return host.Plan().DeadLetters != nil || host.Component().Config.DeadLetterDir != ""
}

// letterFiles returns the topology's folder of letters on this machine, if it has one.
func letterFiles(host driver.Host) (files deadletter.Store, ok bool) {
	dir := host.Component().Config.DeadLetterDir
	files, err := deadletter.Open(dir, host.Plan().Name)
	return files, dir != "" && err == nil
}

// letterPlace names the place of the task's letters, for messages.
func letterPlace(host driver.Host) string {
	if archive := host.Plan().DeadLetters; archive != nil {
		return archive.String()
	}
	files, _ := letterFiles(host)
	return files.Path(host.Component().Name)
}

// publishLetters stores the letters that one task staged for one checkpoint. It is called after the commit, on its
// own goroutine, and again after any restart or rollback, perhaps by another task or node, perhaps long after: a batch
// that was ever stored is not stored again, even if its letters have since been replayed or discarded.
// A batch is known by the random ids of its letters, so it does not matter if a checkpoint's number is used again.
// An error is an outage unless it is permanent.
func publishLetters(ctx context.Context, host driver.Host, batch Staged) error {
	component, archive := host.Component(), host.Plan().DeadLetters
	files, hasFiles := letterFiles(host)
	if archive == nil {
		return files.Publish(component.Name, batch.Data, component.Config.MaxDeadLetterBytes)
	}
	if hasFiles && files.Published(batch.Data) { // by a run from before the topology had a shared place
		return nil
	}
	if place := archive.Place(); hasFiles && place.URL != "" {
		if err := files.NotePlace(place); err != nil {
			host.Warn("the place of the dead letters cannot be noted, so gale dead-letters must be told it", "error", err)
		}
	}
	err := archive.Publish(ctx, component.Name, batch.Data, component.Config.MaxDeadLetterBytes)
	if deadletter.IsMistake(err) {
		return Permanent(err)
	}
	return err
}

// letterKeeper is a source task's use of the dead-letter store.
type letterKeeper[T any] struct {
	letterQueue
	enabled bool
	codec   *serialization.Codec[T]
	// writer is nil until a task without checkpoints has a letter for an archive.
	writer *letterWriter

	unstored []deadletter.Letter
	ids      []uint64
	bytes    int
	since    time.Time
}

func (k *letterKeeper[T]) open(task *Task) {
	k.task, k.enabled = task, keepsLetters(task.host)
	if k.enabled {
		k.codec, _ = serialization.For[T]() // the builder has checked the type
		k.startWatching()
	}
}

func (k *letterKeeper[T]) close() {
	if k.writer != nil {
		<-k.writer.stopped
	}
	if k.enabled {
		k.stopWatching()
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

// store begins to write the batch, and returns the outcomes of the writes that have ended.
// A file is written at once, and an archive on another goroutine, so that its outage does not stop the source.
func (k *letterKeeper[T]) store() []letterOutcome {
	letters, ids := k.take()
	if len(ids) > 0 && k.archive == nil {
		err := k.files.Add(k.task.Component(), letters, k.task.Config().MaxDeadLetterBytes)
		k.task.letterSpace.afterWrite()
		return []letterOutcome{{ids, err}}
	}
	if len(ids) > 0 {
		lines, err := deadletter.Encode(letters)
		if err != nil {
			return []letterOutcome{{ids, err}}
		}
		if k.writer == nil {
			k.writer = startLetterWriter(k.task)
		}
		k.writer.add(ids, lines)
	}
	return k.writer.outcomes()
}

// storing reports whether there are letters whose records must not be taken for settled yet.
func (k *letterKeeper[T]) storing() bool { return len(k.ids) > 0 || k.writer.unsettledBytes() > 0 }

func (k *letterKeeper[T]) take() (letters []deadletter.Letter, ids []uint64) {
	letters, ids = k.unstored, k.ids
	k.unstored, k.ids, k.bytes = nil, nil, 0
	return letters, ids
}

// nextReplay returns the next queued letter, if there is one.
func (k *letterKeeper[T]) nextReplay() (*deadletter.Letter, *replayedLetter) {
	k.pending.Store(k.storing()) // ahead of the look at the queue, so that the watcher's news is not lost
	letter, replay := k.nextQueued()
	if replay != nil {
		k.pending.Store(true)
	}
	return letter, replay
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
