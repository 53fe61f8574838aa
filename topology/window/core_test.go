package window

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/state"
)

// storedTable is a stateMap that serializes every value, as a checkpoint would, so changes without a Put are lost.
type storedTable[K comparable, V any] struct {
	codec   *serialization.Codec[V]
	entries map[K][]byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStoredTable[K comparable, V any]() storedTable[K, V] {
	return storedTable[K, V]{must(serialization.For[V]()), map[K][]byte{}}
}

func (s storedTable[K, V]) Get(key K) (value V, ok bool) {
	data, ok := s.entries[key]
	must(ok, s.codec.Decode(data, &value, nil))
	return value, ok
}

func (s storedTable[K, V]) Peek(key K) (V, bool) { return s.Get(key) }

func (s storedTable[K, V]) Put(key K, value V) { s.entries[key] = must(s.codec.Append(nil, &value)) }

func (s storedTable[K, V]) Delete(key K) { delete(s.entries, key) }

func (s storedTable[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range slices.SortedFunc(maps.Keys(s.entries), func(a, b K) int {
			return strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
		}) {
			if value, _ := s.Get(key); !yield(key, value) {
				return
			}
		}
	}
}

func (s storedTable[K, V]) PeekAll() iter.Seq2[K, V] { return s.All() }

// firstDue does the engine's part of timers: it finds the key that is due first, if the watermark has reached it.
func firstDue[K comparable, V any](
	all iter.Seq2[K, V], due func(K, V) int64, watermark int64,
) (first K, at int64, ok bool) {
	for key, value := range all {
		if next := due(key, value); next <= watermark && (!ok || next < at) {
			first, at, ok = key, next, true
		}
	}
	return first, at, ok
}

// storedPanes is the state of a window that collects the IDs of its events.
type storedPanes struct {
	keys   storedTable[int, keyPanes[[]int]]
	chunks storedTable[chunkKey[int], chunk[[]int]]
	pages  storedTable[state.SubKey[int, multiset.PageID], multiset.Page[paneRef]]
	store  trackingStore
	panes  *paneStore[event, int, []int]
}

// trackingStore has the IDs that were added and not yet released.
type trackingStore map[int]bool

func (s trackingStore) State() state.Parts { return nil }
func (s trackingStore) Retain([]int)       { panic("only updating windows keep copies") }

func (s trackingStore) Add(into *[]int, e event) {
	ids.Add(into, e)
	s[e.ID] = true
}

func (s trackingStore) Load(members []int) []int {
	if slices.ContainsFunc(members, func(id int) bool { return !s[id] }) {
		panic(fmt.Sprint("one of these was released: ", members))
	}
	return members
}

func (s trackingStore) Release(members []int) {
	for _, id := range s.Load(members) {
		delete(s, id)
	}
}

func newStoredPanes(options Options[event, int], hasStore bool) *storedPanes {
	s := &storedPanes{
		keys:   newStoredTable[int, keyPanes[[]int]](),
		chunks: newStoredTable[chunkKey[int], chunk[[]int]](),
		pages:  newStoredTable[state.SubKey[int, multiset.PageID], multiset.Page[paneRef]](),
		store:  trackingStore{},
	}
	aggregate := ids
	if hasStore {
		aggregate.NewStore = func() Store[event, []int] { return s.store }
	}
	store := aggregate.openStore()
	s.panes = newPaneStore(&options, aggregate, store, s.chunks, s.pages)
	return s
}

// drawStoredPanes draws limits that are small enough for a few events to reach.
func drawStoredPanes(t *rapid.T, options Options[event, int]) *storedPanes {
	s := newStoredPanes(options, rapid.Bool().Draw(t, "has a store"))
	s.panes.maxInlineBytes = rapid.SampledFrom([]int{0, 40, inlineBytes}).Draw(t, "inline bytes")
	s.panes.large.chunks.maxOpenBytes = rapid.SampledFrom([]int{0, maxOpenChunkBytes}).Draw(t, "open bytes")
	s.panes.large.chunks.maxBytes = rapid.SampledFrom([]int{0, 20, maxChunkBytes}).Draw(t, "chunk bytes")
	return s
}

func (s *storedPanes) timeWindows() *timeWindows[event, int, []int] {
	return &timeWindows[event, int, []int]{panes: s.panes, keys: s.keys}
}

func (s *storedPanes) wantEmpty(t failer) {
	t.Helper()
	if len(s.keys.entries)+len(s.chunks.entries)+len(s.pages.entries)+len(s.store) > 0 {
		t.Fatalf("%d keys, %d chunks, %d pages and %d stored IDs are left",
			len(s.keys.entries), len(s.chunks.entries), len(s.pages.entries), len(s.store))
	}
}

func advanceWindows[A any](core *timeWindows[event, int, A], watermark int64, emit func(int, int64, int64, A)) {
	due := func(_ int, open keyPanes[A]) int64 { return open.Due }
	for {
		key, _, isDue := firstDue(core.keys.All(), due, watermark)
		if !isDue {
			return
		}
		if start, end, value, ended := core.fire(key); ended {
			emit(key, start, end, value)
		}
	}
}

func newJoinPages() pageStore[event, event, int] {
	return pageStore[event, event, int]{
		buckets: newStoredTable[bucketKey[int], joinPage[event, event]](),
		chained: newStoredTable[pageKey[int], joinPage[event, event]](),
	}
}

func countPages(core *joiner[event, event, int]) int { return len(maps.Collect(core.store.all)) }

func advanceJoin(core *joiner[event, event, int], watermark int64) {
	due := func(_ pageKey[int], page joinPage[event, event]) int64 { return page.Due }
	for {
		id, _, isDue := firstDue(core.store.all, due, watermark)
		if !isDue {
			return
		}
		core.expire(id)
	}
}

// interleave feeds two partitions in any order. Watermarks come at any time.
func interleave(t *rapid.T, partitions [2][]event, add func(event), advance func(int64)) {
	for len(partitions[0])+len(partitions[1]) > 0 {
		switch step := rapid.IntRange(0, 6).Draw(t, "action"); {
		case step >= 5:
			watermark := int64(endOfTime)
			for _, rest := range partitions {
				if len(rest) > 0 {
					watermark = min(watermark, rest[0].Watermark)
				}
			}
			advance(watermark)
		default:
			i := step % 2
			if len(partitions[i]) == 0 {
				i = 1 - i
			}
			add(partitions[i][0])
			partitions[i] = partitions[i][1:]
		}
	}
}

func drawPartitions(t *rapid.T) [2][]event {
	lag := rapid.Int64Range(0, 6).Draw(t, "lag")
	return [2][]event{drawPartition(t, 0, lag), drawPartition(t, 100, lag)}
}

func TestTimedCoreMatchesTheModel(t *testing.T) { rapid.Check(t, checkTimedCore) }

func checkTimedCore(t *rapid.T) {
	spec, partitions := drawTimeSpec(t), drawPartitions(t)
	stored := drawStoredPanes(t, Options[event, int]{
		Size: time.Duration(spec.Size), Slide: time.Duration(spec.Slide), Offset: time.Duration(spec.Offset),
		Gap: time.Duration(spec.Gap),
	})
	var got []string
	core, passed := stored.timeWindows(), int64(beginningOfTime)
	advance := func(watermark int64) {
		advanceWindows(core, watermark, func(key int, start, end int64, members []int) {
			got = append(got, windowLine(key, start, end, members))
			if end <= passed || end > watermark {
				t.Fatalf("the window that ends at %d came between the watermarks %d and %d", end, passed, watermark)
			}
		})
		passed = watermark
	}
	interleave(t, partitions, func(e event) {
		if !core.add(e.Key, e, e.At, e.Watermark) {
			got = append(got, lateLine(e))
		}
	}, advance)

	limit := rapid.IntRange(1, 5).Draw(t, "queried windows")
	answers := map[int][]string{}
	for key, open := range stored.keys.All() {
		for _, w := range stored.panes.peek(key, &open, limit) {
			answers[key] = append(answers[key], windowLine(key, w.Start, w.End, w.Value))
		}
	}
	emitted := len(got)
	advance(endOfTime)
	for key, answer := range answers {
		own := slices.DeleteFunc(slices.Clone(got[emitted:]), func(line string) bool {
			return !strings.HasPrefix(line, fmt.Sprint("key ", key))
		})
		wantLines(t, answer, own[:min(len(own), limit)])
	}
	wantLines(t, got, spec.model(slices.Concat(partitions[:]...)))
	stored.wantEmpty(t)
}

func TestLargeKeysFireAsSmallOnesDoWhenWindowsReopen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 12).Draw(t, "size")
		slide := rapid.IntRange(1, size).Draw(t, "slide")
		events := slices.Concat(drawPartition(t, 0, 3), drawPartition(t, 100, 3)) // Time goes back between them.
		var lines [2][]string
		for i, inline := range []int{0, inlineBytes} {
			stored := newStoredPanes(Options[event, int]{Size: time.Duration(size), Slide: time.Duration(slide)}, true)
			stored.panes.maxInlineBytes = inline
			core := stored.timeWindows()
			emit := func(key int, start, end int64, members []int) {
				lines[i] = append(lines[i], windowLine(key, start, end, members))
			}
			for _, e := range events {
				advanceWindows(core, e.Watermark, emit)
				core.add(0, e, e.At, e.Watermark)
			}
			advanceWindows(core, endOfTime, emit)
			stored.wantEmpty(t)
		}
		wantLines(t, lines[0], lines[1])
	})
}

func TestCountedCoreMatchesTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 7).Draw(t, "size")
		every, events := rapid.IntRange(1, size).Draw(t, "every"), drawPartition(t, 0, 0)
		stored := drawStoredPanes(t, Options[event, int]{Count: size, Every: every})
		core := countWindows[event, int, []int]{every: int64(every), panes: stored.panes, keys: stored.keys}
		var got []string
		emit := func(key int, members []int) { got = append(got, windowLine(key, 0, 0, members)) }
		for _, e := range events {
			if members, complete := core.add(e.Key, e); complete {
				emit(e.Key, members)
			}
		}
		core.flush(emit)
		core.flush(emit)
		wantLines(t, got, countModel(events, size, every))
		stored.wantEmpty(t)
	})
}

func TestJoinerMatchesTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawJoinSpec(t)
		partitions := drawPartitions(t)
		for i := range partitions[1] {
			partitions[1][i].Right = true
		}
		var got []string
		passed := int64(beginningOfTime)
		core := joiner[event, event, int]{
			before:    spec.Before,
			after:     spec.After,
			size:      spec.Size,
			maxPerKey: 100,
			store:     newJoinPages(),
			left:      newJoinSide(Side[event, int]{}),
			right:     newJoinSide(Side[event, int]{}),
		}
		core.left.isOuter, core.right.isOuter = spec.Outer, spec.RightOuter
		core.pageBytes = rapid.IntRange(0, 300).Draw(t, "page")
		core.emit = func(p Pair[event, event]) {
			got = append(got, pairLine(p))
			if at := p.Time.UnixNano(); at < passed {
				t.Fatalf("a result at %d came after the watermark %d", at, passed)
			}
		}
		interleave(t, partitions, func(e event) {
			add, side := core.addLeft, &core.left
			if e.Right {
				add, side = core.addRight, &core.right
			}
			if rapid.Bool().Draw(t, "watermark of the input") {
				side.watermark = e.Watermark
			}
			if !must(add(e.Key, e, e.At, e.Watermark)) {
				got = append(got, lateLine(e))
			}
		}, func(watermark int64) {
			advanceJoin(&core, watermark)
			passed = watermark
		})
		core.flush()
		advanceJoin(&core, 1000)
		wantLines(t, got, spec.model(slices.Concat(partitions[:]...), 1))
		if pages := countPages(&core); pages > 0 {
			t.Fatalf("%d pages are left", pages)
		}
	})
}

