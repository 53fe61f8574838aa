package table_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/table"
)

var seeds = flag.Int("seeds", 4, "how many random inputs to compare with DuckDB")

const (
	partitions = 3
	// No record is more than maxDisorder seconds behind another of its partition.
	maxDisorder = 20
	pollEvery   = 50 * time.Millisecond
)

// partition is a log whose records become readable as the test releases them.
type partition struct {
	events []event
	// backlog is how many of them count as being there when a reader opens.
	backlog  int
	released atomic.Int64
}

// logReader is a source that rewinds. The partitions are divided among its tasks.
type logReader struct {
	log    []*partition
	task   *topology.Task
	next   map[int]int
	stored state.PerTask[map[int]int]
}

func (r *logReader) State() state.Parts { return state.Parts{"offsets": &r.stored} }

func (r *logReader) Open(task *topology.Task) error {
	all := map[int]int{}
	for _, offsets := range r.stored.Restored() {
		maps.Copy(all, offsets)
	}
	r.task, r.next = task, map[int]int{}
	for i := task.Index(); i < len(r.log); i += task.Count() {
		r.next[i] = all[i]
	}
	return nil
}

func (r *logReader) Snapshot() error {
	r.stored.Set(maps.Clone(r.next))
	return nil
}

func (r *logReader) CaughtUp() bool {
	for i, next := range r.next {
		if next < r.log[i].backlog {
			return false
		}
	}
	return true
}

func (r *logReader) Partition(position [2]int) string { return strconv.Itoa(position[0]) }

func (r *logReader) Partitions() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for i := range r.next {
			if !yield(strconv.Itoa(i), false) {
				return
			}
		}
	}
}

func (r *logReader) Read() (event, [2]int, error) {
	waiting := topology.ErrFinished
	for _, i := range slices.Sorted(maps.Keys(r.next)) {
		switch p, next := r.log[i], r.next[i]; {
		case next >= int(p.released.Load()):
			waiting = topology.ErrIdle
		case next < len(p.events):
			r.next[i]++
			return p.events[next], [2]int{i, next}, nil
		}
	}
	r.task.WakeAfter(pollEvery)
	return event{}, [2]int{}, waiting
}

// ledger is an exactly-once sink: it accepts each staged batch once.
type ledger struct{ batches sync.Map }

func (*ledger) Write(context.Context, []string) error {
	return topology.Permanent(errors.New("the ledger is for exactly-once"))
}

type committer struct {
	*ledger
	staged []byte
}

func (c *committer) Stage(line string) error {
	c.staged = append(append(c.staged, line...), '\n')
	return nil
}

func (c *committer) Seal() (sealed []byte, _ error) {
	sealed, c.staged = c.staged, nil
	return sealed, nil
}

func (c *committer) Publish(_ context.Context, s topology.Staged) error {
	c.batches.Store(fmt.Sprint(s.Checkpoint, s.Task), s.Data)
	return nil
}

// trial is one random input. Key 0 has enough versions to fill several pages of times.
type trial struct {
	random       *rand.Rand
	rows, stream []*partition
}

func newTrial(seed int) trial {
	tr := trial{random: rand.New(rand.NewPCG(uint64(seed), 0))}
	const seconds, keys = 1500, 40
	id := 0
	for i := range partitions {
		rows, stream := &partition{}, &partition{}
		for second := 0; second < seconds; second += 1 + tr.random.IntN(3) {
			id++
			// A key's changes are in one partition.
			key := i + partitions*tr.random.IntN(keys/partitions)*tr.random.IntN(2)
			at := maxDisorder + second - tr.random.IntN(maxDisorder)
			rows.events = append(rows.events, event{ID: id, Key: key, At: at, Deletes: tr.random.IntN(5) == 0})
			if tr.random.IntN(3) == 0 {
				key = tr.random.IntN(keys) * tr.random.IntN(2)
				stream.events = append(stream.events, event{ID: id, Key: key, At: at})
			}
		}
		tr.rows, tr.stream = append(tr.rows, rows), append(tr.stream, stream)
	}
	return tr
}

// ask returns DuckDB's answer to a query of the tables changes and stream.
func (tr trial) ask(t *testing.T, query string) []string {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	var script strings.Builder
	for name, log := range map[string][]*partition{"changes": tr.rows, "stream": tr.stream} {
		var values []string
		for _, p := range log {
			for _, e := range p.events {
				values = append(values, fmt.Sprintf("(%d, %d, %d, %t)", e.ID, e.Key, e.At, e.Deletes))
			}
		}
		fmt.Fprintf(&script, "create table %s as from (values %s) v(id, k, t, deletes);\n",
			name, strings.Join(values, ","))
	}
	command := exec.Command(duckdb, "-list", "-noheader")
	command.Stdin = strings.NewReader(script.String() + query)
	answer, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, answer)
	}
	return slices.Sorted(strings.FieldsSeq(string(answer)))
}

