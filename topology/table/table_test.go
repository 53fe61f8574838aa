package table_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/window"
)

// event is a tuple of a stream, or a change of a table. At is in seconds.
type event struct {
	ID, Key, At int
	Deletes     bool
}

func second(n int) time.Time { return time.Date(1999, 1, 1, 0, 0, n, 0, time.UTC) }

func (e event) time() time.Time { return second(e.At) }
func (e event) key() int        { return e.Key }

func sideOf(s topology.Stream[event], asOf bool) table.Side[event, int] {
	side := table.Side[event, int]{Input: s.Fields("Key")}
	if asOf {
		side.Time = event.time
	}
	return side
}

func emitIDs(m table.Match[event, event], out *topology.Emitter[string]) error {
	out.Emit(fmt.Sprint(m.Tuple.ID, "|", m.Row.ID))
	return nil
}

// lines checks what a bolt emits.
type lines struct {
	t        *testing.T
	captured *topologytest.Captured[string]
	seen     int
}

func capture(t *testing.T, h *topologytest.Harness, c *topology.Component[string]) *lines {
	return &lines{t: t, captured: topologytest.Capture(h, c)}
}

// want checks the lines since its last call.
func (l *lines) want(want string) {
	l.t.Helper()
	got := l.captured.Values()[l.seen:]
	l.seen += len(got)
	if strings.Join(got, " ") != want {
		l.t.Fatalf("got %v, want [%s]", got, want)
	}
}

func addLog(b *topology.Builder, name string, p *partition) *topology.Component[event] {
	return topology.AddSource(b, name, func() *logReader { return &logReader{log: []*partition{p}} })
}

func released(events ...event) *partition {
	p := &partition{events: events, backlog: len(events)}
	p.released.Store(int64(len(events)))
	return p
}

func TestTheStreamStaysInItsSpoutWhileTheTableLoads(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		log := released(event{ID: 10, Key: 1}, event{ID: 20, Key: 2})
		log.released.Store(1)
		rows, stream := addLog(h.Builder, "rows", log), topologytest.NewFeed[event](h, "stream")
		out := capture(t, h, table.AddJoinWhere(h.Builder, "join", table.Options{},
			sideOf(stream.Stream, false), changesOf(sideOf(rows.Stream, false)), nil, emitIDs))

		tree := stream.Send(event{ID: 1, Key: 2})
		h.Advance(10 * time.Minute)
		out.want("")
		const wait = "stream waits until rows has read its table to the present end; records so far: 1"
		if tree.String() != "pending" || !strings.Contains(h.Logs(), wait) {
			t.Errorf("the tree is %v, and the log should say %q", tree, wait)
		}
		log.released.Add(1)
		h.Advance(pollEvery)
		out.want("1|20")
		if err := h.Drain(); err != nil || !tree.Acked() {
			t.Errorf("the run ends with %v, and the tree is %v", err, tree)
		}
	})
}

func TestALatestTableDoesNotHoldTheWatermarkBack(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		rows, stream := topologytest.NewFeed[event](h, "rows"), topologytest.NewFeed[event](h, "stream")
		joined := table.AddJoinWhere(h.Builder, "join", table.Options{},
			sideOf(stream.Stream, false), changesOf(sideOf(rows.Stream, false)), nil,
			func(m table.Match[event, event], out *topology.Emitter[event]) error {
				out.Emit(m.Tuple)
				return nil
			})
		out := capture(t, h, window.AddFunc(h.Builder, "count",
			window.Options[event, int]{Size: time.Minute, Key: event.key, Time: event.time}, window.Count[event](),
			func(r window.Result[int, int64], out *topology.Emitter[string]) { out.Emit(fmt.Sprint(r.Value)) },
			joined.Fields("Key")))
		rows.Watermark(second(0))
		stream.SendAll(event{At: 1}, event{At: 2})
		stream.Watermark(second(60))
		out.want("2")
	})
}

