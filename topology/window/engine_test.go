package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
)

// trial is one input, to be run with crashes and with restarts at other numbers of tasks and of cached keys.
type trial struct {
	lag        int64
	partitions []*partition
}

func drawTrial(t *rapid.T) trial {
	tr := trial{lag: rapid.Int64Range(0, 6).Draw(t, "lag")}
	for i := range 4 {
		tr.partitions = append(tr.partitions, &partition{events: drawPartition(t, 100*i, tr.lag)})
	}
	return tr
}

func (tr trial) events() (all []event) {
	for _, p := range tr.partitions {
		all = append(all, p.events...)
	}
	return all
}

func (tr trial) addSource(b *topology.Builder, name string, partitions []*partition) *topology.Component[event] {
	return topology.AddSource(b, name, func() *logReader { return &logReader{partitions: partitions} }).
		EventTime(topology.EventTime[event]{Of: eventTime, Lag: seconds(tr.lag), Idle: 1000 * time.Hour})
}

func addLateLines(b *topology.Builder, late ...topology.Input[event]) topology.Input[string] {
	return topology.AddFunc(b, "late", func(e event, out *topology.Emitter[string]) error {
		out.Emit(lateLine(e))
		return nil
	}, late...).Shuffle()
}

// run returns the lines that are committed. The topology has the components "in" and "it".
func (tr trial) run(t *testing.T, seed int, define func(*topology.Builder) []topology.Input[string]) (lines []string) {
	random, folder, output := rand.New(rand.NewPCG(uint64(seed), 0)), t.TempDir(), &ledger{batches: map[string][]byte{}}
	for _, last := range []bool{false, false, true} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(folder),
				config.CheckpointEvery(time.Hour), config.StateCachedKeys([]int{0, 1, 8}[random.IntN(3)]))
			sink := topology.AddSink(h.Builder, "out", func() *ledger { return output }, define(h.Builder)...)
			topology.AddCommitter(sink, func() *committer { return &committer{ledger: output} })
			h.Builder.Resize("in", 0, 1+random.IntN(3))
			h.Builder.Resize("it", 0, 1+random.IntN(5))
			for range 6 {
				i := random.IntN(len(tr.partitions))
				p := tr.partitions[i]
				if p.released.Add(random.Int64N(12)) > int64(len(p.events)) && i == 0 { // the others may end early
					p.released.Store(int64(len(p.events)))
				}
				h.Advance(2 * pollEvery)
				switch random.IntN(4) {
				case 0:
					h.Checkpoint()
				case 1:
					h.Crash([]string{"in", "it", "out"}[random.IntN(3)])
					h.Advance(5 * time.Second)
				}
			}
			end := h.Drain
			if last {
				for _, p := range tr.partitions {
					p.released.Add(1000)
				}
				end = h.Finish
			}
			if err := end(); err != nil {
				t.Fatal(err)
			}
		})
	}
	for _, batch := range output.batches {
		lines = slices.AppendSeq(lines, strings.FieldsFuncSeq(string(batch), func(c rune) bool { return c == '\n' }))
	}
	return lines
}

func eachTrial(t *testing.T, trials int, check func(t *testing.T, seed int, tr trial)) {
	for seed := range trials {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			tr := rapid.Custom(drawTrial).Filter(func(tr trial) bool { return len(tr.events()) > 40 }).Example(seed)
			check(t, seed, tr)
		})
	}
}

func TestWindowsMatchTheModelThroughCrashesAndRescales(t *testing.T) {
	type result = Result[int, []int]
	const outerSize = 7
	eachTrial(t, 16, func(t *testing.T, seed int, tr trial) {
		spec := rapid.Custom(drawTimeSpec).Example(seed)
		got := tr.run(t, seed, func(b *topology.Builder) []topology.Input[string] {
			inner := Add(b, "it", Options[event, int]{
				Size: seconds(spec.Size), Slide: seconds(spec.Slide), Offset: seconds(spec.Offset),
				Gap: seconds(spec.Gap), Key: eventKey, Time: eventTime,
			}, ids, tr.addSource(b, "in", tr.partitions).Fields("Key"))
			lines := topology.AddFunc(b, "lines", func(r result, out *topology.Emitter[string]) error {
				out.Emit(windowLine(r.Key, r.Start.Unix(), r.End.Unix(), r.Value))
				return nil
			}, inner.Shuffle())
			outer := AddFunc(b, "outer", Options[result, struct{}]{Size: seconds(outerSize), Time: result.Time},
				Count[result](),
				func(r Result[struct{}, int64], out *topology.Emitter[string]) {
					out.Emit(fmt.Sprint(r.Value, " end by ", r.End.Unix()))
				}, inner.Global())
			return []topology.Input[string]{lines.Shuffle(), outer.Shuffle(),
				addLateLines(b, Late[event](inner).Shuffle())}
		})
		want, endingBy := spec.model(tr.events()), map[int64]int{}
		for _, line := range want {
			var key, start, end int64
			if _, err := fmt.Sscanf(line, "key %d [%d, %d)", &key, &start, &end); err == nil {
				for end%outerSize != 0 {
					end++
				}
				endingBy[end]++
			}
		}
		for end, count := range endingBy {
			want = append(want, fmt.Sprint(count, " end by ", end))
		}
		wantLines(t, got, want)
	})
}

func TestCountWindowsMatchTheModelThroughCrashesAndRescales(t *testing.T) {
	eachTrial(t, 4, func(t *testing.T, seed int, tr trial) {
		for i, p := range tr.partitions { // a key's order is known only within a partition
			for j := range p.events {
				p.events[j].Key = 2*i + p.events[j].Key%2
			}
		}
		got := tr.run(t, seed, func(b *topology.Builder) []topology.Input[string] {
			return []topology.Input[string]{AddFunc(b, "it",
				Options[event, int]{Count: 4, Every: 1 + seed, Key: eventKey}, ids,
				func(r Result[int, []int], out *topology.Emitter[string]) {
					out.Emit(windowLine(r.Key, 0, 0, r.Value))
				},
				tr.addSource(b, "in", tr.partitions).Fields("Key")).Shuffle()}
		})
		wantLines(t, got, countModel(tr.events(), 4, 1+seed))
	})
}

func TestJoinsMatchTheModelThroughCrashesAndRescales(t *testing.T) {
	eachTrial(t, 10, func(t *testing.T, seed int, tr trial) {
		spec := rapid.Custom(drawJoinSpec).Example(seed)
		for _, p := range tr.partitions[2:] {
			for i := range p.events {
				p.events[i].Right = true
			}
		}
		got := tr.run(t, seed, func(b *topology.Builder) []topology.Input[string] {
			side := func(name string, partitions []*partition) Side[event, int] {
				return Side[event, int]{
					Input: tr.addSource(b, name, partitions).Fields("Key"),
					Key:   eventKey,
					Time:  eventTime,
				}
			}
			join := AddJoinFunc(b, "it", JoinOptions{
				Before:             seconds(spec.Before),
				After:              seconds(spec.After),
				Size:               seconds(spec.Size),
				KeepUnmatched:      spec.Outer,
				KeepUnmatchedRight: spec.RightOuter,
			},
				side("in", tr.partitions[:2]), side("right", tr.partitions[2:]),
				func(p Pair[event, event], out *topology.Emitter[string]) {
					out.Emit(pairLine(p))
				})
			return []topology.Input[string]{join.Shuffle(),
				addLateLines(b, LateLeft[event](join).Shuffle(), LateRight[event](join).Shuffle())}
		})
		wantLines(t, got, spec.model(tr.events(), int64(time.Second)))
	})
}
