package topology

import (
	"time"

	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/ledger"
)

// AsTable marks the input as one that loads a table, or rules, for the bolt's other inputs. The spouts of those wait
// until the bolt has received all that this input's spouts held when they opened: see CaughtUp in [Source]. They wait
// again after each restart and rollback. The input does not hold the bolt's watermark back.
//
// A topology with such an input takes checkpoints.
func (in Input[T]) AsTable() Input[T] {
	in.input.Table = graph.LatestTable
	return in
}

// AsVersionedTable is like [Input.AsTable], for a table whose rows have an event time. The input holds the watermark
// back if its source has one.
func (in Input[T]) AsVersionedTable() Input[T] {
	in.input.Table = graph.VersionedTable
	return in
}

// KeyedAfter makes an input of tuple.Tuple with the fields grouping take its key from what prepare returns for each
// tuple. It changes no other input.
//
// It is public only for the ready-made enrich bolt.
func (in Input[T]) KeyedAfter(prepare func(T) T) Input[T] {
	if key := in.input.Grouping.Key; key != nil {
		in.input.Grouping.Key = key.Prepared(prepare)
	}
	return in
}

// RefusesTables makes Build fail with an error if the bolt comes before a table. It is for a bolt that keeps rows back
// even in Flush, so that the stream would begin without them.
//
// By default, a bolt is refused there if it has Tick or Finish, and no Flush. A nil error allows it.
func (c *Component[T]) RefusesTables(why error) *Component[T] {
	c.node.KnowsTables, c.node.TableRefusal = true, why
	return c
}

// FeedsTable reports whether the task is of a spout that loads a table, or of a bolt on the way to it. Such a bolt
// should emit in Flush the rows that it holds. If such a spout has no state to continue from, the table is empty, so it
// should start at the beginning of its input, whatever position is stored elsewhere.
func (t *Task) FeedsTable() bool { return t.instance.Host.Component().FeedsTable }

// InputProgress returns the event time before which no more tuples are expected on one of the bolt's inputs. Unlike
// [Emitter.InputWatermark], it is [EndOfTime] while the input does not hold the watermark back.
//
// It is public only for the ready-made bolts of package table.
func (e *Emitter[T]) InputProgress(input int) time.Time {
	return time.Unix(0, e.task.instance.Host.InputProgress(input))
}

// RejectStored makes a dead letter of a tuple that the bolt has kept in its state. The letter is stored under the
// bolt's name, and cannot be replayed.
//
// It is public only for the ready-made bolts of packages table and window.
func (e *Emitter[T]) RejectStored(tuple any, cause Cause, why error) {
	e.task.state.RejectStored(tuple, ledger.Cause(cause), nonNilError(why))
}