func TestARetractionLeavesNoGapBeforeItsUpdate(t *testing.T) {
	type row = change.Row[event]
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		rows, stream := topologytest.NewFeed[row](h, "rows"), topologytest.NewFeed[event](h, "stream")
		rows.DeclareUpdates(topology.Updates{Mode: topology.Retracting, Key: []string{"Value.Key"}, Paired: true})
		changes := table.Changes[int](rows.Fields("Value.Key"))
		out := capture(t, h, table.AddJoinWhere(h.Builder, "join", table.Options{TTL: time.Hour},
			sideOf(stream.Stream, false), changes, nil, emitIDs))
		for _, r := range []row{
			{Kind: change.Insert, Value: event{ID: 1}}, {Kind: change.Retract, Value: event{ID: 1}},
			{Kind: change.Update, Value: event{ID: 2}}, {Kind: change.Delete, Value: event{ID: 2}},
			{Kind: change.Insert, Value: event{ID: 3}},
		} {
			rows.Send(r)
			stream.Send(event{})
		}
		h.Advance(2 * time.Hour)
		stream.Send(event{})
		out.want("0|1 0|1 0|2 0|0 0|3 0|0")
	})
}

func TestAsOfWaitsForTheTableAndFreesOldVersions(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		rows, stream := topologytest.NewFeed[event](h, "rows"), topologytest.NewFeed[event](h, "stream")
		out := capture(t, h, table.AddJoinWhere(h.Builder, "join", table.Options{DropLate: true},
			sideOf(stream.Stream, true), changesOf(sideOf(rows.Stream, true)), nil, emitIDs))
		rows.SendAll(event{ID: 10, At: 10}, event{ID: 11, Key: 1, At: 10})
		rows.Watermark(second(20))
		stream.SendAll(event{ID: 1, At: 9}, event{ID: 2, At: 19}, event{ID: 3, At: 20})
		out.want("1|0 2|10")

		rows.Send(event{ID: 20, At: 20})
		rows.Watermark(second(100))
		stream.Watermark(second(50))
		out.want("3|20")

		// These are behind the watermark, and only the first has lost its row.
		stream.SendAll(event{ID: 4, At: 15}, event{ID: 5, At: 25}, event{ID: 6, Key: 1, At: 15})
		out.want("5|20 6|11")
	})
}

func TestALateRowDoesNotUndoALaterDeletion(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		rows, stream := topologytest.NewFeed[event](h, "rows"), topologytest.NewFeed[event](h, "stream")
		out := capture(t, h, table.AddJoinWhere(h.Builder, "join", table.Options{},
			sideOf(stream.Stream, true), changesOf(sideOf(rows.Stream, true)), nil, emitIDs))
		rows.SendAll(event{ID: 10, At: 10}, event{At: 30, Deletes: true}, event{ID: 60, At: 60})
		rows.SendAll(event{ID: 11, Key: 1, At: 10}, event{Key: 1, At: 30, Deletes: true})
		rows.Watermark(second(100))
		stream.Watermark(second(50))

		rows.SendAll(event{ID: 20, At: 20}, event{ID: 21, Key: 1, At: 20}, event{ID: 22, Key: 2, At: 20})
		stream.SendAll(event{ID: 1, At: 55}, event{ID: 2, At: 65}, event{ID: 3, Key: 1, At: 55},
			event{ID: 4, Key: 2, At: 55})
		out.want("1|0 2|60 3|0 4|22")
	})
}

func TestAWaitingTupleThatFailsBecomesADeadLetter(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
		rows, stream := topologytest.NewFeed[event](h, "rows"), topologytest.NewFeed[event](h, "stream")
		table.AddJoinWhere(h.Builder, "join", table.Options{},
			sideOf(stream.Stream, true), changesOf(sideOf(rows.Stream, true)), nil,
			func(table.Match[event, event], *topology.Emitter[string]) error { return errors.New("no price") })
		stream.Send(event{At: 5})
		if err := h.Finish(); err == nil || !strings.Contains(err.Error(), "is a dead letter") {
			t.Errorf("the run ends with %v", err)
		}
	})
}

func TestANewOrDiscardedTableIsReadAgain(t *testing.T) {
	folder, log := t.TempDir(), released(event{ID: 10})
	for _, version := range []struct{ bolt, layout, discard string }{
		{"join", "a", "none"}, {"join", "a", "none"}, {"join", "b", "join"}, {"renamed", "b", "join"},
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.StateURL(folder), config.DiscardState(version.discard))
			rows, stream := addLog(h.Builder, "rows", log), topologytest.NewFeed[event](h, "stream")
			out := capture(t, h, table.AddJoinWhere(h.Builder, version.bolt, table.Options{Layout: version.layout},
				sideOf(stream.Stream, false), changesOf(sideOf(rows.Stream, false)), nil, emitIDs))
			stream.Send(event{ID: 1})
			out.want("1|10")
			if err := h.Drain(); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestATableIsNotReadAgainForAnotherBolt(t *testing.T) {
	folder, log := t.TempDir(), released(event{ID: 10})
	define := func(b *topology.Builder, bolts ...string) {
		b.Configure(config.StateURL(folder))
		rows, stream := addLog(b, "rows", log), addLog(b, "stream", log)
		for _, name := range bolts {
			table.AddJoinWhere(b, name, table.Options{},
				sideOf(stream.Stream, false), changesOf(sideOf(rows.Stream, false)), nil, emitIDs)
		}
	}
	const refusal = `"second" starts with an empty table, and its spout "rows" cannot be read again`
	for _, bolts := range [][]string{{"first"}, {"first", "second"}} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			define(h.Builder, bolts...)
			if err := h.Drain(); strings.Contains(fmt.Sprint(err), refusal) != (len(bolts) == 2) {
				t.Errorf("with %v, the run ends with %v", bolts, err)
			}
		})
	}
}