func TestSumAddsFloatsAsDecimals(t *testing.T) {
	var sum float64
	prices := Sum(func(price float64) float64 { return price })
	prices.Add(&sum, 1.10)
	prices.Merge(&sum, 2.20)
	var exact decimal.Decimal
	cents := SumDecimal(func(cents int64) decimal.Decimal { return decimal.New(cents, -2) })
	cents.Add(&exact, 9e18)
	cents.Merge(&exact, exact)
	if sum != 3.3 || exact.String() != "180000000000000000.00" {
		t.Errorf("the sums are %v and %v", sum, exact)
	}
}

func TestJoinerRefusesOneTupleTooMany(t *testing.T) {
	core := joiner[event, event, int]{
		after:     5,
		maxPerKey: 2,
		store:     newJoinPages(),
	}
	must(core.addLeft(1, event{}, 0, 0))
	must(core.addLeft(1, event{}, 1, 0))
	must(core.addLeft(2, event{}, 1, 0))
	_, err := core.addLeft(1, event{}, 2, 0)
	if err == nil || !strings.Contains(err.Error(), "2 left tuples of the key 1 ") {
		t.Errorf("the third tuple of a key gave %v", err)
	}
	advanceJoin(&core, 6)
	must(core.addLeft(1, event{}, 6, 6))
}

