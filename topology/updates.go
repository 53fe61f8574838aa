package topology

import (
	"slices"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/internal/graph"
)

// UpdateMode says whether the tuples of a stream can change rows that it has emitted before. Package change has the
// kinds of change.
type UpdateMode uint8

const (
	// AppendOnly is the mode of an ordinary stream, in which each tuple is a new row.
	AppendOnly UpdateMode = iota
	// Retracting is the mode of a stream that takes a row back by repeating it whole, in a retraction or a delete.
	Retracting
	// Upserts is the mode of a stream that has no old rows. An insert or an update replaces the row with its key, if
	// there is one. A delete may have only the key's fields, and its key may have no row.
	Upserts
)

// Updates describes the changes in a stream. The zero Updates describes an append-only stream.
type Updates struct {
	Mode UpdateMode
	// Keyed says that the stream has at most one row for each value of the fields in Key, and that one task emits all
	// the changes of that row. With no such fields it has one row in all. Upserts are always keyed.
	Keyed bool
	Key   []string
	// Paired says that each retraction is followed directly by an update with the same key. A sink that writes by
	// key can then skip retractions.
	Paired bool
	// ShortDeletes says that the deletes in a stream of upserts have lost all fields but the key, such as their time.
	ShortDeletes bool
	// Tombstones says that an append-only stream has the records of a topic, each with its key in the field key. To a
	// table, one whose field value is null is a delete.
	Tombstones bool
	// Layout describes how a bolt without state picks or rewrites the rows that it passes on. If it changes, a row and
	// its retraction may no longer match, so the state of the bolts downstream is refused. [Input.Updates] omits it.
	Layout string
}

// IsUpdating reports whether the stream can change its rows.
func (u Updates) IsUpdating() bool { return u.Mode != AppendOnly }

// DeclareUpdates says which changes the stream has. Call it before bolts subscribe to the stream. Updates with a Key,
// and upserts, count as keyed. A struct in the Key is replaced by its fields.
//
// A topology with an updating stream takes checkpoints, because replaying single tuples would reorder changes.
func (s Stream[T]) DeclareUpdates(u Updates) {
	if s.stream == nil {
		return
	}
	if !u.IsUpdating() {
		s.stream.Updates = graph.Updates{Tombstones: u.Tombstones}
		return
	}
	s.stream.Updates = graph.Updates{
		Mode:   uint8(u.Mode),
		Keyed:  u.Keyed || len(u.Key) > 0 || u.Mode == Upserts,
		Key:    serialization.LeafFields[T](u.Key),
		Paired: u.Paired && u.Mode == Retracting,

		ShortDeletes: u.ShortDeletes,
		Layout:       u.Layout,
	}
}

// Updates returns what was given to [Stream.DeclareUpdates] for the input's stream.
func (in Input[T]) Updates() Updates {
	if in.input.From == nil {
		return Updates{}
	}
	u := in.input.From.Updates
	return Updates{
		Mode: UpdateMode(u.Mode), Keyed: u.Keyed, Key: slices.Clone(u.Key), Paired: u.Paired,
		ShortDeletes: u.ShortDeletes, Tombstones: u.Tombstones,
	}
}

// TakesUpdates declares that the bolt tells the kinds of change apart. Without it, Build refuses an updating input of
// tuple.Tuple, whose retractions the bolt would take for new rows. An input of change.Row needs no such declaration.
func (c *Component[T]) TakesUpdates() *Component[T] {
	c.node.TakesUpdates = true
	return c
}
