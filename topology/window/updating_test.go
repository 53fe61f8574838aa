package window

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/table"
)

type windowChange = change.Row[Result[int, []int]]

// signed marks a line as added or taken back.
func signed(kind change.Kind, line string) string {
	if kind.Adds() {
		return "+" + line
	}
	return "-" + line
}

// netLines returns the lines that remain after signed lines in any order. Other lines remain as they are.
func netLines(t *testing.T, changes []string) (lines []string) {
	counts := map[string]int{}
	for _, c := range changes {
		if line, isTakenBack := strings.CutPrefix(c, "-"); isTakenBack {
			counts[line]--
		} else {
			counts[strings.TrimPrefix(c, "+")]++
		}
	}
	for line, n := range counts {
		if n < 0 {
			t.Fatalf("%q is taken back too often", line)
		}
		lines = append(lines, slices.Repeat([]string{line}, n)...)
	}
	return lines
}

// windowTable applies changes by their declared key, and emits a complaint for each that does not fit its row.
type windowTable struct {
	rows state.Map[state.SubKey[int, int64], string]
}

func (w *windowTable) State() state.Parts { return state.Parts{"rows": &w.rows} }

func (w *windowTable) Execute(in windowChange, out *topology.Emitter[string]) error {
	const retracted = "retracted"
	r := in.Value
	id := state.SubKey[int, int64]{Key: r.Key, Sub: r.Start.Unix()}
	line := windowLine(r.Key, r.Start.Unix(), r.End.Unix(), r.Value)
	before := [...]string{change.Insert: "", change.Retract: line, change.Update: retracted, change.Delete: line}
	after := [...]string{change.Insert: line, change.Retract: retracted, change.Update: line, change.Delete: ""}
	if row, _ := w.rows.Get(id); row != before[in.Kind] {
		out.Emit(fmt.Sprintf("%v of %s came for the row %q", in.Kind, line, row))
	}
	if r.Time().Before(out.Watermark()) {
		out.Emit(line + " is behind the watermark")
	}
	w.rows.Put(id, after[in.Kind])
	out.Emit(signed(in.Kind, line))
	return nil
}

func TestUpdatingWindowsMatchTheModelThroughCrashesAndRescales(t *testing.T) {
	eachTrial(t, 18, func(t *testing.T, seed int, tr trial) {
		spec, lateness := rapid.Custom(drawTimeSpec).Example(seed), []int64{0, 3, 9}[seed%3]
		got := tr.run(t, seed, func(b *topology.Builder) []topology.Input[string] {
			windows := AddUpdating(b, "it", Options[event, int]{
				Size: seconds(spec.Size), Slide: seconds(spec.Slide), Offset: seconds(spec.Offset),
				Gap: seconds(spec.Gap), Key: eventKey, Time: eventTime,
				EmitEvery: time.Duration(seed%2) * pollEvery, AllowedLateness: seconds(lateness),
			}, ids, tr.addSource(b, "in", tr.partitions).Fields("Key"))
			table := topology.AddBolt(b, "table", func() *windowTable { return &windowTable{} },
				windows.Fields("Value.Key"))
			return []topology.Input[string]{table.Shuffle(), addLateLines(b, Late[event](windows).Shuffle())}
		})
		events := tr.events()
		for i := range events {
			events[i].Watermark = max(events[i].Watermark, beginningOfTime+lateness) - lateness
		}
		wantLines(t, netLines(t, got), spec.model(events))
	})
}

// wantChanges returns a function that checks the changes since its last call.
func wantChanges[T any](t *testing.T, out *topologytest.Captured[change.Row[T]], line func(T) string) func(...string) {
	seen := 0
	return func(want ...string) {
		t.Helper()
		var got []string
		for _, row := range out.Values()[seen:] {
			got = append(got, fmt.Sprint(row.Kind, " ", line(row.Value)))
		}
		seen += len(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestAWindowEmitsEarlyAndCorrectsItself(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		feed := topologytest.NewFeed[event](h, "feed")
		options := Options[event, int]{
			Size: seconds(60), Time: eventTime, EmitEvery: seconds(5), AllowedLateness: seconds(30),
		}
		windows := AddUpdating(h.Builder, "it", options, Count[event](), feed.Global())
		late := topologytest.Capture(h, Late[event](windows))
		want := wantChanges(t, topologytest.Capture(h, windows), func(r Result[int, int64]) string {
			return fmt.Sprint(r.Value)
		})

		feed.SendAll(event{At: 1}, event{At: 2})
		want()
		h.Advance(seconds(20))
		want("insert 2")
		feed.Send(event{At: 3})
		feed.Watermark(time.Unix(89, 0))
		want("retract 2", "update 3")
		feed.Send(event{At: 4})
		want("retract 3", "update 4")
		feed.Watermark(time.Unix(90, 0))
		feed.Send(event{At: 5})
		h.Advance(seconds(20))
		want()
		if len(late.Values()) != 1 {
			t.Errorf("the late tuples are %v", late.Values())
		}
	})
}

func TestALaterRunCorrectsTheWindowsOfAFinishedOne(t *testing.T) {
	folder, log := t.TempDir(), []event{{ID: 0, At: 1}, {ID: 1, At: 3}, {ID: 2, At: 11}}
	add := func(
		b *topology.Builder, in *topology.Component[event],
	) (*topology.Component[windowChange], topology.Stream[event]) {
		options := Options[event, int]{Size: seconds(10), Key: eventKey, Time: eventTime, EmitEvery: time.Hour}
		windows := AddUpdating(b, "it", options, ids, in.Fields("Key"))
		return windows, Late[event](windows)
	}
	var got []string
	for _, length := range []int{1, 1, 3} {
		results, _ := finished(t, folder, log[:length], add)
		for _, r := range results {
			got = append(got, fmt.Sprint(r.Kind, r.Value.Value))
		}
	}
	wantLines(t, got, []string{"insert [0]", "retract [0]", "update [0 1]", "insert [2]"})
}

// rowChange reads an event as a change of a row. A quarter of them take back a row, which may not exist. The rows of
// each partition are its own, since only within one is the order known.
func rowChange(e event) (change.Row[event], error) {
	row := change.Row[event]{Value: event{ID: e.ID/100*100 + e.ID%3, Key: e.Key}}
	if e.At%4 == 0 {
		row.Kind = change.Delete
	}
	return row, nil
}

func finalRows(partitions []*partition) (rows []event) {
	for _, e := range (trial{partitions: partitions}).events() {
		row, _ := rowChange(e)
		if i := slices.Index(rows, row.Value); row.Kind.Adds() {
			rows = append(rows, row.Value)
		} else if i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		}
	}
	return rows
}

