// Package updatetest checks that a sink writes each change of an updating stream once, under at-least-once.
package updatetest

import (
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// The stream counts each of its keys up to rounds.
const (
	keys    = 10
	rounds  = 100
	changes = keys * (2*rounds - 1)
)

// Count is a row of the stream.
type Count struct {
	K int64 `json:"k"`
	N int64 `json:"n"`
}

// Sink describes a sink that appends changes. It has either AddTuples or AddRows.
type Sink struct {
	AddTuples func(*topology.Builder, flux.Input)
	AddRows   func(*topology.Builder, topology.Input[change.Row[Count]])
	// Read returns what has been appended, as flat tuples or as a Kind and a Value.
	Read func() []tuple.Tuple
	// CannotRemember is set for a sink whose destination cannot tell what it has received.
	CannotRemember bool
}

// Run rolls the topology back after the sink has been given most changes, and later kills it as if that had happened
// before its receipts were stored. The changes in the sink must add up to the last row of each key.
func Run(t *testing.T, sink Sink) {
	folder, script := t.TempDir(), new(script)
	start := func() *actors.Running {
		settings := config.Defaults()
		settings.OTel.Disabled, settings.DeadLetterDir = true, t.TempDir()
		running, err := actors.Start("updates", func(b *topology.Builder) {
			b.Configure(config.StateURL(folder), config.CheckpointEvery(time.Hour), config.SinkBatchSize(300),
				config.RetryBackoff(time.Millisecond))
			script.define(b, sink)
		}, actors.WithConfig(settings), actors.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { kill(running) })
		return running
	}

	running := start()
	poll.Until(t, "the changes are written", func() bool { return script.isDone.Load() && len(sink.Read()) >= changes })
	if sink.CannotRemember {
		running.Drain()
		must(t, running.Wait())
	} else {
		kill(running)
		must(t, filepath.WalkDir(folder, func(path string, entry os.DirEntry, err error) error {
			if err == nil && filepath.Base(filepath.Dir(path)) == "published" {
				return os.Remove(path)
			}
			return err
		}))
	}
	script.ends.Store(true)
	must(t, start().Wait())
	checkFold(t, sink.Read())
}

func kill(running *actors.Running) {
	running.Kill()
	_ = running.Wait() // It only says that the run was killed.
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkFold(t *testing.T, written []tuple.Tuple) {
	t.Helper()
	sums := map[string]int64{}
	for _, c := range written {
		kind, k, n := c.Get(change.Field), c.Get("k"), c.Get("n")
		if kind == nil {
			kind, k, n = c.Get("Kind"), c.Get("Value.k"), c.Get("Value.n")
		}
		amount, err := strconv.ParseInt(tuple.Text(n), 10, 64)
		must(t, err)
		if kind == change.Retract.String() {
			amount = -amount
		}
		sums[tuple.Text(k)] += amount
	}
	isWrong := func(sum int64) bool { return sum != rounds }
	if len(written) != changes || len(sums) != keys || slices.ContainsFunc(slices.Collect(maps.Values(sums)), isWrong) {
		t.Errorf("%d changes add up to %v, want %d that add up to %d for each key", len(written), sums, changes, rounds)
	}
}

// script is what the instances of the source share.
type script struct {
	hasCrashed, isDone, ends atomic.Bool
}

func (s *script) define(b *topology.Builder, sink Sink) {
	if sink.AddRows != nil {
		same := func(r change.Row[Count]) change.Row[Count] { return r }
		in := topology.AddSource(b, "in", func() *source[change.Row[Count]] {
			return &source[change.Row[Count]]{script: s, convert: same}
		})
		in.DeclareUpdates(topology.Updates{Mode: topology.Retracting, Key: []string{"Value.K"}, Paired: true})
		sink.AddRows(b, in.Shuffle())
		return
	}
	flatten := func(r change.Row[Count]) tuple.Tuple {
		return change.Tuple(r.Kind, tuple.Of("k", r.Value.K, "n", r.Value.N))
	}
	in := topology.AddSource(b, "in", func() *source[tuple.Tuple] {
		return &source[tuple.Tuple]{script: s, convert: flatten}
	})
	change.Declare(in.Stream, topology.Updates{Mode: topology.Retracting, Key: []string{"k"}, Paired: true}, "k", "n")
	sink.AddTuples(b, in.Shuffle())
}

type source[T any] struct {
	*script
	convert func(change.Row[Count]) T
	task    *topology.Task
	saved   state.PerTask[int64]
	next    int64
	// pausedAt is when the source reached the place of its crash.
	pausedAt time.Time
}

func (s *source[T]) State() state.Parts { return state.Parts{"next": &s.saved} }

func (s *source[T]) Open(task *topology.Task) error {
	s.task = task
	for _, next := range s.saved.Restored() {
		s.next = next
	}
	return nil
}

func (s *source[T]) Snapshot() error {
	s.saved.Set(s.next)
	return nil
}

// crashDelay lets a sink that does not wait for the checkpoint write. No condition shows that one has not done so.
const crashDelay = 100 * time.Millisecond

func (s *source[T]) Read() (record T, id int64, _ error) {
	switch {
	case s.next == changes && s.ends.Load():
		return record, 0, topology.ErrFinished
	case s.next == changes:
		if !s.isDone.Swap(true) {
			s.task.RequestCheckpoint()
		}
		return record, 0, topology.ErrIdle
	case s.next == changes*3/4 && !s.hasCrashed.Load():
		if s.pausedAt.IsZero() {
			s.pausedAt = time.Now()
		}
		if time.Since(s.pausedAt) < crashDelay {
			s.task.WakeAfter(crashDelay)
			return record, 0, topology.ErrIdle
		}
		s.hasCrashed.Store(true)
		panic(errors.New("the source crashes once"))
	}
	s.next++
	return s.convert(changeAt(s.next - 1)), s.next, nil
}

// changeAt returns an insert for each key, and then pairs of a retraction and an update.
func changeAt(i int64) change.Row[Count] {
	if i < keys {
		return change.Row[Count]{Kind: change.Insert, Value: Count{K: i, N: 1}}
	}
	pair := (i - keys) / 2
	old := Count{K: pair % keys, N: 1 + pair/keys}
	if (i-keys)%2 == 0 {
		return change.Row[Count]{Kind: change.Retract, Value: old}
	}
	return change.Row[Count]{Kind: change.Update, Value: Count{K: old.K, N: old.N + 1}}
}

// Parse returns the JSON objects in a text with one on each line.
func Parse(t *testing.T, lines string) (parsed []tuple.Tuple) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var object tuple.Tuple
		must(t, json.Unmarshal([]byte(line), &object))
		parsed = append(parsed, object)
	}
	return parsed
}