type plainTable[V any] map[int]V

func (p plainTable[V]) Put(key int, value V)   { p[key] = value }
func (p plainTable[V]) Delete(key int)         { delete(p, key) }
func (p plainTable[V]) All() iter.Seq2[int, V] { return maps.All(p) }

func (p plainTable[V]) PeekAll() iter.Seq2[int, V] { return p.All() }

func (p plainTable[V]) Peek(key int) (V, bool) { return p.Get(key) }

func (p plainTable[V]) Get(key int) (V, bool) {
	value, ok := p[key]
	return value, ok
}

func TestASlidingCountTakesOneUpdateAndNoAllocation(t *testing.T) {
	var now, updates, results int64
	count := Count[event]()
	add := count.Add
	count.Add = func(n *int64, e event) { updates++; add(n, e) }
	keys := plainTable[keyPanes[int64]]{}
	core := timeWindows[event, int, int64]{
		panes: newPaneStore(&Options[event, int]{Size: 600, Slide: 10}, count, nil, nil, nil),
		keys:  keys,
	}
	run := func() {
		for range 1000 {
			now++
			core.add(int(now%5), event{}, now, now)
			for key, open := range keys {
				if open.Due <= now {
					core.fire(key)
					results++
				}
			}
		}
	}
	if allocations := testing.AllocsPerRun(1, run); allocations > 0 || updates != now || results != 5*now/10 {
		t.Errorf("%d tuples took %d updates and %v allocations, and gave %d results",
			now, updates, allocations, results)
	}
}

func TestAJoinGoesOnAfterTheEndOfInput(t *testing.T) {
	var got []string
	core := joiner[event, event, int]{
		after:     5,
		maxPerKey: 9,
		store:     newJoinPages(),
	}
	core.left.isOuter, core.right.isOuter = true, true
	core.emit = func(p Pair[event, event]) { got = append(got, pairLine(p)) }
	must(core.addRight(3, event{ID: 6}, 3, 0))
	must(core.addLeft(1, event{ID: 1}, 0, 0))
	must(core.addLeft(2, event{ID: 2}, 0, 0))
	must(core.addRight(2, event{ID: 3}, 1, 0))
	core.flush()
	if must(core.addRight(1, event{ID: 4}, 2, 1)) || !must(core.addRight(2, event{ID: 5}, 2, 1)) {
		t.Error("only the partner of the tuple that was given up should be late")
	}
	if must(core.addLeft(3, event{ID: 7}, 2, 1)) {
		t.Error("the partner of the right tuple that was given up should be late")
	}
	advanceJoin(&core, 100)
	wantLines(t, got, []string{"right 6 alone at 3", "2 with 3 at 1", "1 alone at 5", "2 with 5 at 2"})
}

func largestValue[K comparable, V any](table storedTable[K, V]) (bytes int) {
	for _, value := range table.entries {
		bytes = max(bytes, len(value))
	}
	return bytes
}

