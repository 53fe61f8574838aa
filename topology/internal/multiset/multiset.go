// Package multiset keeps sorted multisets in keyed state. Each is a B+ tree whose pages are separate state values, so a
// set may be far larger than one value, and a checkpoint writes only the pages that have changed.
package multiset

import (
	"iter"
	"slices"

	"github.com/gale-stream/gale/topology/state"
)

// maxItems bounds the items of a page. A page that grows beyond it is split. Pages are never merged, but an empty one
// is deleted.
const maxItems = 64

// Root is the part of a set that its owner keeps in a state value. A small set has nothing else. The zero Root is an
// empty set. It is checkpointed, so its fields must keep their names, as must those of the types in it.
type Root[T any] struct {
	Page Page[T]
	// Len counts the distinct values.
	Len int64
	// LastPage is the number of the newest page.
	LastPage int64
}

// Page is a leaf, or has one more child than it has items. Child i has the values from item i-1 up to before item i.
type Page[T any] struct {
	Items    []Item[T]
	Children []int64
}

// Item is a value with its number of copies.
type Item[T any] struct {
	Value T
	Count int64
}

// PageID identifies a page among all those of one key.
type PageID struct{ Set, Page int64 }

// Pages is the state part that holds the pages of a task's sets.
type Pages[K comparable, T any] = state.Map[state.SubKey[K, PageID], Page[T]]

// PageMap is what a set needs of [Pages].
type PageMap[K comparable, T any] interface {
	Get(state.SubKey[K, PageID]) (Page[T], bool)
	Peek(state.SubKey[K, PageID]) (Page[T], bool)
	Put(state.SubKey[K, PageID], Page[T])
	Delete(state.SubKey[K, PageID])
}

// Set gives access to one set during a call to the bolt. After a change, the caller must put the value that has Root.
type Set[K comparable, T any] struct {
	Pages PageMap[K, T]
	Root  *Root[T]
	Key   K
	// Number tells apart the sets of one key.
	Number int64
	// Compare orders the values. Those that it finds equal are copies of one value.
	Compare func(a, b T) int
}

// rootPage is the number of the page in the Root.
const rootPage = 0

func (s *Set[K, T]) id(page int64) state.SubKey[K, PageID] {
	return state.SubKey[K, PageID]{Key: s.Key, Sub: PageID{Set: s.Number, Page: page}}
}

// peek returns a page that the caller must not change.
func (s *Set[K, T]) peek(page int64) Page[T] {
	if page == rootPage {
		return s.Root.Page
	}
	p, _ := s.Pages.Peek(s.id(page))
	return p
}

func (s *Set[K, T]) get(page int64) Page[T] {
	if page == rootPage {
		return s.Root.Page
	}
	p, _ := s.Pages.Get(s.id(page))
	return p
}

func (s *Set[K, T]) put(page int64, p Page[T]) {
	if page == rootPage {
		s.Root.Page = p
	} else {
		s.Pages.Put(s.id(page), p)
	}
}

func (s *Set[K, T]) putNew(p Page[T]) (page int64) {
	s.Root.LastPage++
	s.put(s.Root.LastPage, p)
	return s.Root.LastPage
}

// search returns the index of a value in a leaf, or of the child that would have it.
func (s *Set[K, T]) search(p Page[T], value T) (i int, found bool) {
	i, found = slices.BinarySearchFunc(p.Items, value, func(item Item[T], v T) int { return s.Compare(item.Value, v) })
	if found && len(p.Children) > 0 {
		i++
	}
	return i, found
}

// Find returns the item that is equal to a value. Its Count is zero if there is none.
func (s *Set[K, T]) Find(value T) Item[T] {
	for p := s.Root.Page; ; {
		i, found := s.search(p, value)
		switch {
		case len(p.Children) > 0:
			p = s.peek(p.Children[i])
		case found:
			return p.Items[i]
		default:
			return Item[T]{}
		}
	}
}

// Add adds n copies of a value, or removes copies if n is negative. The value replaces an equal one that remains. Add
// returns false if the set had fewer copies than it was to remove.
func (s *Set[K, T]) Add(value T, n int64) (matched bool) {
	result := s.add(rootPage, value, n)
	switch {
	case result.isEmpty:
		s.Root.Page = Page[T]{}
	case result.right != rootPage:
		left := s.putNew(s.Root.Page)
		s.Root.Page = Page[T]{Items: []Item[T]{{Value: result.separator}}, Children: []int64{left, result.right}}
	}
	return !result.isUnmatched
}

