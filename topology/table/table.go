// Package table joins a stream with a table that another input keeps, such as a compacted topic, a file or the changes
// of a database. Each tuple of the stream gets one row or none: the latest, or in an as-of join the one that was valid
// at the tuple's event time.
//
// The table is read to its present end before the stream begins, and is kept in checkpointed state.
package table

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology"
)

// Options are those of a join. The zero Options keep the table divided by key, and its rows until they are deleted.
type Options struct {
	// Broadcast gives every task the whole table, so that the stream need not be grouped by the key. It then needs
	// its Key.
	Broadcast bool
	// TTL, if set, is how long a row lasts after its last change, by the machine's clock.
	TTL time.Duration
	// DropLate drops the late tuples of an as-of join, which otherwise become dead letters.
	DropLate bool
	// Layout has the meaning that it has in a state.Map.
	Layout string
}

// Match is a tuple of the stream with its row, which must not be changed. Row is zero unless Found is set.
type Match[T, R any] struct {
	Tuple T
	Row   R
	Found bool
}

// AddJoin adds a bolt that emits each tuple of the stream once, with its row. A later row replaces the one with its
// key. If the table's updates are paired, its retractions are skipped, so its key must be the one that they declare.
//
// With a time on both sides it is an as-of join, which needs an event time on the stream's source. If the table's
// source has one too, a tuple waits in state until the table's watermark has passed its time. The watermark frees a
// row's old versions. A tuple behind it is late, unless it finds a row that is still valid at the watermark.
func AddJoin[T, C, R any, K comparable](
	b *topology.Builder, name string, o Options, stream Side[T, K], table Table[C, R, K],
) *topology.Component[Match[T, R]] {
	return AddJoinWhere(b, name, o, stream, table, nil, func(m Match[T, R], out *topology.Emitter[Match[T, R]]) error {
		out.Emit(m)
		return nil
	})
}

// AddJoinWhere is like [AddJoin], but calls emit to turn each match into tuples. If emit returns an error, it must not
// have emitted, and the tuple becomes a dead letter.
//
// If where is not nil, a row matches a tuple only if it returns true. A tuple gets the row with its own Spelling, or
// else the one other row that matches. If there are several, it becomes a dead letter.
func AddJoinWhere[T, C, R any, K comparable, Out any](
	b *topology.Builder, name string, o Options, stream Side[T, K], table Table[C, R, K],
	where func(T, R) bool, emit func(Match[T, R], *topology.Emitter[Out]) error,
) *topology.Component[Out] {
	b.Reject(name, "stream", stream.complete())
	b.Reject(name, "table", table.complete())
	isAsOf := stream.ReadTime != nil
	reject := func(option string, isWrong bool, text string) {
		if isWrong {
			b.Reject(name, option, errors.New(text))
		}
	}
	reject("", table.Read == nil || emit == nil, "the table's Read, or the function that emits, is nil")
	reject("", isAsOf != (table.ReadTime != nil), "an as-of join needs Time on both sides")
	reject("broadcast", isAsOf && o.Broadcast, "an as-of join cannot broadcast its table")
	reject("ttl", isAsOf && o.TTL != 0, "an as-of join has none, since the watermark frees its old rows")
	reject("", stream.Input.Updates().IsUpdating(), "its stream updates its rows, and a retraction could get "+
		"another row of the table than its insert did; join the table before the bolt that updates")
	reject("time", isAsOf && table.Input.Updates().Mode == topology.Retracting,
		"the table deletes a row by repeating it, which does not say when that happened; "+
			"an as-of join needs rows or upserts")

	rows := table.Input
	if o.Broadcast {
		rows = rows.Stream().All()
	}
	j := join[T, C, R, K, Out]{options: o, stream: stream, table: table, where: where, emit: emit}
	j.skipsRetractions = rows.Updates().Paired
	var c *topology.Component[Out]
	if isAsOf {
		c = topology.AddBolt(b, name, j.newAsOfBolt, stream.Input).NeedEventTime()
		topology.AddInput(c, (*asOfBolt[T, C, R, K, Out]).applyChange, rows.AsVersionedTable())
	} else {
		c = topology.AddBolt(b, name, j.newLatestBolt, stream.Input)
		topology.AddInput(c, (*latestBolt[T, C, R, K, Out]).applyChange, rows.AsTable())
	}
	return topology.OnQuery(c, Queryable[T, R, K].Row).ValidatesFirst().TakesUpdates()
}
