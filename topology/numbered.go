package topology

// pageItems is small enough for a source that reads little, and large enough that turning a page costs nothing.
const pageItems = 256

// numbered holds items under consecutive numbers, from its first up to but not including its end.
// It is in pages, since a slice of all the records between two checkpoints would be copied again and again.
type numbered[T any] struct {
	pages, spare []*[pageItems]T
	// first is the number of the first page's first item.
	first, end uint64
}

func (n *numbered[T]) add(item T) {
	offset := n.end - n.first
	if offset%pageItems == 0 {
		n.addPage()
	}
	n.pages[offset/pageItems][offset%pageItems] = item
	n.end++
}

func (n *numbered[T]) addPage() {
	if last := len(n.spare) - 1; last >= 0 {
		n.pages, n.spare = append(n.pages, n.spare[last]), n.spare[:last]
	} else {
		n.pages = append(n.pages, new([pageItems]T))
	}
}

func (n *numbered[T]) at(number uint64) T {
	offset := number - n.first
	return n.pages[offset/pageItems][offset%pageItems]
}

// dropBefore lets go of the items before a number. Their pages are kept for the items to come.
func (n *numbered[T]) dropBefore(number uint64) {
	offset := max(min(number, n.end), n.first) - n.first
	whole := offset / pageItems
	for _, page := range n.pages[:whole] {
		clear(page[:])
	}
	n.spare, n.pages, n.first = append(n.spare, n.pages[:whole]...), n.pages[whole:], n.first+whole*pageItems
	if len(n.pages) > 0 {
		clear(n.pages[0][:offset%pageItems])
	}
}
