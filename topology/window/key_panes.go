package window

import (
	"slices"

	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/state"
)

// keyPanes holds one key's open windows. It is checkpointed, so its fields must keep their names.
type keyPanes[A any] struct {
	// Due is when the timer of time windows fires. None of them ends earlier.
	Due int64
	// Seen counts the tuples of count windows.
	Seen int64
	// Panes has all the key's panes, until they are too large for one state value. Large then replaces it.
	Panes []pane[A]
	Large *paneIndex
	Check sizeCheck
}

func (k *keyPanes[A]) isEmpty() bool {
	return len(k.Panes) == 0 && (k.Large == nil || k.Large.Root.Len == 0)
}

// A key's panes are one state value up to inlineBytes, plus inlineBytesPerWindow for each window that a tuple is in.
const inlineBytes, inlineBytesPerWindow = 256 << 10, 1 << 10

// paneStore adds tuples to the panes of a key, and fires its windows. After either, the caller must put the keyPanes.
type paneStore[In any, K comparable, A any] struct {
	assigner   assigner[A]
	accumulate func(*A, In)
	// store is nil unless the aggregate has one.
	store          Store[In, A]
	large          largePanes[In, K, A]
	meter          meter[[]pane[A]]
	maxInlineBytes int
}

// largeState has the state of the keys whose panes are too large for one value.
type largeState[K comparable, A any] struct {
	chunks state.Map[chunkKey[K], chunk[A]]
	pages  multiset.Pages[K, paneRef]
}

func (s *largeState[K, A]) addParts(parts state.Parts) state.Parts {
	parts["chunks"], parts["pane-index"] = &s.chunks, &s.pages
	return parts
}

func newPaneStore[In any, K comparable, A any](o *Options[In, K], aggregate Aggregate[In, A], store Store[In, A],
	chunks stateMap[chunkKey[K], chunk[A]], pages multiset.PageMap[K, paneRef],
) *paneStore[In, K, A] {
	return &paneStore[In, K, A]{
		assigner:   newAssigner(o, aggregate.Merge),
		accumulate: aggregate.Add,
		store:      store,
		large: largePanes[In, K, A]{
			assigner: newAssigner(o, appendChunks),
			pages:    pages,
			chunks:   newChunkStore(aggregate, store, chunks),
		},
		maxInlineBytes: inlineBytes + inlineBytesPerWindow*o.overlap(),
	}
}

// add accumulates a tuple, and returns the end of its first window. It changes nothing if the tuple is late.
func (s *paneStore[In, K, A]) add(key K, open *keyPanes[A], in In, at, watermark int64) (end int64, onTime bool) {
	if open.Large != nil {
		return s.large.add(key, open.Large, in, at, watermark)
	}
	panes, i := s.assigner.Assign(open.Panes, at, watermark)
	if i < 0 {
		return 0, false
	}
	s.accumulate(&panes[i].Value, in)
	end = s.assigner.NextEnd(panes[i : i+1])
	open.Panes = panes
	s.splitIfLarge(key, open)
	return end, true
}

// insert adds a whole pane of a tumbling or sliding window.
func (s *paneStore[In, K, A]) insert(key K, open *keyPanes[A], p pane[A]) {
	if open.Large != nil {
		s.large.insert(key, open.Large, p)
		return
	}
	open.Panes = slices.Insert(open.Panes, searchPanes(open.Panes, p.span()), p)
	s.splitIfLarge(key, open)
}

func (s *paneStore[In, K, A]) splitIfLarge(key K, open *keyPanes[A]) {
	if !open.Check.isDue(len(open.Panes)) || s.meter.bytes(open.Panes) <= s.maxInlineBytes {
		return
	}
	open.Large = newPaneIndex()
	for _, p := range open.Panes {
		s.large.insert(key, open.Large, p)
	}
	open.Panes = nil
}

// nextEnd returns the end of a key's earliest window. It must have one.
func (s *paneStore[In, K, A]) nextEnd(key K, open *keyPanes[A]) int64 {
	if open.Large != nil {
		return s.large.nextEnd(key, open.Large)
	}
	return s.assigner.NextEnd(open.Panes)
}

// fire computes a key's earliest window, which has the given end, and deletes the panes that no later one needs.
func (s *paneStore[In, K, A]) fire(key K, open *keyPanes[A], end int64) (start int64, value A) {
	if open.Large != nil {
		return s.large.fire(key, open.Large, end)
	}
	if s.store == nil {
		open.Panes, start, value = s.assigner.Fire(open.Panes, end)
		return start, value
	}

	var expired []A
	for i := 0; i < len(open.Panes) && s.assigner.LastEnd(open.Panes[i].span()) == end; i++ {
		expired = append(expired, open.Panes[i].Value)
	}
	open.Panes, start, value = s.assigner.Fire(open.Panes, end)
	value = s.store.Load(value)
	for _, old := range expired {
		s.store.Release(old)
	}
	return start, value
}

// clear deletes all that a key has outside its keyPanes.
func (s *paneStore[In, K, A]) clear(key K, open *keyPanes[A]) {
	if open.Large != nil {
		s.large.clear(key, open.Large)
	}
	for i := range open.Panes {
		release(s.store, open.Panes[i].Value)
	}
}

// peek returns up to n of a key's windows as they would fire now. It changes nothing.
func (s *paneStore[In, K, A]) peek(key K, open *keyPanes[A], n int) []windowValue[A] {
	if open.Large != nil {
		return s.large.peek(key, open.Large, n)
	}
	windows := firstWindows(s.assigner, slices.Clone(open.Panes), n)
	for i := range windows {
		windows[i].Value = loaded(s.store, windows[i].Value)
	}
	return windows
}

// firstWindows fires up to n windows, for which it changes panes.
func firstWindows[A any](a assigner[A], panes []pane[A], n int) (windows []windowValue[A]) {
	for len(panes) > 0 && len(windows) < n {
		w := windowValue[A]{End: a.NextEnd(panes)}
		panes, w.Start, w.Value = a.Fire(panes, w.End)
		windows = append(windows, w)
	}
	return windows
}