// outcome is what an addition did to a page.
type outcome[T any] struct {
	isEmpty, isUnmatched bool
	// right is the new page with the values from separator on, if the page was split.
	right     int64
	separator T
}

func (s *Set[K, T]) add(page int64, value T, n int64) (result outcome[T]) {
	p := s.peek(page)
	i, found := s.search(p, value)
	switch {
	case len(p.Children) > 0:
		child := s.add(p.Children[i], value, n)
		result.isUnmatched = child.isUnmatched
		if !child.isEmpty && child.right == rootPage {
			return result
		}
		p = s.changeChild(s.get(page), i, child)
	case found:
		p = s.get(page)
		p.Items[i] = Item[T]{Value: value, Count: p.Items[i].Count + n}
		result.isUnmatched = p.Items[i].Count < 0
		if p.Items[i].Count <= 0 {
			p.Items = slices.Delete(p.Items, i, i+1)
			s.Root.Len--
		}
	case n > 0:
		p = s.get(page)
		p.Items = slices.Insert(p.Items, i, Item[T]{Value: value, Count: n})
		s.Root.Len++
	default:
		result.isUnmatched = n < 0
		return result
	}

	if len(p.Items) > maxItems {
		var right Page[T]
		p, result.separator, right = split(p)
		result.right = s.putNew(right)
	}
	result.isEmpty = len(p.Items)+len(p.Children) == 0
	s.put(page, p)
	return result
}

// changeChild removes a page's child that has become empty, or adds the right half of one that was split.
func (s *Set[K, T]) changeChild(p Page[T], i int, child outcome[T]) Page[T] {
	if !child.isEmpty {
		p.Items = slices.Insert(p.Items, i, Item[T]{Value: child.separator})
		p.Children = slices.Insert(p.Children, i+1, child.right)
		return p
	}
	s.Pages.Delete(s.id(p.Children[i]))
	p.Children = slices.Delete(p.Children, i, i+1)
	if len(p.Items) > 0 {
		separator := max(i-1, 0)
		p.Items = slices.Delete(p.Items, separator, separator+1)
	}
	return p
}

func split[T any](p Page[T]) (left Page[T], separator T, right Page[T]) {
	half := len(p.Items) / 2
	left.Items, separator = slices.Clone(p.Items[:half]), p.Items[half].Value
	if len(p.Children) == 0 {
		return left, separator, Page[T]{Items: slices.Clone(p.Items[half:])}
	}
	left.Children = slices.Clone(p.Children[:half+1])
	return left, separator, Page[T]{Items: slices.Clone(p.Items[half+1:]), Children: slices.Clone(p.Children[half+1:])}
}

// All yields the items in order. The loop must not change the set.
func (s *Set[K, T]) All() iter.Seq[Item[T]] {
	return func(yield func(Item[T]) bool) { s.visit(s.Root.Page, yield) }
}

func (s *Set[K, T]) visit(p Page[T], yield func(Item[T]) bool) (goOn bool) {
	if len(p.Children) == 0 {
		return !slices.ContainsFunc(p.Items, func(item Item[T]) bool { return !yield(item) })
	}
	return !slices.ContainsFunc(p.Children, func(child int64) bool { return !s.visit(s.peek(child), yield) })
}

// From is like All, but starts at the least item that is not less than a value.
func (s *Set[K, T]) From(value T) iter.Seq[Item[T]] {
	return func(yield func(Item[T]) bool) { s.visitFrom(s.Root.Page, value, yield) }
}

func (s *Set[K, T]) visitFrom(p Page[T], value T, yield func(Item[T]) bool) (goOn bool) {
	i, _ := s.search(p, value)
	if len(p.Children) == 0 {
		return s.visit(Page[T]{Items: p.Items[i:]}, yield)
	}
	return s.visitFrom(s.peek(p.Children[i]), value, yield) && s.visit(Page[T]{Children: p.Children[i+1:]}, yield)
}

// First returns the n least values, with each as often as the set has it.
func (s *Set[K, T]) First(n int) (values []T) {
	for item := range s.All() {
		for range min(item.Count, int64(n-len(values))) {
			values = append(values, item.Value)
		}
		if len(values) == n {
			break
		}
	}
	return values
}

// Clear removes all values.
func (s *Set[K, T]) Clear() {
	s.deleteChildren(s.Root.Page)
	*s.Root = Root[T]{}
}

func (s *Set[K, T]) deleteChildren(p Page[T]) {
	for _, child := range p.Children {
		s.deleteChildren(s.peek(child))
		s.Pages.Delete(s.id(child))
	}
}