// run returns the lines that are committed over four runs, with crashes and at random numbers of tasks.
func (tr trial) run(t *testing.T, o table.Options, asOf bool) (lines []string) {
	folder, output := t.TempDir(), &ledger{}
	logs := slices.Concat(tr.rows, tr.stream)
	for _, last := range []bool{false, false, false, true} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(folder),
				config.CheckpointEvery(time.Hour), config.StateCachedKeys([]int{0, 0, 1, 8}[tr.random.IntN(4)]))
			sink := topology.AddSink(h.Builder, "out", func() *ledger { return output }, tr.define(h.Builder, o, asOf))
			topology.AddCommitter(sink, func() *committer { return &committer{ledger: output} })
			for range 8 {
				for _, p := range logs {
					all := int64(len(p.events))
					p.released.Store(min(p.released.Load()+tr.random.Int64N(all/8), all))
				}
				h.Advance(2 * pollEvery)
				switch tr.random.IntN(3) {
				case 0:
					h.Checkpoint()
				case 1:
					h.Crash([]string{"rows", "stream", "join", "out"}[tr.random.IntN(4)])
					h.Advance(5 * time.Second)
				}
			}
			end := h.Drain
			if last {
				for _, p := range logs {
					p.released.Store(int64(len(p.events)) + 1)
				}
				end = h.Finish
			}
			if err := end(); err != nil {
				t.Fatal(err)
			}
		})
	}
	for _, batch := range output.batches.Range {
		lines = append(lines, strings.Fields(string(batch.([]byte)))...)
	}
	return slices.Sorted(slices.Values(lines))
}

func (tr trial) define(b *topology.Builder, o table.Options, asOf bool) topology.Input[string] {
	side := func(name string, log []*partition) table.Side[event, int] {
		source := topology.AddSource(b, name, func() *logReader { return &logReader{log: log} }).
			EventTime(topology.EventTime[event]{Of: event.time, Lag: maxDisorder * time.Second}).
			Tasks(1 + tr.random.IntN(partitions))
		return sideOf(source.Stream, asOf)
	}
	stream, rows := side("stream", tr.stream), side("rows", tr.rows)
	if o.Broadcast {
		stream.Input, stream.Key = stream.Input.Stream().Shuffle(), event.key
	}
	join := table.AddJoinWhere(b, "join", o, stream, changesOf(rows), nil, emitIDs)
	return join.Tasks(1 + tr.random.IntN(5)).Shuffle()
}

func changesOf(side table.Side[event, int]) table.Table[event, event, int] {
	return table.Table[event, event, int]{Side: side, Read: func(e event) (change.Row[event], error) {
		if e.Deletes {
			return change.Row[event]{Kind: change.Delete}, nil
		}
		return change.Row[event]{Value: e}, nil
	}}
}

func TestJoinsAgreeWithDuckDBThroughCrashesAndRescales(t *testing.T) {
	const selected = "select s.id, case when r.deletes then 0 else coalesce(r.id, 0) end from stream s "
	const latest = selected +
		"left join (from changes qualify id = max(id) over (partition by k)) r on s.k = r.k;"
	const asOf = selected +
		"asof left join (from changes qualify id = max(id) over (partition by k, t)) r on s.k = r.k and s.t >= r.t;"
	for seed := range *seeds {
		for _, kind := range []string{"latest", "broadcast", "as-of"} {
			t.Run(fmt.Sprint(kind, " with seed ", seed), func(t *testing.T) {
				tr, query := newTrial(seed), latest
				for _, p := range tr.rows {
					p.backlog = len(p.events)
					if kind == "as-of" { // The rest of the table races with the stream.
						p.backlog, query = tr.random.IntN(len(p.events)/2), asOf
					}
				}
				want := tr.ask(t, query)
				got := tr.run(t, table.Options{Broadcast: kind == "broadcast"}, kind == "as-of")
				if len(want) < 500 || len(got) != len(want) {
					t.Fatalf("there are %d rows, and DuckDB has %d", len(got), len(want))
				}
				for i := range want {
					if got[i] != want[i] {
						t.Fatalf("got %s, and DuckDB has %s", got[i], want[i])
					}
				}
			})
		}
	}
}
