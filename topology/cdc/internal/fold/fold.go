package fold

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Reduce sorts a key's versions in place, the latest first, and returns those that can still matter whatever else arrives:
//   - the latest change, and the earlier ones that have values which it lacks;
//   - the latest row of a snapshot, since [Row.Resolve] decides whether that outranks the changes below it;
//   - the latest tombstone, and the delete that arrived last, to which the tombstone may belong;
//   - overlapping versions, down to the first change that says whether the key had a row before them.
func Reduce(versions []Version, truncate Rank) []Version {
	if len(versions) == 1 && truncate == nil {
		return versions
	}
	slices.SortFunc(versions, func(a, b Version) int {
		if order := bytes.Compare(b.Rank, a.Rank); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(b.Flags, a.Flags), bytes.Compare(b.Cells, a.Cells))
	})
	lastDelete := lastDeleteToArrive(versions, truncate)
	kept := versions[:0]
	var lacking []int
	var hasChange, hasSnapshot, hasTombstone, overlaps bool
	for i, v := range versions {
		keep := false
		complete := hasChange && len(lacking) == 0 && !overlaps
		switch {
		case v.Flags&Tombstone != 0:
			keep, hasTombstone = !hasTombstone, true
		case complete, bytes.Compare(v.Rank, truncate) < 0:
		case v.Flags&Snapshot != 0:
			keep, hasSnapshot = !hasSnapshot, true
		case v.Flags&Overlapping != 0:
			keep, overlaps = len(kept) == 0 || !v.repeats(kept[len(kept)-1]), true
		case !hasChange:
			keep, hasChange, lacking, overlaps = true, true, v.unavailable(), false
		default:
			before, also := len(lacking), v.unavailable()
			lacking = slices.DeleteFunc(lacking, func(column int) bool { return !slices.Contains(also, column) })
			keep, overlaps = len(lacking) < before || overlaps, false
		}
		if keep || i == lastDelete {
			kept = append(kept, v)
		}
	}
	return kept
}

// lastDeleteToArrive returns its index, or -1.
func lastDeleteToArrive(versions []Version, truncate Rank) int {
	last := -1
	for i, v := range versions {
		if v.Flags&Deleted != 0 && bytes.Compare(v.Rank, truncate) >= 0 && (last < 0 || v.arrivedAfter(versions[last])) {
			last = i
		}
	}
	return last
}

func (v Version) arrivedAfter(other Version) bool {
	return bytes.Compare(v.Rank.Arrival(), other.Rank.Arrival()) > 0
}

// repeats reports whether two versions are of one event that was delivered twice.
func (v Version) repeats(other Version) bool {
	return v.Flags == other.Flags && bytes.Equal(v.Rank.Position(), other.Rank.Position())
}

func (v Version) unavailable() (columns []int) {
	for cells := v.Cells; v.Flags&Partial != 0 && len(cells) > 0; {
		column, cell, rest := value.NextCell(cells)
		if cells = rest; cell.Kind == value.Unavailable {
			columns = append(columns, column)
		}
	}
	return columns
}

// Context is what a row depends on beside its own versions.
type Context struct {
	// Truncate is the rank of the table's last truncate, or nil.
	Truncate Rank
	// FirstSnapshot is the position of the rows that rank below every change, or nil.
	FirstSnapshot []byte
}

// Row is what a key's versions come to.
type Row struct {
	Exists   bool
	Position []byte
	// Values has a value for each column of the table. One that no version has stays unavailable.
	Values []value.Value
	// Incomplete says that there is such a one.
	Incomplete bool

	order []Version
}

// Resolve sets the row from reduced versions.
func (r *Row) Resolve(versions []Version, c Context) {
	var first, tombstone *Version
	r.order = r.order[:0]
	for i := range versions {
		switch v := &versions[i]; {
		case v.Flags&Tombstone != 0:
			tombstone = v
		case v.Flags&Snapshot != 0 && bytes.Equal(v.Rank.Position(), c.FirstSnapshot):
			first = v
		default:
			r.order = append(r.order, *v)
		}
	}
	if first != nil && c.Truncate == nil {
		r.order = append(r.order, *first)
	}
	r.Exists, r.Incomplete = false, false
	if len(r.order) == 0 {
		return
	}
	order := r.order
	if len(order) > 2 {
		order = withoutDisplaced(order)
	}
	top := order[0]
	if top.Flags&Deleted != 0 || tombstone != nil && tombstone.deletes(top, r.order) {
		return
	}
	r.Exists, r.Position = true, top.Rank.Position()
	clear(r.Values)
	for cells := top.Cells; len(cells) > 0; {
		column, cell, rest := value.NextCell(cells)
		r.Values[column], cells = cell, rest
	}
	for _, column := range top.unavailable() {
		r.Values[column] = inherit(order[1:], column)
		r.Incomplete = r.Incomplete || r.Values[column].Kind == value.Unavailable
	}
}

// deletes reports whether a tombstone stands for a delete that compaction has removed, or that flattening has dropped.
// If its own delete is there, the position of that decides.
func (v Version) deletes(row Version, all []Version) bool {
	isOwn := func(d Version) bool { return d.Flags&Deleted != 0 && d.arrivedAfter(row) }
	return v.arrivedAfter(row) && !slices.ContainsFunc(all, isOwn)
}

func inherit(earlier []Version, column int) value.Value {
	for _, v := range earlier {
		if v.Flags&Deleted != 0 {
			break
		}
		if cell := v.cell(column); cell.Kind != value.Unavailable {
			return cell
		}
	}
	return value.Value{Kind: value.Unavailable}
}

func (v Version) cell(column int) value.Value {
	for cells := v.Cells; len(cells) > 0; {
		at, cell, rest := value.NextCell(cells)
		if cells = rest; at == column {
			return cell
		}
	}
	return value.Value{}
}

// Operation names what leads from one state of a row to the next, and is empty if nothing does.
func Operation(before, after *Row) string {
	switch {
	case !before.Exists && !after.Exists:
		return ""
	case !before.Exists:
		return "insert"
	case !after.Exists:
		return "delete"
	case bytes.Equal(before.Position, after.Position) && slices.EqualFunc(before.Values, after.Values, value.Value.Equal):
		return ""
	}
	return "update"
}