func TestInputFarAheadOfTheWatermarkDoesNotGrowOneStateValue(t *testing.T) {
	const tuples = 1000
	for options, want := range map[*Options[event, int]]int{{Size: 6, Slide: 2}: tuples + 2, {Gap: 2}: tuples} {
		stored, results := newStoredPanes(*options, false), 0
		stored.panes.maxInlineBytes = 500
		core := stored.timeWindows()
		for at := range int64(tuples) {
			core.add(0, event{}, 2*at, beginningOfTime)
		}
		if bytes := max(largestValue(stored.keys), largestValue(stored.pages)); bytes > 2000 {
			t.Errorf("a value has %d bytes", bytes)
		}
		advanceWindows(core, endOfTime, func(int, int64, int64, []int) { results++ })
		if results != want {
			t.Errorf("there were %d windows, and not %d", results, want)
		}
		stored.wantEmpty(t)
	}
}

func TestPanesThatTheFirstReleaseStoredAheadRejoinTheirKeys(t *testing.T) {
	for _, inline := range []int{0, inlineBytes} {
		stored := newStoredPanes(Options[event, int]{Size: 10, Slide: 10}, false)
		stored.panes.maxInlineBytes = inline
		core, ahead := stored.timeWindows(), newStoredTable[state.SubKey[int, span], []int]()
		core.add(0, event{ID: 100}, 5, 0)
		want := []string{windowLine(0, 0, 10, []int{100})}
		for id := range 20 {
			end := int64(20 + 10*id)
			ahead.Put(state.SubKey[int, span]{Key: id % 2, Sub: span{end, end}}, []int{id})
			want = append(want, windowLine(id%2, end-10, end, []int{id, -id}))
		}
		core.upgrade(ahead)
		for id := range 20 {
			core.add(id%2, event{ID: -id}, int64(15+10*id), 0)
		}
		var got []string
		advanceWindows(core, endOfTime, func(key int, start, end int64, members []int) {
			got = append(got, windowLine(key, start, end, members))
		})
		wantLines(t, got, want)
		if len(ahead.entries) > 0 {
			t.Errorf("%d panes were not moved", len(ahead.entries))
		}
	}
}

func TestWhatOneSideReadsAheadDoesNotFillAJoin(t *testing.T) {
	pairs := 0
	core := joiner[event, event, int]{
		after:     5,
		maxPerKey: 2,
		store:     newJoinPages(),
	}
	core.emit = func(Pair[event, event]) { pairs++ }
	for offset, add := range []func(int, event, int64, int64) (bool, error){core.addLeft, core.addRight} {
		for at := int64(0); at < 1000; at += 10 {
			if _, err := add(1, event{}, at+3+int64(3*offset), 0); err != nil {
				t.Fatal(err)
			}
		}
	}
	if pairs != 100 {
		t.Errorf("there are %d pairs", pairs)
	}
}

func TestAJoinKeepsNoTupleThatTheOtherInputHasPassed(t *testing.T) {
	core := joiner[event, event, int]{after: 5, maxPerKey: 9, store: newJoinPages()}
	core.left.isOuter = true
	var got []string
	core.emit = func(p Pair[event, event]) { got = append(got, fmt.Sprint(p.Matched, p.Time.UnixNano())) }
	must(core.addRight(1, event{}, 12, 0))
	core.right.watermark = 100

	must(core.addLeft(1, event{}, 10, 0))
	must(core.addLeft(2, event{}, 94, 0))
	if want := []string{"true 12", "false 99"}; !slices.Equal(got, want) || countPages(&core) != 1 {
		t.Errorf("it emitted %q and keeps %d pages", got, countPages(&core))
	}
	if must(core.addRight(2, event{}, 99, 0)) {
		t.Error("a tuple whose partner was not kept is not late")
	}
	must(core.addLeft(2, event{}, 95, 0))
	if !must(core.addRight(2, event{}, 100, 0)) || got[len(got)-1] != "true 100" {
		t.Errorf("a tuple at the watermark gave %q", got)
	}
}