func rowsLine(p Pair[event, event]) string {
	return fmt.Sprint(p.Left, p.Right, p.Matched, p.RightOnly)
}

func TestUnboundedJoinsMatchTheModelThroughCrashesAndRescales(t *testing.T) {
	accepts := func(left, right event) bool { return (left.ID+right.ID)%4 == 0 }
	eachTrial(t, 12, func(t *testing.T, seed int, tr trial) {
		options := UnboundedJoinOptions{KeepUnmatched: seed&1 != 0, KeepUnmatchedRight: seed&2 != 0}
		got := tr.run(t, seed, func(b *topology.Builder) []topology.Input[string] {
			tableOf := func(name string, partitions []*partition) table.Table[event, event, int] {
				rows := table.Rows[int](tr.addSource(b, name, partitions).Fields("Key"))
				rows.Read, rows.ID = rowChange, func(row event) string { return strconv.Itoa(row.ID) }
				return rows
			}
			join := AddUnboundedJoinWhere(b, "it", options, tableOf("in", tr.partitions[:2]),
				tableOf("right", tr.partitions[2:]), accepts,
				func(r change.Row[Pair[event, event]], out *topology.Emitter[string]) {
					out.Emit(signed(r.Kind, rowsLine(r.Value)))
				})
			return []topology.Input[string]{join.Shuffle()}
		})

		var want []string
		lefts, rights, matched := finalRows(tr.partitions[:2]), finalRows(tr.partitions[2:]), map[event]bool{}
		for _, left := range lefts {
			for _, right := range rights {
				if left.Key == right.Key && accepts(left, right) {
					maps.Copy(matched, map[event]bool{left: true, right: true})
					want = append(want, rowsLine(Pair[event, event]{Left: left, Right: right, Matched: true}))
				}
			}
			if options.KeepUnmatched && !matched[left] {
				want = append(want, rowsLine(Pair[event, event]{Left: left}))
			}
		}
		for _, right := range rights {
			if options.KeepUnmatchedRight && !matched[right] {
				want = append(want, rowsLine(Pair[event, event]{Right: right, RightOnly: true}))
			}
		}
		wantLines(t, netLines(t, got), want)
	})
}

func TestAnUnboundedJoinForgetsRowsAfterItsTTL(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.CheckpointEvery(time.Minute))
		left, right := topologytest.NewFeed[event](h, "left"), topologytest.NewFeed[change.Row[event]](h, "right")
		changes := table.Changes[int](right.Fields("Value.Key"))
		changes.ID = func(row event) string { return strconv.Itoa(row.ID) }
		join := AddUnboundedJoin(h.Builder, "it", UnboundedJoinOptions{KeepUnmatched: true, TTL: time.Hour},
			table.Rows[int](left.Fields("Key")), changes)
		want := wantChanges(t, topologytest.Capture(h, join), func(p Pair[event, event]) string {
			return fmt.Sprint(p.Left.ID, p.Right.ID)
		})

		left.Send(event{ID: 1})
		h.Advance(40 * time.Minute)
		left.Send(event{ID: 2})
		want("insert 1 0", "insert 2 0")
		h.Advance(40 * time.Minute)
		right.Send(change.Row[event]{Value: event{ID: 7}})
		want("delete 2 0", "insert 2 7")
		right.Send(change.Row[event]{Kind: change.Delete, Value: event{ID: 7}})
		want("delete 2 7", "insert 2 0")
		h.Advance(21 * time.Minute)
		right.Send(change.Row[event]{Value: event{ID: 8}})
		want()
	})
}