func TestTablesThatCannotLoadFirstAreRefused(t *testing.T) {
	join := func(b *topology.Builder, name string, stream, rows topology.Stream[event]) {
		table.AddJoin(b, name, table.Options{}, sideOf(stream, false), changesOf(sideOf(rows, false)))
	}
	pass := func(event, *topology.Emitter[event]) error { return nil }
	for want, define := range map[string]func(b *topology.Builder, x, y topology.Stream[event]){
		`the spout "x" feeds both its table and its stream`: func(b *topology.Builder, x, _ topology.Stream[event]) {
			join(b, "join", x, topology.AddFunc(b, "copy", pass, x.Shuffle()).Stream)
		},
		`"y", which in another bolt waits for that stream`: func(b *topology.Builder, x, y topology.Stream[event]) {
			join(b, "first", x, y)
			join(b, "second", y, x)
		},
	} {
		b := topology.NewBuilder("test")
		define(b, addLog(b, "x", nil).Stream, addLog(b, "y", nil).Stream)
		if _, err := b.Build(config.Defaults()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The checkpoint that loads the table after each rollback must not count as the end of the failure.
func TestEndlessRollbacksStillEndTheRun(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.MaxOutage(time.Minute), config.CheckpointEvery(time.Hour))
		rows, stream := addLog(h.Builder, "rows", released(event{})), addLog(h.Builder, "stream", released(event{}))
		table.AddJoinWhere(h.Builder, "join", table.Options{},
			sideOf(stream.Stream, false), changesOf(sideOf(rows.Stream, false)), nil, emitIDs)
		for range 8 {
			h.Crash("stream")
			h.Advance(40 * time.Second)
		}
		if err := h.Drain(); err == nil || !strings.Contains(err.Error(), "without reaching a checkpoint") {
			t.Errorf("the run ends with %v", err)
		}
	})
}

func TestADeletedKeyIsForgottenAfterADay(t *testing.T) {
	const twoDays = 2 * 24 * 3600
	folder := t.TempDir()
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.StateURL(folder))
		rows, stream := topologytest.NewFeed[event](h, "rows"), topologytest.NewFeed[event](h, "stream")
		out := capture(t, h, table.AddJoinWhere(h.Builder, "join", table.Options{DropLate: true},
			sideOf(stream.Stream, true), changesOf(sideOf(rows.Stream, true)), nil, emitIDs))
		for key := range 50 {
			rows.SendAll(event{ID: 10, Key: key, At: 10}, event{Key: key, At: 30, Deletes: true})
		}
		rows.Watermark(second(twoDays + 1))
		stream.Watermark(second(twoDays))

		rows.SendAll(event{ID: 20, At: 20}, event{ID: 40, Key: 1, At: 40})
		stream.SendAll(event{ID: 1, At: twoDays}, event{ID: 2, Key: 1, At: twoDays})
		out.want("1|0 2|40")
		if err := h.Drain(); err != nil {
			t.Fatal(err)
		}
	})
	if got := storedKeys(t, folder, "versions"); got != 1 {
		t.Errorf("the state has %d versions, want 1", got)
	}
}

// storedKeys counts the keys of a part in the latest checkpoint.
func storedKeys(t *testing.T, folder, part string) (keys uint64) {
	store, err := checkpoint.Open(folder, config.Defaults())
	servers.Require(t, err)
	defer store.Close()
	point, err := store.Point(t.Context(), checkpoint.Latest)
	servers.Require(t, err)
	for _, p := range point.Parts {
		for _, share := range p.Shares {
			if p.Name == part {
				keys += share.Keys
			}
		}
	}
	return keys
}
