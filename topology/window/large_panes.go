package window

import (
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology/internal/multiset"
)

// paneRef is a pane whose value is in chunks. It has their numbers in a slice that is never changed in place.
type paneRef = pane[[]int64]

func appendChunks(into *[]int64, from []int64) { *into = append(*into, from...) }

// paneIndex lists the panes of a large key. It is checkpointed, so its fields must keep their names.
type paneIndex struct {
	Root multiset.Root[paneRef]
	// LastChunk is the number of the key's newest chunk.
	LastChunk int64
	// Floor replaces any earlier First in Root. So firing a sliding window need not rewrite each of its panes.
	Floor int64
}

func newPaneIndex() *paneIndex { return &paneIndex{Floor: beginningOfTime} }

// withFloor returns a copy of panes from Root that is up to date.
func (x *paneIndex) withFloor(stored []paneRef) []paneRef {
	refs := cloneRefs(stored)
	for i := range refs {
		refs[i].First = max(refs[i].First, x.Floor)
	}
	return refs
}

// largePanes is the part of a [paneStore] for keys whose panes are too large for one state value. That happens if a
// window collects its tuples, or if a replay reads one input far ahead of the watermark. Each operation reads the few
// panes that it needs from the index, and gives them to the same assigner as small keys use.
type largePanes[In any, K comparable, A any] struct {
	assigner assigner[[]int64]
	pages    multiset.PageMap[K, paneRef]
	chunks   chunkStore[In, K, A]
}

func (l *largePanes[In, K, A]) set(key K, index *paneIndex) *multiset.Set[K, paneRef] {
	return &multiset.Set[K, paneRef]{Pages: l.pages, Root: &index.Root, Key: key, Compare: compareRefs}
}

// compareRefs breaks ties by the first chunk, because two panes have the same span once one of them has caught up.
func compareRefs(a, b paneRef) int {
	order := cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.First, b.First))
	if order != 0 {
		return order
	}
	return slices.Compare(a.Value[:min(len(a.Value), 1)], b.Value[:min(len(b.Value), 1)])
}

func (l *largePanes[In, K, A]) insert(key K, index *paneIndex, p pane[A]) {
	number := l.chunks.create(key, index, p.Value)
	l.set(key, index).Add(paneRef{First: p.First, Last: p.Last, Value: []int64{number}}, 1)
}

func (l *largePanes[In, K, A]) add(key K, index *paneIndex, in In, at, watermark int64) (end int64, onTime bool) {
	set, least := l.set(key, index), l.assigner.LeastSpan(at, watermark)
	var old []paneRef
	for item := range set.From(paneRef{First: least.First, Last: least.Last}) {
		old = append(old, item.Value)
		if len(old) == 2 { // A tuple may bridge two sessions.
			break
		}
	}

	refs, i := l.assigner.Assign(cloneRefs(old), at, watermark)
	if i < 0 {
		return 0, false
	}
	if refs[i].First < index.Floor { // Windows reopen if a wrong time in the future had closed them.
		l.removeFloor(key, index)
		return l.add(key, index, in, at, watermark)
	}
	if len(refs) < len(old) {
		refs[i].Value = l.chunks.compact(key, refs[i].Value)
	}
	refs[i].Value = l.chunks.add(key, index, refs[i].Value, in)
	end = l.assigner.NextEnd(refs[i : i+1])
	replaceRefs(set, old, refs)
	return end, true
}

// removeFloor stores the true First of each pane. Those below the floor are all in the next window.
func (l *largePanes[In, K, A]) removeFloor(key K, index *paneIndex) {
	stored := l.front(key, index, 1)
	replaceRefs(l.set(key, index), stored, index.withFloor(stored))
	index.Floor = beginningOfTime
}

// cloneRefs returns a copy to whose lists of chunks it is safe to append.
func cloneRefs(refs []paneRef) []paneRef {
	copied := slices.Clone(refs)
	for i := range copied {
		copied[i].Value = slices.Clip(copied[i].Value)
	}
	return copied
}

// replaceRefs updates the index for some of its panes, which have changed from old to refs.
func replaceRefs[K comparable](set *multiset.Set[K, paneRef], old, refs []paneRef) {
	slices.SortFunc(refs, compareRefs)
	has := func(list []paneRef, ref paneRef) bool {
		i, found := slices.BinarySearchFunc(list, ref, compareRefs)
		return found && slices.Equal(list[i].Value, ref.Value)
	}
	for _, ref := range old {
		if !has(refs, ref) {
			set.Add(ref, -1)
		}
	}
	for _, ref := range refs {
		if !has(old, ref) {
			set.Add(ref, 1)
		}
	}
}

// front returns a key's first panes as they are stored, which include all those of its first n windows.
func (l *largePanes[In, K, A]) front(key K, index *paneIndex, n int) (refs []paneRef) {
	// Each distinct Last marks the end of a window, so the first n windows end by the nth.
	end := int64(beginningOfTime)
	for item := range l.set(key, index).All() {
		s := item.Value.span()
		if last := l.assigner.LastEnd(s); n > 0 && last > end {
			end = last
			n--
		}
		if !l.assigner.Reaches(s, end) {
			break
		}
		refs = append(refs, item.Value)
	}
	return refs
}

func (l *largePanes[In, K, A]) nextEnd(key K, index *paneIndex) int64 {
	return l.assigner.NextEnd(index.withFloor(l.front(key, index, 1)))
}

func (l *largePanes[In, K, A]) fire(key K, index *paneIndex, end int64) (start int64, value A) {
	set, stored := l.set(key, index), l.front(key, index, 1)
	kept, start, numbers := l.assigner.Fire(index.withFloor(stored), end)
	value = l.chunks.read(key, numbers)
	expired := len(stored) - len(kept)
	for _, ref := range stored[:expired] {
		l.chunks.delete(key, ref.Value)
		set.Add(ref, -1)
	}
	for i, ref := range kept {
		if ref.First > stored[expired+i].First {
			index.Floor = ref.First
		}
	}
	return start, value
}

func (l *largePanes[In, K, A]) clear(key K, index *paneIndex) {
	set := l.set(key, index)
	for item := range set.All() {
		l.chunks.delete(key, item.Value.Value)
	}
	set.Clear()
}

func (l *largePanes[In, K, A]) peek(key K, index *paneIndex, n int) (windows []windowValue[A]) {
	for _, w := range firstWindows(l.assigner, index.withFloor(l.front(key, index, n)), n) {
		windows = append(windows, windowValue[A]{Start: w.Start, End: w.End, Value: l.chunks.read(key, w.Value)})
	}
	return windows
}
